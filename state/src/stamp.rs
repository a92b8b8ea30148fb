//! Notices that another process has replaced a file.

use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// Enough of a file's metadata to tell two versions apart. The default is that of no file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp(Option<(SystemTime, u64)>);

impl Stamp {
    pub fn of(path: &Path) -> Self {
        Self(std::fs::metadata(path).and_then(|it| Ok((it.modified()?, it.len()))).ok())
    }

    /// Whether `path` differs from the last time that this was asked.
    pub fn has_changed(&mut self, path: &Path) -> bool {
        let now = Self::of(path);
        std::mem::replace(self, now) != now
    }
}
