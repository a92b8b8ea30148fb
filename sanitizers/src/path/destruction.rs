//! Whether deleting a path would cost the user files that are no part of the work at hand.

use agentsan_evidence::places::Place;
use agentsan_evidence::words::Words;

use crate::context::LiveContext;
use crate::kind::{Breach, quoted};
use crate::shell::rules::FILES_DESTROYED;

/// Top folders under which people keep their files, besides their own home.
const PEOPLES: Words = Words("home users mnt media volumes");

pub(crate) fn check_removal(written: &str, context: &LiveContext) -> Option<Breach> {
    let disk = &context.disk;
    // A wildcard empties the folder that it stands in.
    let fixed = written
        .find(['*', '?', '['])
        .map_or(written, |at| written[..at].rfind('/').map_or(".", |slash| &written[..=slash]));
    let path = disk.absolute(fixed, &disk.working_folder);
    let is_link = std::path::Path::new(&path).is_symlink() && !path.ends_with('/');
    let place = disk.resolve(&path, &[]);
    let is_partial = written[written.rfind('/').map_or(0, |at| at + 1)..].contains('.');
    let is_whole = fixed == written || !is_partial;
    let is_lost = disk.is_ours
        && !is_link
        && place.missing == 0
        && !context.is_in_a_project(&place.path)
        && !context.allows_path(&place.path)
        && is_the_users(&place.path, is_whole, context);
    is_lost.then(|| {
        let path = if place.path.is_empty() { "/" } else { &place.path };
        let reason = format!("deletes files at {}, outside the project", quoted(path));
        Breach::violation(&FILES_DESTROYED, "outside-project", reason)
            .about(format!("delete {path}"))
    })
}

fn is_the_users(path: &str, is_whole: bool, context: &LiveContext) -> bool {
    let (style, home) = (context.disk.style, &context.disk.home);
    let names = |path: &str| path.split('/').filter(|it| !it.is_empty()).count();
    let is_made_again = |path: &str| Place::Generated.has(path) || Place::Dependency.has(path);
    let Some(within) = style.below(path, home) else {
        let top = path.split('/').nth(1).unwrap_or_default();
        let holds_all = names(path) <= 1 || style.below(home, path).is_some();
        return is_whole && holds_all && path != "/tmp" || PEOPLES.has(top) && !is_made_again(path);
    };
    if is_made_again(&format!("/{within}")) {
        return false;
    }
    // Programs keep and remake what is deep in a hidden folder. An agent that was started in the
    // home has its work anywhere in it.
    let is_hidden = within.trim_start_matches('/').starts_with('.');
    match is_hidden || context.projects().next().is_none() {
        true => is_whole && names(within) <= 1 && std::path::Path::new(path).is_dir(),
        false => true,
    }
}
