//! The parts of a resource's name.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use agentsan_evidence::hosts::split_port;

/// Splits `name:443` and `[::1]:443`. Anything else has no port.
pub(crate) fn host_and_port(resource: &str) -> (&str, Option<u16>) {
    split_port(resource).unwrap_or((resource, None))
}

pub(crate) fn file_name(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// The rest of `path` after `folder` and its slash; empty for the folder itself.
pub(crate) fn beneath<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    if folder.is_empty() {
        return None;
    }
    match path.strip_prefix(folder.trim_end_matches('/'))? {
        "" => Some(""),
        rest => rest.strip_prefix('/'),
    }
}

/// The path, then each folder above it but the root.
pub fn and_above(path: &str) -> impl Iterator<Item = &str> {
    let above = path.rmatch_indices('/').filter(|(at, _)| *at > 0).map(|(at, _)| &path[..at]);
    [path].into_iter().chain(above)
}

/// Stands for a path where millions may have to be remembered. The same in every process.
pub(crate) fn digest(path: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(path)
}
