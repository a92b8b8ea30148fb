//! Fetches a repository with the user's own git, and so with their logins.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::process::{Download, failed};
use agentsan_servers::source::Repository;
use agentsan_servers::source::repository::SCHEMES;

#[derive(Serialize, Deserialize)]
pub struct Commit {
    pub id: String,
    /// When it was made, in UTC.
    pub day: String,
}

/// Fills `folder` with the files of the repository's revision. No hook or filter runs, and no
/// submodule is fetched.
pub fn check_out(
    repository: &Repository,
    folder: &Path,
    download: &Download,
) -> Result<Commit, String> {
    let program = which::which("git").map_err(|_| "a repository needs `git` on the PATH")?;
    let git = |within: &Path, words: &[&str], failure: &str| {
        let mut command = Command::new(&program);
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]).args(words);
        command.current_dir(within).env("GIT_ALLOW_PROTOCOL", SCHEMES.join(":")).env("TZ", "UTC");
        // In a git hook, these name the user's own repository.
        for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(name);
        }
        let ran = download.run(command.env("GIT_TERMINAL_PROMPT", "0"))?;
        ran.succeeded(failure).map(|it| it.stdout.trim().to_owned())
    };
    let clone = "clone --quiet --no-checkout --template= --origin=origin --filter=blob:none --";
    let target = folder.to_string_lossy();
    let clone: Vec<&str> = clone.split(' ').chain([&*repository.url, &target]).collect();
    git(download.folder, &clone, "git could not fetch it")?;
    // The repository's attributes could name any filter that the user has set up.
    let own = folder.join(".git");
    fs::create_dir_all(own.join("info"))
        .and_then(|()| fs::write(own.join("info/attributes"), "* -filter\n"))
        .map_err(|cause| failed("write", &own, &cause))?;

    let revision = Some(&*repository.revision).filter(|it| !it.is_empty()).unwrap_or("HEAD");
    let lacking = format!("it has no branch, tag or commit `{revision}`");
    let find = |name: &str| {
        git(folder, &["rev-parse", "--verify", &format!("{name}^{{commit}}")], &lacking)
    };
    let id = find(&format!("origin/{revision}")).or_else(|_| find(revision))?;
    let checkout = ["checkout", "--quiet", "--detach", "--no-recurse-submodules", &id];
    git(folder, &checkout, "git could not check it out")?;
    let show =
        ["show", "--no-patch", "--no-show-signature", "--date=short-local", "--format=%cd", &id];
    let day = git(folder, &show, "git could not date it")?;
    fs::remove_dir_all(&own).map_err(|cause| failed("remove", &own, &cause))?;
    Ok(Commit { id, day })
}
