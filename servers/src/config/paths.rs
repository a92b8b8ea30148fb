//! Reads the paths in a config. No shell has seen them, so one that needs a shell is an error.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agentsan_evidence::input::{PROJECT, WORKSPACE};
use regex::Regex;

use super::mistake::{Mistake, require};
use super::written::Text;

/// As shells, Windows and MCP clients spell the home folder.
static HOME: LazyLock<Regex> = LazyLock::new(|| {
    let name = "(?:env:)?(?:HOME|USERPROFILE|userHome)";
    let spellings = format!(r"~|\${name}|\$\{{{name}\}}|\{{env:HOME\}}|%{name}%");
    Regex::new(&format!(r"(?i-u)^(?:{spellings})(?:[/\\]+|$)")).expect("a valid pattern")
});

/// Further in, a lower-case `$name` is a file's name, as web frameworks have them.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let forms =
        r"^~[^/\\]+|^\$\w+|\$[A-Z_]\w*|\$\{[^}]*\}|\$\([^)]*\)|\{env:[^}]*\}|%[A-Za-z_]\w{2,}%";
    Regex::new(forms).expect("a valid pattern")
});

/// Whether it starts from a folder that is known only when a server starts.
pub(super) fn is_placeholder(path: &Path) -> bool {
    path.starts_with(WORKSPACE) || path.starts_with(PROJECT)
}

pub(super) fn all(texts: &[Text], folder: &Path) -> Result<Vec<PathBuf>, Mistake> {
    texts.iter().map(|text| absolute(text, folder)).collect()
}

pub(super) fn absolute(text: &Text, folder: &Path) -> Result<PathBuf, Mistake> {
    let (base, rest) = anchor(text, folder)?;
    Ok(base.join(rest).components().collect())
}

/// Splits a path into the folder that it is relative to (empty for none), and the rest.
pub(super) fn anchor<'a>(text: &'a Text, folder: &Path) -> Result<(PathBuf, &'a Path), Mistake> {
    let written = text.as_ref().as_str();
    require(!written.trim().is_empty(), text, "this path is empty")?;
    let hint = "this path holds a control character; put a Windows path in 'single quotes'";
    require(!written.contains(char::is_control), text, hint)?;
    let (base, start) = match HOME.find(written) {
        Some(home) => {
            let unset = |_| Mistake::at(text, "the home folder is unknown; set HOME");
            (etcetera::home_dir().map_err(unset)?, home.end())
        }
        None if Path::new(written).has_root() || is_placeholder(Path::new(written)) => {
            (PathBuf::new(), 0)
        }
        None => (folder.to_owned(), 0),
    };
    for variable in VARIABLE.find_iter(written).filter(|it| it.start() >= start) {
        let after = written[variable.end()..].find(std::path::is_separator);
        let end = after.map_or(written.len(), |at| variable.end() + at);
        let is_a_name = base.join(&written[start..end]).symlink_metadata().is_ok();
        require(is_a_name, text, not_filled_in(variable.as_str()))?;
    }
    Ok((base, Path::new(&written[start..])))
}

/// For a pattern that starts in no folder.
pub(super) fn require_no_variable(text: &Text) -> Result<(), Mistake> {
    let variable = VARIABLE.find(text.as_ref());
    variable.map_or(Ok(()), |it| Err(Mistake::at(text, not_filled_in(it.as_str()))))
}

/// Clients clear a proxy's environment, and a user could move an administrator's folder with it.
fn not_filled_in(variable: &str) -> String {
    format!("`{variable}` is not filled in here; write it out. A path may start with `~/`")
}
