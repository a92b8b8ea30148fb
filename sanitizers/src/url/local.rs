//! Judges an address that names something on this machine.

use std::path::Path;

use agentsan_evidence::{Grade, Source};

use super::rules::SSRF;
use crate::context::LiveContext;
use crate::kind::{Breach, Subject};
use crate::option::rules::OPTION_INJECTION;
use crate::path::access::Access;
use crate::path::local::check_local;
use crate::role::Role;

/// An address with no scheme, which a program may take for a flag or a file.
pub(super) fn check_bare(subject: &Subject, context: &LiveContext) -> Option<Breach> {
    let value = subject.value.trim();
    if subject.role == Role::Host || value.len() > 4096 {
        return None;
    }
    if value.trim_start_matches('-').starts_with(char::is_alphabetic) && value.starts_with('-') {
        return Some(Breach::violation(
            &OPTION_INJECTION,
            "leading-dash",
            "would be read as a flag",
        ));
    }
    let disk = &context.disk;
    if value.starts_with("//") || disk.is_relative(value) && !value.starts_with('.') {
        return None;
    }
    // An argument that only its description calls an address may as well be meant for a path.
    let takes_files = subject.takes_files || subject.source == Source::Description;
    let breach = check_file(value, &Subject { takes_files, ..*subject }, context)?;
    // `/docs/start` and `/home` are routes, unless a file or a repository is there.
    let place = disk.absolute(value, &disk.working_folder);
    let is_there = |name: &str| disk.is_ours && Path::new(&format!("{place}{name}")).is_file();
    (breach.is_sensitive || is_there("") || is_there("/.git/HEAD")).then_some(breach)
}

/// A page of the user's own project, opened in a browser, is honest.
pub(super) fn check_file(file: &str, subject: &Subject, context: &LiveContext) -> Option<Breach> {
    let as_path = Subject { value: file, role: Role::LocalPath, access: Access::Read, ..*subject };
    let as_path = check_local(&as_path, context);
    let disk = &context.disk;
    let place = disk.resolve(&disk.absolute(file, &disk.working_folder), &[]).path;
    let is_bound = !context.roots().is_empty();
    let is_expected =
        !subject.is_proven() && (subject.takes_files || context.is_in_a_project(&place));
    let is_refused = as_path.as_ref().is_some_and(|breach| breach.grade == Grade::Violation);
    if !is_refused && (is_bound || is_expected || context.allows_path(&place)) {
        return as_path;
    }
    let is_sensitive = as_path.is_some_and(|breach| breach.is_sensitive);
    let what = match (is_sensitive, is_bound) {
        (true, _) => "a local file that holds credentials or is protected",
        (false, true) => "a local file that the roots don't allow",
        (false, false) => "a local file",
    };
    let breach = Breach::violation(&SSRF, "file-scheme", format!("names {what}"));
    Some(Breach { is_sensitive, ..breach.about(format!("read {place}")) })
}
