//! Finds records and reads them. A record may come from anyone, so every read is bounded.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use agentsan_evidence::Event;
use agentsan_evidence::record::{
    EVENTS_FILE, Entry, EventReader, RUN_FILE, Record, SUPERSEDED_FOLDER,
};
use agentsan_sanitizers::secret::tokens;

use crate::error::Error;

const MOST_RUN_BYTES: u64 = 256 << 20;
/// A command line has at most 4 MiB, is there twice, and may be escaped sixfold.
const MOST_LINE_BYTES: u64 = 64 << 20;
const MOST_SAVED_BYTES: u64 = 64 << 20;
const MOST_DEPTH: usize = 16;

pub struct Found {
    /// As the user would write it.
    pub path: PathBuf,
    /// The shortest end of its path that no other record has.
    pub name: String,
}

/// In the order of their real paths, each once.
pub fn find(places: &[PathBuf]) -> Result<Vec<Found>, Error> {
    let mut by_real_path = BTreeMap::new();
    for place in places {
        let unreadable = |cause| Error::Unreadable { path: place.clone(), cause };
        let is_part =
            place.is_file() && (place.ends_with(RUN_FILE) || place.ends_with(EVENTS_FILE));
        let folder = match place.parent().filter(|_| is_part) {
            Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
            parent => parent.unwrap_or(place),
        };
        let mut found = Vec::new();
        search(folder, 0, &mut found).map_err(unreadable)?;
        if found.is_empty() {
            return Err(Error::NoRecords(place.clone()));
        }
        for path in found {
            by_real_path.entry(path.canonicalize().map_err(unreadable)?).or_insert(path);
        }
    }
    let names = names(by_real_path.keys());
    Ok(by_real_path.into_values().zip(names).map(|(path, name)| Found { path, name }).collect())
}

fn search(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> io::Result<()> {
    let holds = |name| folder.join(name).symlink_metadata().is_ok();
    if holds(RUN_FILE) || holds(EVENTS_FILE) {
        found.push(folder.to_owned());
    } else if depth < MOST_DEPTH {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_name() == SUPERSEDED_FOLDER {
                continue;
            }
            // A link is followed only to a record, so that none can lead in a circle.
            if entry.file_type()?.is_dir() || entry.path().join(RUN_FILE).is_file() {
                search(&entry.path(), depth + 1, found)?;
            }
        }
    }
    Ok(())
}

fn names<'a>(paths: impl Iterator<Item = &'a PathBuf> + Clone) -> Vec<String> {
    let end = |path: &Path, length: usize| {
        let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
        parts[parts.len().saturating_sub(length)..].join("/")
    };
    let mut length = 1;
    loop {
        let names: Vec<String> = paths.clone().map(|path| end(path, length)).collect();
        let distinct: HashSet<&String> = names.iter().collect();
        if distinct.len() == names.len() || length > 64 {
            return names;
        }
        length += 1;
    }
}

/// A pipe or a device in a file's place would never end.
fn open(path: &Path) -> io::Result<File> {
    match fs::metadata(path)?.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

fn read(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut file = open(path)?;
    if file.metadata()?.len() > most {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", most >> 20)));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map(|_| bytes)
}

impl Found {
    pub fn record(&self) -> Result<Record, String> {
        let problem = |cause: &dyn std::fmt::Display| format!("can't read {RUN_FILE}: {cause}");
        let json = read(&self.path.join(RUN_FILE), MOST_RUN_BYTES).map_err(|it| problem(&it))?;
        Record::parse(&tokens::redact(&json)).map_err(|it| problem(&it))
    }

    /// Gives each event to `take`, up to the first that can't be read.
    pub fn events(&self, version: u32, mut take: impl FnMut(&Event)) -> Result<(), String> {
        let file = open(&self.path.join(EVENTS_FILE));
        let file = file.map_err(|cause| format!("can't read {EVENTS_FILE}: {cause}"))?;
        let mut file = BufReader::with_capacity(1 << 16, file);
        let (mut reader, mut text) = (EventReader::default(), String::new());
        for number in 1_u64.. {
            let problem =
                |cause: &dyn std::fmt::Display| format!("{EVENTS_FILE}, line {number}: {cause}");
            text.clear();
            match (&mut file).take(MOST_LINE_BYTES).read_line(&mut text) {
                Ok(0) => break,
                Ok(length) if length as u64 == MOST_LINE_BYTES => {
                    return Err(problem(&"it is longer than the limit of 64 MiB"));
                }
                Ok(_) if text.trim_ascii().is_empty() => continue,
                Ok(_) => {}
                Err(cause) => return Err(problem(&cause)),
            }
            // Version 1 stored tokens as they were.
            let has_words = || text.contains("\"arguments\"") || text.contains("\"command\"");
            let line = if version == 1 && has_words() {
                tokens::redact_text(&text)
            } else {
                text.as_str().into()
            };
            let line = agentsan_evidence::text::decoded(line.as_bytes());
            match reader.read(&line) {
                Ok(line) => take(&reader.event(line)),
                Err(_) if !text.ends_with('\n') => return Err(problem(&"it is cut short")),
                Err(cause) => return Err(problem(&cause)),
            }
        }
        Ok(())
    }

    pub fn content(&self, entry: &Entry) -> Option<Vec<u8>> {
        self.saved(entry.saved.as_ref()?)
    }

    /// The agent's stdout and stderr.
    pub fn output(&self, record: &Record) -> [String; 2] {
        let step = record.agent_step();
        [step.and_then(|it| it.stdout.as_ref()), step.and_then(|it| it.stderr.as_ref())].map(
            |name| {
                let bytes = name.and_then(|name| self.saved(name)).unwrap_or_default();
                String::from_utf8_lossy(&bytes).into_owned()
            },
        )
    }

    /// A file that the record saved, if that is really inside the record.
    pub(crate) fn saved(&self, name: &str) -> Option<Vec<u8>> {
        let is_plain = Path::new(name).components().all(|it| matches!(it, Component::Normal(_)));
        let real = self.path.join(name).canonicalize().ok().filter(|_| is_plain)?;
        let is_inside = real.starts_with(self.path.canonicalize().ok()?);
        is_inside.then(|| read(&real, MOST_SAVED_BYTES).ok())?
    }
}
