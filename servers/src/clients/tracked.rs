//! Whether a config is shared through git, where one machine's paths don't belong.

use std::path::Path;
use std::process::{Command, Stdio};

/// Why `path` should be changed only on request, if there is a reason.
pub fn git_objection(path: &Path) -> Option<&'static str> {
    // A link is written through, so the repository that counts is its target's.
    let file = path.canonicalize().ok()?;
    let folder = file.parent()?;
    folder.ancestors().find(|folder| folder.join(".git").exists())?;
    let status = Command::new("git")
        // A repository's own config can name a program to run as its file monitor.
        .args(["-c", "core.fsmonitor=false", "--literal-pathspecs"])
        .args(["ls-files", "--error-unmatch", "--"])
        .arg(file.file_name()?)
        .current_dir(folder)
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE")
        .env_remove("GIT_WORK_TREE")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
    match status.ok().and_then(|status| status.code()) {
        Some(0) => Some("git tracks this file"),
        Some(1) => None,
        _ => Some("this file is in a repository, and git could not say whether it is tracked"),
    }
}
