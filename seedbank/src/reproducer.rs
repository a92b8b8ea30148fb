//! The file that `agentsan replay` reads.

use std::path::Path;

use agentsan_evidence::{Finding, Launch};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use agentsan_state::file::{Error, read_versioned, write_versioned};

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Reproducer {
    /// Absent, like `server`, when the file is a bare input, as cargo-fuzz leaves it.
    pub finding: Option<Finding>,
    /// An [`agentsan_evidence::Input`] in its stored form.
    pub input: Value,
    pub server: Option<Launch>,
}

impl Reproducer {
    /// Gives `None` when there is no file.
    pub fn read(path: &Path) -> Result<Option<Self>, Error> {
        match read_versioned::<Value>(path, VERSION)? {
            Some(input) if input.get("steps").is_some() => {
                Ok(Some(Self { finding: None, input, server: None }))
            }
            _ => read_versioned(path, VERSION),
        }
    }

    pub fn write(&self, path: &Path) -> Result<(), Error> {
        write_versioned(path, VERSION, self)
    }
}
