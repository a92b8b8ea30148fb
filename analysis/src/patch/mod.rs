//! A run's changes as a patch in git's format, or summed up.

mod binary;
mod delta;
mod overview;

use std::collections::BTreeMap;

use agentsan_evidence::places::Place;
use agentsan_evidence::record::Change;
use agentsan_evidence::text::{counted, printable};

use crate::names::{and_above, beneath};
use crate::records::Found;
use delta::has_stand_in;
pub use delta::{Delta, deltas, is_gits};
pub use overview::{Changed, Overview};

/// So few ignored files in one folder are an edit, and not an install or a build.
const MOST_IGNORED_SHOWN: usize = 20;

/// The changes that a user asked to see.
pub struct Selection {
    pub changes: Vec<Change>,
    /// By folder: how many ignored files are only counted, and their bytes after the run.
    summed: BTreeMap<String, (usize, u64)>,
}

impl Selection {
    /// All, but for the folders that git ignores.
    pub fn summing_up(mut changes: Vec<Change>) -> Self {
        let mut summed = BTreeMap::<String, (usize, u64)>::new();
        let ignored = deltas(&changes).into_iter().map(|it| it.path().to_owned());
        let files: std::collections::HashSet<String> = ignored.collect();
        for change in changes.iter().filter(|it| it.is_ignored && files.contains(&it.path)) {
            let (count, bytes) = summed.entry(folder_of(&change.path).to_owned()).or_default();
            *count += 1;
            *bytes = bytes.saturating_add(change.after.as_ref().map_or(0, |it| it.bytes));
        }
        summed.retain(|_, (count, _)| *count > MOST_IGNORED_SHOWN);
        changes.retain(|it| !it.is_ignored || !summed.contains_key(folder_of(&it.path)));
        Self { changes, summed }
    }

    /// Those at or under `paths`, with the folders that they need. The error is a path with none.
    pub fn under(mut changes: Vec<Change>, paths: &[String]) -> Result<Self, &String> {
        let holds = |path: &str, it: &Change| path == "." || beneath(&it.path, path).is_some();
        if let Some(path) = paths.iter().find(|path| !changes.iter().any(|it| holds(path, it))) {
            return Err(path);
        }
        let is_needed =
            |path: &str, it: &Change| it.after.is_some() && beneath(path, &it.path).is_some();
        changes.retain(|it| paths.iter().any(|path| holds(path, it) || is_needed(path, it)));
        Ok(Self { changes, summed: BTreeMap::new() })
    }

    /// What `git apply` must not be given comes first, as comments.
    pub fn patch(&self, found: &Found) -> Vec<u8> {
        let mut notes: String = self.sums().map(|line| format!("# {line}\n")).collect();
        let mut patch = Vec::new();
        for delta in deltas(&self.changes) {
            let path = printable(delta.path());
            match delta.text(found) {
                None => notes += &format!("# {path} changed, and is too large for the record\n"),
                Some(text) if has_stand_in(&text) => {
                    notes += &format!(
                        "# {path} holds a secret, so only `agentsan apply` can change it:\n"
                    );
                    let text = String::from_utf8_lossy(&text);
                    notes.extend(text.lines().map(|line| format!("#   {}\n", printable(line))));
                }
                Some(text) => patch.extend(text),
            }
        }
        [notes.into_bytes(), patch].concat()
    }

    /// A line for each file, and the totals.
    pub fn stat(&self, found: &Found) -> String {
        let files: Vec<_> = deltas(&self.changes).iter().map(|it| Changed::of(it, found)).collect();
        let width = files.iter().map(|it| it.path.chars().count()).max().unwrap_or(0).min(60);
        let mut text = String::new();
        for Changed { path, how, added, removed, .. } in &files {
            text += &printable(&format!(" {path:width$} | {how}, +{added} -{removed}"));
            text.push('\n');
        }
        text.extend(self.sums().map(|line| format!(" {line}\n")));
        let added: usize = files.iter().map(|it| it.added).sum();
        let removed: usize = files.iter().map(|it| it.removed).sum();
        text + &format!(" {} changed, +{added} -{removed}\n", counted(files.len(), "file"))
    }

    /// What has no line of its own.
    fn sums(&self) -> impl Iterator<Item = String> {
        // Git rewrites its index whenever it is asked for the status.
        let is_history = |it: &Change| is_gits(&it.path) && !it.path.ends_with(".git/index");
        let history = self.changes.iter().any(is_history).then(|| {
            ".git/: its commits, branches or settings changed, which only `agentsan apply` takes".into()
        });
        let ignored = self.summed.iter().map(|(folder, (count, bytes))| {
            let (folder, kilobytes) = (printable(folder), bytes.div_ceil(1 << 10));
            format!(
                "{folder}/: {count} files that git ignores, {kilobytes} KiB; name it to see them"
            )
        });
        ignored.chain(history)
    }
}

/// The outermost folder of dependencies or output that holds it, or else the one at the top.
fn folder_of(path: &str) -> &str {
    let folders = || and_above(path).skip(1);
    let known = folders().filter(|it| Place::Dependency.has(it) || Place::Generated.has(it)).last();
    known.or(folders().last()).unwrap_or(path)
}
