//! Lets libFuzzer schedule an [`Engine`] in this process.

use agentsan_libfuzzer::callbacks::{self, Fuzzer};
pub use agentsan_libfuzzer::callbacks::{drive, leave};

use crate::engine::{Engine, Scored};
use crate::error::Error;
use crate::feedback::coverage::FEATURES;

/// Hands `engine` to libFuzzer. `on_input` gets what each input gave.
pub fn install(engine: Engine, on_input: impl FnMut(&mut Engine, Result<Scored, Error>) + 'static) {
    callbacks::install(Scheduled { engine, on_input }, FEATURES);
}

struct Scheduled<F> {
    engine: Engine,
    on_input: F,
}

impl<F: FnMut(&mut Engine, Result<Scored, Error>)> Fuzzer for Scheduled<F> {
    fn run(&mut self, input: &[u8]) -> Vec<u32> {
        let outcome = self.engine.run(input);
        let features = outcome.as_ref().map(|given| given.features.clone()).unwrap_or_default();
        (self.on_input)(&mut self.engine, outcome);
        features
    }

    fn mutate(&mut self, parent: &[u8], mate: Option<&[u8]>, seed: u32, most: usize) -> Vec<u8> {
        self.engine.next_input(parent, mate, seed, most).into_bytes()
    }
}
