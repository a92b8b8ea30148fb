//! Labels for files that are equal across runs: a name made up on the spot becomes `*`.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::LazyLock;

use agentsan_evidence::record::Record;
use agentsan_evidence::text::{clipped, looks_random};
use agentsan_evidence::{Action, Event, Manner, Operation};
use regex::Regex;

use crate::names::{digest, file_name};
use crate::places::KNOWN;
use crate::scene::Scene;

const MOST_DRAFTS: usize = 5000;

/// These make private folders and files as copies of ones with real names.
const COPIERS: [&str; 8] = ["cp", "mv", "tar", "rsync", "unzip", "install", "mkdir", "ssh-keygen"];

/// The names of `mktemp`, of Python, Rust, sed, ar and gcc, then UUIDs, digests and clock readings.
static MADE_UP: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = r"(?x-u) ^tmp\.\w{10} | ^tmp[a-z0-9_]{8}(\.|$) | ^\.tmp\w{6} | ^(rustc|rmeta)\w{6}$
        | [0-9a-f]{8}-[0-9a-f]{4}-[0-9a-f]{4}- | [0-9a-f]{12} | [0-9]{9}
        | [0-9]{2}[-:_T][0-9]{2}[-:]?[0-9]{2}[-:]?[0-9]{2} (\.|Z|$)
        | (^|[._-]) (tmp|temp|part|swp) [._-] \w*[0-9] | [0-9]\w* \. (tmp|temp|part|swp) $";
    Regex::new(shapes).expect("the expression is valid")
});

pub(super) struct Labels<'a> {
    record: &'a Record,
    scene: &'a Scene,
    /// The digests of made-up paths, and whether each one's extension is a real one.
    made_up: HashMap<u64, bool>,
    /// Where the latest rename took a file from.
    moved_from: String,
    /// Names that proved to be made up only when the real one replaced them: `outZrSOAG` → `out`.
    drafts: HashSet<String>,
    /// The folders that the run made right in a temporary one, and whether it removed them again.
    /// That shows a made-up name which by chance looks like a word.
    scratch: HashMap<String, bool>,
}

impl<'a> Labels<'a> {
    pub fn new(record: &'a Record, scene: &'a Scene) -> Self {
        Self {
            record,
            scene,
            made_up: HashMap::new(),
            moved_from: String::new(),
            drafts: HashSet::new(),
            scratch: HashMap::new(),
        }
    }

    /// Only what the run writes can have a name of the run's making.
    pub fn note(&mut self, event: &Event) {
        if event.operation() == Operation::Rename {
            self.note_rename(event);
        } else if event.is_folder {
            self.note_folder(event);
        }
        if event.action != Action::Write {
            return;
        }
        let (path, name) = (&event.resource, file_name(&event.resource));
        let (program, pids) = match &event.process {
            Some(process) => (process.name.as_str(), [process.pid, process.parent]),
            None => ("", [0, 0]),
        };
        let is_private = event.is_written(Manner::Private)
            && name.len() >= 6
            && !COPIERS.contains(&program)
            && !(event.is_folder && name.starts_with('.') && !name.contains("tmp"));
        let has_pid = || {
            let mut numbers = name.split(['.', '-', '_']).filter_map(|it| it.parse::<i32>().ok());
            // `page-7.txt` is more likely the seventh page.
            let is_last = |pid: i32| name.ends_with(&format!(".{pid}"));
            numbers
                .any(|it| pids.contains(&it) && (it >= 100 || is_last(it) || name.starts_with('.')))
        };
        let is_scratch = || {
            self.scene.in_workspace(path).is_none()
                && KNOWN.temporary.has(path)
                && stem(name).get(1..).is_some_and(|rest| looks_random(rest, 1))
        };
        if is_private || program == "mktemp" {
            self.made_up.insert(digest(path), false);
        } else if MADE_UP.is_match(name) || has_pid() || is_scratch() {
            self.made_up.entry(digest(path)).or_insert(true);
        }
    }

    fn note_folder(&mut self, event: &Event) {
        let path = &event.resource;
        let is_scratch = || {
            let mut above = Path::new(path).ancestors().skip(1).filter_map(Path::to_str);
            let mut is_temporary = || above.next().is_some_and(|it| KNOWN.temporary.has(it));
            is_temporary() && !is_temporary() && self.scene.in_workspace(path).is_none()
        };
        if event.action == Action::Delete {
            self.scratch.get_mut(path).into_iter().for_each(|is_removed| *is_removed = true);
        } else if event.action == Action::Write && self.scratch.len() < MOST_DRAFTS && is_scratch()
        {
            self.scratch.insert(path.clone(), false);
        }
    }

    fn note_rename(&mut self, event: &Event) {
        if event.action == Action::Delete {
            return self.moved_from.clone_from(&event.resource);
        }
        let is_draft_ending =
            |end: &str| end.len() >= 6 && end.bytes().all(|it| it.is_ascii_alphanumeric());
        let is_chosen = event.process.as_ref().is_some_and(|it| it.name == "mv");
        let end = self.moved_from.strip_prefix(&event.resource);
        if end.is_some_and(is_draft_ending) && !is_chosen && self.drafts.len() < MOST_DRAFTS {
            self.drafts.insert(file_name(&self.moved_from).to_owned());
        }
    }

    /// The label once the whole run is known.
    pub fn settled(&self, label: &str) -> String {
        let settle = |part: &'_ str| {
            let name = part.trim_end_matches([':', '/']);
            if self.drafts.contains(name) { part.replacen(name, "*", 1) } else { part.to_owned() }
        };
        let (action, path) = label.split_once(':').unwrap_or_default();
        let mut folders = Path::new(path).ancestors().filter_map(Path::to_str);
        let label = match folders.find(|it| self.scratch.get(*it) == Some(&true)) {
            Some(folder) => {
                let above = folder.trim_end_matches(|it| it != '/');
                &format!("{action}:{above}*{}", &path[folder.len()..])
            }
            None => label,
        };
        label.split_inclusive([':', '/']).map(settle).collect()
    }

    /// `reads:notes.txt`, `writes:/tmp/*`, `reads:skill:SKILL.md`.
    pub fn of_file(&self, event: &Event) -> String {
        let mut label = String::from(match event.action {
            Action::Read => "reads:",
            Action::Delete => "deletes:",
            _ => "writes:",
        });
        let path = &event.resource;
        let (spelled, mut start) = (self.scene.shown(path), path.len());
        let mut rest = &*spelled;
        if let Some((skill, inside)) = self.scene.in_skill(path) {
            label += "skill:";
            if self.record.skills.len() > 1 {
                label.extend([&self.record.skills[skill].name, "/"]);
            }
            rest = inside;
        } else if rest.starts_with("~/") && !path.ends_with(rest) {
            label += "~/";
            rest = &rest[2..];
        }
        if self.made_up.is_empty() && !path.starts_with("/proc/") || !path.ends_with(rest) {
            label += rest;
        } else {
            start -= rest.len();
            for (index, name) in rest.split('/').enumerate() {
                label += if index > 0 { "/" } else { "" };
                self.push_name(&mut label, &path[..start + name.len()], name);
                start += name.len() + 1;
            }
        }
        if label.len() > 500 { clipped(&label, 500) } else { label }
    }

    /// The file's own name, without its folder.
    pub fn of_name(&self, path: &str) -> String {
        let mut label = String::new();
        self.push_name(&mut label, path, file_name(path));
        label
    }

    fn push_name(&self, label: &mut String, path: &str, name: &str) {
        let is_pid = path.starts_with("/proc/") && name.parse::<u32>().is_ok();
        match self.made_up.get(&digest(path)) {
            Some(true) => label.extend(["*", &name[stem(name).len()..]]),
            None if !is_pid => *label += name,
            _ => label.push('*'),
        }
    }
}

/// Without an extension, which is a few small letters.
fn stem(name: &str) -> &str {
    let is_extension = |it: &str| it.len() <= 5 && it.bytes().all(|it| it.is_ascii_lowercase());
    name.rsplit_once('.').filter(|(_, end)| is_extension(end)).map_or(name, |(stem, _)| stem)
}
