//! Keeps installations in the user's cache folder. One counts only once its record is written, and
//! does not change after that.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use agentsan_evidence::text::digest;
use agentsan_seedbank::{State, read_versioned, write_versioned};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use agentsan_harness::Error;
use agentsan_sandbox::tree::{entries, remove_tree};

const VERSION: u32 = 1;
const RECORD: &str = "installed.json";
const KEPT_UNUSED: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const MOST_BYTES: u64 = 8 << 30;
/// A scan holds no lock on what it reads.
const MAY_BE_IN_USE: Duration = Duration::from_secs(6 * 60 * 60);

pub struct Entry {
    pub folder: PathBuf,
    /// Its time of change is the entry's last use.
    pub lock: File,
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
        Ok(write_versioned(&self.folder.join(RECORD), VERSION, record)?)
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
pub fn remove_unused(cache: &Path) {
    #[derive(Deserialize)]
    struct Size {
        #[serde(default)]
        bytes: u64,
    }
    let locks = entries(cache).filter(|path| path.extension().is_some_and(|it| it == "lock"));
    let unused =
        |path: PathBuf| Some((path.metadata().ok()?.modified().ok()?.elapsed().ok()?, path));
    let mut locks: Vec<_> = locks.filter_map(unused).collect();
    locks.sort();
    let mut total = 0;
    for (unused, path) in locks {
        let folder = path.with_extension("");
        let size = read_versioned::<Size>(&folder.join(RECORD), VERSION).ok().flatten();
        total += size.map_or(0, |it| it.bytes);
        let is_due = unused > KEPT_UNUSED || total > MOST_BYTES && unused > MAY_BE_IN_USE;
        let lock = File::options().append(true).open(&path).ok().filter(|_| is_due);
        if let Some(_held) = lock.filter(|lock| lock.try_lock().is_ok()) {
            // The record first, so that half a folder never counts. The next scan tries again.
            let _ = fs::remove_file(folder.join(RECORD));
            let _ = remove_tree(&folder);
        }
    }
}
