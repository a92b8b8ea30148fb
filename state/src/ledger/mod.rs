//! Where the values of one agent's conversation came from, shared by its proxies and hooks.

mod files;
mod index;
mod note;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::file::{Error, failed, file_stem};
use files::{FILE_BYTES, Files, is_held};
use index::Index;
pub use note::Source;
use note::{Keys, Note, each_note, minute};

/// For a ledger with no files. A listener has one for each of its sessions.
const MEMORY_BYTES: usize = 512 << 10;
/// A value that was noted within so many minutes is not noted again.
const RECENT: u32 = 60;

pub struct Ledger {
    keys: Keys,
    /// `None` if no other process shares it.
    files: Option<Files>,
    /// The index has every note, and not only those that were last asked for.
    is_followed: bool,
    index: Index,
}

/// What the ledger holds for one conversation.
pub struct Notes<'a> {
    ledger: &'a Ledger,
    session: u64,
}

impl Ledger {
    pub(crate) fn new(ledgers: &Path, agent: &str, secret: Vec<u8>) -> Self {
        let files = Some(Files::new(ledgers.join(file_stem(agent))));
        let keys = Keys { agent: agent.to_owned(), secret };
        Self { keys, files, is_followed: false, index: Index::default() }
    }

    pub fn in_memory() -> Self {
        let keys = Keys { agent: String::new(), secret: Vec::new() };
        Self { keys, files: None, is_followed: true, index: Index::default() }
    }

    /// For a process that lives long: it keeps the notes in memory, and reads only what is new.
    pub fn followed(self) -> Self {
        Self { is_followed: true, ..self }
    }

    fn failure(&self, verb: &'static str, cause: io::Error) -> Error {
        failed(verb, self.files.as_ref().map_or(Path::new(""), |it| &it.folder))(cause)
    }

    /// Each note is a source, a value, and the prose around it or nothing.
    pub fn append<'a>(
        &mut self,
        notes: impl IntoIterator<Item = (Source, &'a str, &'a str)>,
    ) -> Result<(), Error> {
        if self.is_followed {
            self.catch_up(&[]).map_err(|cause| self.failure("read", cause))?;
        }
        let (mut batch, minute) = (Vec::new(), minute());
        let room = if self.files.is_some() { FILE_BYTES } else { MEMORY_BYTES };
        for (source, value, quote) in notes {
            let digest = self.keys.digest(value);
            let known =
                self.is_followed.then(|| self.index.entry(self.index.session, source, digest));
            if known.flatten().is_some_and(|entry| entry.minute + RECENT > minute) {
                continue;
            }
            if batch.len() > room {
                Note::of_overflow(&self.keys).write_to(&mut batch);
                break;
            }
            let sealed = &self.keys.seal(value, quote);
            Note { kind: source as u8, minute, digest, sealed }.write_to(&mut batch);
        }
        if batch.is_empty() {
            return Ok(());
        }
        self.store(&batch).map_err(|cause| self.failure("write", cause))
    }

    fn store(&mut self, batch: &[u8]) -> io::Result<()> {
        let Some(files) = &mut self.files else {
            if self.index.size > MEMORY_BYTES {
                self.index = Index::default();
                self.index.add(Note::of_overflow(&self.keys), |_| true);
            }
            each_note(batch).for_each(|note| self.index.add(note, |_| true));
            return Ok(());
        };
        if files.append(batch)? {
            let mut overflow = Vec::new();
            Note::of_overflow(&self.keys).write_to(&mut overflow);
            files.append(&overflow)?;
        }
        Ok(())
    }

    /// Looks up `values`, and the notes that have none. Without a `session`, it is the one that a
    /// hook heard of last.
    pub fn read(&mut self, session: Option<&str>, values: &[&str]) -> Result<Notes<'_>, Error> {
        self.catch_up(values).map_err(|cause| self.failure("read", cause))?;
        let session = session.map_or(self.index.session, |it| self.keys.digest(it));
        Ok(Notes { ledger: self, session })
    }

    fn catch_up(&mut self, values: &[&str]) -> io::Result<()> {
        let Some(files) = &mut self.files else { return Ok(()) };
        if let Some(news) = files.news()? {
            each_note(&news).for_each(|note| self.index.add(note, |_| true));
            return Ok(());
        }
        let mut wanted = Vec::from_iter(values.iter().chain(&[""]).map(|it| self.keys.digest(it)));
        wanted.sort_unstable();
        let is_wanted = |digest| self.is_followed || wanted.binary_search(&digest).is_ok();
        self.index = Index::default();
        for bytes in files.all(self.is_followed)? {
            each_note(&bytes).for_each(|note| self.index.add(note, is_wanted));
        }
        Ok(())
    }

    /// Tells the agent's other processes that notes are about to come, until [`Self::release`].
    /// Gives whether they were told.
    pub fn hold(&mut self) -> bool {
        self.files.as_mut().is_none_or(Files::hold)
    }

    pub fn release(&mut self) {
        self.files.iter_mut().for_each(Files::release);
    }

    /// Waits for the notes that others have announced.
    pub fn settle(&mut self) -> Result<(), Error> {
        let waited = self.files.as_mut().map_or(Ok(()), Files::wait_for_holders);
        waited.map_err(|cause| self.failure("read", cause))
    }

    /// Tells this agent's hooks that a proxy guards `server`, for as long as the file is held.
    pub fn announce_proxy(&self, server: &str) -> Result<Option<File>, Error> {
        let announce = |files: &Files| {
            let file = files.open(&format!("{}.proxy", spelled_plainly(server)))?;
            file.lock_shared().map(|()| file)
        };
        self.files.as_ref().map(announce).transpose().map_err(|cause| self.failure("write", cause))
    }

    /// The servers whose proxies run now, each [`spelled_plainly`].
    pub fn proxies(&self) -> Vec<String> {
        let folder = self.files.as_ref().and_then(|it| fs::read_dir(&it.folder).ok());
        let held = folder.into_iter().flatten().flatten().filter_map(|file| {
            let name = file.file_name().to_str()?.strip_suffix(".proxy")?.to_owned();
            is_held(&file.path()).then_some(name)
        });
        held.collect()
    }
}

impl Notes<'_> {
    pub fn has(&self, source: Source, value: &str) -> bool {
        self.place(source, value).is_some()
    }

    /// Tells which of two notes came first.
    pub fn place(&self, source: Source, value: &str) -> Option<u32> {
        let Ledger { index, keys, .. } = self.ledger;
        Some(index.entry(self.session, source, keys.digest(value))?.place)
    }

    /// The prose around a value, where that was kept and can still be opened.
    pub fn quote(&self, value: &str) -> Option<String> {
        let Ledger { index, keys, .. } = self.ledger;
        keys.open(value, index.quote(self.session, keys.digest(value))?)
    }
}

/// As clients spell a server's name within a tool's.
pub fn spelled_plainly(server: &str) -> String {
    server.chars().take(100).map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect()
}
