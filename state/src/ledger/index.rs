//! The notes that were read, by conversation, kind and digest.

use std::collections::HashMap;

use super::note::{LIFE, Note, Source, minute};

/// Stands for the conversation of the notes that belong to all.
const ALL: u64 = 0;

#[derive(Default)]
pub(super) struct Index {
    /// The conversation that a hook heard of last.
    pub session: u64,
    /// The bytes of all the notes that it was given.
    pub size: usize,
    entries: HashMap<u64, Entry>,
    quotes: HashMap<u64, Box<[u8]>>,
}

#[derive(Clone, Copy)]
pub(super) struct Entry {
    /// Where the value was first noted.
    pub place: u32,
    /// When it was last noted.
    pub minute: u32,
}

fn key(session: u64, kind: u8, digest: u64) -> u64 {
    session.rotate_left(1) ^ u64::from(kind) ^ digest
}

impl Index {
    pub fn add(&mut self, note: Note, is_wanted: impl Fn(u64) -> bool) {
        self.size += note.size();
        if note.kind == Source::Session as u8 {
            self.session = note.digest;
        } else if is_wanted(note.digest) {
            let session = if note.kind == Source::Overflow as u8 { ALL } else { self.session };
            let key = key(session, note.kind, note.digest);
            let first = Entry { place: self.size as u32, minute: note.minute };
            self.entries.entry(key).or_insert(first).minute = note.minute;
            if !note.sealed.is_empty() {
                self.quotes.entry(key).or_insert_with(|| note.sealed.into());
            }
        }
    }

    /// Unless it has expired.
    pub fn entry(&self, session: u64, source: Source, digest: u64) -> Option<Entry> {
        let oldest = minute().saturating_sub(LIFE.as_secs() as u32 / 60);
        let of = |session| self.entries.get(&key(session, source as u8, digest)).copied();
        [ALL, session].into_iter().filter_map(of).find(|entry| entry.minute >= oldest)
    }

    pub fn quote(&self, session: u64, digest: u64) -> Option<&[u8]> {
        let of = |session| self.quotes.get(&key(session, Source::Prose as u8, digest));
        of(session).or(of(ALL)).map(|it| &**it)
    }
}
