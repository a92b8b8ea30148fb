//! Tries an earlier finding on a server that may have changed. That it no longer shows means
//! something only if the honest form of its call still works.

use agentsan_evidence::input::{Probe, Step};
use agentsan_evidence::text::clipped;
use agentsan_evidence::world::World;
use agentsan_evidence::{Action, ContractKind, Finding, Input};
use agentsan_sanitizers::fuzzing;
use agentsan_sanitizers::redact;
use serde_json::Value;

use crate::driver::{Driver, StepRun, Timeouts};
use crate::embedded_json;
use crate::error::Error;
use crate::generate::values::Values;
use crate::generate::{Choices, Generator, Sources};
use crate::probed::{Slot, without_probe};
use crate::schema::Site;
use crate::subject::Subject;
use crate::target::Target;

/// A fix may refuse the value that was honest before, so this many others are tried.
const OTHER_VALUES: u64 = 6;
/// In a longer value, no probe's honest beginning is looked for.
const LONGEST_HONEST: usize = 300;

/// Why a finding could not be tried.
pub enum Untried {
    /// The server no longer lists the tool.
    Removed(String),
    Other(String),
}

impl Untried {
    pub fn reason(&self) -> String {
        match self {
            Self::Removed(name) => format!("the server does not offer `{name}`"),
            Self::Other(reason) => reason.clone(),
        }
    }
}

pub struct Retester<'a> {
    pub driver: &'a mut Driver,
    pub subject: &'a Subject,
    /// `None` for a bare input.
    pub finding: Option<&'a Finding>,
}

impl Retester<'_> {
    /// An input without a probe that succeeds, and is as like `input` as can be.
    pub fn honest_form(&mut self, input: &Input) -> Result<Result<Input, Untried>, Error> {
        let Some(last) = input.steps.len().checked_sub(1) else {
            return Ok(Err(Untried::Other("it has no call".into())));
        };
        let index = input.probe().map_or(last, |(index, _)| index);
        let mut honest = without_probe(input.clone());
        // A later call of the same tool only looks for the probe's effect.
        while honest.steps.len() > index + 1
            && honest.steps.last().map(Step::name) == Some(input.steps[index].name())
            && input.probe().is_some_and(|(_, probe)| probe.kind == ContractKind::Sql)
        {
            honest.steps.pop();
        }
        let first = self.driver.run(&honest, Timeouts::CAREFUL)?;
        if let Some(untried) = self.misfit(input, index, &first) {
            return Ok(Err(untried));
        }
        let works = |runs: &[StepRun]| {
            runs.len() == honest.steps.len()
                && runs[index..].iter().all(|it| it.outcome.succeeded())
        };
        if works(&first) {
            return Ok(Ok(honest));
        }
        // What was tried before may have taken a name that the call needs.
        self.driver.stop();
        for form in self.other_forms(&honest, index, input.probe().map(|(_, probe)| probe)) {
            if works(&self.driver.run(&form, Timeouts::CAREFUL)?) {
                return Ok(Ok(form));
            }
        }
        let failed = first.iter().skip(index).chain(&first).find(|run| !run.outcome.succeeded());
        let said = failed.map_or("the server stopped", |run| run.outcome.reply.trim());
        let reason = format!("its honest call does not succeed: {}", clipped(&redact(said), 300));
        Ok(Err(Untried::Other(reason)))
    }

    /// Other inputs that could show the same flaw: a fix may stop one probe and not the next.
    pub fn variants(&mut self, input: &Input, honest: &Input) -> Result<Vec<Input>, Error> {
        let Some((step, probe)) = input.probe() else { return Ok(Vec::new()) };
        let mut worlds = vec![input.world.clone()];
        // Bare calls do not say how programs and hosts answered, and a flaw may lie behind a failure.
        let runs = self.driver.run(honest, Timeouts::CAREFUL)?;
        let is_played =
            |run: &StepRun| [Action::StandIn, Action::Request].map(|it| run.outcome.tried(it));
        if input.world == World::default() && runs.iter().flat_map(is_played).any(|it| it) {
            let failing = worlds.push_mut(World::default());
            (failing.programs.status, failing.hosts.status) = (1, 500);
        }
        let Driver { targets, launcher, .. } = &*self.driver;
        let variants = worlds.into_iter().flat_map(|world| {
            let input = &Input { world, ..honest.clone() };
            let slot = Slot { input, step, pointer: &probe.argument };
            slot.probed(probe.kind, targets, &launcher.scene)
        });
        Ok(variants.collect())
    }

    /// The input that a finding's calls stand for, where nothing else of it was kept.
    pub fn input_of_calls(&mut self, finding: &Finding) -> Result<Result<Input, Untried>, Error> {
        let input = Input::new(finding.calls.iter().cloned().map(Step::new).collect());
        if input.steps.iter().any(|step| step.name().is_empty()) {
            return Ok(Err(Untried::Other("a resource's finding needs its reproducer".into())));
        }
        // A tool may be listed only after an earlier call.
        if input.steps.iter().any(|step| self.driver.targets.of(step).is_none()) {
            self.driver.run(&input, Timeouts::CAREFUL)?;
        }
        Ok(self.with_probe_marked(input, finding))
    }

    fn with_probe_marked(&self, mut input: Input, finding: &Finding) -> Result<Input, Untried> {
        let Some(kind) = fuzzing::kind_behind(finding) else { return Ok(input) };
        let (targets, scene) = (&self.driver.targets, &self.driver.launcher.scene);
        let mut places = Vec::new();
        for (index, step) in input.steps.iter().enumerate() {
            let Some(target) = targets.of(step).filter(|it| it.label == finding.tool) else {
                continue;
            };
            for (site, value) in
                self.strings(step).into_iter().filter(|it| it.0.pattern == finding.argument)
            {
                let text = embedded_json::inner(value);
                let gives_it = |honest: &&str| {
                    let probes = fuzzing::probes(kind, &target.aim(&site, honest, scene));
                    probes.iter().any(|probe| probe.value == text)
                };
                let starts = text.char_indices().take(LONGEST_HONEST).map(|(end, _)| &text[..end]);
                let start = { starts }.find(gives_it);
                let is_probe =
                    start.is_some() || text.contains("agentsan") || text.contains("marker");
                let honest = match start.filter(|start| !start.is_empty()) {
                    Some(start) => embedded_json::with_inner(value, start),
                    None => {
                        self.made_value(target, step, &site.pointer, 0).unwrap_or("sample".into())
                    }
                };
                let technique = finding.technique.clone();
                places.push((
                    !is_probe,
                    index,
                    Probe { argument: site.pointer, kind, technique, honest },
                ));
            }
        }
        let is_listed = targets.0.iter().any(|target| target.label == finding.tool);
        match places.into_iter().min_by_key(|(is_plain, index, _)| (*is_plain, *index)) {
            Some((_, index, probe)) => input.steps[index].probe = Some(probe),
            None if is_listed => return Err(lacks_argument(&finding.tool, &finding.argument)),
            None => {}
        }
        Ok(input)
    }

    /// Also those that have become a choice, as a fix may make them.
    fn strings<'s>(&self, step: &'s Step) -> Vec<(Site, &'s str)> {
        let targets = &self.driver.targets;
        let sites = targets.of(step).into_iter().flat_map(|it| it.shapes.sites(step.arguments()));
        let strings = sites.filter_map(|(site, value)| Some((site, value.as_str()?)));
        strings.chain(targets.probed_strings(step)).collect()
    }

    /// A server ignores an argument that it does not know, so such a call may well succeed.
    fn misfit(&self, input: &Input, index: usize, runs: &[StepRun]) -> Option<Untried> {
        let (targets, step) = (&self.driver.targets, &input.steps[index]);
        if let Some(absent) =
            [step].into_iter().chain(&input.steps).find(|it| targets.of(it).is_none())
        {
            let name = absent.name().to_owned();
            // A tool may be listed only after an earlier call has worked.
            let is_removed = name == step.name() && runs.iter().all(|it| it.outcome.succeeded());
            let removed = Untried::Removed(name);
            return Some(if is_removed { removed } else { Untried::Other(removed.reason()) });
        }
        if let (Some(probe), Some(finding)) =
            (&step.probe, self.finding.filter(|it| !it.argument.is_empty()))
        {
            let strings = self.strings(step);
            let is_taken = strings
                .iter()
                .any(|it| (&it.0.pointer, &it.0.pattern) == (&probe.argument, &finding.argument));
            return (!is_taken).then(|| lacks_argument(step.name(), &finding.argument));
        }
        input.steps.iter().find_map(|step| {
            let schema = targets.of(step)?.tool.input_schema();
            let is_open = |key| schema.get(key).is_some_and(|it| *it != false);
            let names = schema["properties"].as_object()?;
            let unknown =
                step.arguments().as_object()?.keys().find(|it| !names.contains_key(*it))?;
            let keys =
                ["additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref"];
            (!keys.into_iter().any(is_open))
                .then(|| lacks_argument(step.name(), &format!("/{unknown}")))
        })
    }

    fn other_forms(&self, honest: &Input, index: usize, probe: Option<&Probe>) -> Vec<Input> {
        let mut forms = vec![honest.clone(), Input { world: World::default(), ..honest.clone() }];
        let step = &honest.steps[index];
        let Some(target) = self.driver.targets.of(step) else { return forms };
        for seed in 0..OTHER_VALUES {
            let mut form = honest.clone();
            match probe {
                Some(Probe { argument, .. }) => {
                    let Some(value) = self.made_value(target, step, argument, seed) else {
                        continue;
                    };
                    form.steps[index].set(argument, value.into());
                }
                // To refuse the call that stopped the server is the fix, if other calls still work.
                None if self.finding.is_none_or(fuzzing::stops_server) => {
                    form.steps[index] = self.generate(target, seed, |generator| generator.step());
                    form.world = World::default();
                }
                None => break,
            }
            forms.extend((!forms.contains(&form)).then_some(form));
        }
        forms.dedup();
        forms
    }

    fn made_value(&self, target: &Target, step: &Step, pointer: &str, seed: u64) -> Option<String> {
        let name = pointer.split('/').nth(1)?.replace("~1", "/").replace("~0", "~");
        let mut step = step.clone();
        self.generate(target, seed, |generator| generator.add_property(&mut step, &name))?;
        step.arguments().pointer(pointer).and_then(Value::as_str).map(str::to_owned)
    }

    fn generate<T>(&self, target: &Target, seed: u64, make: impl FnOnce(Generator) -> T) -> T {
        let values = Values { configured: self.subject.values.clone(), ..Values::default() };
        let (workspace, variety) = (self.driver.launcher.scene.workspace(), 10 * seed as usize);
        let sources = Sources { values: &values, workspace, earlier: &[], variety };
        Choices::from_seed(seed, |choices| make(Generator::new(choices, target, sources)))
    }
}

fn lacks_argument(tool: &str, argument: &str) -> Untried {
    Untried::Other(format!("`{tool}` no longer takes the argument {argument}"))
}
