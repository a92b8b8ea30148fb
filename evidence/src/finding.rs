//! A finding: an effect or a call that deserves the user's attention.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text;
use crate::tool::Call;

/// Ordered from harmless to serious.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Grade {
    /// A tool does what it says.
    Capability,
    /// Deserves a look, but contradicts nothing that the server declared.
    #[default]
    Warning,
    /// Contradicts a contract.
    Violation,
}

impl fmt::Display for Grade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Capability => "capability",
            Self::Warning => "warning",
            Self::Violation => "violation",
        })
    }
}

/// The fixed facts of one rule. Each has an entry in `docs/rules.md`.
pub type Rule = RuleOf<'static>;

/// A rule whose text may be a user's.
#[derive(Clone, Copy, Debug)]
pub struct RuleOf<'a> {
    pub name: &'a str,
    pub cwe: u32,
    /// The contract that a finding breaks, as a sentence.
    pub contract: &'a str,
    /// What the server's maintainer, or its user, should do.
    pub fix: &'a str,
}

/// One observation that supports a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub kind: EvidenceKind,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EvidenceKind {
    Syscall,
    Reply,
    StandIn,
    Traffic,
    File,
    Definition,
    /// What a hook in the server's code saw.
    Hook,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub rule: String,
    pub grade: Grade,
    pub cwe: u32,
    pub tool: String,
    /// As in [`crate::Contract::argument`]; empty when no argument is to blame.
    pub argument: String,
    pub technique: String,
    pub message: String,
    pub contract: String,
    pub fix: String,
    #[serde(default)]
    pub calls: Vec<Call>,
    #[serde(default)]
    pub evidence: Vec<Evidence>,
    /// In a scan's report: the reproducer's input, so that the report alone can retest it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Box<serde_json::Value>>,
    /// The reproducer that `agentsan replay` reads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// In a scan's report: the [`crate::scan::ServerScan::name`]. An `id` is unique only with it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub server: String,
    /// The [`crate::mode::ServerMode`] that it needs. Empty for the server's usual start.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub mode: String,
    /// It was seen once, and not again in a fresh sandbox.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unconfirmed: bool,
    /// The dangerous call, where a hook saw it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<SourceLine>,
    /// The line in the tool that led to `source`, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub led_from: Option<SourceLine>,
    /// Only in a scan with a baseline.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Novelty>,
    /// In live traffic: the one file, host or value that it is about.
    #[serde(default, skip_serializing_if = "Resource::is_unnamed")]
    pub resource: Resource,
}

/// What an allowance opens. Only `shown` is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Resource {
    /// Redacted and clipped.
    pub shown: String,
    /// Tells apart resources that are shown alike.
    #[serde(skip)]
    pub digest: String,
    /// A credential or a protected place, which only an allowance of its own opens.
    #[serde(skip)]
    pub is_sensitive: bool,
}

impl Resource {
    pub fn new(shown: String, exact: &str) -> Self {
        Self { shown, digest: text::digest(exact.as_bytes()), is_sensitive: false }
    }

    fn is_unnamed(&self) -> bool {
        self.shown.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceLine {
    /// Relative to the project's or the package's folder, where it is inside it.
    pub file: String,
    /// Counted from 1.
    pub line: u32,
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Novelty {
    New,
    /// The baseline has it, at this grade or above. It fails nothing.
    Known,
}

impl Finding {
    pub fn new(
        rule: &RuleOf,
        grade: Grade,
        tool: &str,
        argument: &str,
        technique: &str,
        message: String,
    ) -> Self {
        let identity = [rule.name, tool, argument, technique].join("\0");
        Self {
            id: text::digest(identity.as_bytes())[..12].to_owned(),
            rule: rule.name.to_owned(),
            grade,
            cwe: rule.cwe,
            tool: tool.to_owned(),
            argument: argument.to_owned(),
            technique: technique.to_owned(),
            message,
            contract: rule.contract.to_owned(),
            fix: rule.fix.to_owned(),
            ..Self::default()
        }
    }

    /// The id of a live finding: one server, one rule and one resource.
    pub fn live_id(&self, server: &str) -> String {
        let about = if self.resource.digest.is_empty() { &self.id } else { &self.resource.digest };
        text::digest([server, &self.rule, about].join("\0").as_bytes())[..12].to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: Rule = Rule { name: "path-escape", cwe: 22, contract: "", fix: "" };

    fn id(argument: &str, message: &str) -> String {
        Finding::new(&RULE, Grade::Violation, "read", argument, "symlink", message.into()).id
    }

    #[test]
    fn an_id_follows_the_cause_and_not_the_wording() {
        assert_eq!(id("/path", "one"), id("/path", "two"));
        assert_ne!(id("/path", "one"), id("/other", "one"));
    }
}
