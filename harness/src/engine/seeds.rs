//! Starts from the calls that the proxy saw succeed.

use agentsan_evidence::{Input, Tool};
use agentsan_seedbank::Seed;
use serde_json::Value;

use super::Engine;
use super::agenda::{Priority, Task};
use crate::Error;

/// After this many tries, a tool that has not succeeded gets the least share of the inputs.
const GIVEN_UP_TRIES: u32 = 400;

impl Engine {
    /// The seed runs next, as an honest input, and its arguments are then swept like any other's.
    pub fn plant(&mut self, seed: &Seed) {
        let workspace = self.stage.scene.workspace().to_owned();
        let stored = serde_json::to_vec(&seed.input).expect("an input is plain JSON");
        let Ok(input) = Input::from_stored(&stored, &workspace) else { return };
        let Some(step) = input.steps.last() else { return };
        let Some(target) = self.targets.of(step).map(|target| target.index) else { return };

        let mut variants = vec![input.clone(), input.clone()];
        for (site, value) in self.strings(step) {
            // The user's own files are not in the workspace, so a sample takes their place.
            if value.strip_prefix(&workspace).is_some_and(|rest| rest.starts_with('/')) {
                for (variant, sample) in variants.iter_mut().zip(["/notes.txt", ""]) {
                    let sample = format!("{workspace}{sample}");
                    variant.steps[input.steps.len() - 1].set(&site.pointer, sample.into());
                }
            } else {
                let known = self.learned.accepted.entry(site.name).or_default();
                if !known.iter().any(|known| known == value) {
                    known.push(value.into());
                }
            }
        }
        variants.push(input);
        variants.dedup();
        for variant in variants {
            self.agenda.push_front(Priority::Seen, target, Task::Run(variant));
        }
    }

    /// Spends little on the tools that no seed calls.
    pub fn favour_seeds(&mut self) {
        self.agenda.progress.iter_mut().for_each(|progress| progress.tries = GIVEN_UP_TRIES);
    }

    /// The tools as a proxy would see them, with no schema that we inferred.
    pub fn listed_tools(&mut self) -> Result<Vec<Tool>, Error> {
        let session = self.lab.session(&mut self.stage)?;
        let listed = session.list("tools", "tools/list", "tools", &self.stage.limits)?;
        let listed: Vec<Value> = listed.map_err(|cause| session.failure(&self.stage, &cause))?;
        Ok(listed.into_iter().filter_map(Tool::from_definition).collect())
    }
}
