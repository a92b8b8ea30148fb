//! Keeps each image under its hash. A folder with that name is whole, and never changes.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, io};

use agentsan_sandbox::tree::remove_tree;

use super::error::Error;

/// The image's folder. If there is none yet, `build` fills the one that it is given first, and may
/// work in the other.
pub fn find_or_build(
    hash: &str,
    interrupted: &AtomicBool,
    build: impl FnOnce(&Path, &Path) -> Result<(), Error>,
) -> Result<PathBuf, Error> {
    let cache = open().map_err(Error::NoCache)?;
    let image = cache.join(hash);
    if image.is_dir() {
        return Ok(image);
    }
    // The kernel lets go of it when we end, however we end.
    let lock = File::create(cache.join(format!("{hash}.lock"))).map_err(Error::NoCache)?;
    while let Err(refusal) = lock.try_lock() {
        match refusal {
            TryLockError::Error(cause) => return Err(Error::NoCache(cause)),
            _ if interrupted.load(Ordering::Relaxed) => return Err(Error::Interrupted),
            TryLockError::WouldBlock => std::thread::sleep(Duration::from_millis(100)),
        }
    }
    if image.is_dir() {
        return Ok(image);
    }
    let prefix = format!("{hash}.unfinished-");
    for entry in fs::read_dir(&cache)?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            // A killed build may still be on its way out, so ours has a new name anyway.
            let _ = remove_tree(&entry.path());
        }
    }
    let unfinished = tempfile::Builder::new().prefix(&prefix).tempdir_in(&cache)?.keep();
    let built = unfinished.join("image");
    let outcome = (fs::create_dir(&built).map_err(Error::from))
        .and_then(|()| build(&built, &unfinished.join("work_folder")))
        .and_then(|()| Ok(fs::rename(&built, &image)?));
    if let Err(cause) = remove_tree(&unfinished) {
        tracing::warn!("could not remove a build's files: {cause}");
    }
    outcome.map(|()| image)
}

/// For work that leaves nothing to keep. The folder that it is given does not exist yet.
pub fn with_work_folder<T>(work: impl FnOnce(&Path) -> Result<T, Error>) -> Result<T, Error> {
    let cache = open().map_err(Error::NoCache)?;
    let scratch = tempfile::Builder::new().prefix("look-up-").tempdir_in(cache)?;
    let outcome = work(&scratch.path().join("work_folder"));
    // The store has folders that their owner may not write to.
    let _ = remove_tree(scratch.path());
    outcome
}

fn open() -> io::Result<PathBuf> {
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let caches = named.or_else(|| Some(env::home_dir()?.join(".cache")));
    let folder = caches.ok_or(io::Error::other("there is no home folder"))?.join("agentsan/images");
    // Private, since an image may hold programs that are set-user-ID to its owner.
    (DirBuilder::new().recursive(true).mode(0o700).create(&folder))
        .and_then(|()| folder.canonicalize())
        .map_err(|cause| io::Error::other(format!("{}: {cause}", folder.display())))
}
