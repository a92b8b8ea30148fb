//! What an input reached: points in the server's own code, and shapes of behaviour for the rest.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use agentsan_evidence::scan::Feedback;
use agentsan_sandbox::protocol::COUNTERS;

use super::behaviour;
use super::points::{POINTS_FILE, Points};
use crate::driver::{Driver, StepRun};
use crate::error::Error;
use crate::sinks::Sinks;

/// Code points come first, then behaviours.
pub const FEATURES: usize = COUNTERS + behaviour::SLOTS;

/// What one step reached that its tool had not reached before.
#[derive(Default)]
pub struct News {
    pub any: bool,
    /// Strings that the newly reached code compares against.
    pub compared: Vec<String>,
}

#[derive(Default)]
pub struct Coverage {
    /// What a shim or the sandbox says that it can count.
    offered: Feedback,
    /// Whether a call has reached any of that. A launcher's code runs only at the start.
    has_marks: bool,
    /// For each target, the features that it has reached, and whether an honest call did.
    reached: Vec<HashMap<u32, bool>>,
    shapes: Vec<behaviour::Shapes>,
    compared: HashMap<u32, Vec<String>>,
    files: HashSet<String>,
    /// Which start of the server, and how much of its points file, was read.
    read: (u64, u64),
}

impl Coverage {
    pub fn resize(&mut self, targets: usize) {
        self.reached.resize_with(targets, HashMap::new);
        self.shapes.resize_with(targets, Default::default);
    }

    pub fn feedback(&self) -> Feedback {
        if self.has_marks { self.offered } else { Feedback::BlackBox }
    }

    /// A shim is in the server, and counts nothing that a call does.
    pub fn is_blind(&self) -> bool {
        self.feedback() != self.offered
    }

    /// Adds the step's features to `features`, and gives those that are new for its tool. What a
    /// probe reaches first is still new to an honest call, which is the only kind to learn from.
    pub fn absorb(&mut self, run: &StepRun, is_honest: bool, features: &mut Vec<u32>) -> Vec<u32> {
        let start = features.len();
        features.extend(run.counters());
        self.has_marks |= features.len() > start;
        features.extend(
            self.shapes[run.target].features(run, is_honest).map(|slot| (COUNTERS + slot) as u32),
        );
        let reached = &mut self.reached[run.target];
        let is_new = |feature: &u32| {
            let before = reached.insert(*feature, true);
            if !is_honest && before != Some(true) {
                reached.insert(*feature, false);
            }
            before.is_none() || is_honest && before == Some(false)
        };
        features[start..].iter().copied().filter(is_new).collect()
    }

    pub fn news(&self, new_features: &[u32]) -> News {
        let compared =
            new_features.iter().filter_map(|feature| self.compared.get(feature)).flatten();
        News { any: !new_features.is_empty(), compared: compared.cloned().collect() }
    }

    /// Reads what the shims have said about files that loaded since the last time.
    pub fn read_points(&mut self, driver: &mut Driver, sinks: &mut Sinks) -> Result<(), Error> {
        let (start, scene) = (driver.starts, driver.launcher.scene.clone());
        let Some(client) = driver.running() else { return Ok(()) };
        let offset = if self.read.0 == start { self.read.1 } else { 0 };
        let text = client.session.read_file(Path::new(POINTS_FILE), offset)?;
        self.read = (start, offset + text.len() as u64);
        if client.session.sink.native_coverage {
            self.offered = Feedback::Native;
        }
        for mut points in text
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Points>(line).ok())
        {
            if self.offered == Feedback::BlackBox {
                self.offered = points.language;
            }
            if self.files.insert(points.file.clone()) {
                for (point, text) in std::mem::take(&mut points.compared) {
                    self.compared.entry(points.counter(point)).or_default().push(text);
                }
                // A script that a tool runs is no part of the server.
                if !scene.holds(Path::new(&points.file)) {
                    sinks.add_file(points, client);
                }
            }
        }
        Ok(())
    }

    /// How many tools have reached a point.
    pub fn sharers(&self, counter: u32) -> usize {
        self.reached.iter().filter(|reached| reached.contains_key(&counter)).count()
    }

    /// Points in the code, or behaviours if the code can't be seen.
    pub fn points_of(&self, target: usize) -> impl Iterator<Item = u32> {
        let sees_code = self.feedback() != Feedback::BlackBox;
        self.reached[target]
            .keys()
            .copied()
            .filter(move |feature| ((*feature as usize) < COUNTERS) == sees_code)
    }
}
