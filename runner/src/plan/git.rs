//! Asks the user's git about the workspace, with no command that would run a filter or a hook.

use std::collections::HashSet;
use std::io::{Seek, Write};
use std::path::Path;

use agentsan_evidence::git::{git, output};
use agentsan_evidence::places::Place;
use agentsan_evidence::record::Change;

/// Whether the last commit has the file with this very content.
pub(super) fn has_committed(folder: &Path, name: &str, content: &[u8]) -> bool {
    output(git(folder).args(["cat-file", "blob", &format!("HEAD:./{name}")]))
        .is_some_and(|committed| committed == content)
}

/// Notes of each change what git made of its path before the run, so the agent has no say in it.
pub fn describe<'a>(workspace: &Path, changes: impl Iterator<Item = &'a mut Change>) {
    let changes: Vec<&mut Change> = changes.collect();
    if changes.is_empty() {
        return;
    }
    let tracked = names(output(git(workspace).args(["ls-files", "-z"])).unwrap_or_default());
    let files = changes.iter().filter(|it| !it.path.starts_with(".git/"));
    let ignored = ignored(workspace, files.map(|it| it.path.as_str()));
    for change in changes {
        let path = &change.path;
        change.was_untracked = change.was_project_file && !tracked.contains(path);
        change.is_ignored = match &ignored {
            Some(ignored) => ignored.contains(path),
            None => Place::Dependency.has(path) && !tracked.contains(path),
        };
    }
}

/// `None` where git can't say, as outside a repository.
fn ignored<'a>(workspace: &Path, paths: impl Iterator<Item = &'a str>) -> Option<HashSet<String>> {
    let mut asked = tempfile::tempfile().ok()?;
    // With `./`, a name that starts with a colon is not taken for an option.
    let list: String = paths.flat_map(|path| ["./", path, "\0"]).collect();
    asked.write_all(list.as_bytes()).and_then(|()| asked.rewind()).ok()?;
    let answer =
        git(workspace).args(["check-ignore", "-z", "--stdin"]).stdin(asked).output().ok()?;
    // 1 says that none is ignored.
    matches!(answer.status.code(), Some(0 | 1)).then(|| names(answer.stdout))
}

fn names(list: Vec<u8>) -> HashSet<String> {
    let list = String::from_utf8_lossy(&list);
    list.split_terminator('\0').map(|it| it.strip_prefix("./").unwrap_or(it).to_owned()).collect()
}
