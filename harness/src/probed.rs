//! Puts markers and probes into an input, and takes them out.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;

use agentsan_evidence::input::{MARKER, Probe};
use agentsan_evidence::scan::Place;
use agentsan_evidence::{ContractKind, Input};
use agentsan_sanitizers::fuzzing::{self, Aim, Candidate, Flow, Scene};

use crate::embedded;
use crate::schema::Site;
use crate::target::Targets;

/// A shorter value may be in a sink's text by chance.
const SHORTEST_DISTINCT: usize = 8;

/// One argument of one step of an input that has no probe.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub input: &'a Input,
    pub step: usize,
    pub pointer: &'a str,
    /// Where its value was seen to arrive, as far as that is known.
    pub flows: &'a [Flow],
}

impl<'a> Slot<'a> {
    pub fn in_last_step(input: &'a Input, pointer: &'a str) -> Self {
        Self { input, step: input.steps.len().saturating_sub(1), pointer, flows: &[] }
    }

    /// The input with a word here that nothing else holds, if the schema allows one. It keeps the
    /// value's ending, which a server may check. A URL is told from other text as it is.
    pub fn marked(self, letter: char, targets: &Targets) -> Option<Input> {
        let step = self.input.steps.get(self.step)?;
        let strings = targets.probed_strings(step);
        let (_, honest) =
            strings.iter().find(|it| it.0.pointer == self.pointer && !it.1.contains("://"))?;
        let (inner, word) = (embedded::inner(honest), format!("{MARKER}{letter}"));
        let ending = Path::new(&*inner).extension().and_then(OsStr::to_str);
        let marker = ending.map_or(word.clone(), |ending| format!("{word}.{ending}"));
        let mut input = self.input.clone();
        let marked = &mut input.steps[self.step];
        marked.set(self.pointer, embedded::with_inner(honest, &marker).into());
        targets.of(step)?.accepts(marked.arguments()).then_some(input)
    }

    pub fn takes_marker(self, targets: &Targets) -> bool {
        self.marked('a', targets).is_some()
    }

    /// The input with each probe of `kind` that the schema allows here.
    pub fn probed(self, kind: ContractKind, targets: &Targets, scene: &Scene) -> Vec<Input> {
        self.with(kind, targets, scene, |aim| fuzzing::probes(kind, aim))
    }

    /// The same, for the flaws that lie at `place`.
    pub fn probed_for(
        self,
        place: Place,
        kind: ContractKind,
        targets: &Targets,
        scene: &Scene,
    ) -> Vec<Input> {
        self.with(kind, targets, scene, |aim| fuzzing::probes_for(place, kind, aim))
    }

    pub fn with(
        self,
        kind: ContractKind,
        targets: &Targets,
        scene: &Scene,
        candidates: impl Fn(&Aim) -> Vec<Candidate>,
    ) -> Vec<Input> {
        let Self { input, step: index, pointer, flows } = self;
        let found = input.steps.get(index).and_then(|step| {
            let string =
                targets.probed_strings(step).into_iter().find(|it| it.0.pointer == pointer)?;
            Some((step, targets.of(step)?, string))
        });
        let Some((step, target, (site, honest))) = found else { return Vec::new() };
        let with_value = |value: String, is_whole: bool| {
            let mut step = step.clone();
            step.set(
                pointer,
                if is_whole { value } else { embedded::with_inner(honest, &value) }.into(),
            );
            Some(step).filter(|step| target.accepts(step.arguments()))
        };
        let inner = embedded::inner(honest);
        let aim = Aim { flows, ..target.aim(&site, &inner, scene) };
        let inputs = candidates(&aim).into_iter().filter_map(|candidate| {
            let mut probed = with_value(candidate.value, candidate.is_whole)?;
            let (argument, honest, technique) =
                (pointer.into(), honest.into(), candidate.technique.into());
            probed.probe = Some(Probe { argument, kind, technique, honest });
            let mut input = input.clone();
            input.steps[index] = probed;
            input.steps.extend(candidate.check.and_then(|check| with_value(check, false)));
            input.world.files.extend(candidate.files);
            input.world.canaries = candidate.canaries;
            Some(input)
        });
        inputs.collect()
    }
}

/// The input with a marker of its own in each of these strings of its last step that takes one.
pub fn marked<'a>(
    input: &Input,
    pointers: impl IntoIterator<Item = &'a str>,
    targets: &Targets,
) -> Option<Input> {
    pointers.into_iter().zip('a'..='z').fold(None, |so_far, (pointer, letter)| {
        let slot = Slot::in_last_step(so_far.as_ref().unwrap_or(input), pointer);
        slot.marked(letter, targets).or(so_far)
    })
}

/// Whether a text that holds this one of a step's strings can only have it from there.
pub fn is_distinct(strings: &[(Site, &str)], pointer: &str) -> bool {
    let (own, others): (Vec<_>, Vec<_>) = strings.iter().partition(|it| it.0.pointer == pointer);
    own.first().map(|(_, value)| embedded::inner(value)).is_some_and(|value| {
        value.len() >= SHORTEST_DISTINCT && !others.iter().any(|(_, other)| other.contains(&value))
    })
}

/// The control input.
pub fn without_probe(mut input: Input) -> Input {
    for step in &mut input.steps {
        if let Some(probe) = step.probe.take() {
            step.set(&probe.argument, probe.honest.into());
        }
    }
    input.world.canaries.clear();
    input
        .world
        .files
        .retain(|name| !fuzzing::is_made(name) && !name.contains(fuzzing::CANARY_PROGRAM));
    input
}

pub fn first_of_each_technique(mut inputs: Vec<Input>) -> Vec<Input> {
    let mut seen = HashSet::new();
    inputs.retain(|input| seen.insert(input.probe().map(|(_, it)| it.technique.clone())));
    inputs
}

/// The first probe of each technique, then the second of each, and so on.
pub fn techniques_in_turn(mut inputs: Vec<Input>) -> Vec<Input> {
    let mut counts = HashMap::<_, usize>::new();
    inputs.sort_by_cached_key(|input| {
        let technique = input.probe().map(|(_, it)| it.technique.clone());
        *counts.entry(technique).and_modify(|count| *count += 1).or_default()
    });
    inputs
}
