//! One path of a plan, and what is to become of it.

use std::path::PathBuf;

use crate::mark::Mark;
use crate::present::Present;
use crate::system::mode_of;

/// With the permission bits, where there are any.
pub enum Wanted {
    Nothing,
    Folder(u32),
    Link(PathBuf),
    File(Vec<u8>, u32),
    /// Of a file that is too large for the record, and that the run moved.
    Copy(PathBuf, u32),
}

impl Wanted {
    pub fn is_leaf(&self) -> bool {
        !matches!(self, Self::Nothing | Self::Folder(_))
    }

    pub fn content(&self) -> Option<&[u8]> {
        if let Self::File(content, _) = self { Some(content) } else { None }
    }

    pub fn is(&self, present: &Present) -> bool {
        match (self, present) {
            (Self::Nothing, Present::Nothing) => true,
            (Self::Link(wanted), Present::Link(target)) => wanted == target,
            (Self::File(content, mode), Present::File(file)) => {
                *mode == mode_of(&file.about)
                    && agentsan_evidence::text::digest(content) == file.digest
            }
            _ => false,
        }
    }
}

pub struct Edit {
    pub name: String,
    pub wanted: Wanted,
    pub was_folder: bool,
    /// What the plan found there.
    pub found: Mark,
}

impl Edit {
    pub fn is_only_a_folder(&self) -> bool {
        matches!(self.wanted, Wanted::Folder(_)) || self.was_folder && !self.wanted.is_leaf()
    }
}
