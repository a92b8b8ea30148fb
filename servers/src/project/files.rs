//! Reads a project's files, and says what is to change in them.

use std::io;
use std::path::{Path, PathBuf};

use toml_edit::DocumentMut;

use crate::text_file;

/// A file to write. What the user wrote in it is all still there.
pub struct Change {
    pub path: PathBuf,
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't use {}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("`{0}` can't name a fuzz target: use only letters, digits, `-` and `_`")]
    Name(String),
}

pub(super) fn existing(path: &Path) -> Result<Option<String>, Error> {
    match text_file::read_as_saved(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|cause| unusable(path, cause)),
    }
}

pub(super) fn parsed(path: &Path, text: &str) -> Result<DocumentMut, Error> {
    text.parse().map_err(|cause: toml_edit::TomlError| {
        let line = text_file::line_at(text.as_bytes(), cause.span().map_or(0, |span| span.start));
        unusable(path, format!("line {line}: {}", cause.message()))
    })
}

/// `text` with the line ends that `saved` has.
pub(super) fn with_line_ends_of(saved: &str, text: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', if saved.contains("\r\n") { "\r\n" } else { "\n" })
}

pub(super) fn check_name(name: &str) -> Result<(), Error> {
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if is_plain { Ok(()) } else { Err(Error::Name(name.to_owned())) }
}

pub(super) fn unusable(path: &Path, problem: impl ToString) -> Error {
    Error::File { path: path.to_owned(), problem: problem.to_string() }
}
