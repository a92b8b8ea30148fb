//! Starts from the calls that the proxy saw succeed.

use std::collections::HashSet;

use agentsan_evidence::Input;
use agentsan_seedbank as seedbank;
use agentsan_state::Stamp;

use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::knowledge::Knowledge;

#[derive(Default)]
pub struct Seeds {
    /// `None` once it will not be read again.
    file: Option<seedbank::Seeds>,
    /// Whether to read the file again as it grows.
    follows: bool,
    stamp: Stamp,
    seen: HashSet<String>,
    queue: Queue<Input>,
    trouble: Option<String>,
}

impl Seeds {
    pub fn new(file: Option<seedbank::Seeds>, follows: bool) -> Self {
        Self { file, follows, ..Self::default() }
    }

    fn add(&mut self, stored: &str, known: &Knowledge) -> Option<()> {
        let workspace = known.scene.workspace();
        let input = Input::from_stored(stored.as_bytes(), workspace).ok()?;
        let step = input.steps.last()?;
        let mut variants = vec![input.clone(), input.clone(), input.clone()];
        for (site, value) in known.targets.strings(step) {
            // The user's own files are not in the workspace, so a sample takes their place.
            if value.strip_prefix(workspace).is_some_and(|rest| rest.starts_with('/')) {
                for (variant, sample) in variants.iter_mut().zip(["/notes.txt", ""]) {
                    variant
                        .steps
                        .last_mut()?
                        .set(&site.pointer, format!("{workspace}{sample}").into());
                }
            }
        }
        variants.dedup();
        let target = known.targets.of(step)?.index;
        variants.into_iter().for_each(|it| self.queue.push_front(Priority::Urgent, target, it));
        Some(())
    }
}

impl Strategy for Seeds {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        if let Some(file) = self.file.as_ref().filter(|it| self.stamp.has_changed(it.path())) {
            let mut seeds = file.read().unwrap_or_else(|error| {
                self.trouble = Some(format!("the seeds are not used: {error}"));
                Vec::new()
            });
            // What is added last runs first: the newest, and a call alone before its sequences.
            seeds.sort_by_key(|seed| seed.input.steps.len() == 1);
            for stored in seeds.iter().flat_map(|seed| serde_json::to_string(&seed.input)) {
                if self.seen.insert(stored.clone()) {
                    self.add(&stored, known);
                }
            }
        }
        self.file.take_if(|_| !self.follows);
        self.queue.pop(priority, known)
    }

    fn trouble(&mut self) -> Option<String> {
        self.trouble.take()
    }
}
