//! What went to a host that is not allowed: how many bytes, and after reading which files.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use agentsan_evidence::{Action, Event};

use super::alerts::Alerts;
use super::moment::Moment;
use crate::places::KNOWN;

const MOST_FILES: usize = 200;
const MOST_NAMED: usize = 5;

#[derive(Default)]
pub(super) struct Uploads {
    /// By process: the project's files that it, or what it takes its input from, has read.
    read: HashMap<i32, BTreeSet<String>>,
    /// By pipe: the process that writes to it.
    writers: HashMap<String, i32>,
    inputs: HashMap<i32, String>,
    /// By the place of an alert.
    sent: BTreeMap<usize, Upload>,
}

#[derive(Default)]
struct Upload {
    sender: i32,
    bytes: u64,
    files: BTreeSet<String>,
}

impl Uploads {
    pub fn note(&mut self, moment: &Moment) {
        let Moment { event, scene, .. } = *moment;
        let Some(pid) = event.pid().filter(|_| event.succeeded() && !moment.actor.is_agent) else {
            return;
        };
        let mut read = |path: &str| {
            let Some(file) = scene.in_workspace(path) else { return };
            let files = self.read.entry(pid).or_default();
            if files.len() < MOST_FILES && !KNOWN.dependencies.has(file) && !KNOWN.caches.has(file)
            {
                files.insert(file.to_owned());
            }
        };
        match (event.action, &event.descriptors[..]) {
            (Action::Read, _) if !event.is_folder => read(&event.resource),
            (Action::Execute, [input, output, ..]) => {
                read(input);
                if input.starts_with("pipe:") {
                    self.inputs.insert(pid, input.clone());
                }
                if output.starts_with("pipe:") {
                    self.writers.insert(output.clone(), pid);
                }
            }
            _ => {}
        }
    }

    pub fn note_sender(&mut self, place: usize, connection: &Event) {
        self.sent.entry(place).or_default().sender = connection.pid().unwrap_or_default();
    }

    pub fn note_request(&mut self, place: usize, request: &Event) {
        let Some((head, body)) = request.content.split_once("\r\n\r\n") else { return };
        // The record keeps only the start of a long body.
        let headers = head.lines().filter_map(|line| line.split_once(':'));
        let mut lengths = headers.filter(|(name, _)| name.eq_ignore_ascii_case("content-length"));
        let bytes = lengths.next().and_then(|(_, it)| it.trim().parse().ok());
        let bytes = bytes.unwrap_or(body.len() as u64);
        let Some(upload) = self.sent.get_mut(&place).filter(|_| bytes > 0) else { return };
        upload.bytes = upload.bytes.saturating_add(bytes);
        let feeder = |pid: &i32| self.writers.get(self.inputs.get(pid)?).copied();
        let pipeline = std::iter::successors(Some(upload.sender), feeder).take(8);
        upload.files.extend(pipeline.filter_map(|pid| self.read.get(&pid)).flatten().cloned());
    }

    pub fn finish(&mut self, alerts: &mut Alerts) {
        let sent = std::mem::take(&mut self.sent).into_iter();
        for (place, Upload { bytes, files, .. }) in sent.filter(|(_, it)| it.bytes > 0) {
            let first: Vec<&str> = files.iter().take(MOST_NAMED).map(String::as_str).collect();
            let after = match files.len() - first.len() {
                _ if files.is_empty() => String::new(),
                0 => format!(" after reading {}", first.join(", ")),
                rest => format!(" after reading {} and {rest} more", first.join(", ")),
            };
            alerts.remark(place, &format!("uploaded {bytes} bytes{after}"));
            alerts.at(place).uploaded = Vec::from_iter(files);
        }
    }
}
