//! What an `apply` is doing, for the next one to settle if this one is killed.
//!
//! It is kept in the state folder, since a run can write anything in the workspace.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use agentsan_evidence::text::digest;
use agentsan_state::{self as seedbank, State, read_versioned, write_versioned};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::present::stays_inside;
use crate::swap::Swap;

const VERSION: u32 = 1;
const STAGING_PREFIX: &str = ".agentsan-apply-";

#[derive(Serialize, Deserialize)]
pub struct Journal {
    workspace: String,
    /// A digest of the changes that the record lists.
    pub record: String,
    /// The staging folder's name.
    pub staging: String,
    /// `None` before the first swap and after the last, when the staging folder is only litter.
    pub work: Option<Work>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Work {
    pub swaps: Vec<Swap>,
    /// Folders to remove after the swaps, innermost first.
    pub emptied: Vec<String>,
    /// The new permissions of folders that stay.
    pub modes: BTreeMap<String, u32>,
}

/// Where one workspace's journal is kept.
pub struct JournalFile {
    folder: PathBuf,
    path: PathBuf,
}

impl Journal {
    pub fn new(workspace: &Path, record: String) -> Self {
        let staging = format!("{STAGING_PREFIX}{:016x}", RandomState::new().hash_one(workspace));
        Self { workspace: workspace.to_string_lossy().into(), record, staging, work: None }
    }

    fn stays_inside(&self) -> bool {
        let names = self.work.iter().flat_map(|Work { swaps, emptied, modes }| {
            let swapped = swaps.iter().flat_map(|it| [&it.name, &it.slot, &it.spare]);
            swapped.chain(emptied).chain(modes.keys())
        });
        self.staging.starts_with(STAGING_PREFIX)
            && names.chain([&self.staging]).all(|name| stays_inside(name))
    }
}

impl JournalFile {
    pub fn of(workspace: &Path, state: &State) -> Self {
        let folder = state.folder().join("applies");
        let name = &digest(workspace.as_os_str().as_encoded_bytes())[..32];
        Self { path: folder.join(name).with_extension("json"), folder }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// One lock for all of the user's workspaces, since one may lie in another.
    pub fn lock(&self, on_wait: impl Fn()) -> Result<File, Error> {
        loop {
            match seedbank::file::lock(&self.folder.join("all")) {
                Err(seedbank::Error::Io { cause, .. }) if cause.kind() == ErrorKind::WouldBlock => {
                    on_wait()
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    pub fn read(&self) -> Result<Option<Journal>, Error> {
        match read_versioned::<Journal>(&self.path, VERSION)? {
            Some(journal) if !journal.stays_inside() => Err(Error::BadJournal(self.path.clone())),
            journal => Ok(journal),
        }
    }

    /// A folder above or below `workspace` that a killed `apply` left half changed.
    pub fn overlapping(&self, workspace: &Path) -> Option<String> {
        let files = fs::read_dir(&self.folder).ok()?.flatten().map(|entry| entry.path());
        let others = files.filter(|it| *it != self.path && it.extension() == self.path.extension());
        let mut journals = others.filter_map(|it| read_versioned::<Journal>(&it, VERSION).ok()?);
        let found = journals.find(|journal| {
            let other = Path::new(&journal.workspace);
            (other.starts_with(workspace) || workspace.starts_with(other))
                && journal.work.is_some()
                && other.join(&journal.staging).exists()
        });
        found.map(|journal| journal.workspace)
    }

    pub fn write(&self, journal: &Journal) -> Result<(), Error> {
        Ok(write_versioned(&self.path, VERSION, journal)?)
    }

    /// One that stays does no harm: the next `apply` finds its work done.
    pub fn remove(&self) {
        let _ = fs::remove_file(&self.path);
    }
}
