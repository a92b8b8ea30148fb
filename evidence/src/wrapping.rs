//! What `wrap` remembers between runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WrapRecord {
    /// The files that hold wrapped entries, in whichever project.
    pub files: BTreeSet<PathBuf>,
    /// The `--name` of each entry that `wrap` wrote there. Other proxy entries are the user's own.
    pub written: BTreeMap<PathBuf, BTreeSet<String>>,
    /// If it has any names, no other server is wrapped.
    pub only: BTreeSet<String>,
    pub skip: BTreeSet<String>,
    pub no_hooks: bool,
    /// The files that hold agentsan's hooks, and whether `wrap` made each.
    pub hooked: BTreeMap<PathBuf, bool>,
}
