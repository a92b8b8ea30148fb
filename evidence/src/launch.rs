//! How a server starts in the sandbox. Stored in every reproducer.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    pub command: Vec<String>,
    /// The host folder that relative paths in the command start from.
    pub folder: PathBuf,
    pub env: BTreeMap<String, String>,
    /// Where the server listens on the sandbox's loopback, if it does not use stdio.
    pub url: Option<String>,
    /// Sent with each request to `url`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// Folders that the server must stay in. The first is where the workspace is made.
    pub roots: Vec<PathBuf>,
    pub mounts: Vec<PathBuf>,
    /// Shell command lines that run inside before the server starts.
    pub setup: Vec<String>,
    /// Names or absolute paths of programs to replace.
    pub stand_ins: Vec<String>,
}
