//! Whole files: written in one step, and read only when their version is known.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use agentsan_evidence::text::{decoded, digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A holder needs microseconds, so one that takes this long has been suspended.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't find the home folder; set HOME")]
    NoHome,
    #[error("can't {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is damaged: {cause}", path.display())]
    Damaged { path: PathBuf, cause: serde_json::Error },
    #[error(
        "{} has format version {found}, and this agentsan reads up to {newest}; upgrade agentsan",
        path.display()
    )]
    Newer { path: PathBuf, found: u64, newest: u32 },
}

pub fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { action, path: path.to_owned(), cause }
}

/// Replaces `path` in one step, so that a reader sees the old bytes or the new ones.
///
/// Makes missing folders, writes through a symlink and keeps an existing file's owner and
/// permissions. A new file is readable by its owner alone.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let write = || {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().ok_or(io::ErrorKind::IsADirectory)?;
        create_private_folder(folder)?;
        let mut draft = tempfile::Builder::new().prefix(".agentsan-").tempfile_in(folder)?;
        draft.write_all(bytes)?;
        if let Ok(existing) = fs::metadata(&target) {
            if !existing.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                // Only root may give a file away, and only root would otherwise take it over.
                let _ = fchown(draft.as_file(), Some(existing.uid()), Some(existing.gid()));
            }
            draft.as_file().set_permissions(existing.permissions())?;
            // Only a replaced file has something to lose in a power cut.
            draft.as_file().sync_all()?;
        }
        draft.persist(target).map(drop).map_err(|refused| refused.error)
    };
    write().map_err(failed("write", path))
}

/// Reads a JSON object whose `version` is at most `newest`. Gives `None` when there is no file.
pub fn read_versioned<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<Option<T>, Error> {
    match fs::read_to_string(path) {
        Ok(text) => parse_versioned(decoded(&text).as_bytes(), path, newest).map(Some),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(failed("read", path)(cause)),
    }
}

/// Writes the fields of `content` after a `version` field, unless a newer release owns the file.
pub fn write_versioned(path: &Path, version: u32, content: &impl Serialize) -> Result<(), Error> {
    if let Err(newer @ Error::Newer { .. }) = read_versioned::<Header>(path, version) {
        return Err(newer);
    }
    let mut text = serde_json::to_vec_pretty(&Versioned { version, content })
        .map_err(|cause| failed("write", path)(cause.into()))?;
    text.push(b'\n');
    write_atomically(path, &text)
}

/// Renames a file that can't be read to `NAME.damaged`.
pub fn set_aside(path: &Path) -> Result<(), Error> {
    fs::rename(path, path.with_added_extension("damaged")).map_err(failed("rename", path))
}

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Deserialize)]
struct Header {
    version: u64,
}

/// Checks the version first, since a newer file need not have today's fields.
pub(crate) fn parse_versioned<T: DeserializeOwned>(
    json: &[u8],
    path: &Path,
    newest: u32,
) -> Result<T, Error> {
    let damaged = |cause| Error::Damaged { path: path.to_owned(), cause };
    let Header { version: found } = serde_json::from_slice(json).map_err(damaged)?;
    if found > u64::from(newest) {
        return Err(Error::Newer { path: path.to_owned(), found, newest });
    }
    serde_json::from_slice(json).map_err(damaged)
}

/// Keeps other processes from changing `path` until the result is dropped.
///
/// The lock is on a file beside it, because `path` itself gets replaced.
pub fn lock(path: &Path) -> Result<File, Error> {
    let started = Instant::now();
    while started.elapsed() < LOCK_PATIENCE {
        if let Some(lock) = try_lock(path)? {
            return Ok(lock);
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    Err(failed("lock", path)(io::ErrorKind::WouldBlock.into()))
}

/// As [`lock`], but gives `None` at once while another process has it.
pub(crate) fn try_lock(path: &Path) -> Result<Option<File>, Error> {
    let take = || {
        let beside = std::path::absolute(path.with_added_extension("lock"))?;
        beside.parent().map(create_private_folder).transpose()?;
        let lock = open_for_appending(&beside)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            outcome => outcome.map(|()| Some(lock)).map_err(io::Error::from),
        }
    };
    take().map_err(failed("lock", path))
}

pub(crate) fn open_for_appending(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true).create(true).open(path)
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// A file name for any server name or URL: readable, distinct, and legal on every system.
pub fn file_stem(name: &str) -> String {
    let readable = name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    format!("{}-{}", readable.take(40).collect::<String>(), &digest(name.as_bytes())[..16])
}
