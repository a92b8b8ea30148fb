//! Why a run's changes were not applied.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the record names `{0}`, which is no path inside the workspace; nothing was changed")]
    Escapes(String),
    /// The paths that are no longer as the run found them.
    #[error("{} changed since the run; nothing was changed", .0.join(", "))]
    Conflict(Vec<String>),
    #[error("can't read {}: {cause}; nothing was changed", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("can't write {}: {cause}; nothing was changed", path.display())]
    Unwritable { path: PathBuf, cause: io::Error },
    #[error("the record names `{0}`, where `apply` keeps its journals; nothing was changed")]
    NamesJournal(String),
    #[error("interrupted; nothing was changed")]
    Interrupted,
    #[error("{0}; nothing was changed")]
    Journal(#[from] agentsan_state::Error),
    #[error("{} names a path outside the workspace; delete it. Nothing was changed", .0.display())]
    BadJournal(PathBuf),
    #[error("an `apply` was cut short in {0}; run `apply` there first. Nothing was changed")]
    Overlaps(String),
    #[error(
        "the changes could not all be made or taken back; the earlier files are in {}. Run `apply` again",
        .0.display()
    )]
    Stuck(PathBuf),
    #[error("files changed while `apply` was at work; what it had set aside is in {}", .0.display())]
    Raced(PathBuf),
}
