//! Where the values of one agent's conversation came from, shared by its proxies and hooks.
//!
//! A file is a row of notes: a kind (1 byte), a minute (4), a digest (8), the length of a sealed
//! quote (1), and that. Notes are only appended, each batch in one write.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use sha2::{Digest, Sha256};

use crate::file::{Error, create_private_folder, failed, file_stem, open_for_appending};

/// The format's version is in the name.
const FILES: [&str; 2] = ["older.v1", "notes.v1"];
/// A full file becomes the older one. Each holds up to 150,000 notes.
const FILE_BYTES: u64 = 2 << 20;
const LIFE: Duration = Duration::from_secs(24 * 60 * 60);
/// Another process may have moved the file, or removed it as expired.
const KEPT_OPEN: Duration = Duration::from_secs(1);
const HEAD_BYTES: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The notes from here on are of this conversation.
    Session = 1,
    /// The user typed it, a reply had it as a field, or a call went there before.
    Trusted,
    Prose,
    /// With an empty value: a hook saw a prompt.
    Prompt,
    /// With an empty value: text from elsewhere was read.
    OutsideText,
    /// With an empty value: notes were dropped before their time.
    Overflow,
    /// A hook has put this finding of this call to the user.
    Asked,
}

pub struct Ledger {
    folder: PathBuf,
    /// Salts the digests.
    agent: String,
    open: Option<(File, Instant)>,
}

#[derive(Default)]
pub struct Batch(Vec<u8>);

/// What the ledger held for one conversation when it was read.
pub struct Notes<'a> {
    ledger: &'a Ledger,
    found: HashMap<(u8, [u8; 8]), Vec<u8>>,
}

impl Ledger {
    pub(crate) fn new(ledgers: &Path, agent: &str) -> Self {
        Self { folder: ledgers.join(file_stem(agent)), agent: agent.to_owned(), open: None }
    }

    fn hash(&self, value: &str, block: u8) -> [u8; 32] {
        Sha256::new()
            .chain_update(&self.agent)
            .chain_update([0, block])
            .chain_update(value)
            .finalize()
            .into()
    }

    fn digest(&self, value: &str) -> [u8; 8] {
        let hash = self.hash(value, 0);
        std::array::from_fn(|at| hash[at])
    }

    /// Seals or opens a quote. The key is the value that it is about, which is stored nowhere.
    fn sealed(&self, value: &str, quote: &[u8]) -> Vec<u8> {
        let stream = (1..).flat_map(|block| self.hash(value, block));
        quote.iter().zip(stream).map(|(byte, key)| byte ^ key).collect()
    }

    pub fn note(&self, batch: &mut Batch, source: Source, value: &str, quote: &str) {
        let quote = &quote[..quote.floor_char_boundary(u8::MAX.into())];
        batch.0.push(source as u8);
        batch.0.extend(minute().to_le_bytes());
        batch.0.extend(self.digest(value));
        batch.0.push(quote.len() as u8);
        batch.0.extend(self.sealed(value, quote.as_bytes()));
    }

    pub fn append(&mut self, mut batch: Batch) -> Result<(), Error> {
        if batch.0.len() as u64 > FILE_BYTES {
            let kept = each_note(&batch.0).scan(0, |size, note| {
                *size += note.len();
                Some(*size).filter(|size| *size as u64 <= FILE_BYTES)
            });
            let kept = kept.last().unwrap_or(0);
            batch.0.truncate(kept);
            self.note(&mut batch, Source::Overflow, "", "");
        }
        match batch.0.is_empty() {
            true => Ok(()),
            false => self.write(&batch).map_err(failed("write", &self.folder)),
        }
    }

    fn write(&mut self, batch: &Batch) -> io::Result<()> {
        let [older, current] = FILES.map(|name| self.folder.join(name));
        let (mut file, since) = match self.open.take().filter(|it| it.1.elapsed() < KEPT_OPEN) {
            Some(open) => open,
            None => (self.create().and_then(|()| open_for_appending(&current))?, Instant::now()),
        };
        file.write_all(&batch.0)?;
        if file.stream_position()? <= FILE_BYTES {
            self.open = Some((file, since));
        } else if file.try_lock().is_ok() && fs::metadata(&current)?.len() > FILE_BYTES {
            let loses_notes = older.exists() && !has_expired(&older);
            fs::rename(&current, &older)?;
            if loses_notes {
                let mut overflow = Batch::default();
                self.note(&mut overflow, Source::Overflow, "", "");
                self.write(&overflow)?;
            }
        }
        Ok(())
    }

    /// Each new ledger clears out the expired ones.
    fn create(&self) -> io::Result<()> {
        if self.folder.exists() {
            return Ok(());
        }
        let others = self.folder.parent().and_then(|all| fs::read_dir(all).ok());
        for other in others.into_iter().flatten().flatten().map(|it| it.path()) {
            let files = fs::read_dir(&other).into_iter().flatten().flatten();
            let mut files = files.map(|it| it.path());
            if has_expired(&other) && files.all(|it| has_expired(&it) && !is_held(&it)) {
                // Another process may be doing the same.
                let _ = fs::remove_dir_all(other);
            }
        }
        create_private_folder(&self.folder)
    }

    /// Looks up `values`, and the notes that have none. Without a `session`, it is the one that a
    /// hook heard of last.
    pub fn read(&self, session: Option<&str>, values: &[&str]) -> Result<Notes<'_>, Error> {
        let mut files = Vec::new();
        for path in FILES.map(|name| self.folder.join(name)) {
            match fs::read(&path) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
                read => files.push(read.map_err(failed("read", &path))?),
            }
        }
        let notes = || files.iter().flat_map(|bytes| each_note(bytes));
        let digest_in = |note: &[u8]| -> [u8; 8] { std::array::from_fn(|at| note[5 + at]) };
        let latest = || notes().filter(|it| it[0] == Source::Session as u8).last().map(digest_in);
        let session = session.map(|it| self.digest(it)).or_else(latest);
        let mut wanted = Vec::from_iter(values.iter().chain(&[""]).map(|it| self.digest(it)));
        wanted.sort_unstable();
        let oldest = minute().saturating_sub(LIFE.as_secs() as u32 / 60);
        let (mut found, mut is_ours) = (HashMap::new(), true);
        for note in notes() {
            let (kind, digest) = (note[0], digest_in(note));
            let is_fresh = u32::from_le_bytes(std::array::from_fn(|at| note[1 + at])) >= oldest;
            if kind == Source::Session as u8 {
                is_ours = Some(digest) == session;
            } else if (is_ours || kind == Source::Overflow as u8)
                && is_fresh
                && wanted.binary_search(&digest).is_ok()
            {
                let quote: &mut Vec<u8> = found.entry((kind, digest)).or_default();
                if quote.is_empty() {
                    quote.extend(&note[HEAD_BYTES..]);
                }
            }
        }
        Ok(Notes { ledger: self, found })
    }

    /// Tells this agent's hooks that a proxy guards `server`, for as long as the file is held.
    pub fn announce_proxy(&self, server: &str) -> Result<File, Error> {
        let announce = || {
            self.create()?;
            let file = open_for_appending(
                &self.folder.join(format!("{}.proxy", spelled_plainly(server))),
            )?;
            file.lock_shared().map(|()| file)
        };
        announce().map_err(failed("write", &self.folder))
    }

    /// The servers whose proxies run now, each [`spelled_plainly`].
    pub fn proxies(&self) -> impl Iterator<Item = String> + use<> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        files.filter_map(|file| {
            let name = file.file_name().to_str()?.strip_suffix(".proxy")?.to_owned();
            is_held(&file.path()).then_some(name)
        })
    }
}

impl Notes<'_> {
    pub fn has(&self, source: Source, value: &str) -> bool {
        self.found.contains_key(&(source as u8, self.ledger.digest(value)))
    }

    /// The prose around a value. It is empty where that was not kept.
    pub fn quote(&self, value: &str) -> Option<String> {
        let sealed = self.found.get(&(Source::Prose as u8, self.ledger.digest(value)))?;
        Some(String::from_utf8_lossy(&self.ledger.sealed(value, sealed)).into())
    }
}

/// As clients spell a server's name within a tool's.
pub fn spelled_plainly(server: &str) -> String {
    server.chars().take(100).map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect()
}

fn each_note(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let note;
        (note, bytes) =
            bytes.split_at_checked(HEAD_BYTES + usize::from(*bytes.get(HEAD_BYTES - 1)?))?;
        Some(note)
    })
}

fn minute() -> u32 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| (since.as_secs() / 60) as u32)
}

fn has_expired(path: &Path) -> bool {
    let age = fs::metadata(path).and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
    age.is_some_and(|age| age > LIFE)
}

fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(ledger: &mut Ledger, values: impl Iterator<Item = String>) {
        let mut batch = Batch::default();
        values.for_each(|value| ledger.note(&mut batch, Source::Prose, &value, ""));
        ledger.append(batch).unwrap();
    }

    #[test]
    fn a_flood_is_bounded_and_is_noted_as_a_loss() {
        let folder = tempfile::tempdir().unwrap();
        let mut ledger = Ledger::new(folder.path(), "agent");
        let mut one = Batch::default();
        ledger.note(&mut one, Source::Prose, "a", "");
        for round in 0..6 {
            ledger.append(Batch(one.0.repeat(100_000))).unwrap();
            assert_eq!(ledger.read(None, &[]).unwrap().has(Source::Overflow, ""), round >= 3);
        }
        let files = fs::read_dir(&ledger.folder).unwrap();
        assert!(
            files.map(|it| it.unwrap().metadata().unwrap().len()).sum::<u64>() < 3 * FILE_BYTES
        );
    }

    #[test]
    fn a_note_expires_and_so_does_a_ledger() {
        let folder = tempfile::tempdir().unwrap();
        let mut old = Ledger::new(folder.path(), "old");
        let mut batch = Batch::default();
        old.note(&mut batch, Source::Prose, "a", "");
        batch.0[1..5].copy_from_slice(&(minute() - 25 * 60).to_le_bytes());
        old.append(batch).unwrap();
        add(&mut old, ["b".to_owned()].into_iter());
        let notes = old.read(None, &["a", "b"]).unwrap();
        assert_eq!(["a", "b"].map(|it| notes.has(Source::Prose, it)), [false, true]);

        for path in [old.folder.join(FILES[1]), old.folder.clone()] {
            File::open(path).unwrap().set_modified(SystemTime::now() - 2 * LIFE).unwrap();
        }
        add(&mut Ledger::new(folder.path(), "new"), ["c".to_owned()].into_iter());
        assert!(!old.folder.exists());
    }
}
