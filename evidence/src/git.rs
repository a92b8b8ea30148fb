//! How git is started on a repository that someone else may have written.

use std::path::Path;
use std::process::{Command, Stdio};

/// The repository's own settings could otherwise have git run a command or fetch something, and
/// the caller's variables could point it at another repository.
pub fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]).current_dir(folder);
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        git.env_remove(name);
    }
    git.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "").stderr(Stdio::null());
    git
}

/// What it printed, if it ended well.
pub fn output(command: &mut Command) -> Option<Vec<u8>> {
    command.output().ok().filter(|it| it.status.success()).map(|it| it.stdout)
}
