//! Exercises a server with honest calls alone, to see what it needs or how a tool succeeds.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use agentsan_evidence::input::Step;
use agentsan_evidence::scan::ToolReach;
use agentsan_evidence::{Event, Input};
use agentsan_sanitizers::fuzzing::Scene;

use crate::driver::{StepRun, Timeouts};
use crate::engine::{Engine, Purpose, Scored};
use crate::error::Error;
use crate::subject::Subject;

const MOST_INPUT_BYTES: usize = 64 << 10;
/// A search for a tool's success ends after this many inputs of any kind, or this long.
const MOST_SEARCHED: u32 = 4000;
const LONGEST_SEARCH: Duration = Duration::from_secs(30);

/// The fuzzer, less its probes.
pub struct HonestFuzzer {
    engine: Engine,
    corpus: Vec<String>,
    features: HashSet<u32>,
    seed: u32,
    searched: Duration,
}

impl HonestFuzzer {
    pub(crate) fn start(subject: &Subject) -> Result<Self, Error> {
        let (engine, corpus) = (Engine::start(subject, Purpose::Fuzz)?, vec![String::new()]);
        Ok(Self { engine, corpus, features: HashSet::new(), seed: 0, searched: Duration::ZERO })
    }

    /// `None` where the next input had a probe, and so did not run.
    fn run_next(&mut self) -> Result<Option<(Input, Scored)>, Error> {
        let parent = &self.corpus[self.seed as usize % self.corpus.len()];
        let stored = self.engine.next_input(parent.as_bytes(), None, self.seed, MOST_INPUT_BYTES);
        self.seed += 1;
        let input = self.engine.driver.read(&stored).ok().filter(|it| it.probe().is_none());
        let Some(input) = input else { return Ok(None) };
        let (scored, known) = (self.engine.run(stored.as_bytes())?, self.features.len());
        self.features.extend(&scored.features);
        self.corpus.extend((self.features.len() > known).then_some(stored));
        Ok(Some((input, scored)))
    }

    /// An input that ends with a successful call of the step's tool. All searches share one budget.
    pub(crate) fn success_of(&mut self, step: &Step) -> Result<Option<Input>, Error> {
        while self.engine.success_of(step).is_none()
            && self.seed < MOST_SEARCHED
            && self.searched < LONGEST_SEARCH
        {
            let began = Instant::now();
            self.run_next()?;
            self.searched += began.elapsed();
        }
        Ok(self.engine.success_of(step).cloned())
    }
}

pub trait Watcher {
    fn see_start(&mut self, events: &[Event], scene: &Scene);
    /// True if the call showed something new.
    fn see_call(&mut self, tool: &str, run: &StepRun, scene: &Scene) -> bool;
}

pub struct Exercised {
    pub tools: Vec<ToolReach>,
    /// How many inputs were made again in a fresh sandbox, with no shim.
    pub replayed: usize,
}

/// The replay takes each tool's first success, and each call that showed `watcher` something new.
pub fn exercise(
    subject: &Subject,
    time: Duration,
    watcher: &mut impl Watcher,
) -> Result<Exercised, Error> {
    let (mut fuzzer, began) = (HonestFuzzer::start(subject)?, Instant::now());
    let (mut telling, mut succeeded) = (Vec::<Input>::new(), HashSet::new());
    while began.elapsed() < time {
        let Some((input, scored)) = fuzzer.run_next()? else { continue };
        let engine = &fuzzer.engine;
        let mut is_telling = false;
        for run in &scored.runs {
            is_telling |= watcher.see_call(
                &engine.driver.targets.0[run.target].label,
                run,
                &engine.driver.launcher.scene,
            );
            is_telling |= run.outcome.succeeded() && succeeded.insert(run.target);
        }
        telling.extend(is_telling.then_some(input));
    }
    let mut engine = fuzzer.engine;
    engine.driver.stop();

    let mut driver = engine.driver.fresh();
    driver.client()?.session.idle(Duration::from_millis(500))?;
    let events = std::mem::take(driver.client()?.events());
    watcher.see_start(&events, &driver.launcher.scene);
    for input in &telling {
        for run in driver.run(input, Timeouts::CAREFUL)? {
            watcher.see_call(&driver.targets.0[run.target].label, &run, &driver.launcher.scene);
        }
    }
    Ok(Exercised { tools: engine.report().tools, replayed: telling.len() })
}
