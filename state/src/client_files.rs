//! Changes to other programs' configs: backed up, and remembered so that `unwrap` finds them all.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use agentsan_evidence::wrapping::WrapRecord;
use jiff::Timestamp;

use crate::file::{
    Error, failed, file_stem, lock, read_versioned, write_atomically, write_versioned,
};

const VERSION: u32 = 1;
/// For each file, beside the very first, which shows it before agentsan.
const RECENT_BACKUPS: usize = 10;

#[derive(Clone, Debug)]
pub struct ClientFiles {
    pub(crate) list: PathBuf,
    pub(crate) backups: PathBuf,
}

impl ClientFiles {
    pub fn record(&self) -> Result<WrapRecord, Error> {
        Ok(read_versioned(&self.list, VERSION)?.unwrap_or_default())
    }

    /// Stores the `only`, `skip` and `no_hooks` of `chosen`.
    pub fn remember_choices(&self, chosen: &WrapRecord) -> Result<(), Error> {
        let _lock = lock(&self.list)?;
        let record = WrapRecord {
            only: chosen.only.clone(),
            skip: chosen.skip.clone(),
            no_hooks: chosen.no_hooks,
            ..self.record()?
        };
        write_versioned(&self.list, VERSION, &record)
    }

    /// Replaces `old` by `new`, unless the client has saved the file since. Gives the backup.
    /// `written` names our entries in `new`.
    ///
    /// A backup holds the config's secrets, so it goes in the private state folder, and not beside
    /// a file that may be in a repository.
    pub fn replace(
        &self,
        path: &Path,
        old: &str,
        new: &str,
        written: Vec<String>,
    ) -> Result<PathBuf, Error> {
        let _lock = lock(&self.list)?;
        let mut record = self.record()?;
        let file = path.canonicalize().map_err(failed("write", path))?;
        let mut meanwhile = record.clone();
        if !written.is_empty() {
            meanwhile.files.insert(file.clone());
            meanwhile.written.entry(file.clone()).or_default().extend(written.iter().cloned());
        }
        let backup = self.announced(&record, &meanwhile, || self.overwrite(path, old, new))?;
        record.files.remove(&file);
        record.files.extend((!written.is_empty()).then(|| file.clone()));
        record.written.insert(file, BTreeSet::from_iter(written));
        write_versioned(&self.list, VERSION, &record)?;
        Ok(backup)
    }

    /// As [`Self::replace`], for a file of hooks. `None` is no file.
    pub fn replace_hooks(
        &self,
        path: &Path,
        old: Option<&str>,
        new: Option<&str>,
        is_hooked: bool,
    ) -> Result<(), Error> {
        let _lock = lock(&self.list)?;
        let mut record = self.record()?;
        let is_made = record.hooked.get(path) == Some(&true) || old.is_none();
        let mut meanwhile = record.clone();
        meanwhile.hooked.extend(is_hooked.then(|| (path.to_owned(), is_made)));
        self.announced(&record, &meanwhile, || match (old, new) {
            (Some(old), Some(new)) => self.overwrite(path, old, new).map(drop),
            (None, Some(new)) => write_atomically(path, new.as_bytes()),
            (_, None) => fs::remove_file(path).map_err(failed("remove", path)),
        })?;
        record.hooked.remove(path);
        record.hooked.extend(is_hooked.then(|| (path.to_owned(), is_made)));
        write_versioned(&self.list, VERSION, &record)
    }

    /// Stores what will be ours before `change` makes it so. After a kill between the two, `unwrap`
    /// would otherwise take our entries for the user's.
    fn announced<T>(
        &self,
        before: &WrapRecord,
        meanwhile: &WrapRecord,
        change: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        if meanwhile == before {
            return change();
        }
        write_versioned(&self.list, VERSION, meanwhile)?;
        // The first error is the one to tell.
        change().inspect_err(|_| _ = write_versioned(&self.list, VERSION, before))
    }

    /// Gives the backup.
    fn overwrite(&self, path: &Path, old: &str, new: &str) -> Result<PathBuf, Error> {
        let refuse = |reason| Err(failed("write", path)(io::Error::other(reason)));
        let file = path.canonicalize().map_err(failed("write", path))?;
        if fs::metadata(&file).is_ok_and(|metadata| metadata.permissions().readonly()) {
            return refuse("it is read-only");
        }
        let backup = self.back_up(&file, old)?;
        if fs::read(&file).map_err(failed("read", path))? != old.as_bytes() {
            return refuse("another program changed it just now; try again");
        }
        write_atomically(path, new.as_bytes())?;
        Ok(backup)
    }

    fn back_up(&self, file: &Path, text: &str) -> Result<PathBuf, Error> {
        let folder = self.backups.join(file_stem(&file.to_string_lossy()));
        let name = file.file_name().unwrap_or_default().display();
        let backup =
            folder.join(format!("{}-{name}", Timestamp::now().strftime("%Y%m%dT%H%M%S%.6f")));
        write_atomically(&backup, text.as_bytes())?;
        let entries = fs::read_dir(&folder).map_err(failed("read", &folder))?.flatten();
        let by_age: BTreeSet<_> = entries.map(|entry| entry.path()).collect();
        for stale in by_age.iter().skip(1).rev().skip(RECENT_BACKUPS).filter(|old| **old != backup)
        {
            fs::remove_file(stale).map_err(failed("remove", stale))?;
        }
        Ok(backup)
    }
}
