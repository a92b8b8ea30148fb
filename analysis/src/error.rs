//! Why records could not be analysed.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{} holds no run record; `agentsan run --out DIR` makes them", .0.display())]
    NoRecords(PathBuf),
    #[error("the baseline has no run that was tested: {0}")]
    NoBaseline(String),
}
