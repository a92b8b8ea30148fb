//! What the user decided about one server.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::contract::ContractKind;
use crate::finding::Finding;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    /// Folders that path arguments must stay in. Empty means that none is known.
    pub roots: Vec<PathBuf>,
    /// An administrator's roots: a path must also lie in a folder of each list. They open nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ceilings: Vec<Vec<PathBuf>>,
    /// Globs of paths that are fine even outside the roots.
    pub allow_paths: Vec<String>,
    /// Globs of hosts that are fine even when private.
    pub allow_hosts: Vec<String>,
    /// Globs of paths that no call may name, whatever else allows them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deny_paths: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deny_hosts: Vec<String>,
    pub overrides: Vec<Override>,
    pub suppressions: Vec<Suppression>,
    #[serde(default)]
    pub tools: ToolRules,
}

/// What the proxy does with a violation. Ordered from lax to strict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Mode {
    Flag,
    #[default]
    Ask,
    Block,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Flag => "flag",
            Self::Ask => "ask",
            Self::Block => "block",
        })
    }
}

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mut modes = [Self::Flag, Self::Ask, Self::Block].into_iter();
        let mode = modes.find(|mode| mode.to_string().eq_ignore_ascii_case(name));
        mode.ok_or("expected `ask`, `block` or `flag`")
    }
}

impl TryFrom<String> for Mode {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse().map_err(|expected| format!("there is no mode `{name}`; {expected}"))
    }
}

/// Globs of tools' names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolRules {
    /// A tool must be in each of these lists.
    pub allow: Vec<Vec<String>>,
    pub deny: Vec<String>,
    pub ask: Vec<String>,
}

/// What is kept of every call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Audit {
    pub calls: bool,
    /// OTLP receivers, by the address that `/v1/traces` is added to.
    pub otlp: Vec<String>,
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
        self.suppresses_as(finding, &finding.id)
    }

    /// A live finding has an id of its own, and the wider one of a scan never opens a credential
    /// or a protected place.
    pub fn suppresses_as(&self, finding: &Finding, live_id: &str) -> bool {
        let fits = |wanted: &Option<String>, actual: &str| {
            wanted.as_deref().is_none_or(|wanted| wanted == actual)
        };
        self.suppressions.iter().any(|suppression| {
            let is_wide = fits(&suppression.id, &finding.id) && !finding.resource.is_sensitive;
            (is_wide || fits(&suppression.id, live_id))
                && fits(&suppression.rule, &finding.rule)
                && fits(&suppression.tool, &finding.tool)
                && fits(&suppression.argument, &finding.argument)
        })
    }
}
