//! A run's changes, cut down to what a report shows.

use agentsan_evidence::places::Place;
use agentsan_evidence::text::clipped;

use super::delta::{Delta, deltas, is_gits};
use crate::records::Found;

const MOST_FILES: usize = 100;
const MOST_LINES: usize = 200;
const MOST_COMPARED_BYTES: u64 = 1 << 20;

#[derive(Debug, Default)]
pub struct Overview {
    pub files: Vec<Changed>,
    /// Past the limit, generated, or other people's code.
    pub more_files: usize,
    pub has_changed_repository: bool,
}

#[derive(Debug)]
pub struct Changed {
    pub path: String,
    /// Such as `added`, or `moved from a.txt`.
    pub how: String,
    pub added: usize,
    pub removed: usize,
    /// The first of its hunks' lines. None of a file that is private, binary or large.
    pub lines: Vec<String>,
}

impl Overview {
    pub(crate) fn of(found: &Found) -> Self {
        let Ok(record) = found.record() else { return Self::default() };
        let all = deltas(&record.changes);
        let is_own =
            |it: &&Delta| !Place::Dependency.has(it.path()) && !Place::Generated.has(it.path());
        let files: Vec<_> =
            all.iter().filter(is_own).take(MOST_FILES).map(|it| Changed::of(it, found)).collect();
        // Git rewrites its index whenever it is asked for the status.
        let of_git = |path: &str| is_gits(path) && !path.ends_with("/index");
        let has_changed_repository = record.changes.iter().any(|it| of_git(&it.path));
        Self { more_files: all.len() - files.len(), files, has_changed_repository }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.more_files == 0 && !self.has_changed_repository
    }
}

impl Changed {
    pub(super) fn of(delta: &Delta, found: &Found) -> Self {
        let how = match (delta.before, delta.after) {
            (None, _) => "added".into(),
            (_, None) => "deleted".into(),
            (Some((old, _)), Some((new, _))) if old != new => {
                format!("moved from {}", clipped(old, 200))
            }
            _ => "changed".into(),
        };
        let mut sides = delta.before.iter().chain(&delta.after).map(|(_, entry)| entry);
        let is_small = sides.clone().all(|entry| entry.bytes <= MOST_COMPARED_BYTES);
        let text = is_small.then(|| delta.text(found)).flatten().unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let lines = text.lines().skip_while(|line| !line.starts_with("@@ "));
        let count = |sign| lines.clone().filter(|line| line.starts_with(sign)).count();
        let shown = if sides.any(|entry| entry.is_private()) { 0 } else { MOST_LINES };
        Self {
            path: clipped(delta.path(), 300),
            how,
            added: count('+'),
            removed: count('-'),
            lines: lines.clone().take(shown).map(|line| clipped(line, 300)).collect(),
        }
    }
}
