//! What an image is made from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentsan_evidence::text::printable;
use serde::{Deserialize, Serialize};

use super::base::Base;
use super::dockerfile::Dockerfile;

const BUILD_TIME: Duration = Duration::from_secs(600);
pub(super) const DEFAULT_PATH: &str =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
pub(super) const APT_SETTINGS: (&str, &str) =
    ("/etc/apt/apt.conf.d/00one-user", include_str!("apt.conf"));

/// What an image is made from.
#[derive(Clone, Debug)]
pub struct Recipe {
    /// Where the text is from.
    pub file: PathBuf,
    pub text: String,
    /// The folder that `COPY` reads.
    pub context: Option<PathBuf>,
    pub timeout: Duration,
    /// In place of the image's own.
    pub user: Option<String>,
    pub workdir: Option<PathBuf>,
}

impl Recipe {
    /// An image as it is, named by the task or kind `origin`.
    pub fn of_image(reference: &str, origin: &Path) -> Self {
        Self::new(origin.to_owned(), format!("FROM {reference}\n"), None)
    }

    pub fn new(file: PathBuf, text: String, context: Option<PathBuf>) -> Self {
        Self { file, text, context, timeout: BUILD_TIME, user: None, workdir: None }
    }

    pub(super) fn place(&self, line: usize) -> String {
        let file = printable(&self.file.to_string_lossy());
        if self.context.is_some() { format!("{file}:{line}") } else { file }
    }
}

/// A recipe that was read, and whose bases are known.
#[derive(Debug)]
pub struct Plan {
    /// Of the instructions, the context and the bases.
    pub hash: String,
    pub(super) recipe: Recipe,
    pub(super) dockerfile: Dockerfile,
    /// An image as the Dockerfile names it → the line that does, and where it comes from.
    pub(super) bases: BTreeMap<String, (usize, Base)>,
}

/// What carries over from the Dockerfile, under the names that an OCI image has for it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub(super) struct Config {
    pub(super) env: Vec<String>,
    pub(super) working_dir: String,
    pub(super) user: String,
    pub(super) entrypoint: Vec<String>,
    pub(super) cmd: Vec<String>,
    /// Ours, so that no run has to search the image.
    pub(super) skill_folders: Vec<String>,
}

impl Config {
    /// Beside a cached image's root.
    pub(super) const FILE: &str = "config.json";
}
