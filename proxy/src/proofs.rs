//! Follows the lock file, so that what a scan proves binds the very next call.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use agentsan_evidence::proof::{Clearance, Proof};
use agentsan_evidence::{Finding, Tool};
use agentsan_sanitizers::proven;
use agentsan_seedbank::LockFile;
use agentsan_state::Stamp;

use crate::identified::Identified;

/// Spares a burst of calls a system call each, and is over before anyone could notice.
const LOOK_EVERY: Duration = Duration::from_millis(1);

pub struct Proofs {
    lock: LockFile,
    package: Option<Identified>,
    /// Where the live server has its files, which its definitions may mention.
    folders: Vec<String>,
    looked: Cell<Option<Instant>>,
    stamp: RefCell<Stamp>,
    all: RefCell<Vec<Proof>>,
    cleared: RefCell<Vec<Clearance>>,
}

impl Proofs {
    pub fn new(lock: LockFile, package: Option<Identified>, folders: Vec<String>) -> Self {
        let (looked, stamp, all, cleared) = Default::default();
        Self { lock, package, folders, looked, stamp, all, cleared }
    }

    /// Gives whether the proofs changed. When the file is gone or can't be read, the last ones stay.
    pub fn refresh(&self) -> Result<bool, String> {
        if self.looked.get().is_some_and(|then| then.elapsed() < LOOK_EVERY) {
            return Ok(false);
        }
        self.looked.set(Some(Instant::now()));
        if !self.stamp.borrow_mut().has_changed(self.lock.path()) {
            return Ok(false);
        }
        if !std::fs::metadata(self.lock.path()).is_ok_and(|file| file.len() > 0) {
            let gone = format!("{} was deleted or emptied", self.lock.path().display());
            return if self.all.borrow().is_empty() { Ok(false) } else { Err(gone) };
        }
        let locked = self.lock.read_all().map_err(|error| error.to_string())?;
        self.all.replace(locked.proofs);
        self.cleared.replace(locked.cleared);
        Ok(true)
    }

    pub fn mention(&self, tool: &str) -> bool {
        self.all.borrow().iter().any(|proof| proof.finding.tool == tool)
    }

    /// Gives `enforce` each proof that holds, and returns a notice of those that lapsed.
    pub fn apply(&self, tool: &Tool, enforce: impl FnMut(&Proof)) -> Option<Finding> {
        let all = self.all.borrow();
        let about: Vec<&Proof> = all.iter().filter(|it| it.finding.tool == tool.name()).collect();
        about.first()?;
        let definition = proven::definition_digest(tool, &self.folders);
        let package = self.package.as_ref().map(Identified::whole);
        let release = proven::Release { package, definition: &definition };
        let holding = release.held_to(&about, &self.cleared.borrow());
        let notice = release.lapse(tool, &holding);
        holding.into_iter().for_each(enforce);
        notice
    }
}
