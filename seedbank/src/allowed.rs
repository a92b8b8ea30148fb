//! The finding ids that the user accepted with `agentsan allow`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::file::{Error, lock, read_versioned, write_versioned};

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    ids: BTreeSet<String>,
}

/// Every question reads the file, so a running proxy sees a change at its next finding.
#[derive(Clone, Debug)]
pub struct Allowed {
    pub(crate) path: PathBuf,
}

impl Allowed {
    pub fn ids(&self) -> Result<BTreeSet<String>, Error> {
        Ok(read_versioned::<Stored>(&self.path, VERSION)?.unwrap_or_default().ids)
    }

    pub fn contains(&self, id: &str) -> Result<bool, Error> {
        Ok(self.ids()?.contains(id))
    }

    /// Gives `false` when it was allowed already.
    pub fn add(&self, id: &str) -> Result<bool, Error> {
        self.change(|ids| ids.insert(id.to_owned()))
    }

    /// Gives `false` when it was not allowed.
    pub fn remove(&self, id: &str) -> Result<bool, Error> {
        self.change(|ids| ids.remove(id))
    }

    fn change(&self, edit: impl FnOnce(&mut BTreeSet<String>) -> bool) -> Result<bool, Error> {
        let _lock = lock(&self.path)?;
        let mut ids = self.ids()?;
        let changed = edit(&mut ids);
        if changed {
            write_versioned(&self.path, VERSION, &Stored { ids })?;
        }
        Ok(changed)
    }
}
