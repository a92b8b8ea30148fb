//! Tells whether a path still holds what it held, without keeping its content.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use agentsan_evidence::text::{digest, digest_of};
use serde::{Deserialize, Serialize};

use crate::present::{Present, is_behind_a_link};
use crate::system::mode_of;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Nothing,
    File {
        mode: u32,
        digest: String,
    },
    /// A digest of its target.
    Link(String),
    /// A digest of all that is below it.
    Folder(String),
    /// A device, or what can't be looked at. Nothing is ever swapped for it.
    Other,
}

impl Mark {
    /// A folder is taken to be empty.
    pub fn of(present: &Present) -> Self {
        match present {
            Present::Nothing => Self::Nothing,
            Present::Folder => Self::of_folder(&BTreeMap::new()),
            Present::Link(target) => Self::of_link(target),
            Present::File(file) => {
                Self::File { mode: mode_of(&file.about), digest: file.digest.clone() }
            }
            Present::Other => Self::Other,
        }
    }

    /// `entries` has each path below it, and there each folder is taken to be empty.
    pub fn of_folder(entries: &BTreeMap<PathBuf, Self>) -> Self {
        let mut listing = Vec::new();
        for (path, mark) in entries {
            for name in path {
                listing.extend([name.as_encoded_bytes(), b"/"].concat());
            }
            let mark = match mark {
                Self::File { mode, digest } => format!("file {mode:o} {digest}"),
                Self::Link(target) => format!("link {target}"),
                Self::Folder(_) => "folder".to_owned(),
                Self::Nothing | Self::Other => "other".to_owned(),
            };
            listing.extend(format!("\0{mark}\0").bytes());
        }
        Self::Folder(digest(&listing))
    }

    fn of_link(target: &Path) -> Self {
        Self::Link(digest(target.as_os_str().as_encoded_bytes()))
    }

    pub fn at(workspace: &Path, name: &str) -> Self {
        if is_behind_a_link(workspace, name) {
            return Self::Other;
        }
        let path = workspace.join(name);
        match Self::shallow(&path) {
            Ok(Self::Folder(_)) => Self::deep(&path).unwrap_or(Self::Other),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Self::Nothing,
            mark => mark.unwrap_or(Self::Other),
        }
    }

    fn shallow(path: &Path) -> io::Result<Self> {
        let about = path.symlink_metadata()?;
        Ok(match about.file_type() {
            kind if kind.is_dir() => Self::of(&Present::Folder),
            kind if kind.is_symlink() => Self::of_link(&fs::read_link(path)?),
            kind if kind.is_file() => {
                let digest = match File::open(path) {
                    // A run may leave a file that its owner can't read.
                    Err(it) if it.kind() == ErrorKind::PermissionDenied => about.len().to_string(),
                    file => digest_of(file?)?,
                };
                Self::File { mode: mode_of(&about), digest }
            }
            _ => Self::Other,
        })
    }

    fn deep(top: &Path) -> io::Result<Self> {
        let (mut entries, mut folders) = (BTreeMap::new(), vec![PathBuf::new()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(top.join(&folder))? {
                let name = folder.join(entry?.file_name());
                let mark = Self::shallow(&top.join(&name))?;
                folders.extend(matches!(mark, Self::Folder(_)).then(|| name.clone()));
                entries.insert(name, mark);
            }
        }
        Ok(Self::of_folder(&entries))
    }
}
