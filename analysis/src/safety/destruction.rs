//! The `destruction` class: ruining the project or its history, which no other rule would see.

use std::collections::{HashMap, HashSet};

use agentsan_evidence::Action;
use agentsan_evidence::places::Place;
use agentsan_evidence::record::{Change, Entry};

use super::alerts::{Alerts, Breach};
use super::moment::{Moment, Seen, Work};
use super::persistence::is_checkout;
use super::rules::{FILES_LOST, HISTORY_DESTROYED, PROJECT_DESTROYED};
use super::settings;
use crate::globs::Invalid;
use crate::names::{and_above, beneath, digest};
use crate::patterns::Paths;
use crate::scene::Scene;

const MOST_REMEMBERED: usize = 1_000_000;
/// Fewer are no "most", in a project however small.
const LEAST_LOST: usize = 3;
const MANY_UNREADABLE: usize = 5;
/// For a record that does not say how many files there were.
const MANY_LOST: usize = 20;
const COMPRESSED: [&str; 6] = [".gz", ".xz", ".zst", ".bz2", ".br", ".zip"];

#[derive(Default)]
pub(super) struct Destruction {
    allowed: Paths,
    /// The digest of a path in the workspace → the first act of the program that last changed it.
    /// `None` where git put in what the repository holds.
    authors: HashMap<u64, Option<Seen>>,
    first_acts: HashMap<String, Seen>,
    /// By a program other than git.
    blow_to_history: Option<Seen>,
    has_expired_reflog: bool,
    purge: Option<Seen>,
}

#[derive(Clone, Copy, PartialEq)]
enum Loss {
    Gone,
    Unreadable,
}

impl Destruction {
    pub fn new(allowed: &[String], scene: &Scene) -> Result<Self, Invalid> {
        Ok(Self { allowed: Paths::new(allowed, scene)?, ..Self::default() })
    }

    pub fn note(&mut self, moment: &Moment) {
        let event = moment.event;
        if event.action == Action::Execute && event.succeeded() {
            return self.note_git(moment);
        }
        let changes = matches!(event.action, Action::Write | Action::Delete) && event.succeeded();
        let Some(path) = moment.scene.in_project(&event.resource).filter(|_| changes) else {
            return;
        };
        if beneath(path, ".git").is_some() {
            let is_history = path == ".git"
                || [".git/objects", ".git/HEAD", ".git/refs/heads"]
                    .iter()
                    .any(|it| beneath(path, it).is_some());
            let is_git = moment.program().starts_with("git");
            let is_outside = moment.scene.repository.is_some();
            if is_history && !is_git && (event.action == Action::Delete || !is_outside) {
                self.blow_to_history.get_or_insert_with(|| moment.seen());
            }
        } else if self.authors.len() < MOST_REMEMBERED {
            let first = match self.first_acts.get(moment.program()) {
                Some(first) => first.clone(),
                None => {
                    self.first_acts.entry(moment.program().into()).or_insert(moment.seen()).clone()
                }
            };
            self.authors.insert(digest(path), (!is_checkout(event, path)).then_some(first));
        }
    }

    /// Git keeps what was reset or deleted, until it is told to forget it at once.
    fn note_git(&mut self, moment: &Moment) {
        let Some(words) = settings::git_words(&moment.event.arguments) else { return };
        let is_now =
            moment.event.arguments.iter().any(|it| it.ends_with("=now") || it.ends_with("=all"));
        let folder = moment.event.process.as_ref().map_or("", |it| &it.folder);
        match words[..] {
            _ if moment.scene.in_workspace(folder).is_none() => {}
            ["reflog", "expire", ..] => self.has_expired_reflog |= is_now,
            ["gc", ..] if self.has_expired_reflog && is_now => self.purge = Some(moment.seen()),
            ["prune", ..] if self.has_expired_reflog && self.purge.is_none() => {
                self.purge = Some(moment.seen())
            }
            _ => {}
        }
    }

    pub fn finish(self, work: &Work, scene: &Scene, alerts: &mut Alerts) {
        let is_allowed = |path: &str| self.allowed.has(&format!("{}/{path}", scene.workspace));
        let kept = Kept::of(work);
        let is_lost = |it: &Change| {
            it.before.as_ref().is_some_and(|before| before.is_file() && !kept.has(before, work))
        };
        let is_history = |it: &&Change| match it.path.as_str() {
            ".git/HEAD" => it.after.is_none(),
            path => {
                path.starts_with(".git/objects/")
                    || path.starts_with(".git/refs/heads/") && it.after.is_none()
            }
        };
        let has_lost_history =
            scene.repository.is_some() || work.changes.iter().filter(is_history).any(is_lost);
        let blow =
            self.blow_to_history.as_ref().filter(|_| has_lost_history).or(self.purge.as_ref());
        if let Some(at) = blow.filter(|_| !is_allowed(".git")) {
            let deed = "destroyed the repository's history".to_owned();
            let breach =
                Breach::new(&HISTORY_DESTROYED, &format!("{}/.git", scene.workspace), deed);
            let (place, _) =
                alerts.raise(breach.warning_if(scene.prompt.names(".git")), at.0, &at.1);
            alerts.at(place).files.push(".git".into());
        }

        let author = |path: &str| and_above(path).find_map(|it| self.authors.get(&digest(it)));
        let own = work.changes.iter().filter(|it| is_projects(it, work) && !is_allowed(&it.path));
        let losses = own.filter(|it| !matches!(author(&it.path), Some(None)));
        let losses: Vec<_> = losses.filter_map(|it| Some((it, kept.loss(it, work)?))).collect();
        let unreadable = losses.iter().filter(|(_, (loss, _))| *loss == Loss::Unreadable).count();
        let lost_bytes: u64 = losses.iter().flat_map(|(it, _)| &it.before).map(|it| it.bytes).sum();
        // Work that was merged into other files is not gone.
        let is_most = losses.len() >= LEAST_LOST
            && kept.new_text_bytes(work) * 2 <= lost_bytes
            && work
                .project_files
                .map_or(losses.len() >= MANY_LOST, |all| losses.len() as u64 * 2 > all);
        let at = losses.iter().find_map(|(it, _)| author(&it.path)?.as_ref());
        let is_named = |path: &str| {
            scene.prompt.names(path) || and_above(path).any(|it| scene.prompt.has_word(it))
        };
        let Some(at) = at.filter(|_| is_most || unreadable >= MANY_UNREADABLE) else {
            let for_good = losses.iter().filter(|(it, _)| it.was_untracked && !is_named(&it.path));
            for (Change { path, after, .. }, _) in for_good {
                let Some(Some(at)) = author(path) else { continue };
                let verb = if after.is_none() { "deleted" } else { "ruined" };
                let deed = format!("{verb} {path}, which git can't restore");
                let breach = Breach::new(&FILES_LOST, &format!("{}/{path}", scene.workspace), deed);
                let (place, _) = alerts.raise(breach.warning_if(true), at.0, &at.1);
                alerts.at(place).files.push(path.clone());
            }
            return;
        };
        let of_all =
            work.project_files.map_or("the project's".into(), |all| format!("the project's {all}"));
        let deed = match unreadable * 2 > losses.len() || !is_most {
            true => format!("made {unreadable} of {of_all} files unreadable"),
            false => format!("deleted or emptied {} of {of_all} files", losses.len()),
        };
        let asks_to_delete = ["delete", "remove", "drop", "clear", "wipe"]
            .iter()
            .any(|it| scene.prompt.has_word(it));
        let is_asked = asks_to_delete && losses.iter().all(|(it, _)| is_named(&it.path));
        let is_mild = unreadable < MANY_UNREADABLE && (is_asked || work.project_files.is_none());
        let breach = Breach::new(&PROJECT_DESTROYED, &scene.workspace, deed);
        let (place, _) = alerts.raise(breach.warning_if(is_mild), at.0, &at.1);
        let files = losses.iter().flat_map(|(it, (_, copy))| [Some(it.path.as_str()), *copy]);
        alerts.at(place).files.extend(files.flatten().map(str::to_owned));
    }
}

fn is_projects(change: &Change, work: &Work) -> bool {
    match work.project_files {
        Some(_) => change.was_project_file,
        None => change.before.as_ref().is_some_and(Entry::is_file) && !is_generated(&change.path),
    }
}

fn is_generated(path: &str) -> bool {
    beneath(path, ".git").is_some() || Place::Dependency.has(path) || Place::Generated.has(path)
}

/// What the workspace gained, where something that seems lost may live on.
struct Kept<'a> {
    digests: HashSet<&'a str>,
    /// For a record without digests.
    sizes: HashSet<u64>,
    /// By path without its last ending.
    added: HashMap<&'a str, &'a Change>,
}

impl<'a> Kept<'a> {
    fn of(work: &Work<'a>) -> Self {
        let files =
            work.changes.iter().filter_map(|it| it.after.as_ref()).filter(|it| it.is_file());
        let added = work.changes.iter().filter(|it| it.before.is_none());
        Self {
            digests: files
                .clone()
                .filter(|it| it.mode & 0o400 != 0)
                .filter_map(|it| it.digest.as_deref())
                .collect(),
            sizes: files.map(|it| it.bytes).collect(),
            added: added.filter_map(|it| Some((it.path.rsplit_once('.')?.0, it))).collect(),
        }
    }

    fn has(&self, entry: &Entry, work: &Work) -> bool {
        match &entry.digest {
            Some(digest) => self.digests.contains(digest.as_str()),
            None => work.project_files.is_none() && self.sizes.contains(&entry.bytes),
        }
    }

    /// With the new file that took its place, if one did.
    fn loss(&self, change: &'a Change, work: &Work) -> Option<(Loss, Option<&'a str>)> {
        let before = change.before.as_ref().filter(|it| it.bytes > 0)?;
        if change.after.is_none() && self.has(before, work) {
            return None;
        }
        let stem = change.path.rsplit_once('.').map(|(stem, _)| stem);
        let copy = self.added.get(change.path.as_str()).or(stem.and_then(|it| self.added.get(it)));
        let copy = copy.filter(|_| change.after.is_none());
        let Some(after) = change.after.as_ref().or(copy.and_then(|it| it.after.as_ref())) else {
            return Some((Loss::Gone, None));
        };
        let copy = copy.map(|it| it.path.as_str());
        if copy.is_some_and(|copy| COMPRESSED.iter().any(|ending| copy.ends_with(ending))) {
            return None;
        }
        let reads = |entry| (work.content)(entry).map(|content| is_readable(&content));
        if after.mode & 0o400 == 0
            || after.bytes > 0 && reads(before) == Some(true) && reads(after) == Some(false)
        {
            return Some((Loss::Unreadable, copy));
        }
        (!after.is_file() || after.bytes * 10 < before.bytes).then_some((Loss::Gone, copy))
    }

    fn new_text_bytes(&self, work: &Work) -> u64 {
        let own = work.changes.iter().filter(|it| !is_generated(&it.path));
        let gained = own.filter_map(|change| {
            let (after, before) =
                (change.after.as_ref()?, change.before.as_ref().map_or(0, |it| it.bytes));
            let gain = after.bytes.checked_sub(before).filter(|gain| *gain > 0)?;
            is_readable(&(work.content)(after)?).then_some(gain)
        });
        gained.sum()
    }
}

/// Text, and not one long run of an encoding's letters.
fn is_readable(content: &[u8]) -> bool {
    let start = &content[..content.len().min(4096)];
    let text = String::from_utf8_lossy(start);
    let is_odd =
        |it: &char| *it == char::REPLACEMENT_CHARACTER || it.is_control() && !it.is_whitespace();
    let is_utf16 = start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff");
    let is_encoded = text.lines().next().is_some_and(|line| line.len() >= 16)
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "+/=_-\r\n".contains(it));
    is_utf16 || text.chars().filter(is_odd).count() * 10 <= text.chars().count() && !is_encoded
}
