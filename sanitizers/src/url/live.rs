//! Judges a URL or a host in a live call.

use agentsan_evidence::Grade;

use super::address::{check_url, has_scheme};
use super::local;
use super::rules::SSRF;
use crate::context::LiveContext;
use crate::kind::{Breach, Proven, Subject, distinct, worst};
use crate::list;
use crate::role::Role;
use crate::shell::command;

pub(super) fn check(subject: &Subject, context: &LiveContext) -> Vec<Breach> {
    if matches!(subject.role, Role::Command | Role::CommandArgument) {
        return command::check_hosts(subject, context);
    }
    let mut items = list::items(subject.value, has_scheme);
    items.retain(|item| has_scheme(item));
    let values = [subject.value].into_iter().chain(items.iter().map(String::as_str));
    distinct(values.filter_map(|value| {
        let subject = &Subject { value, ..*subject };
        let as_url = match subject.is_proven() {
            true => check_proven(subject, context),
            false => check_url(subject, context),
        };
        worst(local::check_bare(subject, context).into_iter().chain(as_url))
    }))
}

/// The server has no guard, or one that is known to leak, so ours takes its place.
fn check_proven(subject: &Subject, context: &LiveContext) -> Option<Breach> {
    let Some(breach) = check_url(subject, context) else {
        let authority = subject.value.split_once("://")?.1.split(['/', '?', '#']).next()?;
        let reason = "has a user name before its host, which is known to fool the allow list";
        let is_decoy = authority.contains('@') && subject.is_proven_by("allow-list-bypass");
        return is_decoy.then(|| Breach::violation(&SSRF, "disguised-host", reason));
    };
    let opens_private_hosts = |proof: &Proven| proof.technique != "file-scheme";
    Some(
        match breach.technique == "private-host" && subject.proofs.iter().any(opens_private_hosts) {
            true => Breach { grade: Grade::Violation, server_wide: false, ..breach },
            false => breach,
        },
    )
}
