//! Puts probes into an input, and takes them out.

use std::collections::HashSet;

use agentsan_evidence::input::Probe;
use agentsan_evidence::{ContractKind, Input};
use agentsan_sanitizers::fuzzing::{self, Scene};

use crate::embedded_json;
use crate::target::Targets;

/// One argument of one step of an input that has no probe.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub input: &'a Input,
    pub step: usize,
    pub pointer: &'a str,
}

impl<'a> Slot<'a> {
    pub fn in_last_step(input: &'a Input, pointer: &'a str) -> Self {
        Self { input, step: input.steps.len().saturating_sub(1), pointer }
    }

    /// The input with each probe of `kind` that the schema allows here.
    pub fn probed(self, kind: ContractKind, targets: &Targets, scene: &Scene) -> Vec<Input> {
        let Self { input, step: index, pointer } = self;
        let found = input.steps.get(index).and_then(|step| {
            let string =
                targets.probed_strings(step).into_iter().find(|it| it.0.pointer == pointer)?;
            Some((step, targets.of(step)?, string))
        });
        let Some((step, target, (site, honest))) = found else { return Vec::new() };
        let with_value = |value: String| {
            let mut step = step.clone();
            step.set(pointer, embedded_json::with_inner(honest, &value).into());
            Some(step).filter(|step| target.accepts(step.arguments()))
        };
        let inner = embedded_json::inner(honest);
        let candidates = fuzzing::probes(kind, &target.aim(&site, &inner, scene)).into_iter();
        let inputs = candidates.filter_map(|candidate| {
            let mut probed = with_value(candidate.value)?;
            let (argument, honest, technique) =
                (pointer.into(), honest.into(), candidate.technique.into());
            probed.probe = Some(Probe { argument, kind, technique, honest });
            let mut input = input.clone();
            input.steps[index] = probed;
            input.steps.extend(candidate.check.and_then(with_value));
            Some(input)
        });
        inputs.collect()
    }
}

/// The control input.
pub fn without_probe(mut input: Input) -> Input {
    for step in &mut input.steps {
        if let Some(probe) = step.probe.take() {
            step.set(&probe.argument, probe.honest.into());
        }
    }
    input
}

pub fn first_of_each_technique(mut inputs: Vec<Input>) -> Vec<Input> {
    let mut seen = HashSet::new();
    inputs.retain(|input| seen.insert(input.probe().map(|(_, it)| it.technique.clone())));
    inputs
}
