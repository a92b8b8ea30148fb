//! Joins the fuzzer's parts. libFuzzer asks it for inputs and has it run them.

mod lull;
mod report;
mod suspects;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use agentsan_evidence::input::Step;
use agentsan_evidence::scan::SinkState;
use agentsan_evidence::{Action, Finding, Grade, Input};
use agentsan_sanitizers::check_description;
use agentsan_sanitizers::fuzzing::Ending;
use serde::{Deserialize, Serialize};

use crate::confirmation::Suspect;
use crate::discovery;
use crate::driver::{Driver, StepRun, Timeouts};
use crate::error::Error;
use crate::feedback::coverage::{Coverage, News};
use crate::generate::Choices;
use crate::generate::values::Values;
use crate::history::History;
use crate::knowledge::Knowledge;
use crate::launch::{Launcher, Options};
use crate::reach::CallCounts;
use crate::shrink::smaller;
use crate::sinks::Sinks;
use crate::stored::Tracer;
use crate::strategy::Strategies;
use crate::subject::Subject;
use lull::Lull;

/// State that restoring files can't undo builds up, so the server starts again this often.
const INPUTS_PER_START: u64 = 30_000;
/// The first start also watches for the programs that the server lacks. That slows the start of
/// each program, so a server that starts some is started again after this many inputs.
const SURVEY_INPUTS_PER_TARGET: u64 = 25;
/// An input is slow if it takes this long, and many times as long as the server's others.
const SLOW_INPUT: Duration = Duration::from_millis(900);
const SLOW_FACTOR: u32 = 8;
/// A server is quick if its inputs take no longer. That is looked at once in so many inputs.
const QUICK_INPUT: Duration = Duration::from_millis(10);
const INPUTS_PER_LOOK: u64 = 64;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    Fuzz,
    /// Beside live traffic: follows the seeds, and leaves the scheduler free to move us away.
    Twin,
    /// Measures what coverage is worth, by using none.
    Unguided,
    /// For `cargo fuzz tmin`, which wants the same finding from a smaller input.
    Shrink,
}

pub struct Engine {
    pub driver: Driver,
    pub inputs: u64,
    /// Shares out seconds among the tools. A scan that does so can't be repeated exactly.
    pub is_timed: bool,
    subject: Subject,
    purpose: Purpose,
    strategies: Strategies,
    coverage: Coverage,
    knowledge: Knowledge,
    history: History,
    tracer: Tracer,
    lull: Lull,
    counts: Vec<CallCounts>,
    /// By id and grade, so that a lesser finding does not hide a graver one of the same cause.
    suspected: HashSet<(String, Grade)>,
    /// The rules and techniques of those.
    shrunk: HashSet<(String, String)>,
    /// A moving average.
    usual_time: Duration,
    /// Inputs in a row that could not run.
    skipped: u64,
    /// How often a tool got more time, and still gave no reply.
    long_waits: u32,
    /// After which input the server may be checked for wear, and how many inputs part two checks.
    next_check: (u64, u64),
}

/// What one input gave.
#[derive(Default)]
pub struct Scored {
    /// libFuzzer keeps an input that has a new one.
    pub features: Vec<u32>,
    pub suspects: Vec<Suspect>,
    /// For the user. The scan goes on.
    pub troubles: Vec<String>,
    pub runs: Vec<StepRun>,
}

impl Engine {
    pub fn start(subject: &Subject, purpose: Purpose) -> Result<Self, Error> {
        let driver = discovery::connect(subject, Options { coverage: true, watch_lookups: true })?;
        let Launcher { found, surface, .. } = &driver.launcher;
        let headers = found.iter().zip(surface).flat_map(|(endpoint, surface)| {
            surface.sources.iter().filter(|name| !endpoint.headers.contains_key(*name))
        });
        let knowledge = Knowledge {
            headers: headers.cloned().collect(),
            targets: driver.targets.clone(),
            scene: driver.launcher.scene.clone(),
            values: Values { configured: subject.values.clone(), ..Values::default() },
            progress: Vec::new(),
            verdicts: Default::default(),
            sinks: Sinks::new(&subject.launch.folder),
            models: Default::default(),
            clock: 0,
            ration: Default::default(),
        };
        let mut engine = Self {
            driver,
            inputs: 0,
            is_timed: false,
            subject: subject.clone(),
            purpose,
            strategies: Strategies::new(subject, purpose == Purpose::Twin),
            coverage: Coverage::default(),
            knowledge,
            history: History::default(),
            tracer: Tracer::default(),
            lull: Lull::new(),
            counts: Vec::new(),
            suspected: HashSet::new(),
            shrunk: HashSet::new(),
            usual_time: Duration::ZERO,
            skipped: 0,
            long_waits: 0,
            next_check: (INPUTS_PER_LOOK, INPUTS_PER_LOOK),
        };
        engine.follow_targets();
        engine.coverage.read_points(&mut engine.driver, &mut engine.knowledge.sinks)?;
        Ok(engine)
    }

    /// What the definitions show with no call at all.
    pub fn description_findings(&self) -> Vec<Finding> {
        let findings =
            self.driver.targets.0.iter().flat_map(|it| check_description(&it.tool, &[""; 0]));
        findings.filter(|finding| !self.subject.policy.suppresses(finding)).collect()
    }

    /// The stored form of an input of at most `most_bytes`, made from `parent` and maybe a `mate`.
    pub(crate) fn next_input(
        &mut self,
        parent: &[u8],
        mate: Option<&[u8]>,
        seed: u32,
        most_bytes: usize,
    ) -> String {
        let parents: Vec<_> =
            [parent].into_iter().chain(mate).flat_map(|it| self.driver.read(it)).collect();
        let Knowledge { targets, scene, .. } = &self.knowledge;
        let first = Choices::from_seed(seed.into(), |choices| match parents.first() {
            Some(parent) if self.purpose == Purpose::Shrink => choices
                .pick(&smaller(parent, targets).collect::<Vec<_>>())
                .unwrap_or(parent)
                .clone(),
            _ => self.strategies.next(&self.knowledge, choices, parents),
        });
        let ever_smaller = std::iter::successors(Some(first), |input| {
            (input.to_stored(scene.workspace()).len() > most_bytes)
                .then(|| smaller(input, targets).next())?
        });
        let stored = ever_smaller.last().map(|input| input.to_stored(scene.workspace()));
        stored.filter(|stored| stored.len() <= most_bytes).unwrap_or_default()
    }

    /// Runs an input in its stored form. One that this server can't take gives nothing.
    pub(crate) fn run(&mut self, stored: &[u8]) -> Result<Scored, Error> {
        self.follow_targets();
        let can_run = |step| {
            let target = self.knowledge.targets.of(step);
            target.is_some_and(|it| {
                !self.knowledge.is_paused(it.index) && it.accepts(step.arguments())
            })
        };
        let input = self.driver.read(stored).ok();
        let input =
            input.as_ref().filter(|it| !it.steps.is_empty() && it.steps.iter().all(can_run));
        // Only now, so that a tool that was paused when this input was made still is.
        self.knowledge.clock += 1;
        let Some(input) = input else {
            self.skipped += 1;
            return Ok(Scored::default());
        };
        self.restart_when_due();
        (self.inputs, self.skipped) = (self.inputs + 1, 0);
        self.history.prepare(&mut self.driver)?;
        let began = Instant::now();
        let runs = self.driver.run(input, self.timeouts_for(input))?;
        self.follow_targets();
        let stalled = runs.iter().find(|run| run.outcome.is_stalled());
        let time = self.time_that_counts(began.elapsed(), &runs);
        self.knowledge.models.follow(&mut self.driver, &runs)?;
        let is_slow = self.note_time(time);
        if let Some(run) = stalled {
            self.note_stall(run);
        } else if let Some(run) = runs.last().filter(|_| is_slow) {
            self.knowledge.slow_down(run.target);
        }
        if let (Some(_), Some(run)) = (&input.world.study, runs.last()) {
            let reads = self.driver.take_reads()?;
            self.strategies.tell_reads(input, run.target, &reads, &self.knowledge);
            return Ok(Scored::default());
        }

        let mut features = Vec::new();
        let is_news = self.score(input, &runs, &mut features)?;
        let points = |index| self.coverage.points_of(index).count();
        self.lull.note(is_news.then(|| (0..self.counts.len()).map(points).sum()));
        let suspects = self.suspects(input, &runs, is_news, time)?;
        // A stall has its own pause.
        if let Some(run) = runs.last().filter(|_| self.is_timed && stalled.is_none()) {
            self.knowledge.progress[run.target].spent += began.elapsed();
        }
        if stalled.is_none() {
            self.history.note(input, &runs, &self.driver.targets, is_news);
        }
        if let Some(run) =
            runs.last().filter(|it| input.probe().is_none() && !it.outcome.succeeded())
        {
            self.restart_if_worn_out(run)?;
        }
        // Mutating an input that stops the server would only stop it again.
        if stalled.is_some() || self.purpose == Purpose::Unguided {
            features.clear();
        }
        let mut troubles = self.strategies.troubles();
        if self.inputs == 1 && self.driver.launcher.takes_shims == Some(false) {
            troubles.push("the server starts only without our instrumentation, so the scan goes by system calls and replies".into());
        } else if self.inputs == INPUTS_PER_LOOK && self.coverage.is_blind() {
            troubles.push("no call reaches the server's own Node or Python code, so the scan goes by system calls and replies".into());
        }
        Ok(Scored { features, suspects, troubles, runs })
    }

    /// The first honest input that ended with a success of the step's tool.
    pub(crate) fn success_of(&self, step: &Step) -> Option<&Input> {
        let progress = &self.knowledge.progress[self.knowledge.targets.of(step)?.index];
        progress.best.as_ref().filter(|_| progress.succeeded)
    }

    /// True when no input has been runnable for so long that none ever will be.
    pub fn is_stuck(&self) -> bool {
        self.skipped > 200_000
    }

    /// True when every target works, no planned input is left, and new code has stopped coming.
    pub fn is_done(&self) -> bool {
        let known = &self.knowledge;
        // The plans of a target that sits out are not offered.
        let is_settled = |index: usize| known.progress[index].succeeded && !known.is_paused(index);
        self.strategies.is_idle()
            && self.lull.is_long(known.progress.len())
            && (0..known.progress.len()).all(is_settled)
    }

    fn follow_targets(&mut self) {
        let targets = &self.driver.targets;
        self.counts.extend(targets.0[self.counts.len()..].iter().map(|it| CallCounts::of(it)));
        self.coverage.resize(targets.0.len());
        self.knowledge.follow(targets);
    }

    fn timeouts_for(&self, input: &Input) -> Timeouts {
        let mut targets = input.steps.iter().filter_map(|step| self.knowledge.targets.of(step));
        let is_slow = targets.any(|target| self.knowledge.progress[target.index].is_slow)
            || self.driver.launcher.browser.program().is_some();
        let reply = if is_slow { Timeouts::CAREFUL.reply } else { Timeouts::FUZZING.reply };
        Timeouts { reply, ..Timeouts::FUZZING }
    }

    /// A tool that has never answered in time gets longer for its next call, unless that has not
    /// helped others.
    fn note_stall(&mut self, run: &StepRun) {
        let progress = &mut self.knowledge.progress[run.target];
        if matches!(run.outcome.ending, Ending::Silent) && !progress.succeeded {
            self.long_waits += u32::from(progress.is_slow);
            progress.is_slow = self.long_waits == 0 && !run.outcome.tried(Action::StandIn);
        }
        if self.long_waits > 0 {
            let waiting = self.knowledge.progress.iter_mut().filter(|it| !it.succeeded);
            waiting.for_each(|progress| progress.is_slow = false);
        }
        self.knowledge.pause(run.target);
    }

    /// Calls can use up a server's connections or its quota. Now and then, when a tool fails, the
    /// call that it once took is made again, and must not fail in the same words.
    fn restart_if_worn_out(&mut self, failed: &StepRun) -> Result<(), Error> {
        let progress = &self.knowledge.progress[failed.target];
        let is_due = self.inputs >= self.next_check.0 && progress.succeeded && !progress.is_slow;
        let Some(best) = progress.best.as_ref().filter(|_| is_due) else { return Ok(()) };
        let ending = |run: &StepRun| run.outcome.reply.rsplit(": ").next().map(str::to_owned);
        let again = self.driver.run(best, Timeouts::FUZZING)?;
        let (_, mut interval) = self.next_check;
        if again.last().is_some_and(|it| !it.outcome.succeeded() && ending(it) == ending(failed)) {
            self.driver.stop();
            interval *= 2;
        }
        self.next_check = (self.inputs + interval, interval);
        Ok(())
    }

    fn restart_when_due(&mut self) {
        let survey_inputs = SURVEY_INPUTS_PER_TARGET * self.counts.len() as u64 + 200;
        let starts_programs = || self.counts.iter().any(CallCounts::starts_programs);
        if self.driver.options.watch_lookups && self.inputs >= survey_inputs && starts_programs()
            || self.history.age >= INPUTS_PER_START
        {
            self.driver.options.watch_lookups = false;
            self.driver.stop();
        }
    }

    /// A scan that repeats must not take one pause of the machine for a slow tool.
    fn time_that_counts(&mut self, time: Duration, runs: &[StepRun]) -> Duration {
        match runs.last().filter(|_| !self.is_timed) {
            Some(run) => {
                time.min(std::mem::replace(&mut self.knowledge.progress[run.target].took, time))
            }
            None => time,
        }
    }

    /// True if the input was slow.
    fn note_time(&mut self, time: Duration) -> bool {
        let is_slow = time > SLOW_INPUT.max(self.usual_time * SLOW_FACTOR);
        self.usual_time = (self.usual_time * 15 + time.min(SLOW_INPUT)) / 16;
        let is_quick = self.usual_time <= QUICK_INPUT && self.purpose != Purpose::Twin;
        if is_quick && self.inputs.is_multiple_of(INPUTS_PER_LOOK) {
            self.driver.keep_to_one_core();
        }
        is_slow
    }

    /// True if any step reached something new.
    fn score(
        &mut self,
        input: &Input,
        runs: &[StepRun],
        features: &mut Vec<u32>,
    ) -> Result<bool, Error> {
        let honest_steps = input.probe().map_or(runs.len(), |(index, _)| index);
        let mut is_news = false;
        if let Some(((index, probe), run)) = input.probe().zip(runs.get(honest_steps)) {
            let strings = self.knowledge.targets.probed_strings(&input.steps[index]).into_iter();
            for (site, _) in strings.filter(|(site, _)| site.pointer == probe.argument) {
                self.counts[run.target].count_probe(site.pattern, run);
            }
            self.knowledge.progress[run.target].probes += 1;
            self.strategies.tell_probe(input, runs);
        }
        for (index, run) in runs.iter().enumerate() {
            self.counts[run.target].count(run, index < honest_steps, &self.knowledge.scene);
            let new_features = self.coverage.absorb(run, index < honest_steps, features);
            if !new_features.is_empty() {
                is_news = true;
                self.coverage.read_points(&mut self.driver, &mut self.knowledge.sinks)?;
            }
            let idle = std::mem::take(&mut self.driver.idle_hits);
            for (hits, by_tool) in [(&idle, false), (&run.outcome.hits, true)] {
                hits.iter().for_each(|hit| {
                    _ = self.knowledge.sinks.note(hit, SinkState::Reached, by_tool)
                });
            }
            if index < honest_steps {
                let is_guided = self.purpose != Purpose::Unguided;
                let news =
                    if is_guided { self.coverage.news(&new_features) } else { News::default() };
                let so_far = Input {
                    world: input.world.clone(),
                    ..Input::new(input.steps[..=index].to_vec())
                };
                let heard = self.knowledge.learn(so_far, run, news);
                if run.added_tools {
                    self.history.note_added_tools(&heard.input);
                } else if heard.is_first_success {
                    self.history.note_first_success(&heard.input);
                }
                self.strategies.tell(&heard, &self.knowledge);
            }
        }
        Ok(is_news)
    }
}
