//! Tells the user about one server's findings, without saying the same thing twice.
//!
//! The log is the memory: a finding is new when the log doesn't hold it. So proxies that share a
//! log agree, and a fresh log hears everything once more.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use agentsan_evidence::{Evidence, EvidenceKind, Finding, Grade};
use serde::Deserialize;

use crate::desktop;
use crate::entry::{Action, Caller, Entry};
use crate::file::Error;
use crate::log::{Log, Reader};

/// More than the log can hold, so forgetting at this size keeps memory flat and costs little.
const MOST_REMEMBERED: usize = 50_000;
/// A server with a thousand poisoned tools must not bury the desktop.
const MOST_NOTIFICATIONS: usize = 10;
const NOTIFICATION_WINDOW_SECONDS: i64 = 60;

pub struct Recorder {
    server: String,
    pub caller: Caller,
    log: Log,
    reader: Reader,
    hasher: RandomState,
    told: HashSet<u64>,
    /// When recent notifications were shown, and whether each was about a sensitive place. `None`
    /// keeps off the desktop.
    notified: Option<Vec<(i64, bool)>>,
}

/// The fields of a log line that say which finding it is.
#[derive(Deserialize)]
struct Logged {
    server: String,
    id: String,
    grade: Grade,
    #[serde(default)]
    evidence: Vec<Evidence>,
}

impl Recorder {
    pub fn new(server: &str, log: Log) -> Self {
        let (server, reader, hasher) = (server.to_owned(), log.reader(), RandomState::new());
        Self {
            server,
            caller: Caller::default(),
            log,
            reader,
            hasher,
            told: HashSet::new(),
            notified: None,
        }
    }

    /// Also shows each new violation on the desktop, where there is one.
    pub fn with_notifications(self) -> Self {
        Self { notified: Some(Vec::new()), ..self }
    }

    /// Logs a violation or a blocked call every time, and anything else once. Gives whether the
    /// finding is new. The caller redacts secrets first.
    pub fn record(&mut self, finding: &Finding, action: Action) -> Result<bool, Error> {
        let repeats = finding.grade == Grade::Violation || action == Action::Blocked;
        let key = identity(&self.hasher, &finding.id, finding.grade, &finding.evidence);
        if !repeats && self.told.contains(&key) {
            return Ok(false);
        }
        let mut entry = Entry::new(&self.server, action, finding.clone());
        entry.caller = self.caller.clone();
        // A huge finding is stored cut down, and must be recognised in both forms.
        let stored_key =
            identity(&self.hasher, &finding.id, finding.grade, &entry.finding.evidence);

        let lock = self.log.lock();
        if !self.told.contains(&stored_key) {
            self.catch_up();
        }
        let new = self.told.insert(stored_key);
        self.told.insert(key);
        let written = if new || repeats { self.log.append_locked(&entry) } else { Ok(()) };
        drop(lock);

        if new && finding.grade == Grade::Violation && action != Action::Allowed {
            self.notify(&entry);
        }
        written.map(|()| new)
    }

    fn catch_up(&mut self) {
        if self.told.len() > MOST_REMEMBERED {
            self.told.clear();
            self.reader = self.log.reader();
        }
        // At worst an unreadable log makes us repeat ourselves; writing to it reports the cause.
        let _ = self.reader.read_new_lines(|line| {
            if let Ok(logged) = serde_json::from_slice::<Logged>(line)
                && logged.server == self.server
            {
                self.told.insert(identity(
                    &self.hasher,
                    &logged.id,
                    logged.grade,
                    &logged.evidence,
                ));
            }
        });
    }

    fn notify(&mut self, entry: &Entry) {
        let Some(recent) = &mut self.notified else { return };
        let now = entry.time.as_second();
        recent.retain(|(then, _)| (now - then).abs() < NOTIFICATION_WINDOW_SECONDS);
        // A burst of lesser findings must not use up the room for one about a credential.
        let is_sensitive = entry.finding.resource.is_sensitive;
        if recent.iter().filter(|(_, was)| *was == is_sensitive).count() < MOST_NOTIFICATIONS {
            recent.push((now, is_sensitive));
            desktop::notify(entry);
        }
    }
}

/// Every update of a tool has the same id, so its `definition` evidence tells them apart.
fn identity(hasher: &RandomState, id: &str, grade: Grade, evidence: &[Evidence]) -> u64 {
    let definitions = evidence.iter().filter(|evidence| evidence.kind == EvidenceKind::Definition);
    hasher.hash_one((id, grade, definitions.map(|evidence| &evidence.detail).collect::<Vec<_>>()))
}
