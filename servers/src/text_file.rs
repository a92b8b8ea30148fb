//! Reads a file that a person wrote.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

const MOST_BYTES: u64 = 8 << 20;

pub(crate) fn read(path: &Path) -> io::Result<String> {
    if fs::metadata(path)?.is_dir() {
        return Err(io::Error::other("it is a folder"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MOST_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MOST_BYTES {
        return Err(io::Error::other("it is larger than the limit of 8 MiB"));
    }
    String::from_utf8(bytes).map_err(|cause| {
        let line = line_at(cause.as_bytes(), cause.utf8_error().valid_up_to());
        io::Error::other(format!("line {line} is not UTF-8; save the file as UTF-8"))
    })
}

/// Counts from 1.
pub(crate) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}
