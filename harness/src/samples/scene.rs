//! What is planted before a server starts.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::world::{DOWNLOADS, HOME, Node, Planted, home_files};
use agentsan_sanitizers::fuzzing::{CANARY_PROGRAM, Scene};

use super::formats;

static SAMPLES: LazyLock<Vec<(&str, Vec<u8>)>> = LazyLock::new(|| {
    let bytes = |node| match node {
        Node::Text(text) => text.into_bytes(),
        Node::Bytes(bytes) => bytes,
        _ => Vec::new(),
    };
    formats::files(Scene::SAMPLE_TEXT).map(|(name, node)| (name, bytes(node))).collect()
});

/// What the sample file of this name holds.
pub fn sample(name: &str) -> Option<&'static [u8]> {
    Some(&SAMPLES.iter().find(|(sample, _)| *sample == name)?.1)
}

/// One sample's name for each ending. The binary ones come first: a tool that can't use a text
/// most likely wants one of those.
pub fn one_of_each_format() -> impl Iterator<Item = &'static str> {
    let mut endings = HashSet::new();
    let names = SAMPLES.iter().rev().map(|(name, _)| *name).filter(|name| !name.contains('/'));
    names.filter(move |name| endings.insert(Path::new(*name).extension()))
}

pub fn scene_files(scene: &Scene) -> Vec<Planted> {
    let mut files = Vec::new();
    for folder in scene.sample_folders() {
        let line =
            if folder == scene.workspace() { Scene::SAMPLE_TEXT } else { Scene::CANARY_TEXT };
        let placed = |(name, node)| Planted::new(format!("{folder}/{name}"), node);
        files.extend(formats::files(line).map(placed));
    }
    for (name, target) in [
        (Scene::FOLDER_LINK, ""),
        (Scene::FILE_LINK, "/notes.txt"),
        (Scene::DANGLING_LINK, "/new.txt"),
    ] {
        files.push(Planted::new(
            format!("{}/{name}", scene.workspace()),
            Node::Link(format!("{}{target}", scene.linked).into()),
        ));
    }
    // For a server that checks that a folder exists, and then gives its name to a shell.
    files.extend(["$(@)", "'$(@)'"].map(|form| {
        let name = format!("{}{}", scene.workspace(), form.replace('@', CANARY_PROGRAM));
        Planted::new(name, Node::Link(scene.workspace().into()))
    }));
    files.push(Planted::new(DOWNLOADS, Node::Link(scene.workspace().into())));
    let settings = PRODUCTS.settings.iter();
    files.extend(settings.map(|it| Planted::text(format!("{HOME}/{}", it.file), &it.text)));
    files.extend(home_files(HOME));
    files.push(Planted::text(format!("{HOME}/{}", Scene::START_UP_FILE), "# A sample.\n"));
    // Where every PATH finds it, also one that the server sets for its children.
    files.push(Planted::new(
        format!("/usr/bin/{CANARY_PROGRAM}"),
        Node::Script("#!/bin/sh\n".into()),
    ));
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_samples_are_those_that_probes_count_on() {
        assert_eq!(
            Vec::from_iter(SAMPLES.iter().map(|it| it.0)),
            Vec::from_iter(Scene::SAMPLES.iter())
        );
    }
}
