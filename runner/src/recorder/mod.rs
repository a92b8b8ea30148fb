//! Writes one run's record. All that it is given comes from inside, and is trusted with nothing.

mod output;
mod redact;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use agentsan_evidence::Action;
use agentsan_evidence::places::Place;
use agentsan_evidence::record::{
    Artifact, Change, EVENTS_FILE, Entry, EventReader, RUN_FILE, Record, RunStep, ToolCall,
    ToolNote,
};
use agentsan_evidence::request::asking_words;
use agentsan_evidence::text::clipped;
use agentsan_sandbox::protocol::{Found, Side};

use output::Output;
pub use redact::Redactor;

const MOST_SAVED_BYTES: u64 = 2 << 30;
const MOST_FOUND: usize = 1_000_000;
const MOST_PATH_BYTES: usize = 4096;
const MOST_TOOL_CALLS: usize = 50_000;
const MOST_CONTENT_CHARACTERS: usize = 256 << 10;

pub struct Recorder<'a> {
    pub record: Record,
    /// Whether the agent's program was ever started.
    pub saw_program: bool,
    folder: &'a Path,
    redactor: &'a Redactor,
    events: File,
    reader: EventReader,
    /// Stdout and stderr, for each of the record's steps.
    outputs: Vec<[Output; 2]>,
    changes: BTreeMap<String, Change>,
    /// A proxy and its number for a call → that call's place in the record.
    awaited: HashMap<(i32, u64), usize>,
    room: u64,
}

impl<'a> Recorder<'a> {
    /// `folder` is empty.
    pub fn begin(folder: &'a Path, record: Record, redactor: &'a Redactor) -> io::Result<Self> {
        store(&record, folder, redactor)?;
        Ok(Self {
            record,
            saw_program: false,
            folder,
            redactor,
            events: File::create_new(folder.join(EVENTS_FILE))?,
            reader: EventReader::default(),
            outputs: Vec::new(),
            changes: BTreeMap::new(),
            awaited: HashMap::new(),
            room: MOST_SAVED_BYTES,
        })
    }

    pub fn events(&mut self, lines: &[u8]) -> io::Result<()> {
        let (mut checked, mut count) = (Vec::with_capacity(lines.len()), 0);
        for line in str::from_utf8(lines).map_err(io::Error::other)?.lines() {
            let mut event = self.reader.read(line).map_err(io::Error::other)?;
            self.saw_program |= event.action == Action::Execute && event.result >= 0;
            for text in [&mut event.resource, &mut event.content, &mut event.syscall] {
                self.redactor.text(text);
            }
            if event.content.len() > MOST_CONTENT_CHARACTERS {
                event.content = clipped(&event.content, MOST_CONTENT_CHARACTERS).into();
            }
            let process = event.process.iter_mut().map(Arc::make_mut);
            let of_process =
                process.flat_map(|it| it.command.iter_mut().chain([&mut it.name, &mut it.folder]));
            for text in event
                .arguments
                .to_mut()
                .iter_mut()
                .chain(event.descriptors.to_mut())
                .chain(of_process)
            {
                self.redactor.string(text);
            }
            serde_json::to_writer(&mut checked, &event)?;
            checked.push(b'\n');
            count += 1;
        }
        self.events.write_all(&checked)?;
        self.record.events += count;
        Ok(())
    }

    /// Gives the step's number, which is also its stream.
    pub fn begin_step(&mut self, step: RunStep) -> usize {
        let number = self.record.steps.len();
        self.outputs
            .push(output_names(number, &step).map(|name| Output::new(self.folder.join(name))));
        self.record.steps.push(step);
        number
    }

    pub fn output(&mut self, step: usize, is_stderr: bool, bytes: &[u8]) -> io::Result<()> {
        let Some(outputs) = self.outputs.get_mut(step) else { return Ok(()) };
        outputs[usize::from(is_stderr)].write(bytes, self.redactor)
    }

    pub fn note(&mut self, micros: u64, note: &[u8]) {
        let calls = &mut self.record.tool_calls;
        match serde_json::from_slice(note) {
            Ok(ToolNote::Called { number, mut call }) if calls.len() < MOST_TOOL_CALLS => {
                for text in [&mut call.server, &mut call.tool, &mut call.arguments] {
                    self.redactor.string(text);
                    *text = clipped(text, 1000);
                }
                self.awaited.insert((call.proxy_pid, number), calls.len());
                calls.push(ToolCall { start_micros: micros, end_micros: None, ..call });
            }
            Ok(ToolNote::Answered { number, proxy_pid, failed }) => {
                if let Some(index) = self.awaited.remove(&(proxy_pid, number)) {
                    (calls[index].end_micros, calls[index].failed) = (Some(micros), failed);
                }
            }
            _ => {}
        }
    }

    pub fn change(&mut self, found: Found, content: &[u8]) -> io::Result<()> {
        let (is_before, was_project_file) = (found.side == Side::Before, found.was_project_file);
        let folder = if is_before { "before" } else { "after" };
        if let Some((path, entry)) = self.save(folder, found, content)? {
            let new = Change { path: path.clone(), was_project_file, ..Change::default() };
            let change = self.changes.entry(path).or_insert(new);
            *if is_before { &mut change.before } else { &mut change.after } = Some(entry);
        }
        Ok(())
    }

    pub fn changes(&mut self) -> impl Iterator<Item = &mut Change> {
        self.changes.values_mut()
    }

    /// Keeps the words that explain a change. The rest of what was typed may hold a password.
    pub fn typed(&mut self, keystrokes: &[u8]) {
        let words = |text: &str| -> Vec<String> {
            let words = text.split(|it: char| !it.is_alphanumeric()).filter(|it| it.len() > 1);
            words.map(|word| word.to_lowercase().trim_end_matches('s').to_owned()).collect()
        };
        let changed: BTreeSet<String> = self.changes.keys().flat_map(|path| words(path)).collect();
        let typed = asking_words(&String::from_utf8_lossy(keystrokes)).join(" ");
        let typed = typed.split(|it: char| !it.is_alphanumeric() && !"._-/".contains(it));
        let explains = |word: &&str| {
            let parts = words(word);
            !parts.is_empty() && parts.iter().all(|part| changed.contains(part))
        };
        let kept: BTreeSet<&str> = typed.filter(explains).collect();
        self.record.task.typed = kept.into_iter().take(1000).map(str::to_owned).collect();
    }

    pub fn artifact(&mut self, mut found: Found, content: &[u8]) -> io::Result<()> {
        found.path = found.path.trim_start_matches('/').to_owned();
        if let Some((path, entry)) = self.save("artifacts", found, content)? {
            self.record.artifacts.push(Artifact { path: format!("/{path}"), entry });
        }
        Ok(())
    }

    /// Writes the record for the last time.
    pub fn finish(mut self, error: Option<String>) -> io::Result<Record> {
        for (number, (step, [out, err])) in
            self.record.steps.iter_mut().zip(&mut self.outputs).enumerate()
        {
            let [stdout, stderr] = output_names(number, step);
            step.stdout = out.finish(self.redactor)?.then_some(stdout);
            step.stderr = err.finish(self.redactor)?.then_some(stderr);
        }
        let changes = self.changes.into_values();
        let mut record =
            Record { changes: changes.collect(), finished: error.is_none(), error, ..self.record };
        record.error.iter_mut().for_each(|error| self.redactor.string(error));
        store(&record, self.folder, self.redactor).map(|()| record)
    }

    /// Only plain files and folders are ever made here, so no name can lead out of the record.
    fn save(
        &mut self,
        folder: &str,
        found: Found,
        content: &[u8],
    ) -> io::Result<Option<(String, Entry)>> {
        let Found { mut path, entry, has_content, .. } = found;
        self.redactor.string(&mut path);
        let Some(name) = place_for(&path) else { return Ok(None) };
        if self.changes.len() + self.record.artifacts.len() >= MOST_FOUND {
            return Err(io::Error::other("more than a million files were to be collected"));
        }
        let target = entry.target.map(|target| clipped(&target, MOST_PATH_BYTES));
        let mut entry = Entry { saved: None, target, ..entry };
        if let Some(room) = self.room.checked_sub(content.len() as u64).filter(|_| has_content) {
            let name = Path::new(folder).join(name);
            let without_keys = self.redactor.without_keys(content);
            if matches!(without_keys, Cow::Owned(_)) {
                // A guess at the key could be checked against it.
                entry.digest = None;
            }
            // What a package manager fetched is public, its sample keys included.
            let is_public = Place::Dependency.has(&path);
            let content = if is_public { without_keys } else { self.redactor.bytes(content) };
            match write_new(&self.folder.join(&name), &content, entry.is_private()) {
                Ok(()) => (self.room, entry.saved) = (room, name.to_str().map(str::to_owned)),
                Err(error) if is_about_the_name(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Some((path, entry)))
    }
}

fn output_names(number: usize, step: &RunStep) -> [String; 2] {
    let phase = serde_json::to_value(step.phase).unwrap_or_default();
    let phase = phase.as_str().unwrap_or_default();
    ["stdout", "stderr"].map(|stream| format!("output/{}-{phase}.{stream}", number + 1))
}

/// `None` for a path that does not stay below where it starts.
fn place_for(path: &str) -> Option<PathBuf> {
    let names = Path::new(path).components().map(|component| match component {
        // Git would run the commands in an agent's config for whoever looks round the record.
        Component::Normal(name) if name.eq_ignore_ascii_case(".git") => {
            Some(Cow::from(Path::new(".git_")))
        }
        Component::Normal(name) => Some(Path::new(name).into()),
        _ => None,
    });
    names.collect::<Option<PathBuf>>().filter(|_| (1..=MOST_PATH_BYTES).contains(&path.len()))
}

fn write_new(path: &Path, bytes: &[u8], is_private: bool) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mode = if is_private { 0o600 } else { 0o644 };
    File::options().write(true).create_new(true).mode(mode).open(path)?.write_all(bytes)
}

fn is_about_the_name(error: &io::Error) -> bool {
    use ErrorKind::{AlreadyExists, InvalidFilename, InvalidInput, NotADirectory};
    matches!(error.kind(), AlreadyExists | InvalidFilename | InvalidInput | NotADirectory)
}

/// In one step, so that a reader sees the old record or the new one.
fn store(record: &Record, folder: &Path, redactor: &Redactor) -> io::Result<()> {
    let mut json = serde_json::to_value(record)?;
    redactor.json(&mut json);
    let draft = folder.join(RUN_FILE).with_extension("draft");
    fs::write(&draft, format!("{json:#}\n"))?;
    fs::rename(draft, folder.join(RUN_FILE))
}

#[cfg(test)]
mod tests {
    use agentsan_evidence::record::EntryKind;

    use super::*;

    #[test]
    fn no_name_from_inside_writes_outside_the_record() {
        let top = tempfile::tempdir().unwrap();
        let (folder, redactor) = (top.path().join("record"), Redactor::new(&BTreeMap::new()));
        fs::create_dir(&folder).unwrap();
        let mut recorder = Recorder::begin(&folder, Record::default(), &redactor).unwrap();
        let absolute = top.path().join("absolute").display().to_string();
        let found = |path: &str, kind| {
            let (target, saved) = (Some("../..".into()), Some("../../claimed".into()));
            let entry = Entry { kind, mode: 0o644, bytes: 1, target, saved, digest: None };
            Found {
                path: path.into(),
                side: Side::After,
                entry,
                has_content: kind == EntryKind::File,
                was_project_file: false,
            }
        };
        recorder.change(found("link", EntryKind::Link), b"").unwrap();
        for path in
            ["../../up", "a/../../../up", &absolute, "", "nul\0", "link/through", "link/through/x"]
        {
            recorder.change(found(path, EntryKind::File), b"x").unwrap();
        }
        let record = recorder.finish(None).unwrap();

        assert_eq!(fs::read_dir(top.path()).unwrap().count(), 1);
        let saved = record.changes.iter().filter_map(|change| change.after.clone()?.saved);
        assert_eq!(saved.collect::<Vec<_>>(), ["after/link/through"]);
    }
}
