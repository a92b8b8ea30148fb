//! What the monitor's threads share about one start of a server.

use std::collections::HashSet;
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use agentsan_evidence::confinement::{Denial, Need};

use super::channel::{self, Changes};
use super::files::Files;
use super::names::Names;
use super::programs::Programs;
use super::referee::Referee;
use super::sockets::Listeners;
use super::tier::Tier;
use crate::lock::lock;

/// Of each kind, between two calls of a tool.
const MOST_DENIALS: usize = 32;

pub struct Watch {
    pub tier: Tier,
    pub referee: Box<dyn Referee>,
    pub names: Names,
    pub takes_sockets: bool,
    pub state: Mutex<State>,
    pub reported: Mutex<[HashSet<Need>; 4]>,
}

pub struct State {
    pub files: Files,
    pub programs: Programs,
    pub listeners: Listeners,
    pub channel: UnixStream,
    /// What the server's stdout leads to.
    pub stdout: Option<PathBuf>,
    /// A folder that was mounted over the server's working folder, which stays the placeholder.
    pub mounted_late: Option<PathBuf>,
}

impl Watch {
    /// False if the user has allowed it.
    pub fn deny(&self, denial: Denial) -> bool {
        let is_denied = !self.referee.allows(&denial.need);
        if is_denied {
            self.report(denial);
        }
        is_denied
    }

    pub fn report(&self, denial: Denial) {
        let reported = &mut lock(&self.reported)[denial.kind as usize];
        if reported.len() < MOST_DENIALS && reported.insert(denial.need.clone()) {
            self.referee.denied(denial);
        }
    }
}

impl State {
    /// Landlock's rules are fixed at the start, so there this lifts only our own refusals.
    pub fn grant(&mut self, path: &Path, is_write: bool) {
        let grant = &mut self.files.grant;
        if self.files.tier == Tier::Landlock
            && !(grant.areas.is_writable(path.parent().unwrap_or(path)))
        {
            return;
        }
        let before = grant.areas.clone();
        grant.add_later(path, is_write);
        let gone = before.0.iter().filter(|(top, area)| grant.areas.0.get(*top) != Some(area));
        // A new mount hides those that were inside its place.
        let is_new = |top: &Path| {
            top.ancestors()
                .any(|it| grant.areas.0.get(it).is_some_and(|area| before.0.get(it) != Some(area)))
        };
        let new = grant.areas.0.iter().filter(|(top, _)| is_new(top));
        let changes: Changes = (gone.rev().map(|(top, _)| (top.clone(), None)))
            .chain(new.map(|(top, area)| (top.clone(), Some(area.clone()))))
            .collect();
        if self.files.tier == Tier::Namespaces && !changes.is_empty() {
            if self.files.grant.folder.starts_with(path) {
                self.mounted_late = Some(path.to_owned());
            }
            // If it fails, the server has ended.
            let _ = channel::send(&self.channel, &changes)
                .and_then(|()| self.channel.read_exact(&mut [0]));
        }
    }
}
