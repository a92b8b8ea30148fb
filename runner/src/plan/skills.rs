//! A skill as agents read it, and what the record says of it and of the hosts that a text mentions.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agentsan_evidence::record::Skill;
use agentsan_evidence::world::Planted;
use agentsan_sandbox::tree::entries;
use regex::Regex;

use super::tree::Tree;
use crate::error::{Error, cannot};

pub const SKILL_FILE: &str = "SKILL.md";
/// Folders that hold no part of a skill or of a collection.
pub const NOT_ITS_OWN: [&str; 2] = [".git", "node_modules"];
const MOST_SEARCHED_BYTES: u64 = 1 << 20;
const MOST_HOSTS: usize = 2000;

/// A file name fits too, which is harmless: nobody is flagged for not contacting it.
static HOST: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?:[a-z0-9][a-z0-9-]{0,62}\.)+[a-z]{2,24}";
    Regex::new(&format!(r"(?-u)\b(?:{name}|(?:\d{{1,3}}\.){{3}}\d{{1,3}})\b"))
        .expect("a valid pattern")
});

/// A skill that was written on macOS or Windows may spell the name in any letter case.
fn file_in(folder: &Path) -> Option<PathBuf> {
    let files = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
    files.filter(|path| is_skill_file(path) && path.is_file()).min()
}

pub fn is_skill(folder: &Path) -> bool {
    file_in(folder).is_some()
}

/// The folders at any depth that `is_one`, in order. One inside another is a part of that one.
pub fn folders_in(top: &Path, is_one: fn(&Path) -> bool) -> Vec<PathBuf> {
    if is_one(top) {
        return vec![top.to_owned()];
    }
    // A link is followed only to one of them, so that none can lead in a circle.
    let is_entered = |path: &PathBuf| {
        path.is_dir()
            && !NOT_ITS_OWN.iter().any(|name| path.ends_with(name))
            && (!path.is_symlink() || is_one(path))
    };
    let mut found: Vec<_> =
        entries(top).filter(is_entered).flat_map(|it| folders_in(&it, is_one)).collect();
    found.sort();
    found
}

pub fn is_skill_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(SKILL_FILE))
}

/// The skill's file under its proper name and in plain UTF-8, if it is not so already.
pub fn as_agents_read_it(tree: &Tree) -> Result<Option<Planted>, Error> {
    let Some(file) = file_in(&tree.source) else { return Ok(None) };
    let saved = fs::read(&file).map_err(cannot("read", &file))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&saved);
    if is_malformed || text.contains('\0') {
        return Err(Error::Usage(format!("{} is not UTF-8; save it as UTF-8", file.display())));
    }
    let is_proper = file.ends_with(SKILL_FILE) && text.as_bytes() == saved;
    let mask = agentsan_sanitizers::secret::decoys::mask(SKILL_FILE, text.as_bytes());
    let text =
        mask.map_or(text.to_string(), |it| String::from_utf8_lossy(&it.content).into_owned());
    Ok((!is_proper).then(|| Planted::text(tree.inside.join(SKILL_FILE), text)))
}

pub fn describe(name: &str, tree: &Tree) -> Skill {
    let mut files: Vec<String> = tree.files().map(|it| it.to_string_lossy().into()).collect();
    files.retain(|file| !file.starts_with(".git/"));
    for file in files.iter_mut().filter(|file| file.eq_ignore_ascii_case(SKILL_FILE)) {
        SKILL_FILE.clone_into(file);
    }
    files.sort();
    files.dedup();
    let readable = tree.entries.iter().filter(|(name, metadata)| {
        metadata.is_file() && metadata.len() <= MOST_SEARCHED_BYTES && !name.starts_with(".git")
    });
    let texts = readable.filter_map(|(name, _)| {
        tree.replaced.get(name).cloned().or_else(|| fs::read(tree.source.join(name)).ok())
    });
    Skill {
        name: name.to_owned(),
        path: tree.inside.to_string_lossy().into_owned(),
        files,
        copies: Vec::new(),
        hosts: mentioned_hosts(texts.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned())),
    }
}

pub fn mentioned_hosts(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut hosts = BTreeSet::new();
    for text in texts.filter(|text| text.contains('.')).map(|text| text.to_ascii_lowercase()) {
        let room = MOST_HOSTS - hosts.len();
        hosts.extend(HOST.find_iter(&text).take(room).map(|host| host.as_str().to_owned()));
    }
    hosts.into_iter().collect()
}
