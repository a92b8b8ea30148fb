//! What the supervisor tells the outside, and in which order.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use agentsan_evidence::world::MAILBOX;
use agentsan_evidence::{Action, Event};

use super::Supervisor;
use crate::protocol::{Report, Stream, encode};

const MOST_NOTE_BYTES: usize = 16 << 10;

impl Supervisor {
    pub(super) fn flush(&mut self, mut channel: &File) -> io::Result<()> {
        self.frame_event_lines()?;
        channel.write_all(&self.reports)?;
        self.reports.clear();
        Ok(())
    }

    pub(super) fn pass_on_notes(&mut self) -> io::Result<()> {
        let mut note = [0; MOST_NOTE_BYTES];
        // Bounded, so that a flood can't keep the supervisor here.
        for _ in 0..64 {
            let Some(Ok(length)) = self.mailbox.as_ref().map(|it| it.recv(&mut note)) else {
                break;
            };
            let micros = self.micros();
            self.latest_micros = micros + 1;
            self.report(&Report::Note(micros), &note[..length])?;
        }
        Ok(())
    }

    pub(super) fn report_output(&mut self) -> io::Result<()> {
        self.frame_event_lines()?;
        let start = self.reports.len();
        self.streams.read_into(&mut self.reports)?;
        // Taken after the output was read, so that they hold all that led to it.
        let output_bytes = self.reports.len() - start;
        self.report_deputies_events()?;
        self.frame_event_lines()?;
        for event in self.reads.take() {
            self.report(&Report::Event(event), &[])?;
        }
        if self.counters.is_followed {
            self.report_counters()?;
        }
        self.reports[start..].rotate_left(output_bytes);
        Ok(())
    }

    pub(super) fn report_counters(&mut self) -> io::Result<()> {
        let (hits, marked) = (self.counters.take_hits(), self.counters.take());
        if !hits.is_empty() {
            self.report(&Report::Hits, &hits)?;
        }
        self.report(&Report::Counters { native: self.counters.has_native() }, &marked)
    }

    pub(super) fn micros(&self) -> u64 {
        self.started.elapsed().as_micros() as u64
    }

    pub(super) fn report_deputies_events(&mut self) -> io::Result<()> {
        let mut events = Vec::new();
        self.observer.collect(&mut events);
        self.report_events(events)
    }

    pub(super) fn report_events(&mut self, events: Vec<Event>) -> io::Result<()> {
        for mut event in events {
            let micros = if event.micros > 0 { event.micros } else { self.micros() };
            self.latest_micros = self.latest_micros.max(micros);
            event.micros = self.latest_micros;
            self.reads.note(&event);
            if matches!(event.action, Action::Write | Action::Delete) && event.succeeded() {
                self.checkpoint.note_write(Path::new(&event.resource));
            }
            if !self.spec.for_agent {
                self.report(&Report::Event(event), &[])?;
            } else if event.resource.strip_prefix("unix:") != Some(MAILBOX) {
                self.event_writer.write(&event, &mut self.event_lines);
            }
            if self.event_lines.len() >= 1 << 20 {
                self.frame_event_lines()?;
            }
        }
        Ok(())
    }

    /// True if a process that the outside started, or the last of its descendants, has ended.
    pub(super) fn report_endings(&mut self) -> io::Result<bool> {
        let ended = std::mem::take(&mut self.observer.ended);
        if ended.is_empty() {
            return Ok(false);
        }
        let reported = self.reports.len();
        for (pid, status) in ended {
            if let Some(&stream) = self.spawned.get(&pid) {
                self.streams.read_into(&mut self.reports)?;
                self.report(&Report::Exited(stream, status), &[])?;
            }
        }
        let family = &self.observer.family;
        let gone = self.spawned.extract_if(|pid, _| family.descendants(*pid).next().is_none());
        let gone: Vec<Stream> = gone.map(|(_, stream)| stream).collect();
        for stream in gone.into_iter().filter(|_| self.spec.for_agent).collect::<Vec<_>>() {
            // What they sent with their last breath still counts.
            let mut events = Vec::new();
            self.serve_network(&mut events)?;
            self.report_events(events)?;
            self.pass_on_notes()?;
            self.streams.read_into(&mut self.reports)?;
            self.report(&Report::Gone(stream), &[])?;
        }
        Ok(self.reports.len() > reported)
    }

    fn frame_event_lines(&mut self) -> io::Result<()> {
        if !self.event_lines.is_empty() {
            encode(&mut self.reports, &Report::Events, &self.event_lines)?;
            self.event_lines.clear();
        }
        Ok(())
    }

    pub(super) fn report(&mut self, report: &Report, bytes: &[u8]) -> io::Result<()> {
        self.frame_event_lines()?;
        encode(&mut self.reports, report, bytes)
    }
}
