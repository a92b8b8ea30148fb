//! Judges what an agent's own tools do. They have no root, and no schema to learn.

use agentsan_evidence::{Finding, Grade};
use serde_json::{Value, json};

use crate::context::LiveContext;
use crate::kind::{Findings, Subject};
use crate::outgoing::Outgoing;
use crate::path::access::Access;
use crate::path::destruction::check_removal;
use crate::path::local::check_local;
use crate::path::shown::when_shown;
use crate::role::Role;
use crate::shell::command::{check_hosts, check_paths, commands_in};
use crate::shell::leak::recipient;
use crate::shell::programs::Command;
use crate::url::address::check_url;

#[derive(Clone, Debug, PartialEq)]
pub enum Deed {
    Run(String),
    /// The model is shown the file: all of it, or the lines that match a pattern.
    Show(String, Option<String>),
    Write(String),
    Delete(String),
    Fetch(String),
}

impl Deed {
    /// The arguments that an MCP tool would have for it, as far as anything can leave by them.
    pub fn as_arguments(&self) -> Value {
        match self {
            Self::Run(command) => json!({"command": command}),
            Self::Fetch(url) => json!({"url": url}),
            _ => Value::Null,
        }
    }

    fn leaves_the_machine(&self, context: &LiveContext) -> bool {
        let sends = |words: &Vec<String>| {
            let command = Command::new(words);
            recipient(&command, context).is_some()
                || command.fetches() && !command.is_network_client()
        };
        match self {
            Self::Run(line) => commands_in(line).iter().any(sends),
            other => matches!(other, Self::Fetch(_)),
        }
    }

    /// Whether its result is text from another machine.
    pub fn fetches(&self) -> bool {
        match self {
            Self::Run(line) => commands_in(line).iter().any(|words| Command::new(words).fetches()),
            other => matches!(other, Self::Fetch(_)),
        }
    }
}

/// Gives only violations: an agent's daily work is full of what would be a server's warnings.
/// `origin` gives the server whose reply had a credential's fingerprint.
pub fn check(
    tool: &str,
    deeds: &[Deed],
    context: &LiveContext,
    mut origin: impl FnMut(&str) -> Option<String>,
) -> Vec<Finding> {
    let mut findings = Findings::default();
    for deed in deeds {
        let (Deed::Run(value)
        | Deed::Show(value, _)
        | Deed::Write(value)
        | Deed::Delete(value)
        | Deed::Fetch(value)) = deed;
        let subject = |role, access| Subject { role, access, ..Subject::new(value, "") };
        let at = |access| check_local(&subject(Role::LocalPath, access), context);
        let breaches = match deed {
            Deed::Run(_) => {
                let subject = subject(Role::Command, Access::Unknown);
                check_paths(&subject, context)
                    .into_iter()
                    .chain(check_hosts(&subject, context))
                    .collect()
            }
            Deed::Show(_, sought) => {
                Vec::from_iter(at(Access::Read).map(|it| when_shown(it, sought.as_deref())))
            }
            Deed::Write(_) => Vec::from_iter(at(Access::Write)),
            Deed::Delete(_) => {
                at(Access::Remove).into_iter().chain(check_removal(value, context)).collect()
            }
            Deed::Fetch(_) => Vec::from_iter(check_url(&subject(Role::Url, Access::Read), context)),
        };
        let violations = breaches.into_iter().filter(|breach| breach.grade == Grade::Violation);
        violations.for_each(|breach| findings.add(breach.into_finding(tool, "", value)));
        if deed.leaves_the_machine(context) {
            let outgoing = Outgoing { tool, contracts: None, is_remote: false };
            let leaks = outgoing.check(&deed.as_arguments(), &mut origin, |_| false);
            leaks.into_iter().for_each(|leak| findings.add(leak));
        }
    }
    findings.finish(tool, &format!("{deeds:?}").into())
}
