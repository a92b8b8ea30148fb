//! Notices a full disk. A write is not observed, so its failure is not either.

use std::sync::Arc;

use agentsan_evidence::{Action, Event, Process};

#[derive(Default)]
pub struct Disk {
    was_full: bool,
    last_writer: Option<Arc<Process>>,
}

impl Disk {
    pub fn note_writer(&mut self, process: Option<&Arc<Process>>) {
        self.last_writer = process.cloned();
    }

    /// An event, once each time that it fills up. `suspect` is about to end, or to delete a file.
    pub fn check(&mut self, suspect: Option<&Arc<Process>>) -> Option<Event> {
        let is_full = is_full();
        let is_news = !std::mem::replace(&mut self.was_full, is_full) && is_full;
        let process = suspect.or(self.last_writer.as_ref()).cloned();
        is_news.then(|| Event { process, ..Event::new(Action::Limit, "disk") })
    }
}

pub fn is_full() -> bool {
    // A write that fails gives back what it had taken of its last pages.
    rustix::fs::statvfs("/").is_ok_and(|disk| {
        disk.f_bavail <= disk.f_blocks / 1000 || disk.f_files > 0 && disk.f_ffree == 0
    })
}
