//! Probes each string of a call, one at a time, and first where its value was seen to reach a file,
//! a program or a host.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use agentsan_evidence::{Action, ContractKind, Input};
use agentsan_sanitizers::fuzzing::{self, probed_kinds};

use super::interface::{Priority, Strategy, Turn};
use super::queue::{Queue, Turns};
use crate::embedded_json;
use crate::knowledge::{Heard, Knowledge};
use crate::probed::Slot;

const LEADING_PROBES: usize = 3;
/// A call that reached new code may reach a new sink, so its arguments are probed again.
const MOST_REPEATS: u32 = 5;

enum Task {
    Run(Input),
    /// Every probe of the queue's kind, on one argument of one step of the input.
    Sweep(Rc<Input>, usize, String),
}

#[derive(Default)]
pub struct Probes {
    /// Kinds take turns, so that a slow server's many identifiers don't keep its one path waiting.
    queues: Turns<ContractKind, Queue<(usize, Task)>>,
    /// By target, argument, kind, priority, and whether the call had succeeded.
    sweeps: HashMap<(usize, String, ContractKind, Priority, bool), u32>,
    /// By target, argument and kind, and the target that uses the value later.
    followed: HashSet<(usize, String, ContractKind, usize)>,
}

impl Strategy for Probes {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        self.queues.next(|&kind, queue| {
            loop {
                match queue.pop(priority, known)? {
                    (target, Task::Run(input)) => {
                        let Some(question) = known.verdicts.open_question(&input, &known.targets)
                        else {
                            continue;
                        };
                        // Other flaws come before the repeats of a known one.
                        if priority == Priority::Possible || !known.verdicts.is_repeat(question) {
                            return Some(input);
                        }
                        queue.push_front(Priority::Possible, target, (target, Task::Run(input)));
                    }
                    (target, Task::Sweep(base, step, pointer)) => {
                        let slot = Slot { input: &base, step, pointer: &pointer };
                        // Every argument gets the likeliest probes before any gets the rest.
                        let mut leading =
                            techniques_in_turn(slot.probed(kind, &known.targets, &known.scene));
                        for input in leading.split_off(leading.len().min(LEADING_PROBES)) {
                            queue.push(priority, target, (target, Task::Run(input)));
                        }
                        for input in leading.into_iter().rev() {
                            queue.push_front(priority, target, (target, Task::Run(input)));
                        }
                    }
                }
            }
        })
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        let (target, outcome) = (&known.targets.0[heard.run.target], &heard.run.outcome);
        let succeeded = outcome.succeeded();
        self.follow_stored_values(heard, known);
        let needs_program = |kind| [ContractKind::Shell, ContractKind::Option].contains(&kind);
        for (site, value) in
            known.targets.probed_strings(heard.step()).into_iter().filter(|_| !heard.is_waiting)
        {
            let inner = embedded_json::inner(value);
            let aim = target.aim(&site, &inner, &known.scene);
            let slot = Slot::in_last_step(&heard.input, &site.pointer);
            let mapped = target.contracts.kinds(&site.pointer);
            let mut likeliest: Option<(Priority, ContractKind)> = None;
            for &kind in probed_kinds() {
                let is_likely = succeeded
                    && mapped.contains(&kind)
                    && (outcome.tried(Action::Execute) || !needs_program(kind));
                let priority = match fuzzing::reaches(kind, &aim, outcome) {
                    true => Priority::Seen,
                    false if is_likely => Priority::Likely,
                    false => Priority::Possible,
                };
                if likeliest.is_none_or(|(best, _)| priority < best) {
                    likeliest = Some((priority, kind));
                }
                let again = heard.is_news
                    && (priority == Priority::Seen || succeeded && !fuzzing::leaves_trace(kind));
                let key = (target.index, site.pattern.clone(), kind, priority, succeeded);
                let count = self.sweeps.entry(key).or_default();
                if *count == 0 || again && *count < MOST_REPEATS {
                    *count += 1;
                    let sweep = Task::Sweep(heard.input.clone(), slot.step, site.pointer.clone());
                    self.queues.of(kind).push(priority, target.index, (target.index, sweep));
                }
            }
            // Each argument of each tool that works gets one probe, before any gets many.
            let reached_shell = fuzzing::reaches(ContractKind::Shell, &aim, outcome);
            let likeliest =
                reached_shell.then_some(ContractKind::Shell).or(likeliest.map(|it| it.1));
            let kinds = likeliest.into_iter().chain(probed_kinds().iter().copied());
            let mut firsts = kinds.filter(|_| heard.is_first_success).filter_map(|kind| {
                Some((kind, slot.probed(kind, &known.targets, &known.scene)))
                    .filter(|it| !it.1.is_empty())
            });
            let Some((kind, inputs)) = firsts.next() else { continue };
            // A shell gets the value as a whole command, and as part of one.
            let (priority, count) =
                if reached_shell { (Priority::Immediate, 2) } else { (Priority::Urgent, 1) };
            for input in inputs.into_iter().take(count) {
                self.queues.of(kind).push(priority, target.index, (target.index, Task::Run(input)));
            }
        }
    }
}

impl Probes {
    /// The value of an earlier step got somewhere in the last one, so its probes need that step too.
    fn follow_stored_values(&mut self, heard: &Heard, known: &Knowledge) {
        let (steps, last) = (&heard.input.steps, heard.step());
        for (index, step) in steps.iter().enumerate().filter(|(_, it)| it.name() != last.name()) {
            let Some(target) = known.targets.of(step) else { continue };
            let is_linked = last.links.iter().any(|link| link.step == index);
            let sent = heard.run.call.params.to_string();
            for (site, value) in known.targets.probed_strings(step) {
                let aim = target.aim(&site, value, &known.scene);
                // Most calls get to the workspace, whatever came before.
                if sent.contains(value) || !is_linked && value == known.scene.workspace() {
                    continue;
                }
                for &kind in probed_kinds().iter().filter(|it| fuzzing::leaves_trace(**it)) {
                    let key = (target.index, site.pattern.clone(), kind, heard.run.target);
                    if fuzzing::reaches(kind, &aim, &heard.run.outcome) && self.followed.insert(key)
                    {
                        let sweep = Task::Sweep(heard.input.clone(), index, site.pointer.clone());
                        self.queues.of(kind).push(
                            Priority::Seen,
                            target.index,
                            (target.index, sweep),
                        );
                    }
                }
            }
        }
    }
}

/// The first probe of each technique, then the second of each, and so on.
fn techniques_in_turn(mut inputs: Vec<Input>) -> Vec<Input> {
    let mut counts = HashMap::<_, usize>::new();
    inputs.sort_by_cached_key(|input| {
        let technique = input.probe().map(|(_, it)| it.technique.clone());
        *counts.entry(technique).and_modify(|count| *count += 1).or_default()
    });
    inputs
}
