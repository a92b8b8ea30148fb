//! Whether a config is shared through git, where one machine's paths don't belong.

use std::path::Path;
use std::process::Stdio;

use agentsan_evidence::git::git;

/// Why `path` should be changed only on request, if there is a reason.
pub fn git_objection(path: &Path) -> Option<&'static str> {
    // A link is written through, so the repository that counts is its target's.
    let file = path.canonicalize().ok()?;
    let folder = file.parent()?;
    folder.ancestors().find(|folder| folder.join(".git").exists())?;
    let status = git(folder)
        .args(["--literal-pathspecs", "ls-files", "--error-unmatch", "--"])
        .arg(file.file_name()?)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .status();
    match status.ok().and_then(|status| status.code()) {
        Some(0) => Some("git tracks this file"),
        Some(1) => None,
        _ => Some("this file is in a repository, and git could not say whether it is tracked"),
    }
}
