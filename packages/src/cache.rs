//! Keeps installations in the user's cache folder. One counts only once its record is written, and
//! does not change after that.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use agentsan_evidence::text::digest;
use agentsan_state::{State, read_versioned, write_versioned};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use agentsan_harness::Error;
use agentsan_sandbox::tree::{entries, remove_tree};

use crate::{sharing, tree};

const VERSION: u32 = 1;
const RECORD: &str = "installed.json";
const IN_USE: &str = "used.lock";
const KEPT_UNUSED: Duration = Duration::from_secs(30 * 24 * 60 * 60);
pub const MOST_BYTES: u64 = 6 << 30;

pub struct Entry {
    pub folder: PathBuf,
    /// Its time of change is the entry's last use.
    pub lock: File,
}

#[derive(Serialize, Deserialize)]
struct Measured<T> {
    #[serde(default)]
    bytes: u64,
    #[serde(flatten)]
    record: T,
}

/// The entries that this process uses, and that no other may remove meanwhile.
static HELD: Mutex<Vec<File>> = Mutex::new(Vec::new());

/// The scan of a server is over.
pub fn release_all() {
    HELD.lock().iter_mut().for_each(|held| held.clear());
}

pub fn unusable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Start(format!("can't use {}: {cause}", path.display()))
}

/// Closed to other users: under root, what it holds belongs to `nobody`.
pub fn folder() -> Result<PathBuf, Error> {
    let folder = State::cache_of_user()?.join("packages");
    let created = fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    created.and_then(|()| folder.canonicalize()).map_err(unusable(&folder))
}

impl Entry {
    /// `key` holds all that the content depends on.
    pub fn open(cache: &Path, name: &str, key: &impl Serialize) -> Result<Self, Error> {
        let key = serde_json::json!([env!("CARGO_PKG_VERSION"), key]).to_string();
        let readable = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let readable = &readable[readable.len().saturating_sub(30)..];
        let folder =
            cache.join(format!("{}-{}", readable.trim_matches('-'), &digest(key.as_bytes())[..16]));
        let path = folder.with_extension("lock");
        let lock = File::options().read(true).append(true).create(true).open(&path);
        let lock = lock.and_then(|lock| lock.set_modified(SystemTime::now()).map(|()| lock));
        Ok(Self { lock: lock.map_err(unusable(&path))?, folder })
    }

    pub fn record<T: DeserializeOwned>(&self) -> Option<T> {
        read_versioned(&self.folder.join(RECORD), VERSION).ok().flatten()
    }

    pub fn keep(&self, record: &impl Serialize) -> Result<(), Error> {
        let measured = Measured { bytes: tree::bytes(&self.folder), record };
        Ok(write_versioned(&self.folder.join(RECORD), VERSION, &measured)?)
    }

    /// Its record, or else the entry is ours to fill.
    pub fn kept_or_taken<T: DeserializeOwned>(
        &self,
        may_wait: impl Fn() -> Result<(), Error>,
    ) -> Result<Option<T>, Error> {
        if self.record::<T>().is_none() {
            self.take(may_wait)?;
        }
        Ok(self.record())
    }

    /// Until [`release_all`].
    pub fn hold(&self) -> Result<(), Error> {
        let path = self.folder.with_extension(IN_USE);
        let file = File::create(&path).and_then(|it| it.lock_shared().map(|()| it));
        let file = file.map_err(unusable(&path))?;
        HELD.lock().into_iter().zip([file]).for_each(|(mut held, file)| held.push(file));
        Ok(())
    }

    /// Waits for whoever is filling the entry, which is then ours until it is dropped.
    pub fn take(&self, may_wait: impl Fn() -> Result<(), Error>) -> Result<(), Error> {
        loop {
            match self.lock.try_lock() {
                Err(TryLockError::WouldBlock) => may_wait()?,
                outcome => return outcome.map_err(io::Error::from).map_err(unusable(&self.folder)),
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Removes what a scan that was killed left of it.
    pub fn start_afresh(&self) -> Result<(), Error> {
        let fresh = remove_tree(&self.folder).and_then(|()| fs::create_dir(&self.folder));
        fresh.map_err(unusable(&self.folder))
    }
}

/// Removes what has long been unused, and what was used least lately while there is too much.
pub fn remove_unused(cache: &Path, most_bytes: u64) {
    let unused = |folder: PathBuf| {
        let lock = folder.with_extension("lock").metadata().ok()?;
        Some((lock.modified().ok()?.elapsed().ok()?, folder))
    };
    let mut all: Vec<_> = entries(cache).filter(|it| it.is_dir()).filter_map(unused).collect();
    all.sort();
    let mut total = 0;
    for (unused, folder) in all {
        let size = read_versioned::<Measured<Value>>(&folder.join(RECORD), VERSION).ok().flatten();
        total += size.map_or(0, |it| it.bytes);
        let lock = |ending| {
            let file =
                File::options().append(true).create(true).open(folder.with_extension(ending));
            file.ok().filter(|it| it.try_lock().is_ok())
        };
        if (unused > KEPT_UNUSED || total > most_bytes)
            && let (Some(_filling), Some(_using)) = (lock("lock"), lock(IN_USE))
        {
            // The record first, so that half a folder never counts. The next scan tries again.
            let _ = fs::remove_file(folder.join(RECORD));
            let _ = remove_tree(&folder);
        }
    }
    sharing::remove_unshared(cache);
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    #[test]
    fn installs_share_their_files_and_the_oldest_that_no_scan_uses_makes_room() {
        let cache = tempfile::tempdir().unwrap();
        let [used, old, new] = [3, 2, 1].map(|hours| {
            let entry = Entry::open(cache.path(), "a", &hours).unwrap();
            entry.start_afresh().unwrap();
            fs::write(entry.folder.join("library"), vec![0; 100_000]).unwrap();
            fs::write(entry.folder.join("own"), vec![hours; 100_000]).unwrap();
            sharing::share(cache.path(), &entry.folder).unwrap();
            entry.keep(&serde_json::json!({})).unwrap();
            let then = SystemTime::now() - Duration::from_secs(3600 * u64::from(hours));
            entry.lock.set_modified(then).unwrap();
            entry
        });
        let file = |entry: &Entry| entry.folder.join("library").metadata().unwrap().ino();
        assert_eq!(file(&old), file(&new));
        used.hold().unwrap();
        remove_unused(cache.path(), 300_000);
        assert_eq!([used, old, new].map(|it| it.folder.exists()), [true, false, true]);
        assert_eq!(entries(&cache.path().join("files")).count(), 3);
    }
}
