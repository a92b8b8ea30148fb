//! What the user decided about one server.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{ContractKind, Finding};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// Folders that path arguments must stay in. Empty means that none is known.
    pub roots: Vec<PathBuf>,
    /// Globs of paths that are fine even outside the roots.
    pub allow_paths: Vec<String>,
    /// Globs of hosts that are fine even when private.
    pub allow_hosts: Vec<String>,
    pub overrides: Vec<Override>,
    pub suppressions: Vec<Suppression>,
}

/// Replaces the mapped contracts of one argument. No kinds means free text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Override {
    pub tool: String,
    pub argument: String,
    pub kinds: Vec<ContractKind>,
}

/// Silences the findings that match every field that is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Suppression {
    pub id: Option<String>,
    pub rule: Option<String>,
    pub tool: Option<String>,
    pub argument: Option<String>,
    pub reason: String,
}

impl Policy {
    pub fn suppresses(&self, finding: &Finding) -> bool {
        let fits = |wanted: &Option<String>, actual: &str| {
            wanted.as_deref().is_none_or(|wanted| wanted == actual)
        };
        self.suppressions.iter().any(|suppression| {
            fits(&suppression.id, &finding.id)
                && fits(&suppression.rule, &finding.rule)
                && fits(&suppression.tool, &finding.tool)
                && fits(&suppression.argument, &finding.argument)
        })
    }
}
