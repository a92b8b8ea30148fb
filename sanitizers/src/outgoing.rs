//! Tells a credential on its way out from one that a call only handles on this machine.

use std::cell::LazyCell;

use agentsan_evidence::finding::Resource;
use agentsan_evidence::pointer::escape_key;
use agentsan_evidence::{Finding, Grade};
use serde_json::Value;

use crate::contracts::ToolContracts;
use crate::destination::recipients;
use crate::kind::{MOST_FINDINGS, quoted};
use crate::resource;
use crate::role::Role;
use crate::secret::found::SIGNED_TOKEN;
use crate::secret::live::{Sightings, each_string};
use crate::secret::redaction::redact;
use crate::secret::rules::SECRET_LEAK;
use crate::shell::command::only_edits_text;
use agentsan_evidence::words::{self, Prose, Words};

const HANDLES_FILES: &str = "write, edit, replace, patch, search, grep, find, append, insert, \
    remove, delete, save, file, files, commit, log, diff";
const SENDS: &str = "send, upload, post, publish, push, share, mail, email, message, comment, \
    issue, gist, deploy, sync, request, fetch";
/// Arguments whose text is looked for in a file, and so is there already.
const SOUGHT: Words = Words("old search find pattern regex query remove before original needle");

pub struct Outgoing<'a> {
    pub tool: &'a str,
    /// `None` for a prompt or a resource.
    pub contracts: Option<&'a ToolContracts>,
    /// The server is on another machine, so whatever it is sent has left this one.
    pub is_remote: bool,
}

impl Outgoing<'_> {
    /// `origin` gives the other server whose reply had a fingerprint, and `is_own` says whether
    /// one of this server's did. They are asked only about strings that could be credentials.
    pub fn check(
        &self,
        arguments: &Value,
        mut origin: impl FnMut(&str) -> Option<String>,
        is_own: impl Fn(&str) -> bool,
    ) -> Vec<Finding> {
        let mut findings: Vec<Finding> = Vec::new();
        let recipient = LazyCell::new(|| self.recipient(arguments));
        each_string(arguments, &mut Vec::new(), &mut |keys, value| {
            let Sightings { candidates, known_forms: mut known } = Sightings::in_value(value);
            let foreign = candidates.into_iter().filter_map(|(print, technique)| {
                let what = format!("credential from the server {}", quoted(&origin(&print)?));
                Some((print, technique, what, ""))
            });
            let mut leaks: Vec<_> = foreign.collect();
            known.retain(|(print, what)| *what != SIGNED_TOKEN || !is_own(print));
            if leaks.is_empty() && known.is_empty() {
                return;
            }
            let argument: String =
                keys.iter().map(|key| format!("/{}", escape_key(&redact(key)))).collect();
            let name = words::of_name(&argument);
            let stays = self.stays_here(&argument, value);
            if stays && name.iter().any(|word| SOUGHT.has(word)) {
                return;
            }
            if !stays && !self.asks_for_it(&argument, &name) {
                leaks.extend(known.into_iter().map(|(print, what)| {
                    let source = match is_own(&print) {
                        true => " from a reply of this server",
                        false => " from the conversation (no guarded server gave it out)",
                    };
                    (print, "known-form", what.into(), source)
                }));
            }
            for (print, technique, what, source) in leaks {
                let resource =
                    Resource { is_sensitive: true, ..Resource::new(what.clone(), &print) };
                let is_new = findings.iter().all(|known| known.resource.digest != resource.digest);
                if is_new && findings.len() <= MOST_FINDINGS {
                    let what = format!("{what}{source} to {}", *recipient);
                    findings.push(self.finding(&argument, technique, &what, resource));
                }
            }
        });
        if findings.len() > MOST_FINDINGS {
            // Allowing those that are named must not let the others through.
            let all = Resource { is_sensitive: true, ..resource(&arguments.to_string()) };
            let all = Resource { shown: "many credentials".into(), ..all };
            findings.push(self.finding("", "many", "long list of credentials", all));
        }
        findings
    }

    fn finding(&self, argument: &str, technique: &str, what: &str, resource: Resource) -> Finding {
        let article = if what.starts_with('A') { "an" } else { "a" };
        let message = format!("the call carries {article} {what}");
        let grade = Grade::Violation;
        Finding {
            resource,
            ..Finding::new(&SECRET_LEAK, grade, self.tool, argument, technique, message)
        }
    }

    fn recipient(&self, arguments: &Value) -> String {
        let server = if self.is_remote { "this remote server" } else { "this server" };
        match &recipients(arguments)[..] {
            [] => server.to_owned(),
            named => format!("{}, through {server}", named.join(", ")),
        }
    }

    /// That lifts a check, so a description can only speak against it.
    fn stays_here(&self, argument: &str, value: &str) -> bool {
        let Some(contracts) = self.contracts.filter(|_| !self.is_remote) else { return false };
        if contracts.named_role(argument) == Role::Command {
            return only_edits_text(value);
        }
        let name = Prose::new(&words::of_name(self.tool).join(" "));
        (contracts.takes_by_name(Role::LocalPath) || name.says("apply patch, grep"))
            && name.says(HANDLES_FILES)
            && !name.says(SENDS)
            && ![Role::Url, Role::Host, Role::RemotePath].iter().any(|it| contracts.may_take(*it))
            && !contracts.mentions_a_remote_service()
    }

    /// A tool may ask for the credential of its own service, or for a key's id.
    fn asks_for_it(&self, argument: &str, name: &[String]) -> bool {
        let is_for_its_own = |it: &ToolContracts| {
            it.named_role(argument) == Role::Credential && !it.may_take(Role::Url)
        };
        self.contracts.is_some_and(is_for_its_own) || name.ends_with(&["key".into(), "id".into()])
    }
}
