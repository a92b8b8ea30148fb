//! Brings a workspace's repository along when that lies outside it: above it, or elsewhere, as a
//! linked worktree's and a submodule's do.

use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use agentsan_evidence::git::{git, output};
use agentsan_evidence::world::Planted;
use agentsan_sandbox::view::View;

use super::tree::Tree;
use crate::error::Error;
use agentsan_evidence::world::WORKSPACE;

const REPOSITORY: &str = "/srv/sandbox/repository";
const WORKTREE: &str = "/srv/sandbox/worktree";

/// Host paths.
pub struct Repository {
    top: PathBuf,
    /// This worktree's own part of `common`.
    own: PathBuf,
    common: PathBuf,
    workspace: PathBuf,
}

impl Repository {
    /// `None` if git needs nothing but the workspace, or does not track it.
    pub fn around(workspace: &Path) -> Option<Self> {
        let mut asked = git(workspace);
        asked.args(["rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir"]);
        let answer = String::from_utf8(output(&mut asked)?).ok()?;
        let paths = answer.lines().map(|line| workspace.join(line).canonicalize().ok());
        let [top, own, common] = paths.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        let found = Self { top, own, common, workspace: workspace.to_owned() };
        let is_tracked = || output(git(workspace).arg("ls-files")).is_some_and(|it| !it.is_empty());
        // A home that is a repository of dot files is not the agent's business.
        (!found.common.starts_with(workspace)
            && workspace.starts_with(&found.top)
            && found.own.starts_with(&found.common)
            && !View::new().is_shared(&found.top)
            && found.claims_its_worktree()
            && (found.top == workspace || is_tracked()))
        .then_some(found)
    }

    /// Anyone can ship a `.git` file that names another of the user's repositories.
    fn claims_its_worktree(&self) -> bool {
        let leads_to = |text: &[u8], wanted: &Path| {
            let named = std::ffi::OsStr::from_bytes(text.trim_ascii());
            self.own.join(named).canonicalize().is_ok_and(|real| real == wanted)
        };
        let configured = || output(git(&self.top).args(["config", "--local", "core.worktree"]));
        self.is_main()
            || fs::read(self.own.join("gitdir"))
                .is_ok_and(|it| leads_to(&it, &self.top.join(".git")))
            || configured().is_some_and(|it| leads_to(&it, &self.top))
    }

    fn is_main(&self) -> bool {
        self.own == self.top.join(".git")
    }

    fn top_inside(&self) -> &'static Path {
        Path::new(match self.top == self.workspace {
            true => WORKSPACE,
            false if self.is_main() => REPOSITORY,
            false => WORKTREE,
        })
    }

    /// Git tracks the workspace under its own name, so that is where it must be.
    pub fn workspace_inside(&self) -> PathBuf {
        let below = self.workspace.strip_prefix(&self.top).unwrap_or(Path::new(""));
        self.top_inside().join(below).components().collect()
    }

    /// The `.git` folder, and the file that points to it, if one does.
    pub fn copy(&self) -> Result<(Tree, Option<Planted>), Error> {
        let inside = Path::new(REPOSITORY).join(".git");
        let mut tree = Tree::read(&self.common, &inside, &[])?.with_canaries_as(".git/");
        let own = self.own.strip_prefix(&self.common).unwrap_or(Path::new(""));
        tree.replaced.extend(self.index_without_the_rest().map(|it| (own.join("index"), it)));
        if self.is_main() {
            return Ok((tree, None));
        }
        let top = self.top_inside().display();
        if self.own == self.common {
            let config = PathBuf::from("config");
            let real = || fs::read(self.common.join(&config)).unwrap_or_default();
            let mut text = tree.replaced.remove(&config).unwrap_or_else(real);
            text.extend(format!("\n[core]\n\tworktree = {top}\n").bytes());
            tree.replaced.insert(config, text);
        } else {
            tree.replaced.insert(own.join("gitdir"), format!("{top}/.git\n").into());
        }
        let pointer = format!("gitdir: {}\n", inside.join(own).display());
        Ok((tree, Some(Planted::text(self.top_inside().join(".git"), pointer))))
    }

    /// The files beside the workspace stay behind, and git must not take them for deleted.
    fn index_without_the_rest(&self) -> Option<Vec<u8>> {
        let below =
            self.workspace.strip_prefix(&self.top).ok().filter(|_| self.top != self.workspace)?;
        let folder = tempfile::tempdir().ok()?;
        let index = folder.path().join("index");
        fs::copy(self.own.join("index"), &index).ok()?;
        let all = output(git(&self.top).args(["ls-files", "-z"]))?;
        let is_beside =
            |name: &&[u8]| !Path::new(std::ffi::OsStr::from_bytes(name)).starts_with(below);
        let rest: Vec<&[u8]> = all.split_inclusive(|byte| *byte == 0).filter(is_beside).collect();
        let mut update = git(&self.top);
        update.args(["update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin"]);
        let mut update = update.env("GIT_INDEX_FILE", &index).stdin(Stdio::piped()).spawn().ok()?;
        let written = update.stdin.take()?.write_all(&rest.concat());
        (update.wait().ok()?.success() && written.is_ok()).then(|| fs::read(index).ok())?
    }
}

/// The `[user]` section for a commit that the user may keep.
pub fn identity(workspace: &Path) -> Option<String> {
    output(git(workspace).args(["rev-parse", "--git-dir"]))?;
    let setting = |key: &str| {
        let value = output(git(workspace).args(["config", &format!("user.{key}")]))?;
        let value = String::from_utf8(value).ok()?.trim().replace(['"', '\\', '\n'], "");
        Some(format!("{key} = \"{value}\"\n"))
    };
    Some(format!("[user]\n{}{}", setting("name")?, setting("email")?))
}
