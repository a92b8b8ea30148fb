//! How a server starts in the sandbox. Stored in every reproducer.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::proof::Package;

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
    /// With one, `command` and `folder` are inside it. A reproducer has a `docker run` instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<LaunchImage>,
}

/// An image that was pulled, and takes the host's place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaunchImage {
    pub package: Package,
    /// Where the host has its files.
    pub root: PathBuf,
    pub user: u32,
    pub group: u32,
    /// Its own, with `PATH` and `HOME`.
    pub env: BTreeMap<String, String>,
}

impl Launch {
    /// Each variable, and each flag with the word after it unless that is a flag too.
    pub fn settings(&self) -> impl Iterator<Item = (&str, &str)> {
        let flags = self.command.iter().enumerate().filter(|(_, word)| word.starts_with('-'));
        let flags = flags.map(|(at, flag)| {
            let next = self.command.get(at + 1).filter(|it| !it.starts_with('-'));
            flag.split_once('=').unwrap_or((flag, next.map_or("", String::as_str)))
        });
        self.env.iter().map(|(name, value)| (&**name, &**value)).chain(flags)
    }
}
