//! What honest calls have shown of a server. The engine adds to it, and strategies read it.

use std::cell::{Cell, OnceCell};
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use agentsan_evidence::input::Step;
use agentsan_evidence::world::ProgramAnswer;
use agentsan_evidence::{Action, Input};
use agentsan_sanitizers::fuzzing::{Arrivals, Ending, Flow, Scene};

use crate::api_models::ApiModels;
use crate::driver::StepRun;
use crate::feedback::coverage::News;
use crate::generate::values::Values;
use crate::generate::{Choices, Generator, Sources};
use crate::sinks::Sinks;
use crate::target::Targets;
use crate::verdicts::Verdicts;

const FIRST_PROBES: u64 = 12;
const MOST_FORMS: usize = 256;

pub struct Knowledge {
    pub targets: Arc<Targets>,
    pub scene: Scene,
    pub values: Values,
    /// One for each target.
    pub progress: Vec<Progress>,
    pub verdicts: Verdicts,
    pub sinks: Sinks,
    pub models: ApiModels,
    /// Over HTTP: the headers and parameters that its code reads, less those that let us in.
    pub headers: Vec<String>,
    /// Counts inputs and not seconds, so that a scan with a seed repeats.
    pub clock: u64,
    /// While a scan with a time limit looks for work: a target that has had more than this waits.
    pub ration: Cell<Option<Duration>>,
}

#[derive(Default)]
pub struct Progress {
    /// An honest input whose last step is this tool: one that succeeded, or else got furthest.
    pub best: Option<Input>,
    pub succeeded: bool,
    /// What a program must say, or the tool waits for it and gives no reply.
    pub awaited: Option<ProgramAnswer>,
    pub uses_hosts: bool,
    pub uses_stand_ins: bool,
    /// It takes longer than a call may while fuzzing, and gets more time.
    pub is_slow: bool,
    pub probes: u64,
    /// Counted only in a scan with a time limit.
    pub spent: Duration,
    /// How long its last input took.
    pub took: Duration,
    /// The choices that it was given in calls that succeeded, each with its pointer.
    pub working_choices: HashSet<(String, String)>,
    /// Each set of choices and arguments that it was called with.
    forms: HashSet<u64>,
    stalls: u32,
    paused_until: u64,
}

/// One honest step, as strategies hear of it.
pub struct Heard<'a> {
    /// Ends with the step that `run` is the run of.
    pub input: Rc<Input>,
    pub run: &'a StepRun,
    pub is_news: bool,
    /// It is news, or the first call with these choices and arguments.
    pub is_new_way: bool,
    pub is_first_success: bool,
    /// An enum's value in this call, with which the tool has never succeeded.
    pub failing_choice: Option<(String, String)>,
    /// What the newly reached code compares against, as it is written there.
    pub patterns: Vec<String>,
    /// What the tool compares against or its error suggests, and was not known.
    pub new_words: Vec<String>,
    /// It started a stand-in and fell silent, so nothing is worth trying until that says more.
    pub is_waiting: bool,
    arrivals: OnceCell<Arrivals<'a>>,
}

impl Knowledge {
    /// Makes room for the targets that are new.
    pub fn follow(&mut self, targets: &Arc<Targets>) {
        if self.progress.len() == targets.0.len() {
            return;
        }
        let new = &targets.0[self.progress.len()..];
        self.values.formats.extend(new.iter().flat_map(|target| &target.formats));
        self.progress.resize_with(targets.0.len(), Default::default);
        self.values.tools.resize_with(targets.0.len(), Default::default);
        self.targets = targets.clone();
    }

    pub fn learn<'a>(&mut self, input: Input, run: &'a StepRun, news: News) -> Heard<'a> {
        let (outcome, progress) = (&run.outcome, &mut self.progress[run.target]);
        let is_first_success = outcome.succeeded() && !progress.succeeded;
        if is_first_success || !progress.succeeded && (news.any || progress.best.is_none()) {
            progress.best = Some(input.clone());
        }
        progress.succeeded |= outcome.succeeded();
        progress.uses_hosts |= outcome.tried(Action::Request);
        progress.uses_stand_ins |= outcome.tried(Action::StandIn);

        let shapes = &self.targets.0[run.target].shapes;
        let sites = input.steps.last().map(|it| shapes.sites(it.arguments())).unwrap_or_default();
        let chosen = sites.iter().map(|(site, value)| {
            let is_choice =
                value.is_boolean() || value.is_string() && shapes.options(site.shape).len() > 1;
            (&site.pattern, is_choice.then_some(*value))
        });
        let chosen: Vec<_> = chosen.collect();
        let is_new_form =
            progress.forms.len() < MOST_FORMS && progress.forms.insert(digest(&chosen));
        let mut enums = chosen
            .iter()
            .filter_map(|(at, it)| Some((at.to_string(), (*it)?.as_str()?.to_owned())));
        if outcome.succeeded() {
            progress.working_choices.extend(enums.by_ref());
        }
        let failing_choice = enums.find(|it| !progress.working_choices.contains(it));

        let values = &mut self.values.tools[run.target];
        let mut new_words = values.add_words(news.compared.iter().cloned());
        if !outcome.succeeded() && news.any {
            new_words.extend(values.read_error(&outcome.reply, &run.call.params.to_string()));
        } else if outcome.succeeded() && (news.any || is_first_success) {
            values.read_reply(outcome);
        }
        let is_waiting = matches!(outcome.ending, Ending::Silent)
            && outcome.tried(Action::StandIn)
            && !new_words.is_empty()
            && progress.awaited.is_none();
        if is_waiting {
            let programs = ProgramAnswer { status: 0, output: new_words.join("\n") };
            progress.best.insert(input.clone()).world.programs = programs.clone();
            progress.awaited = Some(programs);
        }
        for step in input.steps.last().filter(|_| is_first_success).into_iter() {
            for (site, value) in self.targets.strings(step) {
                if step.links.iter().all(|link| link.argument != site.pointer) {
                    self.values.accepted.entry(site.name).or_default().push(value.into());
                }
            }
        }
        Heard {
            input: Rc::new(input),
            run,
            is_news: news.any,
            is_new_way: news.any || is_first_success || is_new_form,
            is_first_success,
            failing_choice,
            patterns: news.compared,
            new_words,
            is_waiting,
            arrivals: OnceCell::new(),
        }
    }

    /// A tool that crashed or stalled sits out, longer each time, so that the others get their turn.
    pub fn pause(&mut self, target: usize) {
        let progress = &mut self.progress[target];
        progress.paused_until = self.clock + (20 << (2 * progress.stalls).min(10));
        progress.stalls += 1;
    }

    /// One that is only slow sits out briefly, until it has had its first probes.
    pub fn slow_down(&mut self, target: usize) {
        match &mut self.progress[target] {
            progress if progress.succeeded && progress.probes < FIRST_PROBES => {
                progress.paused_until = self.clock + 10
            }
            _ => self.pause(target),
        }
    }

    pub fn has_uncalled(&self) -> bool {
        let is_due =
            |target: usize| self.progress[target].best.is_none() && !self.is_paused(target);
        // A twin calls only the tools that its seeds do.
        self.clock < 8 * self.progress.len() as u64 && (0..self.progress.len()).any(is_due)
    }

    pub fn is_paused(&self, target: usize) -> bool {
        let progress = &self.progress[target];
        progress.paused_until > self.clock
            || self.ration.get().is_some_and(|it| progress.spent > it)
    }

    pub fn sources<'a>(&'a self, earlier: &'a [usize], variety: usize) -> Sources<'a> {
        Sources { values: &self.values, workspace: self.scene.workspace(), earlier, variety }
    }

    pub fn add_step(
        &self,
        choices: &mut Choices,
        input: &mut Input,
        target: usize,
        variety: usize,
    ) {
        let earlier = self.indexes(&input.steps);
        input.steps.push(
            Generator::new(choices, &self.targets.0[target], self.sources(&earlier, variety))
                .step(),
        );
    }

    /// Past the end, `index` means the last step.
    pub fn mutate_step(&self, choices: &mut Choices, input: &mut Input, index: usize) {
        let index = index.min(input.steps.len().saturating_sub(1));
        let earlier = self.indexes(&input.steps[..index]);
        if let Some(step) = input.steps.get_mut(index)
            && let Some(target) = self.targets.of(step)
        {
            Generator::new(choices, target, self.sources(&earlier, 40)).mutate(step);
        }
    }

    fn indexes(&self, steps: &[Step]) -> Vec<usize> {
        steps.iter().filter_map(|step| Some(self.targets.of(step)?.index)).collect()
    }
}

fn digest(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Heard<'_> {
    /// `None` if the call handed nothing to anything dangerous.
    pub fn arrivals(&self) -> Option<&Arrivals<'_>> {
        Some(self.arrivals.get_or_init(|| Arrivals::of(&self.run.outcome)))
            .filter(|it| !it.is_empty())
    }

    pub fn flows_of(&self, value: &str) -> Vec<Flow> {
        self.arrivals().map(|it| self.run.flows_of(value, it)).unwrap_or_default()
    }

    /// The same for two calls that had the same kinds of effect, by the same lines.
    pub fn effects(&self) -> u64 {
        let outcome = &self.run.outcome;
        let events = outcome.events.iter().map(|event| digest(event.action));
        let hits = outcome.hits.iter().map(|hit| digest((hit.kind, &hit.stack)));
        digest(std::collections::BTreeSet::from_iter(events.chain(hits)))
    }

    pub fn step(&self) -> &Step {
        &self.input.steps[self.input.steps.len() - 1]
    }
}
