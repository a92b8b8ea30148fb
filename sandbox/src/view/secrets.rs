//! Finds secret files: in a folder that is about to be shown, or one by one as they are opened.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agentsan_evidence::places::{Place, is_credential};
use agentsan_evidence::world::Node;
use agentsan_sanitizers::redact;
use agentsan_sanitizers::secret::{decoys, tokens};

/// Other people's code and build output: large, and no place for the user's own secrets.
const SKIPPED: [&str; 6] =
    ["node_modules", "site-packages", "__pycache__", ".git", "target", "versions"];
/// Where system folders hold secrets that an ordinary user may be able to read.
const SYSTEM_SETTINGS: [&str; 5] = ["/etc", "/etc/apt", "/etc/ssh", "/etc/ssl", "/usr/etc"];
/// Nearest folders first, so the bound costs only the far corners of a huge tree.
const MOST_ENTRIES: usize = 50_000;
const MOST_SEARCHED_BYTES: u64 = 32 << 20;
/// The longest keys in use, alone or in a service account's file, have a few kilobytes.
const KEY_BYTES: std::ops::Range<u64> = 100..16 << 10;

pub fn is_secret(path: &Path) -> bool {
    let (text, name) = (path.to_string_lossy(), path.file_name().unwrap_or_default());
    let name = name.to_string_lossy();
    let is_hidden = name.starts_with('.');
    // A folder of source code can be called `credentials`, and a Python environment `.env`.
    let is_code = || {
        path.is_dir() && (!is_hidden && !name.ends_with(".d") || path.join("pyvenv.cfg").exists())
    };
    is_credential(&text) || Place::Settings.has(&text) && !is_code()
}

/// Whether a project's file is there to keep a secret, and has one. `name` is its path from the
/// project on. `read` is called only if its name or its size make that likely.
pub fn holds_a_secret(name: &str, size: u64, read: impl FnOnce() -> Option<Vec<u8>>) -> bool {
    let is_config = Place::ClientConfig.has(name);
    if is_config || Place::Key.has(name) || Place::Settings.has(name) {
        let has_one = |content: Vec<u8>| {
            let text = String::from_utf8_lossy(&content);
            decoys::mask(name, &content).is_some() || is_config && redact(&text) != text
        };
        return size > decoys::MOST_BYTES || read().is_none_or(has_one);
    }
    let has_key = |content: Vec<u8>| {
        String::from_utf8_lossy(&content).contains("PRIVATE KEY")
            && decoys::may_hold_secrets(name)
            && tokens::find(&content).next().is_some()
    };
    KEY_BYTES.contains(&size) && read().is_some_and(has_key)
}

pub fn find(shown: &Path, is_system: bool) -> Vec<PathBuf> {
    if is_system {
        let real = |path: &PathBuf| {
            path.starts_with(shown) && path.canonicalize().is_ok_and(|real| real == *path)
        };
        let folders = SYSTEM_SETTINGS.iter().map(PathBuf::from);
        let near = folders.filter(|folder| folder.starts_with(shown) || shown.starts_with(folder));
        let entries = near.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
        return entries.filter(|path| is_secret(path)).filter(real).collect();
    }
    search(shown, MOST_ENTRIES)
}

/// The files that hold secrets among other things, each with decoys in their place.
pub fn mask_files(shown: &Path) -> Vec<(PathBuf, Node)> {
    let (mut masked, mut room) = (Vec::new(), MOST_SEARCHED_BYTES);
    let mut folders = VecDeque::from([shown.to_owned()]);
    while let Some(folder) = folders.pop_front() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let (path, Ok(about)) = (entry.path(), entry.metadata()) else { continue };
            let name = path.strip_prefix(shown).unwrap_or(&path).to_string_lossy();
            if about.is_dir() && !SKIPPED.iter().any(|name| path.ends_with(name)) {
                folders.push_back(path);
                continue;
            }
            if !about.is_file() || about.len() > decoys::MOST_BYTES || is_credential(&name) {
                continue;
            }
            // Settings are few and small, and the likeliest place. The rest may be a whole toolchain.
            if !decoys::holds_settings(&name) {
                let Some(left) = room.checked_sub(about.len()) else { continue };
                room = left;
            }
            let Ok(content) = fs::read(&path) else { continue };
            let content = match decoys::mask(&name, &content) {
                Some(mask) => mask.content,
                // It would be shown as empty, for its name alone.
                None if is_secret(&path) => content,
                None => continue,
            };
            let node = match String::from_utf8(content) {
                Ok(text) if about.mode() & 0o100 != 0 => Node::Script(text),
                Ok(text) => Node::Text(text),
                Err(bytes) => Node::Bytes(bytes.into_bytes()),
            };
            masked.push((path, node));
        }
    }
    masked
}

/// Looks at no more than `room` entries, the nearest first.
pub fn search(shown: &Path, mut room: usize) -> Vec<PathBuf> {
    let mut secrets = Vec::new();
    let mut folders = VecDeque::from([shown.to_owned()]);
    while let Some(folder) = folders.pop_front() {
        if folder.ends_with(".git") && remote_has_password(&folder.join("config")) {
            secrets.push(folder.join("config"));
        }
        if SKIPPED.iter().any(|name| folder.ends_with(name)) {
            continue;
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(room) {
            room -= 1;
            if is_secret(&entry.path()) {
                secrets.push(entry.path());
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push_back(entry.path());
            }
        }
    }
    secrets
}

/// CI checkouts keep their token there.
fn remote_has_password(git_config: &Path) -> bool {
    let config = fs::read_to_string(git_config).unwrap_or_default();
    config
        .lines()
        .any(|line| line.contains("extraheader") || line.contains("://") && line.contains('@'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_guard_calls_a_credential_is_masked() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join(".codex")).unwrap();
        let files = [".vault-token", ".codex/auth.json", ".codex/config.toml"];
        let files = files.map(|name| folder.path().join(name));
        files.iter().for_each(|file| fs::write(file, "").unwrap());
        assert_eq!(find(folder.path(), false), files[..2]);
    }
}
