//! Makes all of a plan's swaps or none, and settles those of an `apply` that was killed.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use agentsan_evidence::record::Record;
use agentsan_state::State;

use crate::error::Error;
use crate::journal::{Journal, JournalFile, Work};
use crate::plan::{Plan, identity};
use crate::present::is_behind_a_link;
use crate::staging::stage;
use crate::swap::{Progress, Swap};
use crate::system::set_mode;

/// A folder that no other `apply` changes while this lives.
pub struct Workspace {
    path: PathBuf,
    journal: JournalFile,
    _locks: (File, Option<File>),
}

/// What became of an `apply` that was killed.
pub struct Recovery {
    /// Otherwise it was taken back.
    pub is_finished: bool,
    /// The paths that stay as they are: somebody changed them since, or they can't be taken back.
    pub left: Vec<String>,
    /// The staging folder, if it has the only copy of something.
    pub kept: Option<PathBuf>,
    record: String,
}

impl Recovery {
    /// The paths that got their change from this very record, and were edited afterwards.
    pub fn settled(&self, record: &Record) -> &[String] {
        if self.is_finished && self.record == identity(record) { &self.left } else { &[] }
    }
}

impl Workspace {
    /// `path` is canonical. `on_wait` is called once if another `apply` must end first.
    pub fn hold(path: &Path, state: &State, on_wait: impl Fn()) -> Result<Self, Error> {
        let (journal, told) = (JournalFile::of(path, state), Once::new());
        let users = journal.lock(|| told.call_once(&on_wait))?;
        // For an `apply` with another state folder. Windows and NFS can't lock a folder.
        let folders = File::open(path).ok().filter(|folder| match folder.try_lock() {
            Err(TryLockError::WouldBlock) => {
                told.call_once(&on_wait);
                folder.lock().is_ok()
            }
            outcome => outcome.is_ok(),
        });
        Ok(Self { path: path.to_owned(), journal, _locks: (users, folders) })
    }

    /// Finishes a killed `apply` if all that it has left to do can still be done, and otherwise
    /// takes it back. It comes before the next plan, which must see the outcome.
    pub fn recover(&self) -> Result<Option<Recovery>, Error> {
        if let Some(other) = self.journal.overlapping(&self.path) {
            return Err(Error::Overlaps(other));
        }
        let Some(mut journal) = self.journal.read()? else { return Ok(None) };
        let Some(work) = journal.work.take() else {
            self.clear(&journal);
            return Ok(None);
        };
        self.mend(&work);
        let progress = Vec::from_iter(work.swaps.iter().map(|swap| swap.progress(&self.path)));
        let ready = work.swaps.iter().zip(&progress).filter(|(_, it)| **it == Progress::Ready);
        let is_finished = progress.contains(&Progress::Made)
            && !progress.contains(&Progress::Blocked)
            && self.make(ready.map(|(swap, _)| swap), || Ok(())).is_ok();
        if is_finished {
            self.finish_folders(&work);
        } else {
            // What fails now would fail each time, so it is listed, and holds up no later `apply`.
            self.take_back(&work);
        }
        let left = work.swaps.iter().filter(|swap| !swap.is_settled(&self.path, is_finished));
        let left = left.map(|swap| swap.name.clone()).collect();
        let kept = self.conclude(&journal, &work, is_finished);
        Ok(Some(Recovery { is_finished, left, kept, record: journal.record }))
    }

    /// Once `interrupted` is set, it takes back what it has done.
    pub fn carry_out(&self, plan: &Plan, interrupted: &AtomicBool) -> Result<(), Error> {
        let go_on = || match interrupted.load(Ordering::Relaxed) {
            true => Err(Error::Interrupted),
            false => Ok(()),
        };
        let journals = self.journal.folder().canonicalize().unwrap_or_default();
        if let Some(edit) =
            plan.edits.iter().find(|it| self.path.join(&it.name).starts_with(&journals))
        {
            return Err(Error::NamesJournal(edit.name.clone()));
        }
        if plan.edits.is_empty() {
            return Ok(());
        }
        let mut journal = Journal::new(&self.path, plan.record.clone());
        self.journal.write(&journal)?;
        let staged = stage(&self.path, &journal.staging, &plan.edits, go_on);
        let noted = staged.and_then(|work| {
            journal.work = Some(work);
            self.journal.write(&journal)
        });
        let (Ok(()), Some(work)) = (&noted, journal.work.take()) else {
            self.clear(&journal);
            return noted;
        };
        let outcome = self.make(&work.swaps, go_on);
        if outcome.is_ok() {
            self.finish_folders(&work);
        } else if !self.take_back(&work) {
            return Err(Error::Stuck(self.path.join(&journal.staging)));
        }
        match self.conclude(&journal, &work, outcome.is_ok()) {
            Some(kept) => Err(Error::Raced(kept)),
            None => outcome,
        }
    }

    fn make<'a>(
        &self,
        swaps: impl IntoIterator<Item = &'a Swap>,
        go_on: impl Fn() -> Result<(), Error>,
    ) -> Result<(), Error> {
        for swap in swaps {
            go_on()?;
            let unwritable = |cause| Error::Unwritable { path: self.path.join(&swap.name), cause };
            if !swap.make(&self.path).map_err(unwritable)? {
                return Err(Error::Conflict(vec![swap.name.clone()]));
            }
        }
        Ok(())
    }

    /// Gives whether no call failed. One that does keeps no other swap from being taken back.
    fn take_back(&self, work: &Work) -> bool {
        let is_mended = self.mend(work);
        let failures = work.swaps.iter().rev().filter(|it| it.take_back(&self.path).is_err());
        failures.count() == 0 && is_mended
    }

    fn mend(&self, work: &Work) -> bool {
        work.swaps.iter().filter(|swap| swap.mend(&self.path).is_err()).count() == 0
    }

    /// The files are all in place, which a folder that is in use, or another user's, must not undo.
    fn finish_folders(&self, work: &Work) {
        let folder = |name: &str| {
            let path = self.path.join(name);
            (!is_behind_a_link(&self.path, name) && !path.is_symlink() && path.is_dir())
                .then_some(path)
        };
        for name in &work.emptied {
            let _ = folder(name).map(fs::remove_dir);
        }
        for (name, mode) in &work.modes {
            let _ = folder(name).map(|path| set_mode(&path, *mode));
        }
    }

    /// `journal` no longer has `work`. Gives the staging folder if that must stay.
    fn conclude(&self, journal: &Journal, work: &Work, is_finished: bool) -> Option<PathBuf> {
        if work.swaps.iter().any(|swap| swap.holds_a_last_copy(&self.path, is_finished)) {
            self.journal.remove();
            return Some(self.path.join(&journal.staging));
        }
        // First, or the next `apply` would take a half-deleted slot for somebody's work.
        if self.journal.write(journal).is_ok() {
            self.clear(journal);
        }
        None
    }

    fn clear(&self, journal: &Journal) {
        match fs::remove_dir_all(self.path.join(&journal.staging)) {
            // The next `apply` tries again.
            Err(cause) if cause.kind() != ErrorKind::NotFound => {}
            _ => self.journal.remove(),
        }
    }
}
