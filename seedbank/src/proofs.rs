//! The lock file: what scans proved, for the proxy to enforce.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use agentsan_evidence::proof::{Clearance, Proof};
use serde::{Deserialize, Serialize};

use agentsan_state::State;
use agentsan_state::file::{Error, create_private_folder, failed, read_versioned, write_versioned};

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct Locked {
    pub proofs: Vec<Proof>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cleared: Vec<Clearance>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LockFile {
    path: PathBuf,
}

impl LockFile {
    pub fn of(state: &State) -> Self {
        Self::at(state.folder().join("proofs.json"))
    }

    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn read(&self) -> Result<Vec<Proof>, Error> {
        Ok(self.read_all()?.proofs)
    }

    /// A missing or empty file has no proofs.
    pub fn read_all(&self) -> Result<Locked, Error> {
        if fs::metadata(&self.path).is_ok_and(|file| file.is_file() && file.len() == 0) {
            return Ok(Locked::default());
        }
        Ok(read_versioned(&self.path, VERSION)?.unwrap_or_default())
    }

    /// Makes a missing file with a project's usual permissions, since it is meant to be shared.
    pub fn create(&self) -> Result<(), Error> {
        let _turn = self.take_turn()?;
        if self.read()?.is_empty() {
            let made = File::options().create(true).append(true).open(&self.path);
            made.map_err(failed("write", &self.path))?;
            self.write(&Locked::default())?;
        }
        Ok(())
    }

    /// Replaces the same finding in another release of the package. A proof that is already
    /// there stays as it is, so that a second scan makes no change to commit.
    pub fn add(&self, proof: Proof) -> Result<(), Error> {
        let _turn = self.take_turn()?;
        let Locked { mut proofs, mut cleared } = self.read_all()?;
        let key =
            |it: &Proof| (it.package.name.clone(), it.finding.tool.clone(), it.finding.id.clone());
        let release = |it: &Proof| (it.package.clone(), it.definition.clone(), it.finding.grade);
        if proofs.iter().any(|known| key(known) == key(&proof) && release(known) == release(&proof))
        {
            return Ok(());
        }
        proofs.retain(|known| key(known) != key(&proof));
        cleared.retain(|it| (&it.package, &it.finding) != (&proof.package, &proof.finding.id));
        proofs.push(proof);
        proofs.sort_by_cached_key(key);
        self.write(&Locked { proofs, cleared })
    }

    /// The proof stays, for every other release.
    pub fn clear(&self, clearance: Clearance) -> Result<(), Error> {
        let _turn = self.take_turn()?;
        let mut locked = self.read_all()?;
        if locked.cleared.contains(&clearance) {
            return Ok(());
        }
        locked.cleared.push(clearance);
        self.write(&locked)
    }

    fn write(&self, locked: &Locked) -> Result<(), Error> {
        write_versioned(&self.path, VERSION, locked)
    }

    /// Locks the folder, which leaves no stray file in a project. Only Linux writes proofs.
    fn take_turn(&self) -> Result<File, Error> {
        let take = || {
            let path = std::path::absolute(&self.path)?;
            let folder = path.parent().unwrap_or(&path);
            create_private_folder(folder)?;
            let folder = File::open(folder)?;
            folder.lock().map(|()| folder)
        };
        take().map_err(failed("write", &self.path))
    }
}
