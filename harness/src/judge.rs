//! Says what a run shows: faults that need no control, and whether its probe got through.

use agentsan_evidence::input::{Probe, Step};
use agentsan_evidence::{Finding, Grade, Input};
use agentsan_sanitizers::Role;
use agentsan_sanitizers::fuzzing::promise;
use agentsan_sanitizers::fuzzing::{self, Canary, Experiment, Outcome};
use agentsan_sanitizers::secret::probe::exposure;
use serde_json::Value;

use crate::driver::{Driver, StepRun, Timeouts};
use crate::error::Error;
use crate::target::TOOL;
use crate::{embedded, unasked};

/// Runs `input`, and gives all that it shows.
pub fn examine(driver: &mut Driver, input: &Input) -> Result<Vec<Finding>, Error> {
    let needs_hooks = input.probe().is_some_and(|(_, probe)| fuzzing::needs_hooks(probe));
    if (needs_hooks || input.world.needs_hooks) && !driver.options.coverage {
        let mut hooked = driver.fresh();
        hooked.options.coverage = true;
        return examine(&mut hooked, input);
    }
    let runs = driver.run(input, Timeouts::CAREFUL)?;
    let mut findings = faults(driver, input, &runs);
    findings.extend(judge_probe(driver, input, &runs)?.0);
    Ok(findings)
}

pub(crate) fn faults(driver: &Driver, input: &Input, runs: &[StepRun]) -> Vec<Finding> {
    let mut findings = Vec::new();
    // With a host that says odd things, it is no valid call.
    if input.steps.iter().any(|step| !step.replied.is_empty()) {
        return findings;
    }
    for (index, run) in runs.iter().enumerate() {
        let target = &driver.targets.0[run.target];
        let mut found = fuzzing::faults(&target.tool, &target.label, &run.outcome, input);
        if input.probe().is_none() {
            found.extend(unasked::findings(driver, input, index, run));
            found.extend(own_faults(driver, &input.steps[index], run));
        }
        for mut finding in found {
            finding.calls = runs[..=index].iter().map(|run| run.call.clone()).collect();
            findings.push(finding);
        }
    }
    findings
}

/// A secret that showed, or a promise that was broken, in a step of an input with no probe.
pub(crate) fn own_faults(driver: &Driver, step: &Step, run: &StepRun) -> Vec<Finding> {
    let (target, scene, outcome) =
        (&driver.targets.0[run.target], &driver.launcher.scene, &run.outcome);
    let is_promised = target.method == TOOL && promise::is_made_by(&target.tool, scene);
    if !is_promised && !scene.has_tokens && outcome.stderr.is_empty() && outcome.logs.is_empty() {
        return Vec::new();
    }
    let (arguments, sites) = (&run.call.params["arguments"], driver.targets.strings(step));
    let sent = sites
        .iter()
        .filter_map(|(site, _)| Some((site, arguments.pointer(&site.pointer)?.as_str()?)));
    let secrets = sent.clone().filter(|(site, _)| target.role(site) == Role::Credential);
    let secrets: Vec<_> = secrets.map(|(site, value)| (&*site.pattern, value)).collect();
    let mut findings =
        exposure::judge(&target.label, outcome, scene, &arguments.to_string(), &secrets);
    // Whoever may run any program may print its environment.
    if sites.iter().any(|(site, _)| matches!(target.role(site), Role::Command | Role::Code)) {
        findings.retain(|it| it.grade < Grade::Violation);
    }
    if is_promised {
        let numbers = arguments.as_object().into_iter().flatten().filter(|it| it.1.is_number());
        let numbers: Vec<_> = numbers.map(|(_, number)| number.to_string()).collect();
        let values = sent.map(|(_, value)| value).chain(numbers.iter().map(String::as_str));
        let values: Vec<_> = values.filter(|it| !it.is_empty()).collect();
        findings.extend(promise::judge(&target.tool, &target.label, outcome, &values));
    }
    findings
}

/// Also says whether that needed more runs.
pub(crate) fn judge_probe(
    driver: &mut Driver,
    input: &Input,
    runs: &[StepRun],
) -> Result<(Option<Finding>, bool), Error> {
    let Some((index, probe)) = input.probe().filter(|(index, _)| *index < runs.len()) else {
        return Ok((None, false));
    };
    let target = driver.targets.0[runs[index].target].clone();
    let strings = driver.targets.probed_strings(&input.steps[index]);
    let Some((site, value)) = strings.iter().find(|(site, _)| site.pointer == probe.argument)
    else {
        return Ok((None, false));
    };
    let command = input.steps.iter().enumerate().skip(index).find_map(|(at, step)| {
        let (target, strings) = (driver.targets.of(step)?, driver.targets.probed_strings(step));
        let (site, _) = strings.into_iter().find(|(site, _)| target.role(site) == Role::Command)?;
        Some((at, site.pointer))
    });

    let scene = driver.launcher.scene.clone();
    let (honest, value) = (embedded::inner(&probe.honest), embedded::inner(value));
    let aim = target.aim(site, &honest, &scene);
    let outcome = Outcome::of_sequence(runs[index..].iter().map(|run| &run.outcome));
    let user = later_user(driver, input, runs).map(|it| driver.targets.0[it.target].label.clone());
    let mut control =
        Control { driver, input, index, probe, command, restarts: false, runs: 0, error: None };
    if user.is_some() {
        // Unless a new value replaces the stored one, each control would show the probe's effect.
        let again = control.with(&honest);
        control.restarts =
            !again.succeeded() || Canary::touched_in(&again, &scene).next().is_some();
    }
    let finding = fuzzing::verdict(&aim, probe, &value, &outcome, &mut control);
    let needed_runs = control.runs > 0;
    control.error.map_or(Ok(()), Err)?;
    if user.is_some() {
        driver.stop();
    }
    let finding = finding.map(|mut finding| {
        finding.message.extend(user.map(|tool| format!(", in a later call to {tool}")));
        fuzzing::heed_declared_power(&mut finding, &driver.policy);
        Finding { calls: runs.iter().map(|run| run.call.clone()).collect(), ..finding }
    });
    Ok((finding, needed_runs))
}

/// The call after the probed one that touched a canary, where the server had stored the probe.
pub(crate) fn later_user<'r>(
    driver: &Driver,
    input: &Input,
    runs: &'r [StepRun],
) -> Option<&'r StepRun> {
    let (index, probe) = input.probe()?;
    runs.iter().skip(index + 1).find(|run| {
        Canary::touched_in(&run.outcome, &driver.launcher.scene).any(|it| it.is_aim_of(probe.kind))
    })
}

/// Runs the probed input again with another value in the probe's place.
struct Control<'a> {
    driver: &'a mut Driver,
    input: &'a Input,
    index: usize,
    probe: &'a Probe,
    /// The step and the argument that take a whole command, if any from the probed step on does.
    command: Option<(usize, String)>,
    /// Whether each run needs a server that has stored nothing.
    restarts: bool,
    runs: usize,
    error: Option<Error>,
}

impl Control<'_> {
    fn input_with(&self, value: &str) -> Input {
        let (mut input, value) =
            (self.input.clone(), embedded::with_inner(&self.probe.honest, value));
        input.steps[self.index].set(&self.probe.argument, Value::from(value));
        input
    }

    fn run(&mut self, input: &Input) -> Outcome {
        self.runs += 1;
        if self.restarts {
            self.driver.stop();
        }
        let timeouts = Timeouts { afterwards: Timeouts::FUZZING.afterwards, ..Timeouts::CAREFUL };
        let runs = self.driver.run(input, timeouts).unwrap_or_else(|error| {
            self.error = Some(error);
            Vec::new()
        });
        Outcome::of_sequence(runs.iter().skip(self.index).map(|run| &run.outcome))
    }
}

impl Experiment for Control<'_> {
    fn with(&mut self, value: &str) -> Outcome {
        self.run(&self.input_with(value))
    }

    fn with_then(&mut self, value: &str, next: &str) -> Outcome {
        let mut input = self.input_with(value);
        input.steps.splice(self.index + 1.., [self.input_with(next).steps.swap_remove(self.index)]);
        self.run(&input)
    }

    fn with_command(&mut self, command: &str) -> Option<Outcome> {
        let mut input = self.input_with(&embedded::inner(&self.probe.honest));
        let (step, pointer) = self.command.as_ref()?;
        input.steps[*step].set(pointer, command.into());
        Some(self.run(&input))
    }
}
