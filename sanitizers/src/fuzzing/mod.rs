//! Probes, and what proves them. A probe is harmless: it aims at a canary that the sandbox made.

pub mod access;
pub mod archives;
pub(crate) mod canary;
pub(crate) mod documents;
pub(crate) mod encodings;
pub(crate) mod flow;
mod hit;
pub mod hosts;
pub(crate) mod outcome;
pub mod promise;
pub(crate) mod quoting;
mod refusal;
pub(crate) mod scene;
pub(crate) mod trial;

use std::collections::HashSet;
use std::sync::LazyLock;

use agentsan_evidence::input::Probe;
use agentsan_evidence::scan::Place;
use agentsan_evidence::{ContractKind, Finding, Input, Tool};

use crate::registry::KINDS;
use crate::role::Role;
use crate::{code, path, proven, schema, secret, shell, sql, url};
pub use agentsan_evidence::words::of_name as name_words;
pub use canary::Canary;
pub use documents::{is_made, named as document_named};
pub use flow::{Arrivals, Flow};
pub use hit::{Frame, Hit};
pub use outcome::{Ending, Outcome, Status, describe_exit};
pub use path::probe::power::{heed_declared_power, heed_power_to_run};
pub use scene::{CANARY_PROGRAM, Scene};
pub use trial::{Aim, Candidate, Experiment, observed};
use trial::{Prober, Trial};

/// Shell comes first: an argument that runs commands needs no other probe.
pub fn probed_kinds() -> &'static [ContractKind] {
    static PROBED: LazyLock<Vec<ContractKind>> = LazyLock::new(|| {
        let mut kinds: Vec<_> =
            KINDS.iter().filter(|kind| !kind.probers.is_empty()).map(|kind| kind.kind).collect();
        kinds.sort_by_key(|kind| (*kind != ContractKind::Shell, *kind));
        kinds
    });
    &PROBED
}

fn probers(kind: ContractKind) -> impl Iterator<Item = &'static Prober> {
    KINDS.iter().filter(move |known| known.kind == kind).flat_map(|it| it.probers).copied()
}

fn judge_of(probe: &Probe) -> Option<&'static Prober> {
    let own = probers(probe.kind).find(|it| it.techniques.contains(&probe.technique.as_str()));
    own.or_else(|| probers(probe.kind).find(|it| it.techniques.is_empty()))
}

/// The kind whose probes give such findings.
pub fn kind_behind(finding: &Finding) -> Option<ContractKind> {
    let rules = [secret::probe::CREDENTIAL_FORWARDED.name, url::REQUEST_INJECTION.name];
    match finding.rule.as_str() {
        rule if rules.contains(&rule) => Some(ContractKind::Url),
        rule if rule == code::SLOW_PATTERN.name => Some(ContractKind::Code),
        _ => proven::kind_broken_by(finding),
    }
}

pub fn probes(kind: ContractKind, aim: &Aim) -> Vec<Candidate> {
    probes_of(probers(kind), aim)
}

/// Only the probes for flaws that lie at `place`.
pub fn probes_for(place: Place, kind: ContractKind, aim: &Aim) -> Vec<Candidate> {
    probes_of(probers(kind).filter(|prober| prober.places.contains(&place)), aim)
}

fn probes_of(probers: impl Iterator<Item = &'static Prober>, aim: &Aim) -> Vec<Candidate> {
    let mut seen = HashSet::new();
    let probes = probers.flat_map(|prober| (prober.probes)(aim));
    // Two flows may call for the same probe.
    probes.filter(|it| seen.insert((it.technique, it.value.clone()))).collect()
}

/// The techniques that can show nothing more once this one has worked: with no check at all, every
/// disguise works for that one reason.
pub fn disguises_of(technique: &str) -> &'static [&'static str] {
    match technique {
        path::probe::ABSOLUTE => &path::probe::DISGUISES,
        url::probe::PLAIN => &url::probe::DISGUISING,
        _ => &[],
    }
}

/// Whether only a hook can see this probe's effect.
pub fn needs_hooks(probe: &Probe) -> bool {
    probe.technique == sql::STATEMENT_TEXT
}

/// The dangerous call behind a finding: the last that was given a canary or what the evidence
/// names, or else the last of the kind where such flaws are.
pub fn hit_behind<'a>(
    finding: &Finding,
    probe: Option<(&Probe, &str)>,
    hits: impl Iterator<Item = &'a Hit>,
) -> Option<&'a Hit> {
    let places = probe.and_then(|(probe, _)| judge_of(probe)).map_or(&[][..], |it| it.places);
    let is_named = |text: &String| {
        text.contains("agentsan") && !text.rsplit('/').next().is_some_and(is_made)
            || probe.is_some_and(|(_, value)| text.contains(value))
            || text.len() > 3 && finding.evidence.iter().any(|it| it.detail.contains(text))
    };
    let ranked = hits.filter(|hit| hit.kind.is_dangerous()).map(|hit| {
        let fits = places.iter().any(|place| flow::sink_kinds(*place).contains(&hit.kind));
        ((hit.texts.iter().any(is_named), fits), hit)
    });
    Some(ranked.filter(|(rank, _)| *rank > (false, false)).max_by_key(|(rank, _)| *rank)?.1)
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
    let finding = (judge_of(probe)?.verdict)(&trial, experiment)?;
    // A tool that runs any command when asked gives away nothing more through another argument.
    let runs_any = aim.role != Role::Command
        && experiment.with_command(CANARY_PROGRAM).is_some_and(|it| it.ran_canary().is_some());
    (!runs_any).then_some(finding)
}

/// What one call shows with no probe and no control.
pub fn faults(tool: &Tool, label: &str, outcome: &Outcome, input: &Input) -> Vec<Finding> {
    let leak = input.probe().is_none().then(|| secret::probe::judge(label, &outcome.events));
    schema::probe::judge(tool, label, outcome, input).into_iter().chain(leak.flatten()).collect()
}

/// A quick test for what [`faults`] must see even when the call reached nothing new.
pub fn may_be_faulty(outcome: &Outcome) -> bool {
    outcome.is_stalled() || outcome.events.iter().any(secret::probe::is_notable)
}

/// Whether each repeat of this finding costs a start of the server, or a long wait.
pub fn stops_server(finding: &Finding) -> bool {
    [schema::probe::SERVER_CRASH.name, schema::probe::SERVER_HANG.name]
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
        && effect.rule == secret::probe::CREDENTIAL_READ.name;
    // Some call was seen to take that credential to its own service.
    if cause.rule == effect.rule && secret::probe::is_read_for_own_service(cause, effect) {
        return true;
    }
    let is_worse_use = path::probe::power::says_more(cause, effect)
        // These say less than any other proof of their rule.
        || [sql::STATEMENT_TEXT, code::TEMPLATE].contains(&&*effect.technique)
            && cause.rule == effect.rule
            && cause.technique != effect.technique;
    (&cause.tool, &cause.argument) == (&effect.tool, &effect.argument)
        && cause.grade >= effect.grade
        && (leaked || is_worse_use || power(cause) > power(effect))
}
