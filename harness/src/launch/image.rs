//! What a server's sandbox has when an image takes the host's place.

use std::path::{Path, PathBuf};

use agentsan_evidence::launch::LaunchImage;
use agentsan_evidence::world::{HOME, Node, Planted};
use agentsan_sandbox::protocol::ImageRoot;
use agentsan_sandbox::tree::entries;
use agentsan_sandbox::{Stage, no_shell, resolve_in, trust_environment};
use agentsan_sanitizers::fuzzing::CANARY_PROGRAM;

use crate::error::Error;

pub(super) const SHELL: &str = "/bin/sh";

/// Makes the image the stage's root, with its variables. The home stays ours, for its canaries.
pub(super) fn enter(image: &LaunchImage, stage: &mut Stage) -> Result<(), Error> {
    let LaunchImage { root, user, group, env, .. } = image;
    stage.spec.image = Some(ImageRoot { folder: root.clone(), user: *user, group: *group });
    stage.env.extend(env.clone().into_iter().filter(|(name, _)| name != "HOME"));
    stage.env.extend(trust_environment());
    let carried = stage.spec.carry_own_program();
    carried.map_err(|cause| Error::Start(format!("can't bring agentsan into the image: {cause}")))
}

/// Comes once all else is planted.
pub(super) fn settle(image: &LaunchImage, stage: &mut Stage) {
    let spec = &mut stage.spec;
    if on_host(Some(image), Path::new(SHELL)).is_none() {
        // The canary program is a shell script.
        let canaries = spec.planted.extract_if(.., |it| {
            it.path.ends_with(CANARY_PROGRAM) && matches!(it.node, Node::Script(_))
        });
        spec.stand_ins.extend(canaries.map(|it| it.path));
        spec.planted.push(Planted::new(SHELL, Node::Script(no_shell::script())));
    }
    let home = image.env.get("HOME").map(Path::new);
    if let Some(home) = home.filter(|it| it.is_absolute() && !Path::new(HOME).starts_with(it)) {
        link_into_home(image, home, Path::new(HOME), &mut spec.planted);
    }
}

/// What the image installed in its own home is found in ours too, beside what is planted there.
fn link_into_home(image: &LaunchImage, theirs: &Path, ours: &Path, planted: &mut Vec<Planted>) {
    for entry in on_host(Some(image), theirs).iter().flat_map(|folder| entries(folder)) {
        let Some(name) = entry.file_name() else { continue };
        let (theirs, ours) = (theirs.join(name), ours.join(name));
        let taken = || planted.iter().filter(|it| it.path.starts_with(&ours));
        if taken().next().is_none() && on_host(Some(image), &ours).is_none() {
            planted.push(Planted::new(ours, Node::Link(theirs)));
        } else if taken().any(|it| it.path != ours) {
            link_into_home(image, &theirs, &ours, planted);
        }
    }
}

/// Where the host has the sandbox's `path`, if it exists.
pub(super) fn on_host(image: Option<&LaunchImage>, path: &Path) -> Option<PathBuf> {
    match image {
        Some(image) => resolve_in(&image.root, path).ok().filter(|it| it.exists()),
        None => path.canonicalize().ok(),
    }
}

/// Where the sandbox would find the program `name`, in a folder whose path has no link.
pub(super) fn installed(
    image: Option<&LaunchImage>,
    name: &str,
    search_path: &str,
) -> Option<PathBuf> {
    let Some(image) = image else {
        let found = which::which_in(name, Some(search_path), "/").ok()?;
        return Some(found.parent()?.canonicalize().ok()?.join(found.file_name()?));
    };
    let mut places = search_path.split(':').map(|folder| Path::new("/").join(folder).join(name));
    let found = places.find(|it| on_host(Some(image), it).is_some_and(|it| it.is_file()))?;
    let folder = on_host(Some(image), found.parent()?)?;
    Some(Path::new("/").join(folder.strip_prefix(&image.root).ok()?).join(found.file_name()?))
}
