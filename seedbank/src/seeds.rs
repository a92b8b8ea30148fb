//! Live calls that succeeded, kept for the fuzzer to start from.

use std::path::{Path, PathBuf};

use agentsan_evidence::Input;
use serde::{Deserialize, Serialize};

use agentsan_state::State;
use agentsan_state::file::{Error, file_stem, lock, read_versioned, write_versioned};

const VERSION: u32 = 1;
const MOST_SEEDS: usize = 256;
const MOST_SEED_BYTES: usize = 8 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seed {
    /// A digest of the calls' names, keys and kinds of value.
    pub shape: String,
    /// In its stored form, with `{workspace}`.
    pub input: Input,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    seeds: Vec<Seed>,
}

/// One package's seeds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seeds {
    path: PathBuf,
}

impl Seeds {
    pub fn of(state: &State, package: &str) -> Self {
        Self { path: state.folder().join("seeds").join(file_stem(package) + ".json") }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Oldest first.
    pub fn read(&self) -> Result<Vec<Seed>, Error> {
        Ok(read_versioned::<Stored>(&self.path, VERSION)?.unwrap_or_default().seeds)
    }

    /// A seed replaces the one of its shape, whose ids may be stale. When the bank is full, the
    /// oldest sequence goes before any single call. The caller takes secrets out first.
    pub fn add(&self, new: impl IntoIterator<Item = Seed>) -> Result<(), Error> {
        let _lock = lock(&self.path)?;
        let mut seeds = self.read()?;
        let fits =
            |seed: &Seed| serde_json::to_vec(seed).is_ok_and(|it| it.len() <= MOST_SEED_BYTES);
        for seed in new.into_iter().filter(fits) {
            seeds.retain(|known| known.shape != seed.shape);
            seeds.push(seed);
            if seeds.len() > MOST_SEEDS {
                seeds.remove(seeds.iter().position(|it| it.input.steps.len() > 1).unwrap_or(0));
            }
        }
        write_versioned(&self.path, VERSION, &Stored { seeds })
    }
}
