//! A log: JSON Lines, shared by every proxy, bounded by rotation.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use agentsan_evidence::text::decoded;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::file::{self, Error, failed, parse_versioned};

pub(crate) const VERSION: u32 = 1;
const LINE_BYTES: u64 = 4 << 20;

/// What a log holds.
pub trait Line: Serialize + DeserializeOwned {
    /// As stored, with its line end.
    fn to_line(&self) -> String {
        serde_json::to_string(self).expect("an entry has only string keys") + "\n"
    }
}

#[derive(Clone, Debug)]
pub struct Log {
    path: PathBuf,
    /// A full file becomes `NAME.1`, so the log takes at most twice this.
    file_bytes: u64,
}

impl Log {
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), file_bytes: 4 << 20 }
    }

    pub(crate) fn of_calls(path: PathBuf) -> Self {
        Self { path, file_bytes: 64 << 20 }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates the file, so that a wrong path shows at start-up and not at the first finding.
    pub fn create(&self) -> Result<(), Error> {
        let create = || {
            std::path::absolute(&self.path)?
                .parent()
                .map(file::create_private_folder)
                .transpose()?;
            file::open_for_appending(&self.path).map(drop)
        };
        create().map_err(failed("write", &self.path))
    }

    pub fn append(&self, entry: &impl Line) -> Result<(), Error> {
        let _lock = self.lock();
        self.append_locked(entry)
    }

    /// Starts at the oldest entry.
    pub fn reader(&self) -> Reader {
        Reader { log: self.clone(), first_line: Vec::new(), offset: 0 }
    }

    /// Without the lock a line still lands whole, so a finding is never dropped for want of it.
    pub(crate) fn lock(&self) -> Option<File> {
        if self.is_stream() { None } else { file::lock(&self.target()).ok() }
    }

    pub(crate) fn append_locked(&self, entry: &impl Line) -> Result<(), Error> {
        let append = || {
            let mut line = entry.to_line();
            let mut file = file::open_for_appending(&self.path)?;
            let size = if self.is_stream() { 0 } else { file.metadata()?.len() };
            if size + line.len() as u64 > self.file_bytes {
                fs::rename(self.target(), self.older())?;
                file = file::open_for_appending(&self.path)?;
            } else if size > 0 && last_byte(&mut file)? != b'\n' {
                // A writer died in mid-line; don't let its remains spoil this entry.
                line.insert(0, '\n');
            }
            file.write_all(line.as_bytes())
        };
        append().map_err(failed("write", &self.path))
    }

    /// A pipe or a device, which can't be read back or rotated.
    fn is_stream(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|metadata| !metadata.is_file())
    }

    /// Rotation moves the file, never a symlink to it.
    fn target(&self) -> PathBuf {
        fs::read_link(&self.path)
            .map(|link| fs::canonicalize(&self.path).unwrap_or(self.path.with_file_name(link)))
            .unwrap_or_else(|_| self.path.clone())
    }

    fn older(&self) -> PathBuf {
        self.target().with_added_extension("1")
    }
}

fn last_byte(file: &mut File) -> io::Result<u8> {
    let mut last = [0];
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last[0])
}

/// A place in the log that survives rotation.
pub struct Reader {
    log: Log,
    /// Identifies the file that `offset` is in, whatever it is called by now.
    first_line: Vec<u8>,
    offset: u64,
}

impl Reader {
    /// Visits the entries added since the last call. An unreadable line is visited as its error.
    pub fn read_new<T: Line>(
        &mut self,
        mut visit: impl FnMut(Result<T, Error>),
    ) -> Result<(), Error> {
        let path = self.log.path.clone();
        self.read_new_lines(|line| visit(parse_versioned(line, &path, VERSION)))
    }

    pub(crate) fn read_new_lines(&mut self, mut visit: impl FnMut(&[u8])) -> Result<(), Error> {
        if self.log.is_stream() {
            return Ok(());
        }
        let mut read = || {
            // Newest first: a rotation in between then gives one file twice, and never skips one.
            let current = Part::open(&self.log.path)?;
            let at_current =
                current.as_ref().is_some_and(|part| part.first_line == self.first_line);
            let older = if at_current { None } else { Part::open(&self.log.older())? };
            older.into_iter().chain(current).try_for_each(|part| self.read_part(part, &mut visit))
        };
        read().map_err(failed("read", &self.log.path))
    }

    fn read_part(&mut self, mut part: Part, visit: &mut impl FnMut(&[u8])) -> io::Result<()> {
        if part.first_line != self.first_line {
            (self.first_line, self.offset) = (part.first_line, 0);
        }
        part.lines.seek(SeekFrom::Start(self.offset))?;
        while let Some(line) = whole_line(&mut part.lines)? {
            self.offset += line.len() as u64;
            let line = decoded(&line);
            let line = line.trim_ascii().as_bytes();
            if !line.is_empty() {
                visit(line);
            }
        }
        Ok(())
    }
}

/// One of the log's two files.
struct Part {
    first_line: Vec<u8>,
    lines: BufReader<File>,
}

impl Part {
    fn open(path: &Path) -> io::Result<Option<Self>> {
        let mut lines = match File::open(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => BufReader::new(opened?),
        };
        Ok(whole_line(&mut lines)?.map(|first_line| Self { first_line, lines }))
    }
}

/// Gives `None` at the end, and for a line that is still being written.
fn whole_line(lines: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    lines.take(LINE_BYTES).read_until(b'\n', &mut line)?;
    Ok((line.ends_with(b"\n") || line.len() as u64 == LINE_BYTES).then_some(line))
}
