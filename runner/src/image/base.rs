//! Where an image that a Dockerfile names comes from.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use agentsan_evidence::hosts::{is_local, split_port};
use serde::Deserialize;

const HUB: &str = "docker.io";
/// buildah's names for images in a file or folder.
const TRANSPORTS: [&str; 3] = ["oci-archive", "docker-archive", "oci"];

/// A kind's `[image]`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// The image of a run with no task.
    pub from: Option<String>,
    /// An image's name, or a pattern with `*` → what stands in its place.
    #[serde(default)]
    pub bases: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Base {
    /// With its registry and its tag.
    Registry(String),
    Saved {
        transport: &'static str,
        path: PathBuf,
    },
    /// A root file system: a folder, or a tar file.
    Files(PathBuf),
}

impl Settings {
    /// Stands for `from` in a recipe, where a path could not have spaces.
    pub const KINDS_OWN: &str = "[image]";

    /// Lays a kind's settings over those of the kinds that it extends.
    pub fn extend(&mut self, mut later: Self, kind_folder: &Path) {
        for source in later.from.iter_mut().chain(later.bases.values_mut()) {
            if let Some((transport, path)) = local(source, kind_folder) {
                let transport = transport.map(|it| format!("{it}:")).unwrap_or_default();
                *source = format!("{transport}{}", path.display());
            }
        }
        self.from = later.from.or(self.from.take());
        self.bases.extend(later.bases);
    }

    /// What `reference` means in a Dockerfile that is built in `context`.
    pub(super) fn base(&self, reference: &str, context: &Path) -> Result<Base, String> {
        if let Some(source) = self.from.as_ref().filter(|_| reference == Self::KINDS_OWN) {
            return Base::of(source, context);
        }
        let full = qualified(reference);
        let fits = |pattern: &str| {
            let glob = |pattern: &str| globset::Glob::new(pattern).map(|it| it.compile_matcher());
            glob(pattern).is_ok_and(|it| it.is_match(reference))
                || glob(&qualified(pattern)).is_ok_and(|it| it.is_match(&full))
        };
        let closest = (self.bases.iter().filter(|(name, _)| fits(name)))
            .max_by_key(|(name, _)| (!name.contains('*'), name.len()));
        match closest {
            Some((_, source)) => Base::of(source, context),
            // A task may name a saved image, but not a folder of the user's to have it copied in.
            None if local(reference, context).is_some_and(|(transport, _)| transport.is_some()) => {
                Base::of(reference, context)
            }
            None => Base::in_registry(reference),
        }
    }
}

impl Base {
    fn of(source: &str, folder: &Path) -> Result<Self, String> {
        let Some((transport, path)) = local(source, folder) else {
            return Self::in_registry(source);
        };
        let path = path.canonicalize().map_err(|cause| format!("{}: {cause}", path.display()))?;
        match transport.or_else(|| transport_of(&path)) {
            Some("oci") if !path.join("oci-layout").is_file() => {
                Err(format!("{} is not an OCI layout", path.display()))
            }
            Some(transport) if transport == "oci" || path.is_file() => {
                Ok(Self::Saved { transport, path })
            }
            Some(_) => Err(format!("{} is not a file", path.display())),
            None => Ok(Self::Files(path)),
        }
    }

    pub(super) fn in_registry(reference: &str) -> Result<Self, String> {
        let is_name = reference.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '[')
            && reference.chars().all(|it| it.is_ascii_alphanumeric() || "._-/:@[]".contains(it));
        let full = qualified(reference);
        match full.starts_with("localhost/") {
            _ if !is_name => Err(format!("`{reference}` is not an image's name")),
            true => Err(format!(
                "`{reference}` is in a container engine's own store; save it as an OCI archive, \
                 and name that under `[image.bases]` in the kind"
            )),
            false => Ok(Self::Registry(full)),
        }
    }

    /// As with Docker, such a registry needs no TLS.
    pub fn is_on_loopback(&self) -> bool {
        let Self::Registry(reference) = self else { return false };
        let registry = reference.split('/').next().unwrap_or_default();
        split_port(registry).is_some_and(|(host, _)| is_local(host))
    }
}

/// The transport, if one is written, and the path of a source that is on this machine.
fn local(source: &str, folder: &Path) -> Option<(Option<&'static str>, PathBuf)> {
    let written = TRANSPORTS.into_iter().find_map(|transport| {
        Some((Some(transport), source.strip_prefix(transport)?.strip_prefix(':')?))
    });
    let (transport, path) = written.unwrap_or((None, source));
    let found = match path.strip_prefix("~/") {
        Some(at_home) => std::env::home_dir()?.join(at_home),
        None => folder.join(path),
    };
    let looks_local = path.starts_with(['.', '/', '~']) || path.ends_with(".tar");
    (transport.is_some() || looks_local || found.exists()).then_some((transport, found))
}

fn transport_of(path: &Path) -> Option<&'static str> {
    if path.is_dir() {
        return path.join("oci-layout").is_file().then_some("oci");
    }
    let mut archive = tar::Archive::new(File::open(path).ok()?);
    let names: Vec<PathBuf> = (archive.entries_with_seek().ok()?)
        .map_while(|entry| Some(Path::new("/").join(entry.ok()?.path().ok()?)))
        .collect();
    [("/manifest.json", "docker-archive"), ("/oci-layout", "oci-archive")]
        .into_iter()
        .find_map(|(mark, transport)| names.contains(&mark.into()).then_some(transport))
}

/// What Docker takes a short name for.
fn qualified(reference: &str) -> String {
    let reference = reference.strip_prefix("docker://").unwrap_or(reference);
    let (registry, name) = (reference.split_once('/'))
        .filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost")
        .unwrap_or((HUB, reference));
    let library = if registry == HUB && !name.contains('/') { "library/" } else { "" };
    let tag = if name.contains([':', '@']) { "" } else { ":latest" };
    format!("{registry}/{library}{name}{tag}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_closest_name_in_the_kind_takes_an_images_place() {
        let bases =
            [("*", "any"), ("python:*-slim", "slim"), ("python:3.9-slim", "old"), ("ubuntu", "u")];
        let bases =
            bases.map(|(name, source)| (name.to_owned(), format!("example.com/{source}:1")));
        let settings = Settings { from: None, bases: bases.into() };
        for (reference, source) in [
            ("python:3.12-slim", "slim"),
            ("docker.io/library/python:3.9-slim", "old"),
            ("ubuntu:latest", "u"),
            ("example.org/a/b:2", "any"),
        ] {
            let expected = Base::Registry(format!("example.com/{source}:1"));
            assert_eq!(settings.base(reference, Path::new("/nowhere")), Ok(expected));
        }
    }

    #[test]
    fn a_task_cannot_name_a_folder_of_the_hosts() {
        for reference in ["/etc", "../..", "oci:/etc", "oci-archive:/etc", "--help"] {
            assert!(Settings::default().base(reference, Path::new("/usr")).is_err(), "{reference}");
        }
    }

    #[test]
    fn only_a_registry_on_loopback_goes_without_tls() {
        let is_plain = |name| Base::in_registry(name).unwrap().is_on_loopback();
        assert!(["127.0.0.1:5000/a", "localhost:5000/a", "[::1]:5000/a"].into_iter().all(is_plain));
        assert!(
            !["ubuntu", "localhost.example.com/a", "127.0.0.1.example.com/a"]
                .into_iter()
                .any(is_plain)
        );
    }
}
