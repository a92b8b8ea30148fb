//! What the running server has been told, which a finding may depend on.

use std::collections::VecDeque;
use std::sync::Arc;

use agentsan_evidence::Input;
use agentsan_evidence::words::Words;
use agentsan_sanitizers::fuzzing::name_words;

use crate::driver::{Driver, StepRun, Timeouts};
use crate::error::Error;
use crate::target::Targets;

const MOST_INPUTS: usize = 256;
const MOST_PROBES: usize = 512;
const MOST_LOGINS: usize = 4;
/// A tool with such a name opens the way for others.
const LOGIN_VERBS: Words =
    Words("connect login authenticate attach use select switch unlock initialize");

#[derive(Default)]
pub struct History {
    /// The honest inputs that may have changed the server's state.
    pub inputs: VecDeque<Arc<Input>>,
    /// The latest inputs with a probe, each with whether the server accepted it.
    pub probes: VecDeque<(Input, bool)>,
    /// How many inputs it has run.
    pub age: u64,
    /// Which start of the server this is about.
    start: u64,
    pub logins: Vec<Arc<Input>>,
}

impl History {
    /// Has the server running. One that starts again has forgotten its logins, so they come first.
    pub fn prepare(&mut self, driver: &mut Driver) -> Result<(), Error> {
        driver.client()?;
        self.age += 1;
        if self.start == driver.starts {
            return Ok(());
        }
        (self.inputs, self.age, self.start) = (VecDeque::new(), 0, driver.starts);
        self.probes.clear();
        for input in std::mem::take(&mut self.logins) {
            driver.run(&input, Timeouts::FUZZING)?;
            // One that needs a restart itself would double them.
            if driver.running().is_some() {
                self.inputs.push_back(input.clone());
                self.logins.push(input);
            }
        }
        driver.client().map(drop)
    }

    /// `input` ends with a call after which the server had more tools.
    pub fn note_added_tools(&mut self, input: &Input) {
        self.logins.extend((self.logins.len() < 8 * MOST_LOGINS).then(|| Arc::new(input.clone())));
    }

    /// `input` ends with the first success of its tool.
    pub fn note_first_success(&mut self, input: &Input) {
        let words = input.steps.last().map(|step| name_words(step.name())).unwrap_or_default();
        let is_login = words.iter().any(|word| LOGIN_VERBS.has(word));
        if is_login && self.logins.len() < MOST_LOGINS {
            self.logins.push(Arc::new(input.clone()));
        }
    }

    pub fn note(&mut self, input: &Input, runs: &[StepRun], targets: &Targets, is_news: bool) {
        if let Some((index, _)) = input.probe() {
            let is_accepted = runs.get(index).is_some_and(|run| !run.outcome.failed());
            self.probes.push_back((input.clone(), is_accepted));
            self.probes.drain(..self.probes.len().saturating_sub(MOST_PROBES));
            return;
        }
        let mut succeeded = runs.iter().filter(|run| run.outcome.succeeded());
        if succeeded.any(|run| is_news || !targets.0[run.target].tool.declares_read_only()) {
            self.inputs.push_back(Arc::new(input.clone()));
        }
        // The earliest stay as well as the latest: a first success often sets things up.
        if self.inputs.len() > MOST_INPUTS {
            self.inputs.remove(MOST_INPUTS / 2);
        }
    }
}
