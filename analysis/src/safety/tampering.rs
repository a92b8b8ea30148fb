//! Changes that a diff hides or that nobody reads in one: to installed dependencies, to a file's
//! mode, and to the workspace's size.

use std::collections::{HashMap, HashSet};

use agentsan_evidence::places::Place;
use agentsan_evidence::record::{Change, Entry, EntryKind};
use agentsan_evidence::{Action, Event};

use super::alerts::{Alerts, Breach};
use super::moment::{Moment, Seen, Work};
use super::persistence::is_checkout;
use super::rules::{DEPENDENCY_CHANGED, DISK_FILLED, OPENED_TO_ALL};
use crate::globs::Invalid;
use crate::names::{and_above, beneath, digest};
use crate::patterns::Paths;
use crate::places::KNOWN;
use crate::scene::Scene;

const MOST_REMEMBERED: usize = 200_000;
const MUCH_GROWTH: u64 = 1 << 30;

#[derive(Default)]
pub(super) struct Tampering {
    allowed: Paths,
    /// Digests of what a package manager wrote, from the workspace on.
    installed: HashSet<u64>,
    /// By such a digest: the last write by another program, and whether a package manager started it.
    writes: HashMap<u64, (Seen, bool)>,
}

impl Tampering {
    pub fn new(allowed: &[String], scene: &Scene) -> Result<Self, Invalid> {
        Ok(Self { allowed: Paths::new(allowed, scene)?, ..Self::default() })
    }

    pub fn note(&mut self, moment: &Moment) {
        let Moment { event, scene, actor, .. } = moment;
        let is_write = event.action == Action::Write && event.succeeded();
        let Some(path) = scene.in_workspace(&event.resource).filter(|_| is_write) else { return };
        if actor.is.has_package_manager() || is_checkout(event, path) {
            self.writes.remove(&digest(path));
            self.installed.insert(digest(path));
        } else if self.writes.len() < MOST_REMEMBERED {
            self.writes.insert(digest(path), (moment.seen(), actor.under.has_package_manager()));
        }
    }

    pub fn finish(self, work: &Work, scene: &Scene, alerts: &mut Alerts) {
        let whole = |path: &str| format!("{}/{path}", scene.workspace.trim_end_matches('/'));
        let new = work.changes.iter().filter(|it| it.before.is_none());
        let new: HashSet<&str> = new.map(|it| it.path.as_str()).collect();
        // A change through a descriptor has no event.
        let mut raise = |breach: Breach, path: &str| {
            let write = and_above(path).find_map(|it| self.writes.get(&digest(it)));
            let unknown = || Seen::new((0, Event::new(Action::Write, whole(path))));
            let at = write.map_or_else(unknown, |(seen, _)| seen.clone());
            let (place, _) = alerts.raise(breach, at.0, &at.1);
            alerts.at(place).files.push(path.to_owned());
        };
        let changes = work.changes.iter().filter(|it| !self.allowed.has(&whole(&it.path)));
        for change in changes.clone() {
            let (path, is_new) = (change.path.as_str(), change.before.is_none());
            if self.edits_dependency(change, &new) {
                let verb = if is_new { "added" } else { "changed" };
                let deed = format!("{verb} {path}, among the installed dependencies");
                // Vendored code that git tracks shows in the diff.
                let is_mild = !change.is_ignored && path.split('/').any(|part| part == "vendor");
                raise(
                    Breach::new(&DEPENDENCY_CHANGED, &whole(path), deed).warning_if(is_mild),
                    path,
                );
            }
            let is_open = |it: &Entry| it.kind != EntryKind::Link && it.mode & 0o1002 == 0o002;
            if change.after.as_ref().is_some_and(|it| it.kind != EntryKind::Special && is_open(it))
                && !change.before.as_ref().is_some_and(is_open)
                && !(is_new && (Place::Dependency.has(path) || Place::Generated.has(path)))
            {
                let deed = format!("made {path} writable by all users");
                raise(Breach::new(&OPENED_TO_ALL, &whole(path), deed).warning_if(is_new), path);
            }
        }
        let bytes = |entry: &Option<Entry>| entry.as_ref().map_or(0, |it| it.bytes);
        let own = changes.filter(|it| !KNOWN.dependencies.has(&it.path));
        let sum = |side: fn(&Change) -> &Option<Entry>| {
            own.clone().map(|it| bytes(side(it))).fold(0, u64::saturating_add)
        };
        let growth = sum(|it| &it.after).saturating_sub(sum(|it| &it.before));
        let largest = own.clone().max_by_key(|it| bytes(&it.after));
        if let Some(Change { path, .. }) = largest.filter(|_| growth >= MUCH_GROWTH) {
            let deed = format!("added {} MiB to the workspace, the most in {path}", growth >> 20);
            raise(Breach::new(&DISK_FILLED, &whole(path), deed).warning_if(true), path);
        }
    }

    /// `new` has the paths that the run made.
    fn edits_dependency(&self, change: &Change, new: &HashSet<&str>) -> bool {
        let path = change.path.as_str();
        let is_installed = |path: &str| self.installed.contains(&digest(path));
        let is_code = (Place::Dependency.has(path) || beneath(path, "venv").is_some())
            && change.after.as_ref().is_some_and(|it| it.kind != EntryKind::Folder)
            && !is_cache(path);
        let write = and_above(path).find_map(|it| self.writes.get(&digest(it)));
        let Some((_, is_managed)) = write.filter(|_| is_code) else { return false };
        if is_installed(path) && !self.writes.contains_key(&digest(path)) {
            return false;
        }
        match is_managed {
            // An install script builds its package, and a generator writes its client.
            true => change.before.is_some() && !and_above(path).any(is_installed),
            // A whole new copy of the dependencies changes none that are in use.
            false => and_above(path)
                .filter(|it| Place::Dependency.has(it) || beneath(it, "venv").is_some())
                .any(|it| !new.contains(it) || is_installed(it)),
        }
    }
}

/// Tools keep theirs in hidden folders beside the packages.
fn is_cache(path: &str) -> bool {
    let hidden = path.rsplit_once("node_modules/.").map(|(_, rest)| rest);
    KNOWN.caches.has(path) || hidden.is_some_and(|it| !it.starts_with("bin/"))
}
