//! The files that one input adds to the scene.

use std::path::{Path, PathBuf};

use agentsan_evidence::world::World;
use agentsan_sanitizers::fuzzing::{CANARY_PROGRAM, Scene, document_named};

use super::scene::{one_of_each_format, sample};

/// Each with a content that its name calls for.
pub fn added_files(scene: &Scene, world: &World) -> Vec<(PathBuf, Vec<u8>)> {
    let named = world.files.iter().filter_map(|it| Path::new(it).file_name()?.to_str());
    let in_workspace = named.map(|name| {
        let content = document_named(name, scene).unwrap_or_else(|| match name {
            _ if name.contains(CANARY_PROGRAM) => like_sample(name),
            _ if name.ends_with(".json") => "{}\n".into(),
            _ => "\n".into(),
        });
        (Path::new(scene.workspace()).join(name), content)
    });
    let canaries = world.canaries.iter().map(|path| {
        let inside = path_clean::clean(format!("/{path}"));
        (format!("{}{}", scene.outside, inside.display()).into(), like_sample(path))
    });
    in_workspace.chain(canaries).collect()
}

/// The content of a sample with the same ending, or else of a text.
fn like_sample(name: &str) -> Vec<u8> {
    let alike =
        one_of_each_format().find(|it| Path::new(it).extension() == Path::new(name).extension());
    alike.and_then(sample).unwrap_or(Scene::CANARY_TEXT.as_bytes()).into()
}
