//! What a contract kind provides, and what its live check takes and gives.

use agentsan_evidence::finding::{Resource, Rule};
use agentsan_evidence::{ContractKind, Finding, Grade, Source, text};
use serde_json::Value;

use crate::context::LiveContext;
use crate::fuzzing::trial::Prober;
use crate::mapping::field::Field;
use crate::message::{DENIED, TOOL_POLICY, UNCHECKED_MESSAGE};
use crate::path::access::Access;
use crate::role::Role;
use crate::secret::redaction::redact;

/// Enough to explain any refusal; a call with a million bad strings gets no more.
pub(crate) const MOST_FINDINGS: usize = 32;

pub(crate) struct Kind {
    pub kind: ContractKind,
    pub rules: &'static [&'static Rule],
    /// The role of an argument that this kind knows by its declaration.
    pub recognize: fn(&Field) -> Option<(Role, Source)>,
    /// Whether an argument of that role gets this contract.
    pub binds: fn(Role, &Field) -> bool,
    pub check: fn(&Subject, &LiveContext) -> Vec<Breach>,
    /// How a scan proves a breach, for a kind that is about one argument.
    pub probers: &'static [&'static Prober],
}

/// One string of a live call.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub value: &'a str,
    pub argument: &'a str,
    pub role: Role,
    pub source: Source,
    pub read_only: bool,
    pub access: Access,
    /// The names say that an address may name a local file.
    pub takes_files: bool,
    /// The schema has this argument. The caller can make up any other name.
    pub is_declared: bool,
    /// The call's top-level arguments that the schema declares. No other may bear on this one.
    pub siblings: &'a [(&'a str, &'a Value)],
    /// How scans got through this argument, under the contract that is being checked.
    pub proofs: &'a [Proven],
}

/// One way in which a scan got through an argument.
pub(crate) struct Proven {
    pub technique: String,
    pub grade: Grade,
}

impl<'a> Subject<'a> {
    /// A string of which nothing is known.
    pub fn new(value: &'a str, argument: &'a str) -> Self {
        Self {
            value,
            argument,
            role: Role::Text,
            source: Source::Name,
            read_only: false,
            access: Access::Unknown,
            takes_files: false,
            is_declared: false,
            siblings: &[],
            proofs: &[],
        }
    }

    pub fn sibling(&self, key: &str) -> Option<&'a Value> {
        self.siblings.iter().find(|(known, _)| *known == key).map(|(_, value)| *value)
    }

    /// Whether the contract is known to hold, so that doubtful values get no benefit of the doubt.
    pub fn is_certain(&self) -> bool {
        self.source >= Source::Proof
    }

    /// Whether a scan saw the flaw itself, and not only that the contract applies.
    pub fn is_proven(&self) -> bool {
        !self.proofs.is_empty()
    }

    pub fn is_proven_by(&self, technique: &str) -> bool {
        self.proofs.iter().any(|proof| proof.technique == technique)
    }
}

/// What a live check found, before it is tied to a tool and an argument.
pub(crate) struct Breach {
    pub rule: &'static Rule,
    pub grade: Grade,
    pub technique: &'static str,
    /// Completes a sentence whose subject is the value.
    pub reason: String,
    /// The same news whichever tool brings it, so its kind has one id for the whole server.
    pub server_wide: bool,
    /// The file or host that it is about. Without one, it is about the whole value.
    pub resource: Option<String>,
    pub is_sensitive: bool,
}

impl Breach {
    pub fn violation(
        rule: &'static Rule,
        technique: &'static str,
        reason: impl Into<String>,
    ) -> Self {
        Self {
            rule,
            grade: Grade::Violation,
            technique,
            reason: reason.into(),
            server_wide: false,
            resource: None,
            is_sensitive: false,
        }
    }

    pub fn denied(reason: String) -> Self {
        Self::violation(&TOOL_POLICY, DENIED, reason).sensitive()
    }

    pub fn about(self, resource: String) -> Self {
        Self { resource: Some(resource), ..self }
    }

    /// The file that it is about, without what is done to it.
    pub fn file(&self) -> Option<&str> {
        let (verb, file) = self.resource.as_deref()?.split_once(' ')?;
        matches!(verb, "read" | "use").then_some(file)
    }

    pub fn sensitive(self) -> Self {
        Self { is_sensitive: true, ..self }
    }

    pub fn notice(rule: &'static Rule, technique: &'static str, reason: impl Into<String>) -> Self {
        Self {
            grade: Grade::Warning,
            server_wide: true,
            ..Self::violation(rule, technique, reason)
        }
    }

    pub fn into_finding(self, tool: &str, argument: &str, value: &str) -> Finding {
        let message = format!("{} {}", quoted(value), self.reason);
        let mut finding =
            Finding::new(self.rule, self.grade, tool, &redact(argument), self.technique, message);
        if self.server_wide {
            finding.id = Finding::new(self.rule, self.grade, "", "", self.technique, "".into()).id;
        }
        finding.resource = resource(self.resource.as_deref().unwrap_or(value));
        finding.resource.is_sensitive = self.is_sensitive && !self.server_wide;
        finding
    }
}

/// The first of the gravest, so that a warning does not hide a violation. Stops at that.
pub(crate) fn worst(breaches: impl IntoIterator<Item = Breach>) -> Option<Breach> {
    let mut warning = None;
    for breach in breaches {
        if breach.grade == Grade::Violation {
            return Some(breach);
        }
        warning.get_or_insert(breach);
    }
    warning
}

/// Each piece of news once, and one more violation than a call reports, so that an excess shows.
pub(crate) fn distinct(breaches: impl Iterator<Item = Breach>) -> Vec<Breach> {
    let mut kept: Vec<Breach> = Vec::new();
    for breach in breaches {
        let peers = || kept.iter().filter(|known| known.grade == breach.grade);
        let is_same = |known: &Breach| {
            (known.rule.name, known.technique, &known.resource)
                == (breach.rule.name, breach.technique, &breach.resource)
        };
        if peers().count() > MOST_FINDINGS {
            if breach.grade == Grade::Violation {
                break;
            }
        } else if !peers().any(is_same) {
            kept.push(breach);
        }
    }
    kept
}

/// The findings of one call: each once, and only so many of each grade.
#[derive(Default)]
pub(crate) struct Findings {
    kept: Vec<Finding>,
    violations: usize,
}

impl Findings {
    pub fn is_full(&self) -> bool {
        self.violations > MOST_FINDINGS
    }

    pub fn add(&mut self, finding: Finding) {
        let is_violation = finding.grade == Grade::Violation;
        let has_room = match is_violation {
            true => !self.is_full(),
            false => self.kept.len() - self.violations < MOST_FINDINGS,
        };
        let covers = |known: &Finding| {
            known.id == finding.id
                && known.resource == finding.resource
                && known.grade >= finding.grade
        };
        if has_room && !self.kept.iter().any(covers) {
            self.violations += usize::from(is_violation);
            self.kept.push(finding);
        }
    }

    pub fn finish(mut self, tool: &str, call: &Value) -> Vec<Finding> {
        if self.is_full() {
            // Allowing those that are named must not let the others through.
            let reason = format!("has more than {MOST_FINDINGS} findings");
            let excess = Breach::violation(&UNCHECKED_MESSAGE, "too-many", reason).sensitive();
            self.kept.push(excess.into_finding(tool, "", &call.to_string()));
        }
        self.kept
    }
}

pub fn resource(exact: &str) -> Resource {
    Resource::new(shown(exact, 300), exact)
}

/// Untrusted text, fit for a message.
pub(crate) fn quoted(value: &str) -> String {
    format!("`{}`", shown(value, 120))
}

/// Redaction comes first, and reads well past what is shown: a clipped secret is not recognized.
fn shown(value: &str, most: usize) -> String {
    let start = &value[..value.floor_char_boundary(64 << 10)];
    text::printable(&text::clipped(&redact(start), most))
}
