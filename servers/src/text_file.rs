//! Reads a file that a person wrote.

use std::fs::{self, File};
use std::io;
use std::path::Path;

pub use agentsan_evidence::text::line_at;
use agentsan_evidence::text::{self, decoded};

pub fn read(path: &Path) -> io::Result<String> {
    read_as_saved(path).map(|text| decoded(&text).into_owned())
}

pub fn read_as_saved(path: &Path) -> io::Result<String> {
    if fs::metadata(path)?.is_dir() {
        return Err(io::Error::other("it is a folder"));
    }
    text::read_as_saved(File::open(path)?)
}
