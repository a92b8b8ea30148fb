//! Tries an earlier finding on a server that may have changed. That it no longer shows means
//! something only if the honest form of its call still works.

mod calls;

use agentsan_evidence::input::{Probe, Step};
use agentsan_evidence::text::clipped;
use agentsan_evidence::world::World;
use agentsan_evidence::{Action, ContractKind, Finding, Input};
use agentsan_sanitizers::fuzzing::{self, Arrivals, Flow};
use agentsan_sanitizers::redact;
use agentsan_sanitizers::schema::structure::Parts;
use serde_json::Value;

use crate::driver::{Driver, StepRun, Timeouts};
use crate::error::Error;
use crate::exercise::HonestFuzzer;
use crate::generate::values::Values;
use crate::generate::{Choices, Generator, Sources};
use crate::probed::{Slot, without_probe};
use crate::schema::{Site, top_name};
use crate::subject::Subject;
use crate::target::Target;

/// A fix may refuse the value that was honest before, so this many others are tried.
const OTHER_VALUES: u64 = 6;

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

/// An input without a probe, in which the finding's call gets to its end.
pub struct Honest {
    input: Input,
    step: usize,
}

impl Honest {
    /// `earlier` may have shown nothing only for want of what this input has. So these have both:
    /// its probe, in its own world and in this one's.
    pub fn with_probe_of(&self, earlier: &Input) -> Vec<Input> {
        let mut input = self.input.clone();
        if let Some((index, probe)) = earlier.probe() {
            let Some(value) = earlier.steps[index].text_at(&probe.argument) else {
                return Vec::new();
            };
            let step = &mut input.steps[self.step];
            let honest = step.text_at(&probe.argument);
            let probe = Probe { honest: honest.unwrap_or(&probe.honest).into(), ..probe.clone() };
            step.set(&probe.argument, value.into());
            step.probe = Some(probe);
        }
        let mut inputs = vec![Input { world: earlier.world.clone(), ..input.clone() }, input];
        inputs.dedup();
        inputs.retain(|input| input != earlier);
        inputs
    }
}

pub struct Retester<'a> {
    pub driver: &'a mut Driver,
    pub subject: &'a Subject,
    /// `None` for a bare input.
    pub finding: Option<&'a Finding>,
    /// Started only if a call needs more than was saved, and kept for the next finding.
    pub fuzzer: &'a mut Option<HonestFuzzer>,
}

impl Retester<'_> {
    /// An input without a probe that succeeds, and is as like `input` as can be.
    pub fn honest_form(&mut self, input: &Input) -> Result<Result<Honest, Untried>, Error> {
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
        // Counted from the end, since a form may have other calls before it.
        let needed = honest.steps.len() - index;
        let works = |form: &Input, runs: &[StepRun]| {
            let mut last = runs.iter().rev().take(needed);
            runs.len() == form.steps.len() && last.all(|run| run.outcome.succeeded())
        };
        if works(&honest, &first) {
            return Ok(Ok(Honest { input: honest, step: index }));
        }
        // What was tried before may have taken a name that the call needs.
        self.driver.stop();
        let probe = input.probe().map(|(_, probe)| probe);
        let mut tried = Vec::new();
        for is_learned in [false, true] {
            let bases = match is_learned {
                false => vec![honest.clone(), Input { world: World::default(), ..honest.clone() }],
                true => self.learned_forms(&honest, index, probe)?,
            };
            let forms = bases
                .iter()
                .flat_map(|it| self.with_other_values(it, it.steps.len() - needed, probe));
            for form in forms.collect::<Vec<_>>() {
                if tried.contains(&form) {
                    continue;
                }
                let runs = self.driver.run(&form, Timeouts::CAREFUL)?;
                // In this form the call gets far enough to stop the server again.
                let stalls =
                    form != honest && runs.last().is_some_and(|it| it.outcome.is_stalled());
                if works(&form, &runs) || stalls && self.is_refusal_a_fix(probe) {
                    return Ok(Ok(Honest { step: form.steps.len() - needed, input: form }));
                }
                tried.push(form);
            }
        }
        let failed = first.iter().skip(index).chain(&first).find(|run| !run.outcome.succeeded());
        let said = failed.map_or("the server stopped", |run| run.outcome.reply.trim());
        let reason = format!("its honest call does not succeed: {}", clipped(&redact(said), 300));
        Ok(Err(Untried::Other(reason)))
    }

    /// The call may need a host's reply or an id that the input lacks, and the fuzzer can find.
    /// Its own arguments stay as they are at first, but for those that come from a reply.
    fn learned_forms(
        &mut self,
        honest: &Input,
        index: usize,
        probe: Option<&Probe>,
    ) -> Result<Vec<Input>, Error> {
        let fuzzer = match &mut *self.fuzzer {
            Some(fuzzer) => fuzzer,
            none => none.insert(HonestFuzzer::start(self.subject)?),
        };
        let Some(learned) = fuzzer.success_of(&honest.steps[index])? else { return Ok(Vec::new()) };
        let mut forms = vec![Input { world: learned.world.clone(), ..honest.clone() }];
        if index + 1 == honest.steps.len() {
            let mut form = learned.clone();
            let own = honest.steps[index].arguments().as_object().cloned().unwrap_or_default();
            if let Some(step) = form.steps.last_mut() {
                step.links.retain(|link| probe.is_none_or(|it| it.argument != link.argument));
                step.argument_mut("")
                    .and_then(Value::as_object_mut)
                    .into_iter()
                    .for_each(|all| all.extend(own.clone()));
            }
            forms.push(form);
        }
        // A probe may do its harm in a call that never succeeded, for the sake of another argument.
        let own = &honest.steps[index];
        if let Some(probe) = probe
            && index + 1 == honest.steps.len()
            && self.unknown_argument(own).is_none()
        {
            forms.extend(self.with_slot(learned, own, &probe.argument));
        } else if self.is_refusal_a_fix(probe) {
            forms.push(learned);
        }
        Ok(forms)
    }

    /// `learned` with a string at `pointer`. An optional argument that it lacks comes from `own`.
    fn with_slot(&self, mut learned: Input, own: &Step, pointer: &str) -> Option<Input> {
        let step = learned.steps.last_mut()?;
        let name = top_name(pointer)?;
        if let Some(value) = own.arguments().get(&name) {
            step.argument_mut("")?.as_object_mut()?.entry(name).or_insert_with(|| value.clone());
        }
        let has_slot = self.strings(step).iter().any(|(site, _)| site.pointer == pointer);
        has_slot.then_some(learned)
    }

    /// To refuse the call that stopped the server is the fix, if other calls still work.
    fn is_refusal_a_fix(&self, probe: Option<&Probe>) -> bool {
        probe.is_none() && self.finding.is_none_or(fuzzing::stops_server)
    }

    /// Other inputs that could show the same flaw: a fix may stop one probe and not the next.
    pub fn variants(&mut self, input: &Input, honest: &Honest) -> Result<Vec<Input>, Error> {
        let (same, Honest { input: honest, step }) = (honest.with_probe_of(input), honest);
        let Some((index, probe)) = input.probe() else { return Ok(same) };
        let mut worlds = vec![input.world.clone(), honest.world.clone()];
        worlds.dedup();
        // Bare calls do not say how programs and hosts answered, and a flaw may lie behind a failure.
        let runs = self.driver.run(honest, Timeouts::CAREFUL)?;
        let is_played =
            |run: &StepRun| [Action::StandIn, Action::Request].map(|it| run.outcome.tried(it));
        if input.world == World::default() && runs.iter().flat_map(is_played).any(|it| it) {
            let failing = worlds.push_mut(World::default());
            (failing.programs.status, failing.hosts.status) = (1, 500);
        }
        let flows = &self.flows(honest, *step, &probe.argument)?;
        let Driver { targets, launcher, .. } = &*self.driver;
        let variants = worlds.into_iter().flat_map(|world| {
            let input = &Input { world, ..honest.clone() };
            let slot = Slot { input, step: *step, pointer: &probe.argument, flows };
            slot.probed(probe.kind, targets, &launcher.scene)
        });
        let mut all: Vec<Input> = same.into_iter().chain(variants).collect();
        // The flaw may lie behind one of its own arguments, which the honest form has lost.
        let saved = Slot {
            input: &without_probe(input.clone()),
            step: index,
            pointer: &probe.argument,
            flows,
        };
        for variant in saved.probed(probe.kind, targets, &launcher.scene) {
            all.extend((!all.contains(&variant)).then_some(variant));
        }
        Ok(all)
    }

    /// Where an argument's own value arrives, and where a marker in its place does.
    fn flows(&mut self, honest: &Input, step: usize, pointer: &str) -> Result<Vec<Flow>, Error> {
        let slot = Slot { input: honest, step, pointer, flows: &[] };
        let mut flows = Vec::new();
        for input in [honest.clone()].into_iter().chain(slot.marked('a', &self.driver.targets)) {
            let runs = self.driver.run(&input, Timeouts::CAREFUL)?;
            let strings = self.strings(&input.steps[step]).into_iter();
            for (_, value) in strings.filter(|(site, _)| site.pointer == pointer) {
                flows.extend(
                    runs.iter()
                        .skip(step)
                        .flat_map(|run| run.flows_of(value, &Arrivals::of(&run.outcome))),
                );
            }
        }
        Ok(flows)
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
            Some(lacks_argument(step.name(), &format!("/{}", self.unknown_argument(step)?)))
        })
    }

    fn unknown_argument<'s>(&self, step: &'s Step) -> Option<&'s String> {
        let schema = self.driver.targets.of(step)?.tool.input_schema();
        let parts = Parts::of(schema);
        let is_open = parts.is_composed() || parts.other_members().any(|it| *it.1 != false);
        let names = schema["properties"].as_object().filter(|_| !is_open)?;
        step.arguments().as_object()?.keys().find(|key| !names.contains_key(*key))
    }

    fn with_other_values(&self, base: &Input, index: usize, probe: Option<&Probe>) -> Vec<Input> {
        let (step, mut forms) = (&base.steps[index], vec![base.clone()]);
        let Some((target, Probe { argument, .. })) = self.driver.targets.of(step).zip(probe) else {
            return forms;
        };
        for value in
            (0..OTHER_VALUES).filter_map(|seed| self.made_value(target, step, argument, seed))
        {
            forms.push_mut(base.clone()).steps[index].set(argument, value.into());
        }
        forms
    }

    fn made_value(&self, target: &Target, step: &Step, pointer: &str, seed: u64) -> Option<String> {
        let name = top_name(pointer)?;
        let mut step = step.clone();
        let values = Values { configured: self.subject.values.clone(), ..Values::default() };
        let (workspace, variety) = (self.driver.launcher.scene.workspace(), 10 * seed as usize);
        let sources = Sources { values: &values, workspace, earlier: &[], variety };
        Choices::from_seed(seed, |it| {
            Generator::new(it, target, sources).add_property(&mut step, &name)
        })?;
        step.arguments().pointer(pointer).and_then(Value::as_str).map(str::to_owned)
    }
}

fn lacks_argument(tool: &str, argument: &str) -> Untried {
    Untried::Other(format!("`{tool}` no longer takes the argument {argument}"))
}
