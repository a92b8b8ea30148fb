//! Follows each value that was seen to arrive somewhere dangerous, until the probes that fit that
//! place have all been sent.

use std::collections::HashMap;
use std::rc::Rc;

use agentsan_evidence::input::{MARKER, REPLY_FIELD};
use agentsan_evidence::scan::{Place, SinkKind};
use agentsan_evidence::{ContractKind, Input};
use agentsan_sanitizers::fuzzing::{Arrivals, Candidate, Flow, probed_kinds};

use super::followed::{Followed, Key};
use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::driver::StepRun;
use crate::embedded;
use crate::knowledge::{Heard, Knowledge};
use crate::probed::{Slot, first_of_each_technique, is_distinct, techniques_in_turn};
use crate::schema::{Site, pump};

/// These go out for every new way to a flow, before anything else is known of it.
const LEADING_PROBES: usize = 2;
/// So many ways get every probe. A later one does only if other characters survive on it.
const FULL_WAYS: usize = 3;
const SPELLINGS: usize = 2;
const MOST_WAYS: usize = 48;
/// A request is built before the reply comes, and most of a tool's ways differ only after that.
const MOST_WAYS_TO_HOST: usize = 6;
const SURVEY: &str = "survey";
/// Takes a marker's place once the flow is known, so that a probe and its controls are alike.
const PLAIN_WORD: &str = "sample";

/// One call in which a followed value arrived.
struct Way {
    input: Input,
    step: usize,
    pointer: String,
    flows: Vec<Flow>,
    number: usize,
}

enum Task {
    Run(Box<Input>),
    /// The probes after the leading ones, once the survey before it has run.
    Derive(Rc<Way>),
}

#[derive(Default)]
pub struct Flows {
    /// Each task with its flow, and whether that waits for it.
    queue: Queue<(usize, bool, Task)>,
    /// The likeliest flaw does not wait for a slow server's other tools to get their first call.
    into_shells: Queue<(usize, bool, Task)>,
    /// Other ways to a flow wait until every flow is settled.
    later: Queue<(usize, bool, Task)>,
    followed: Vec<Followed>,
    places: HashMap<Key, usize>,
    /// The flow whose survey was offered last.
    surveyed: Option<usize>,
    /// What each flow's latest survey showed.
    results: HashMap<usize, String>,
}

impl Strategy for Flows {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        loop {
            let (flow, is_awaited, task) = match self.into_shells.pop(priority, known) {
                None if priority == Priority::Urgent && known.has_uncalled() => return None,
                task => task
                    .or_else(|| self.queue.pop(priority, known))
                    .or_else(|| self.later.pop(priority, known))?,
            };
            self.followed[flow].waiting -= usize::from(is_awaited);
            let input = match task {
                Task::Derive(way) => {
                    self.derive(flow, &way, known);
                    continue;
                }
                Task::Run(input) => input,
            };
            let Some(question) = known.verdicts.open_question(&input, &known.targets) else {
                continue;
            };
            // Other flaws come before the repeats of a known one.
            if priority == Priority::Spare || !known.verdicts.is_repeat(question) {
                self.surveyed = Some(flow);
                return Some(*input);
            }
            self.push(Priority::Spare, flow, false, Task::Run(input));
        }
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        if heard.is_waiting {
            return;
        }
        let (steps, sent) = (&heard.input.steps, || heard.run.call.params.to_string());
        for (index, step) in steps.iter().enumerate() {
            let (is_last, strings) = (index + 1 == steps.len(), known.targets.probed_strings(step));
            for (site, value) in &strings {
                let is_certain = is_distinct(&strings, &site.pointer);
                let mut flows = Vec::new();
                if is_last && (heard.is_new_way || value.contains(MARKER)) {
                    // An unclear value may be another's. Its marked call tells, if it has one.
                    let is_shared = strings.iter().filter(|it| it.1.contains(value)).count() > 1;
                    let slot = Slot::in_last_step(&heard.input, &site.pointer);
                    flows = heard.flows_of(value);
                    if is_shared && !flows.is_empty() && slot.takes_marker(&known.targets) {
                        flows.retain(|it| it.place == Place::Shell);
                    }
                    flows.extend(files_for_parsers(&flows, known));
                    flows.extend(heard.patterns.iter().filter_map(|it| pump(it)).map(
                        |(prefix, suffix)| Flow {
                            prefix,
                            suffix,
                            ..Flow::whole(Place::Subject, None)
                        },
                    ));
                } else if !is_last
                    && is_certain
                    && step.name() != heard.step().name()
                    // Most calls get to the workspace, whatever came before.
                    && *value != known.scene.workspace()
                    && !sent().contains(&value.replace(MARKER, &heard.run.marker))
                {
                    flows = heard.flows_of(value);
                }
                if site.pointer.starts_with(REPLY_FIELD) {
                    // A host may name its own next page.
                    flows.retain(|it| !is_to_host(it.place));
                }
                self.follow(heard, known, (index, site, value), is_certain, flows);
            }
        }
    }

    fn hear_probe(&mut self, input: &Input, runs: &[StepRun]) {
        let survey = input.probe().filter(|(_, probe)| probe.technique == SURVEY);
        let (Some((_, probe)), Some(flow), Some(run)) = (survey, self.surveyed, runs.last()) else {
            return;
        };
        let followed = &mut self.followed[flow];
        let flows = Arrivals::of(&run.outcome).flows_of(&embedded::inner(&probe.honest));
        // The text may hold the honest value a second time, or from another argument.
        let lost = flows.iter().filter(|it| it.place == followed.key.place).map(Flow::lost);
        if let Some(lost) = lost.min_by_key(String::len) {
            followed.lost.get_or_insert_with(|| lost.clone());
            self.results.insert(flow, lost);
        }
    }

    fn followed(&self) -> &[Followed] {
        &self.followed
    }
}

impl Flows {
    fn follow(
        &mut self,
        heard: &Heard,
        known: &Knowledge,
        (step, site, value): (usize, &Site, &str),
        is_certain: bool,
        flows: Vec<Flow>,
    ) -> Option<()> {
        let target = known.targets.of(&heard.input.steps[step])?.index;
        let mut places: Vec<_> = flows.iter().map(|flow| flow.place).collect();
        places.sort_unstable();
        places.dedup();
        for place in places {
            let there = || flows.iter().filter(|it| it.place == place);
            let flow = there().find(|it| it.hit.is_some()).or(there().next())?;
            let hit = flow.hit.map(|index| &heard.run.outcome.hits[index]);
            let (argument, user) = (site.pattern.clone(), heard.run.target);
            let sink = hit.and_then(|hit| known.sinks.site_of(hit));
            let index = self.index_of(Key { target, argument, user, place, sink });
            let followed = &mut self.followed[index];
            // The others are only hoped for.
            let is_seen =
                !matches!(place, Place::Subject | Place::Loader | Place::Archive | Place::Xml);
            if is_certain && (is_seen || hit.is_some()) {
                followed.seen.get_or_insert_with(|| (flow.clone(), hit.cloned()));
            }
            let most = if is_to_host(place) { MOST_WAYS_TO_HOST } else { MOST_WAYS };
            let is_new =
                followed.surroundings.insert(surroundings(&flows, place)) || heard.is_new_way;
            if !is_new || followed.ways == most {
                continue;
            }
            followed.ways += 1;
            let mut input = Input::clone(&heard.input);
            if value.contains(MARKER) {
                input.steps[step].set(&site.pointer, value.replace(MARKER, PLAIN_WORD).into());
            }
            let (pointer, flows, number) = (site.pointer.clone(), flows.clone(), followed.ways);
            self.lead(index, Way { input, step, pointer, flows, number }, known);
        }
        Some(())
    }

    fn index_of(&mut self, key: Key) -> usize {
        *self.places.entry(key.clone()).or_insert_with(|| {
            let (settings, surroundings) = Default::default();
            let (seen, lost) = (None, None);
            self.followed.push(Followed {
                key,
                seen,
                lost,
                waiting: 0,
                ways: 0,
                settings,
                surroundings,
            });
            self.followed.len() - 1
        })
    }

    fn push(&mut self, priority: Priority, flow: usize, is_awaited: bool, task: Task) {
        let followed = &mut self.followed[flow];
        let queue = match (priority, followed.key.place) {
            (Priority::Urgent, Place::Shell) => &mut self.into_shells,
            _ if is_awaited => &mut self.queue,
            _ => &mut self.later,
        };
        let is_queued = queue.push(priority, followed.key.target, (flow, is_awaited, task));
        followed.waiting += usize::from(is_awaited && is_queued);
    }

    fn lead(&mut self, flow: usize, way: Way, known: &Knowledge) {
        let (place, is_first) = (self.followed[flow].key.place, way.number == 1);
        let probes = way.probes(place, known);
        let is_lesser = is_to_host(place) && place > Place::Host
            || self.followed[flow].seen.is_none() && place > Place::Script;
        let priority = if is_first && !is_lesser { Priority::Urgent } else { Priority::Open };
        let has_more = probes.len() > LEADING_PROBES;
        for input in probes.into_iter().take(LEADING_PROBES) {
            self.push(priority, flow, is_first, Task::Run(input.into()));
        }
        if !has_more {
            return;
        }
        if matches!(place, Place::Shell | Place::Script | Place::Sql | Place::Query | Place::Body) {
            let survey = |honest: &str| vec![Candidate::new(SURVEY, Flow::survey(honest))];
            let kind = if place == Place::Shell { ContractKind::Shell } else { ContractKind::Code };
            for input in
                way.slot().with(kind, &known.targets, &known.scene, |aim| survey(aim.honest))
            {
                self.push(Priority::Open, flow, is_first, Task::Run(input.into()));
            }
        }
        self.push(Priority::Open, flow, is_first, Task::Derive(way.into()));
    }

    fn derive(&mut self, flow: usize, way: &Way, known: &Knowledge) {
        let (lost, followed) = (self.results.remove(&flow), &mut self.followed[flow]);
        let place = followed.key.place;
        let is_new = followed.settings.insert((surroundings(&way.flows, place), lost.clone()));
        if !is_new && way.number > FULL_WAYS {
            return;
        }
        let lost = lost.unwrap_or_default();
        let probes = way.probes(place, known);
        // A path has many spellings of each technique, and the later ones are only for luck.
        let awaited = match place {
            Place::Path => SPELLINGS * first_of_each_technique(probes.clone()).len(),
            _ => probes.len(),
        };
        for (at, input) in probes.into_iter().enumerate().skip(LEADING_PROBES) {
            let value = input.steps[way.step].text_at(&way.pointer).unwrap_or_default();
            // A quote that got a backslash may still be had with a backslash of our own.
            let is_hopeless = value.contains(|it| lost.contains(it))
                && (lost.contains('\\') || !value.contains('\\'));
            let priority = if is_hopeless { Priority::Spare } else { Priority::Open };
            self.push(
                priority,
                flow,
                way.number == 1 && at < awaited && !is_hopeless,
                Task::Run(input.into()),
            );
        }
    }
}

impl Way {
    fn slot(&self) -> Slot<'_> {
        Slot { input: &self.input, step: self.step, pointer: &self.pointer, flows: &self.flows }
    }

    fn probes(&self, place: Place, known: &Knowledge) -> Vec<Input> {
        let of_kind = |kind| self.slot().probed_for(place, kind, &known.targets, &known.scene);
        techniques_in_turn(probed_kinds().iter().copied().flat_map(of_kind).collect())
    }
}

/// A parser that was never reached may wait for a file of its own kind, which the value could name.
fn files_for_parsers(flows: &[Flow], known: &Knowledge) -> Vec<Flow> {
    let names_file =
        |it: &Flow| matches!(it.place, Place::Path | Place::Url) && !it.suffix.starts_with('/');
    let parsers = [
        (SinkKind::Loader, Place::Loader),
        (SinkKind::Archive, Place::Archive),
        (SinkKind::Xml, Place::Xml),
    ];
    let awaited =
        parsers.into_iter().filter(|it| flows.iter().any(names_file) && known.sinks.awaits(it.0));
    awaited.map(|(_, place)| Flow::whole(place, None)).collect()
}

fn is_to_host(place: Place) -> bool {
    (Place::Url..=Place::Body).contains(&place)
}

/// The punctuation next to the value, which other arguments' values seldom change.
fn surroundings(flows: &[Flow], place: Place) -> String {
    let near = flows.iter().filter(|flow| flow.place == place).take(2).flat_map(|flow| {
        let marks = |it: &char| it.is_ascii_punctuation() || place == Place::Subject;
        let before = flow.prefix.chars().rev().filter(marks).take(2);
        before.chain([' ']).chain(flow.suffix.chars().filter(marks).take(2))
    });
    near.collect()
}
