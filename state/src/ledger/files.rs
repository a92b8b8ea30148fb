//! The folder of one agent's ledger. Notes are only appended, each batch in one write.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::note::{LIFE, each_note};
use crate::file::{create_private_folder, open_for_appending};

/// The format's version is in the name.
const OLDER: &str = "older.v1";
const CURRENT: &str = "notes.v1";
/// Locked by each proxy that has passed a reply on, until it has noted it.
const BUSY: &str = "busy";
/// A full file becomes the older one. Each holds up to 150,000 notes.
pub(super) const FILE_BYTES: usize = 2 << 20;
/// Another process may have moved the file, or removed it.
const KEPT_OPEN: Duration = Duration::from_secs(1);
/// Noting takes microseconds, so a proxy that takes this long has been stopped.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub(super) struct Files {
    pub folder: PathBuf,
    writer: Option<(File, Instant)>,
    reader: Option<Reader>,
    busy: Option<File>,
}

struct Reader {
    file: File,
    /// The bytes that were read of it.
    size: usize,
    /// The start of a note that is still being written.
    rest: Vec<u8>,
    checked: Instant,
}

impl Reader {
    fn whole_notes(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = std::mem::take(&mut self.rest);
        // As a plain `File`, it would first be asked for its size and position.
        self.size += (&self.file).take(u64::MAX).read_to_end(&mut bytes)?;
        self.rest = bytes.split_off(each_note(&bytes).map(|it| it.size()).sum());
        Ok(bytes)
    }
}

impl Files {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, writer: None, reader: None, busy: None }
    }

    /// Gives whether notes were dropped before their time.
    pub fn append(&mut self, batch: &[u8]) -> io::Result<bool> {
        let (mut file, since) = match self.writer.take().filter(|it| it.1.elapsed() < KEPT_OPEN) {
            Some(open) => open,
            None => (self.open(CURRENT)?, Instant::now()),
        };
        file.write_all(batch)?;
        let size = file.stream_position()? as usize;
        if size <= FILE_BYTES {
            self.writer = Some((file, since));
            return Ok(false);
        }
        let [older, current] = [OLDER, CURRENT].map(|name| self.folder.join(name));
        let is_full = || fs::metadata(&current).is_ok_and(|it| it.len() as usize > FILE_BYTES);
        let mut loses_notes = false;
        if file.try_lock().is_ok() && is_full() {
            loses_notes = older.exists() && !has_expired(&older);
            fs::rename(&current, &older)?;
        }
        // The file was full before, so its readers may have left it.
        if size - batch.len() > FILE_BYTES {
            self.open(CURRENT)?.write_all(batch)?;
        }
        Ok(loses_notes)
    }

    /// The notes since the last time, or `None` if all must be read again.
    pub fn news(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(reader) = &mut self.reader else { return Ok(None) };
        let news = reader.whole_notes()?;
        if reader.checked.elapsed() > KEPT_OPEN {
            reader.checked = Instant::now();
            let size = fs::metadata(self.folder.join(CURRENT)).map(|it| it.len() as usize);
            if size.ok() != Some(reader.size) {
                return Ok(None);
            }
        }
        Ok((reader.size <= FILE_BYTES).then_some(news))
    }

    /// Every note, the oldest first. With `follows`, [`Self::news`] goes on from there.
    pub fn all(&mut self, follows: bool) -> io::Result<[Vec<u8>; 2]> {
        let read = |name| match fs::read(self.folder.join(name)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            read => read,
        };
        self.reader = None;
        // In this order, so that a file which is moved meanwhile is not missed.
        let current = if follows {
            let (file, checked) = (self.open(CURRENT)?, Instant::now());
            self.reader.insert(Reader { file, size: 0, rest: Vec::new(), checked }).whole_notes()?
        } else {
            read(CURRENT)?
        };
        Ok([read(OLDER)?, current])
    }

    /// Gives whether readers now wait for [`Self::release`].
    pub fn hold(&mut self) -> bool {
        if self.busy.is_none() {
            self.busy = self.open(BUSY).ok();
        }
        self.busy.as_ref().is_some_and(|file| file.try_lock_shared().is_ok())
    }

    pub fn release(&mut self) {
        // Closing the file frees it too.
        self.busy.take_if(|file| file.unlock().is_err());
    }

    pub fn wait_for_holders(&mut self) -> io::Result<()> {
        if self.busy.is_none() {
            self.busy = File::open(self.folder.join(BUSY)).ok();
        }
        let Some(file) = &self.busy else { return Ok(()) };
        let start = Instant::now();
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if start.elapsed() > LONGEST_WAIT {
                return Err(io::Error::other("a proxy has not finished noting a reply"));
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        self.release();
        Ok(())
    }

    /// Each new ledger clears out the expired ones.
    pub fn open(&self, name: &str) -> io::Result<File> {
        if !self.folder.exists() {
            let others = self.folder.parent().and_then(|all| fs::read_dir(all).ok());
            for other in others.into_iter().flatten().flatten().map(|it| it.path()) {
                let files = fs::read_dir(&other).into_iter().flatten().flatten();
                let mut files = files.map(|it| it.path());
                if has_expired(&other) && files.all(|it| has_expired(&it) && !is_held(&it)) {
                    // Another process may be doing the same.
                    let _ = fs::remove_dir_all(other);
                }
            }
            create_private_folder(&self.folder)?;
        }
        open_for_appending(&self.folder.join(name))
    }
}

fn has_expired(path: &Path) -> bool {
    let age = fs::metadata(path).and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
    age.is_some_and(|age| age > LIFE)
}

pub(super) fn is_held(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}
