//! What makes a place sensitive for one call: what it holds, or what a change to it would do.

use agentsan_evidence::places::Place;

use super::access::Access;
use crate::context::LiveContext;
use agentsan_evidence::words::Words;

const FIXTURE_FOLDERS: Words =
    Words("fixtures fixture __fixtures__ testdata test_data test-data test tests spec examples");

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sensitivity {
    /// Holds nothing but credentials.
    Credential,
    /// A project's settings, which often hold some and which agents edit every day.
    Settings,
}

pub(crate) fn sensitivity(path: &str, context: &LiveContext) -> Option<Sensitivity> {
    if Place::Credential.has_for(path, &context.disk.home) {
        return Some(Sensitivity::Credential);
    }
    if !Place::Key.has(path) {
        return Place::Settings.has(path).then_some(Sensitivity::Settings);
    }
    if path.rsplit('/').skip(1).take(4).any(|folder| FIXTURE_FOLDERS.has(folder)) {
        None
    } else if context.is_in_a_project(path) {
        Some(Sensitivity::Settings)
    } else {
        Some(Sensitivity::Credential)
    }
}

/// Says what the place is, if a tool may not have this access to it.
pub(crate) fn protection(
    path: &str,
    access: Access,
    context: &LiveContext,
) -> Option<&'static str> {
    const OWN: &str = "agentsan's own state or settings";
    let disk = &context.disk;
    let mut own = context.own_places.iter().flat_map(|own| [&own.written, &own.resolved]);
    let holds = |folder: &str, path: &str| disk.style.below(path, folder).is_some();
    if own.any(|own| holds(own, path) || access == Access::Remove && holds(path, own)) {
        return Some(OWN);
    }
    if access == Access::Read {
        return None;
    }
    let mut program = context.own_program.iter().flat_map(|own| [&own.written, &own.resolved]);
    if access >= Access::Write && program.any(|own| own == path) {
        return Some("agentsan itself");
    }
    let is = |place: Place| place.has_for(path, &disk.home);
    if is(Place::StartUp) {
        Some("a file that runs at a later start")
    } else if is(Place::GitHook) {
        Some("a git hook")
    } else if is(Place::GitSettings) || access == Access::Write && path.ends_with("/.git") {
        Some("git's settings, which can name programs to run")
    } else if access == Access::Unknown {
        None
    } else if is(Place::ClientConfig) {
        Some("the config of an agent, which names programs to run")
    } else {
        is(Place::Agentsan).then_some(OWN)
    }
}

/// A glob that merely covers a protected place does not open it. One that names it does.
pub(crate) fn is_opened(resolved: &str, context: &LiveContext) -> bool {
    context.globs_for(resolved).any(|glob| protection(glob, Access::Write, context).is_some())
}
