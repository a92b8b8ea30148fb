//! Compares two of git's indexes by what they stage. `git status` rewrites the times in one.

use std::path::Path;

use agentsan_evidence::git::{git, output};

/// Whether the workspace's index stages what `earlier` did. False if git can't say.
pub fn stages_the_same(workspace: &Path, earlier: &[u8]) -> bool {
    let staged = |index: &Path| {
        let words = ["--git-dir=.git", "ls-files", "--stage", "-vz"];
        output(git(workspace).args(words).env("GIT_INDEX_FILE", index))
    };
    let then = || {
        let copy = tempfile::NamedTempFile::new().ok()?;
        std::fs::write(&copy, earlier).ok()?;
        staged(copy.path())
    };
    then().is_some_and(|then| staged(&workspace.join(".git/index")) == Some(then))
}
