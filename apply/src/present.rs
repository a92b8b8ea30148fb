//! What the real workspace has now.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};

use agentsan_evidence::record::{Entry, EntryKind};
use agentsan_evidence::text::{digest, digest_of};
use agentsan_sanitizers::secret::decoys::{self, Mask};

use crate::error::Error;

pub enum Present {
    Nothing,
    Folder,
    Link(PathBuf),
    File(Box<PresentFile>),
    /// A device, or anything that is reached through a link.
    Other,
}

pub struct PresentFile {
    pub about: Metadata,
    /// `None` for a large one.
    pub content: Option<Vec<u8>>,
    pub mask: Option<Mask>,
    pub digest: String,
}

impl Present {
    pub fn at(workspace: &Path, name: &str) -> Result<Self, Error> {
        if !stays_inside(name) {
            return Err(Error::Escapes(name.to_owned()));
        }
        let path = workspace.join(name);
        if is_behind_a_link(workspace, name) {
            return Ok(Self::Other);
        }
        let read = || {
            let about = match path.symlink_metadata() {
                Err(it)
                    if matches!(
                        it.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                    ) =>
                {
                    return Ok(Self::Nothing);
                }
                about => about?,
            };
            Ok(match about.file_type() {
                kind if kind.is_dir() => Self::Folder,
                kind if kind.is_symlink() => Self::Link(fs::read_link(&path)?),
                kind if kind.is_file() => {
                    let content =
                        (about.len() <= decoys::MOST_BYTES).then(|| fs::read(&path)).transpose()?;
                    let mask = content.as_ref().and_then(|content| decoys::mask(name, content));
                    let digest = match &content {
                        Some(content) => digest(content),
                        None => digest_of(File::open(&path)?)?,
                    };
                    Self::File(Box::new(PresentFile { about, content, mask, digest }))
                }
                _ => Self::Other,
            })
        };
        read().map_err(|cause| Error::Unreadable { path: path.clone(), cause })
    }

    pub fn file(&self) -> Option<&PresentFile> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    /// Whether a run would find `entry` here. `saved` is for a record without digests.
    pub fn is(&self, entry: Option<&Entry>, saved: impl Fn(&Entry) -> Option<Vec<u8>>) -> bool {
        match (self, entry) {
            (Self::Nothing, None) => true,
            (Self::Folder, Some(entry)) => entry.kind == EntryKind::Folder,
            (Self::Link(target), Some(entry)) => {
                entry.target.as_ref().map(Path::new) == Some(target)
            }
            (Self::File(file), Some(entry)) if entry.is_file() => {
                let wanted = entry.digest.clone().or_else(|| saved(entry).map(|it| digest(&it)));
                let masked = file.mask.as_ref().map(|mask| digest(&mask.content));
                wanted.is_some_and(|it| it == file.digest || Some(it) == masked)
            }
            _ => false,
        }
    }
}

pub fn stays_inside(name: &str) -> bool {
    Path::new(name).components().all(|it| matches!(it, Component::Normal(_)))
        && !name.split('/').any(|part| matches!(part, "" | "."))
}

pub fn is_behind_a_link(workspace: &Path, name: &str) -> bool {
    let folders = Path::new(name).ancestors().skip(1).filter(|it| !it.as_os_str().is_empty());
    folders.into_iter().any(|folder| workspace.join(folder).is_symlink())
}
