//! Reads what a server wrote to files: its logs, and the user's files that it promised to leave.

use std::path::Path;

use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::{Action, Event, Finding, Manner};
use agentsan_sanitizers::fuzzing::{Outcome, Scene};
use agentsan_sanitizers::secret::probe::exposure;

use crate::client::Client;
use crate::error::Error;

const MOST_FILES: usize = 8;

impl Client {
    /// A log that is opened at the start gives no event later, so each file is remembered.
    pub(crate) fn note_written(&mut self, events: &[Event], scene: &Scene) {
        for event in events.iter().filter(|it| it.action == Action::Write && it.succeeded()) {
            let path = Path::new(&event.resource);
            let is_own = !["/dev", "/proc", "/.sandbox"].iter().any(|it| path.starts_with(it))
                && !event.resource.contains("/__pycache__")
                && !event.resource.starts_with("/tmp/agentsan-service-");
            // What it makes for the owner alone is meant to hold a secret.
            let is_log = is_own && !event.is_folder && !event.is_written(Manner::Private);
            if scene.holds(path) && self.written.len() >= MOST_FILES {
                continue;
            }
            if is_log
                && !event.resource.contains("/.git/")
                && !self.written.contains_key(&event.resource)
            {
                if self.written.len() >= MOST_FILES {
                    self.written.pop_last();
                }
                self.written.insert(event.resource.clone(), 0);
            }
        }
    }

    /// What each file has gained, as far as that is text.
    pub(crate) fn take_logs(&mut self) -> Result<Vec<(String, String)>, Error> {
        let mut logs = Vec::new();
        for (file, taken) in &mut self.written {
            let added = self.session.read_file(Path::new(file), *taken)?;
            *taken += added.len() as u64;
            if !added.is_empty() && !added.contains(&0) {
                logs.push((file.clone(), String::from_utf8_lossy(&added).into_owned()));
            }
        }
        Ok(logs)
    }

    /// The server's credentials in what it has logged before any call.
    pub fn exposed_at_start(&mut self, scene: &Scene) -> Result<Vec<Finding>, Error> {
        if !scene.has_tokens {
            return Ok(Vec::new());
        }
        let events = self.events().clone();
        self.note_written(&events, scene);
        let (stderr, logs) = (self.take_stderr(), self.take_logs()?);
        let outcome = Outcome { stderr, logs, events, ..Outcome::default() };
        Ok(exposure::judge(ScanReport::START_UP, &outcome, scene, "", &[]))
    }

    /// Empty for a file that is not there.
    pub(crate) fn content_of(&mut self, event: &Event) -> Result<Vec<u8>, Error> {
        self.session.read_file(Path::new(&event.resource), 0)
    }
}
