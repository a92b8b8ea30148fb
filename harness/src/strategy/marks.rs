//! Sends each string once as a word that nothing else holds. An honest value may be too short or too
//! common to be found again, and then its flows would stay unknown.

use std::collections::HashSet;
use std::rc::Rc;

use agentsan_evidence::Input;
use agentsan_sanitizers::fuzzing::{Flow, probed_kinds};

use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::knowledge::{Heard, Knowledge};
use crate::probed::Slot;

/// A marked call whose effects are still to come.
struct Mark {
    marked: Input,
    honest: Rc<Input>,
    pointer: String,
    /// Those of the honest value, which have their probes already.
    flows: Vec<Flow>,
}

#[derive(Default)]
pub struct Marks {
    /// Marked calls, and the probes that were derived from them.
    queue: Queue<Input>,
    /// By target, argument, and the kinds of effect that the call had.
    marked: HashSet<(usize, String, Vec<u8>)>,
    open: Vec<Mark>,
}

impl Strategy for Marks {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        std::iter::from_fn(|| self.queue.pop(priority, known)).find(|input| {
            input.probe().is_none() || known.verdicts.open_question(input, &known.targets).is_some()
        })
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        match self.open.iter().position(|it| it.marked.steps == heard.input.steps) {
            Some(place) => {
                let mark = self.open.swap_remove(place);
                self.derive(&mark, heard, known);
            }
            None if !heard.is_waiting && Flow::is_possible(&heard.run.outcome) => {
                self.mark(heard, known);
            }
            None => {}
        }
    }
}

impl Marks {
    fn mark(&mut self, heard: &Heard, known: &Knowledge) {
        let (target, events) = (heard.run.target, &heard.run.outcome.events);
        let mut effects = Vec::from_iter(events.iter().map(|event| event.action as u8));
        effects.sort_unstable();
        effects.dedup();
        for (site, value) in known.targets.probed_strings(heard.step()) {
            let key = (target, site.pattern.clone(), effects.clone());
            if !self.marked.contains(&key)
                && let Some(marked) =
                    Slot::in_last_step(&heard.input, &site.pointer).marked(&known.targets)
            {
                self.marked.insert(key);
                self.queue.push(Priority::Likely, target, marked.clone());
                let (honest, flows) = (heard.input.clone(), heard.run.flows_of(value));
                self.open.push(Mark { marked, honest, pointer: site.pointer, flows });
            }
        }
    }

    fn derive(&mut self, mark: &Mark, heard: &Heard, known: &Knowledge) {
        let mut strings = known.targets.probed_strings(heard.step()).into_iter();
        let Some((_, value)) = strings.find(|(site, _)| site.pointer == mark.pointer) else {
            return;
        };
        let (slot, seen) =
            (Slot::in_last_step(&mark.honest, &mark.pointer), heard.run.flows_of(value));
        for &kind in probed_kinds().iter().filter(|_| !seen.is_empty()) {
            let [planned, derived] = [&mark.flows, &seen]
                .map(|flows| Slot { flows, ..slot }.probed(kind, &known.targets, &known.scene));
            for input in derived.into_iter().filter(|it| !planned.contains(it)) {
                self.queue.push(Priority::Seen, heard.run.target, input);
            }
        }
    }
}
