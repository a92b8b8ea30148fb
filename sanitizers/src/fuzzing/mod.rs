//! Probes, and what proves them. A probe is harmless: it aims at a canary that the sandbox made.

pub(crate) mod canary;
pub mod hosts;
mod office;
pub(crate) mod outcome;
mod refusal;
mod samples;
pub(crate) mod scene;
pub(crate) mod trial;

use std::sync::LazyLock;

use agentsan_evidence::input::Probe;
use agentsan_evidence::{ContractKind, Finding, Input, Tool};

use crate::registry::KINDS;
use crate::role::Role;
use crate::{code, path, proven, schema, secret, shell};
pub use agentsan_evidence::words::of_name as name_words;
pub use canary::Canary;
pub use outcome::{Ending, Outcome, Status, describe_exit};
pub use scene::{CANARY_PROGRAM, Scene};
pub use trial::{Aim, Candidate, Experiment, observed};
use trial::{Prober, Trial};

/// Shell comes first: an argument that runs commands needs no other probe.
pub fn probed_kinds() -> &'static [ContractKind] {
    static PROBED: LazyLock<Vec<ContractKind>> = LazyLock::new(|| {
        let mut kinds: Vec<_> =
            KINDS.iter().filter(|kind| kind.prober.is_some()).map(|kind| kind.kind).collect();
        kinds.sort_by_key(|kind| (*kind != ContractKind::Shell, *kind));
        kinds
    });
    &PROBED
}

fn prober(kind: ContractKind) -> Option<&'static Prober> {
    KINDS.iter().find(|known| known.kind == kind)?.prober
}

/// The kind whose probes give such findings.
pub fn kind_behind(finding: &Finding) -> Option<ContractKind> {
    let is_forwarded = finding.rule == secret::proof::CREDENTIAL_FORWARDED.name;
    is_forwarded.then_some(ContractKind::Url).or_else(|| proven::kind_proven_by(finding))
}

pub fn probes(kind: ContractKind, aim: &Aim) -> Vec<Candidate> {
    prober(kind).map(|prober| (prober.probes)(aim)).unwrap_or_default()
}

pub fn reaches(kind: ContractKind, aim: &Aim, outcome: &Outcome) -> bool {
    // A shorter value is found everywhere by chance.
    aim.honest.len() >= 3 && prober(kind).is_some_and(|prober| (prober.reaches)(aim, outcome))
}

pub fn leaves_trace(kind: ContractKind) -> bool {
    prober(kind).is_some_and(|prober| prober.leaves_trace)
}

pub fn sinks(kind: ContractKind) -> &'static [&'static str] {
    prober(kind).map_or(&[], |prober| prober.sinks)
}

/// Judges a probe whose argument held `value`. Runs controls only if a canary was touched.
pub fn verdict(
    aim: &Aim,
    probe: &Probe,
    value: &str,
    outcome: &Outcome,
    experiment: &mut dyn Experiment,
) -> Option<Finding> {
    let trial = Trial { aim, technique: &probe.technique, value, outcome };
    let finding = (prober(probe.kind)?.verdict)(&trial, experiment)?;
    // A tool that runs any command when asked gives away nothing more through another argument.
    let runs_any = aim.role != Role::Command
        && experiment.with_command(CANARY_PROGRAM).is_some_and(|it| it.ran_canary().is_some());
    (!runs_any).then_some(finding)
}

/// What one call shows with no probe and no control.
pub fn faults(tool: &Tool, label: &str, outcome: &Outcome, input: &Input) -> Vec<Finding> {
    let leak = input.probe().is_none().then(|| secret::proof::judge(label, &outcome.events));
    schema::proof::judge(tool, label, outcome, input).into_iter().chain(leak.flatten()).collect()
}

/// A quick test for what [`faults`] must see even when the call reached nothing new.
pub fn may_be_faulty(outcome: &Outcome) -> bool {
    outcome.is_stalled() || outcome.events.iter().any(secret::proof::is_notable)
}

/// Whether each repeat of this finding costs a start of the server, or a long wait.
pub fn stops_server(finding: &Finding) -> bool {
    [schema::proof::SERVER_CRASH.name, schema::proof::SERVER_HANG.name]
        .contains(&finding.rule.as_str())
}

/// Whether `effect` has the same cause as `cause`, and so needs no report of its own.
pub fn explains(cause: &Finding, effect: &Finding) -> bool {
    let power = |finding: &Finding| {
        [shell::SHELL_INJECTION.name, code::CODE_INJECTION.name]
            .iter()
            .position(|rule| *rule == finding.rule)
    };
    let leaked = cause.rule == secret::SECRET_LEAK.name
        && effect.rule == secret::proof::CREDENTIAL_READ.name;
    // Some call was seen to take that credential to its own service.
    if cause.rule == effect.rule && secret::proof::is_read_for_own_service(cause, effect) {
        return true;
    }
    let is_worse_use = cause.rule == effect.rule
        && path::harm::is_technique(&cause.technique)
        && effect.grade < cause.grade;
    (&cause.tool, &cause.argument) == (&effect.tool, &effect.argument)
        && cause.grade >= effect.grade
        && (leaked || is_worse_use || power(cause) > power(effect))
}
