//! The parts of the file system that a confined server has, and what it may do in each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use agentsan_sandbox::resolve_in;
use agentsan_sandbox::view::SYSTEM;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Area {
    /// The system, a toolchain or its own code, to read and run.
    Install,
    /// An installed package, whose writes go to this folder of the store.
    Layered(PathBuf),
    /// A part of the private home.
    Private,
    /// The same, where a launcher downloads what it then runs.
    Cache,
    /// Empty at each start.
    Scratch,
    Given(Share),
    /// It may learn what is there, and nothing more.
    Seen,
    /// A secret inside an install.
    Closed,
}

/// What a server may do with a place of the user's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub writes: bool,
    /// Its own settings and data, whose secrets are its own too.
    pub is_own: bool,
    /// Its protected places may be written too, as those of a new repository.
    pub opens_all: bool,
}

/// By real path. The innermost one counts, and the order puts it after those around it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Areas(pub BTreeMap<PathBuf, Area>);

impl Areas {
    pub fn holding<'a>(&'a self, path: &Path) -> Option<(&'a Path, &'a Area)> {
        let found = self.0.iter().rfind(|(top, _)| holds(top, path));
        found.map(|(top, area)| (top.as_path(), area))
    }

    pub fn share_in(&self, path: &Path) -> Option<Share> {
        match self.holding(path)? {
            (_, Area::Given(share)) => Some(*share),
            _ => None,
        }
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.share_in(path).is_some_and(|it| it.writes)
    }

    pub fn is_readable(&self, path: &Path) -> bool {
        matches!(self.holding(path), Some((_, Area::Install | Area::Layered(_) | Area::Given(_))))
    }

    /// Whether a look-up finds the host's own `path`.
    pub fn show(&self, path: &Path) -> bool {
        !matches!(self.holding(path), None | Some((_, Area::Private | Area::Cache | Area::Scratch)))
    }

    /// Whether an area lies at or below `folder`.
    pub fn lie_in(&self, folder: &Path) -> bool {
        self.0.keys().any(|top| holds(folder, top))
    }
}

/// Without links, as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    resolve_in(Path::new("/"), &path).unwrap_or(path)
}

/// As `starts_with`, by bytes: this runs while the server waits, at each file that it names.
pub fn holds(folder: &Path, path: &Path) -> bool {
    let [folder, path] = [folder, path].map(|it| it.as_os_str().as_encoded_bytes());
    let rest = path.strip_prefix(folder.strip_suffix(b"/").unwrap_or(folder));
    matches!(rest, Some([] | [b'/', ..]))
}

/// Their contents are the kernel's, and differ inside.
pub fn is_kernels(path: &Path) -> bool {
    ["/dev", "/proc", "/sys"].iter().any(|it| holds(Path::new(it), path))
}

/// Such as a serial port. A disk is none, and is never granted.
pub fn is_device(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    path.starts_with("/dev") && path.metadata().is_ok_and(|it| it.file_type().is_char_device())
}

pub fn is_system(path: &Path) -> bool {
    SYSTEM.iter().any(|top| path.starts_with(top))
}
