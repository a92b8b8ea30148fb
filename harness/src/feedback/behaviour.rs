//! Feedback that needs no view of the code: which system calls a step made, and how it answered.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use agentsan_evidence::scan::SinkKind::{Program, Query};
use agentsan_evidence::{Action, Event};

use crate::driver::StepRun;

pub const SLOTS: usize = 1 << 14;
/// Replies that echo their input would otherwise look new for ever.
const MOST_SHAPES: usize = 96;
const SHAPE_WORDS: usize = 6;

/// The behaviours seen from one tool.
#[derive(Clone, Default)]
pub struct Shapes(HashSet<usize>);

impl Shapes {
    pub fn features(&mut self, run: &StepRun, is_honest: bool) -> impl Iterator<Item = usize> {
        let slot = |kind: &dyn Fn(&mut DefaultHasher)| {
            let mut hasher = DefaultHasher::new();
            run.target.hash(&mut hasher);
            kind(&mut hasher);
            hasher.finish() as usize % SLOTS
        };
        let outcome = &run.outcome;
        let verdict = slot(&|hasher| outcome.status.hash(hasher));
        let mut slots = Vec::new();
        if self.0.len() < MOST_SHAPES || outcome.succeeded() {
            let sent = run.call.params.to_string();
            // The words of the reply that are the server's own.
            let words = outcome.reply.split(|c: char| !c.is_ascii_alphabetic()).take(64);
            let words = words.filter(|word| {
                word.len() > 1 && !word.starts_with("marker") && !sent.contains(word)
            });
            let length = if outcome.succeeded() { 1 } else { SHAPE_WORDS };
            slots.push(slot(&|hasher| {
                words.clone().take(length).for_each(|word| word.hash(hasher))
            }));
        }
        let effects = outcome.events.iter().filter_map(effect_of);
        slots.extend(effects.map(|effect| slot(&|hasher| effect.hash(hasher))));
        // Reaching a sink is news, and so is a command or a statement of another structure.
        slots.extend(outcome.hits.iter().filter(|_| is_honest).filter_map(|hit| {
            let text = hit.texts.first().filter(|_| matches!(hit.kind, Program | Query));
            let structure =
                text.map(|text| ["'", "\"", "|", " -", "("].map(|it| text.contains(it)));
            let site = hit.stack.first().filter(|(.., column)| column.is_some())?;
            Some(slot(&|hasher| (site, structure).hash(hasher)))
        }));
        slots.retain(|slot| {
            self.0.contains(slot) || self.0.len() < MOST_SHAPES && self.0.insert(*slot)
        });
        slots.into_iter().chain([verdict])
    }
}

/// What tells one behaviour from another: the action, its error, and the program that started.
fn effect_of(event: &Event) -> Option<(Action, i64, &str)> {
    // A runtime's own threads read the kernel's settings at any time, such as after collecting garbage.
    let is_of_kernel = ["/proc/", "/sys/"].iter().any(|it| event.resource.starts_with(it));
    let is_start = event.action == Action::Execute && event.succeeded();
    (event.action != Action::Read || !is_of_kernel).then_some((
        event.action,
        event.result.min(0),
        if is_start { &event.resource } else { "" },
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_of_the_kernel_s_settings_is_no_behaviour_of_the_call_that_it_falls_into() {
        let counts = |action, path: &str| effect_of(&Event::new(action, path)).is_some();
        assert!(!counts(Action::Read, "/proc/sys/vm/overcommit_memory"));
        assert!(counts(Action::Read, "/work/notes.txt"));
        assert!(counts(Action::Write, "/proc/self/mem"));
    }
}
