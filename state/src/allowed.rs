//! What the user accepted, with `agentsan allow` or in answer to a question.

use std::path::PathBuf;

use agentsan_evidence::Finding;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::file::{Error, lock, read_versioned, write_versioned};

const VERSION: u32 = 2;

/// Only `id` decides. The rest tells a person what it stands for, where that is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allowance {
    pub id: String,
    pub server: String,
    pub rule: String,
    pub resource: String,
    pub since: Option<Timestamp>,
}

impl Allowance {
    pub fn of(server: &str, finding: &Finding) -> Self {
        let shown = &finding.resource.shown;
        Self {
            server: server.to_owned(),
            rule: finding.rule.clone(),
            resource: if shown.is_empty() { &finding.message } else { shown }.clone(),
            ..Self::of_id(&finding.id)
        }
    }

    pub fn of_id(id: &str) -> Self {
        Self { id: id.to_owned(), since: Some(Timestamp::now()), ..Self::default() }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    #[serde(default)]
    allowances: Vec<Allowance>,
    /// All that version 1 has.
    #[serde(default, skip_serializing)]
    ids: Vec<String>,
}

/// Every question reads the file, so a running proxy sees a change at its next finding.
#[derive(Clone, Debug)]
pub struct Allowed {
    pub(crate) path: PathBuf,
}

impl Allowed {
    pub fn all(&self) -> Result<Vec<Allowance>, Error> {
        let Stored { allowances, ids } = read_versioned(&self.path, VERSION)?.unwrap_or_default();
        let migrated = ids.into_iter().map(|id| Allowance { id, ..Allowance::default() });
        Ok(migrated.chain(allowances).collect())
    }

    pub fn contains(&self, id: &str) -> Result<bool, Error> {
        Ok(self.all()?.iter().any(|allowance| allowance.id == id))
    }

    /// Gives `false` when it was allowed already.
    pub fn add(&self, new: Allowance) -> Result<bool, Error> {
        self.change(|all| {
            if all.iter().all(|known| known.id != new.id) {
                all.push(new);
            }
        })
    }

    /// Gives `false` when it was not allowed.
    pub fn remove(&self, id: &str) -> Result<bool, Error> {
        self.change(|all| all.retain(|allowance| allowance.id != id))
    }

    fn change(&self, edit: impl FnOnce(&mut Vec<Allowance>)) -> Result<bool, Error> {
        let _lock = lock(&self.path)?;
        let mut allowances = self.all()?;
        let before = allowances.len();
        edit(&mut allowances);
        let changed = allowances.len() != before;
        if changed {
            write_versioned(&self.path, VERSION, &Stored { allowances, ids: Vec::new() })?;
        }
        Ok(changed)
    }
}
