//! Probes each string for every kind of flaw, since no hook sees into a native server, and a value
//! may get to a sink only in a probe's own shape. An argument's name decides only what goes first.

use std::collections::HashSet;
use std::rc::Rc;

use agentsan_evidence::{ContractKind, Input};
use agentsan_sanitizers::fuzzing::probed_kinds;

use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::knowledge::{Heard, Knowledge};
use crate::probed::{Slot, techniques_in_turn};

/// Every argument gets this many probes before any gets more.
const PROBES_IN_A_TURN: usize = 3;

enum Task {
    Run(Box<Input>),
    /// The probes of these kinds for one argument, less so many.
    Rest(Rc<Input>, String, Vec<ContractKind>, usize),
}

#[derive(Default)]
pub struct Blind {
    queue: Queue<(usize, Task)>,
    /// A target, an argument, and whether the call had succeeded.
    probed: HashSet<(usize, String, bool)>,
}

impl Strategy for Blind {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        loop {
            match self.queue.pop(priority, known)? {
                (_, Task::Run(input)) => {
                    if known.verdicts.open_question(&input, &known.targets).is_some() {
                        return Some(*input);
                    }
                }
                (target, Task::Rest(base, pointer, kinds, done)) => {
                    let slot = Slot::in_last_step(&base, &pointer);
                    let all =
                        kinds.iter().flat_map(|it| slot.probed(*it, &known.targets, &known.scene));
                    let mut rest = techniques_in_turn(all.collect()).into_iter().skip(done);
                    // Making them costs as much as a quick call, so later turns are longer.
                    let count = PROBES_IN_A_TURN + 2 * done;
                    for input in Vec::from_iter(rest.by_ref().take(count)).into_iter().rev() {
                        self.queue.push_front(priority, target, (target, Task::Run(input.into())));
                    }
                    if rest.next().is_some() {
                        self.queue.push(
                            priority,
                            target,
                            (target, Task::Rest(base, pointer, kinds, done + count)),
                        );
                    }
                }
            }
        }
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        let (target, succeeded) =
            (&known.targets.0[heard.run.target], heard.run.outcome.succeeded());
        let strings = known.targets.caller_strings(heard.step()).into_iter();
        let mut is_first = heard.is_first_success;
        for (site, _) in strings.filter(|_| !heard.is_waiting) {
            if !self.probed.insert((target.index, site.pattern.clone(), succeeded)) {
                continue;
            }
            let mapped = target.contracts.kinds(&site.pointer);
            let (likely, others): (Vec<_>, Vec<_>) =
                probed_kinds().iter().partition(|kind| succeeded && mapped.contains(kind));
            // A tool counts as tested only after a probe.
            if is_first {
                let slot = Slot::in_last_step(&heard.input, &site.pointer);
                let mut kinds = likely.iter().chain(&others);
                let first = kinds.find_map(|it| {
                    slot.probed(*it, &known.targets, &known.scene).into_iter().next()
                });
                is_first = first.is_none();
                for input in first.into_iter() {
                    self.queue.push(
                        Priority::Urgent,
                        target.index,
                        (target.index, Task::Run(input.into())),
                    );
                }
            }
            // Where hooks would have shown a flow, a name is a weak reason.
            let priority = if heard.run.has_marks() { Priority::Spare } else { Priority::Open };
            for (priority, kinds) in [(priority, likely), (Priority::Spare, others)] {
                let rest = Task::Rest(heard.input.clone(), site.pointer.clone(), kinds, 0);
                self.queue.push(priority, target.index, (target.index, rest));
            }
        }
    }
}
