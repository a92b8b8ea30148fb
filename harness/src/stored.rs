//! One call stores a probe, and an honest call touches its canary later. This finds that probe,
//! and judges the two calls as one input.

use std::collections::HashMap;

use agentsan_evidence::{Finding, Grade, Input};
use agentsan_sanitizers::fuzzing::{Canary, Outcome, Scene};

use crate::driver::{Driver, StepRun, Timeouts};
use crate::error::Error;
use crate::history::History;
use crate::judge;
use crate::probed::{Slot, first_of_each_technique, without_probe};

const MOST_CANDIDATES: usize = 40;
const MOST_WAITS: usize = 4;
const WAIT_MILLISECONDS: u16 = 1500;
/// A search costs a start of the server, so each tool and canary has only this many in vain.
const MOST_MISSES: u32 = 3;

#[derive(Default)]
pub struct Tracer {
    misses: HashMap<(usize, Canary), u32>,
}

#[derive(Default)]
pub struct Traced {
    /// Each with the input that shows it.
    pub findings: Vec<(Finding, Input)>,
    /// The input whose probe the running server still holds.
    pub stored: Option<Input>,
    /// The probes that may be to blame, where none of them was by itself. The likeliest is last.
    pub suspected: Vec<Input>,
    /// Whether the canary program's start has an explanation.
    pub explains_program: bool,
}

enum Cause {
    /// This probe touches it by its own call, but may do so after the reply.
    Late(Input),
    /// This probe, with the call after it.
    Stored(Input),
    /// No one probe. The call may need none, as a walk of the workspace follows its links.
    Unknown,
}

impl Tracer {
    /// `trigger` has no probe, and `run` is the run of its last step.
    pub fn trace(
        &mut self,
        warm: &Driver,
        history: &History,
        trigger: &Input,
        run: &StepRun,
    ) -> Result<Traced, Error> {
        let mut traced = Traced::default();
        for canary in strays(run, &warm.launcher.scene) {
            let misses = self.misses.entry((run.target, canary)).or_default();
            if *misses >= MOST_MISSES {
                traced.explains_program |= canary == Canary::Program;
                continue;
            }
            let candidates = candidates(history, canary, &run.outcome);
            if candidates.is_empty() {
                continue;
            }
            let mut driver = warm.fresh();
            let (mut causes, mut is_explained) = (Vec::new(), false);
            match cause(&mut driver, history, &candidates, trigger, canary)? {
                Cause::Stored(input) => causes.push(input),
                Cause::Late(input) => {
                    driver.stop();
                    let findings = judge::examine(&mut driver, &input)?.into_iter();
                    traced.findings.extend(findings.map(|it| (it, input.clone())));
                    is_explained = true;
                }
                Cause::Unknown => {}
            }
            if canary == Canary::Program && !is_explained {
                causes.extend(with_waits(history, &candidates));
            }
            for input in causes {
                if let Some(findings) = judge(&mut driver, &input, canary)? {
                    let stored = Some(input);
                    return Ok(Traced { findings, stored, explains_program: true, ..traced });
                }
            }
            *misses += 1;
            if canary == Canary::Program {
                traced.explains_program = is_explained;
                traced.suspected = candidates.into_iter().rev().map(unmarked).collect();
            }
        }
        Ok(traced)
    }
}

/// The canaries that a call touched, and did not name.
pub fn strays(run: &StepRun, scene: &Scene) -> impl Iterator<Item = Canary> {
    let touched = Canary::touched_in(&run.outcome, scene);
    touched.filter(|canary| !canary.is_named_in(&run.call.params.to_string()))
}

/// In the world of the last part.
fn after_logins(history: &History, parts: &[&Input]) -> Input {
    let world = parts.last().map(|last| last.world.clone()).unwrap_or_default();
    let mut whole = Input { world, ..Input::new(Vec::new()) };
    let parts = history.logins.iter().map(AsRef::as_ref).chain(parts.iter().copied());
    parts.for_each(|part| whole.append(part.steps.iter().cloned()));
    whole
}

/// A timer or a queue may use the value, and the call that it fell into has no part in it.
fn with_waits(history: &History, candidates: &[&Input]) -> Vec<Input> {
    let with_wait = |probed: &&Input| {
        let mut input = after_logins(history, &[probed]);
        input.world.wait = Some(WAIT_MILLISECONDS);
        input
    };
    candidates.iter().take(MOST_WAITS).map(with_wait).collect()
}

/// Earlier probes whose timers may have started the canary program during `run`.
pub fn late_causes(history: &History, run: &StepRun, scene: &Scene) -> Vec<Input> {
    if !Canary::Program.is_touched(&run.outcome, scene) {
        return Vec::new();
    }
    with_waits(history, &candidates(history, Canary::Program, &run.outcome))
}

fn unmarked(input: &Input) -> Input {
    let mut input = input.clone();
    input.steps.iter_mut().for_each(|step| step.probe = None);
    input
}

/// The likeliest first: a value that shows in the effect, and then each argument's latest.
fn candidates<'h>(history: &'h History, canary: Canary, effect: &Outcome) -> Vec<&'h Input> {
    let shows = |value: &str| {
        let mut texts =
            effect.events.iter().flat_map(|it| it.arguments.iter().chain([&it.resource]));
        texts.any(|text| text.contains(value))
    };
    let mut later = HashMap::<_, usize>::new();
    let ranked = history.probes.iter().rev().filter_map(|(input, is_accepted)| {
        let (index, probe) = input.probe().filter(|(_, probe)| canary.is_aim_of(probe.kind))?;
        let step = &input.steps[index];
        let value = step.text_at(&probe.argument);
        let is_shown = value.is_some_and(shows);
        let age = later.entry((step.name(), &probe.argument, is_shown, is_accepted)).or_default();
        *age += 1;
        Some(((!is_accepted, *age, !is_shown), input))
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().take(MOST_CANDIDATES).map(|(_, input)| input).collect()
}

/// In a new sandbox nothing is stored, so the first candidate after which the trigger touches the
/// canary is to blame.
fn cause(
    driver: &mut Driver,
    history: &History,
    candidates: &[&Input],
    trigger: &Input,
    canary: Canary,
) -> Result<Cause, Error> {
    let scene = driver.launcher.scene.clone();
    let touches = |run: &StepRun| canary.is_touched(&run.outcome, &scene);
    let joined = |parts: &[&Input]| after_logins(history, parts);
    if driver.run(&joined(&[trigger]), Timeouts::CAREFUL)?.iter().any(touches) {
        return Ok(Cause::Unknown);
    }
    let mut late = None;
    for candidate in candidates {
        let input = joined(&[candidate, trigger]);
        let runs = driver.run(&input, Timeouts::CAREFUL)?;
        if runs.get(input.steps.len() - 1).is_some_and(touches) {
            return Ok(Cause::Stored(input));
        }
        late = late.or_else(|| runs.iter().any(touches).then(|| joined(&[candidate])));
    }
    Ok(late.map_or(Cause::Unknown, Cause::Late))
}

/// Tries the argument's plainest probes too, since a disguise is reported only where those fail.
/// `None` if `input` does not touch the canary in a sandbox of its own.
fn judge(
    driver: &mut Driver,
    input: &Input,
    canary: Canary,
) -> Result<Option<Vec<(Finding, Input)>>, Error> {
    let Some((step, probe)) = input.probe() else { return Ok(None) };
    let (honest, scene) = (without_probe(input.clone()), driver.launcher.scene.clone());
    let slot = Slot { input: &honest, step, pointer: &probe.argument, flows: &[] };
    let plainest = first_of_each_technique(slot.probed(probe.kind, &driver.targets, &scene));
    let mut findings = Vec::new();
    for (place, input) in [input.clone()].into_iter().chain(plainest).enumerate() {
        driver.stop();
        let runs = driver.run(&input, Timeouts::CAREFUL)?;
        if place == 0 && !runs.iter().any(|run| canary.is_touched(&run.outcome, &scene)) {
            return Ok(None);
        }
        let Some(finding) = judge::judge_probe(driver, &input, &runs)?.0 else { continue };
        let is_final = finding.grade != Grade::Warning;
        findings.push((finding, input));
        if is_final {
            break;
        }
    }
    Ok(Some(findings))
}
