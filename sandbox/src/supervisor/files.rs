//! Puts files into the sandbox and takes them out, with no process that could leave an event.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use agentsan_evidence::cores;
use agentsan_evidence::places::Place;
use agentsan_evidence::record::{Entry, EntryKind};
use agentsan_evidence::text::{digest, digest_of};

use crate::protocol::{Found, Item, MOST_EXPORTED_BYTES, Placed, Side};

const MOST_ENTRIES: usize = 1_000_000;
/// A survey keeps the content of small files, nearest first, to show what they were before.
const MOST_KEPT_BYTES: u64 = 256 << 10;
const ROOM_FOR_KEPT_BYTES: u64 = 64 << 20;
const MOST_DIGESTED_BYTES: u64 = 2 << 30;

/// Takes a file that was found, and its content.
pub type Send<'a> = &'a mut dyn FnMut(Found, &[u8]) -> io::Result<()>;

#[derive(Default)]
pub struct Files {
    being_written: Option<(File, Item)>,
    surveyed: PathBuf,
    survey: HashMap<PathBuf, Seen>,
}

struct Seen {
    entry: Entry,
    stamp: Stamp,
    content: Option<Vec<u8>>,
    is_project_file: bool,
}

/// The time of the last change to a file, which a process can't set.
type Stamp = (i64, i64);

impl Files {
    pub fn put(&mut self, item: Item, bytes: &[u8]) -> io::Result<()> {
        self.being_written = None;
        let path = Path::new(&item.path);
        // Nearly all of a copy are new files in folders that are there.
        if let Placed::File { mode, .. } = item.placed
            && let Ok(file) = File::create_new(path)
        {
            return self.fill(file, mode, item, bytes);
        }
        path.parent().map(fs::create_dir_all).transpose()?;
        let is_folder = path.symlink_metadata().is_ok_and(|now| now.is_dir());
        if !(is_folder && matches!(item.placed, Placed::Folder { .. })) {
            remove(path)?;
        }
        match &item.placed {
            Placed::Folder { .. } if is_folder => Ok(()),
            Placed::Folder { mode } => {
                fs::create_dir(path)?;
                fs::set_permissions(path, Permissions::from_mode(mode & 0o777 | 0o700))
            }
            Placed::Link(target) => symlink(target, path),
            &Placed::File { mode, .. } => self.fill(File::create_new(path)?, mode, item, bytes),
        }
    }

    fn fill(&mut self, file: File, mode: u32, item: Item, bytes: &[u8]) -> io::Result<()> {
        file.set_permissions(Permissions::from_mode(mode & 0o777))?;
        self.being_written = Some((file, item));
        self.append(bytes)
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Some((file, item)) = &mut self.being_written else { return Ok(()) };
        file.write_all(bytes)?;
        // Build tools and git go by it.
        match item.placed {
            Placed::File { modified: Some(time), .. } => file.set_modified(time),
            _ => Ok(()),
        }
    }

    /// A program can't be run while it is open for writing.
    pub fn close(&mut self) {
        self.being_written = None;
    }

    /// Gives the number of the project's own files.
    pub fn survey(&mut self, folder: PathBuf) -> u64 {
        let (mut room, own) = (ROOM_FOR_KEPT_BYTES, project_files(&folder));
        let mut is_kept = |it: &Metadata| {
            let fits = it.is_file() && it.len() <= room.min(MOST_KEPT_BYTES);
            room -= if fits { it.len() } else { 0 };
            fits
        };
        let all = Vec::from_iter(walk(&folder).into_iter().map(|it| (is_kept(&it.1), it)));
        let seen = cores::map(&all, |(is_kept, (name, metadata))| {
            let path = folder.join(name);
            let content = is_kept.then(|| read(&path, metadata, MOST_KEPT_BYTES)).flatten();
            let (entry, is_project_file) = (entry(&path, metadata), own.contains(&path));
            Seen { entry, stamp: stamp(metadata), content, is_project_file }
        });
        self.survey = all.into_iter().map(|(_, (name, _))| name).zip(seen).collect();
        self.surveyed = folder;
        own.len() as u64
    }

    /// Sends each side of all that differs from the survey.
    pub fn changes(&mut self, send: Send) -> io::Result<()> {
        let mut survey = std::mem::take(&mut self.survey);
        let all = walk(&self.surveyed);
        let are_same = cores::map(&all, |(name, metadata)| {
            let (path, Some(before)) = (self.surveyed.join(name), survey.get(name)) else {
                return false;
            };
            // A write through a mapping leaves no stamp, so the content is the better witness.
            before.entry == entry(&path, metadata)
                && match &before.content {
                    Some(_) => before.content == read(&path, metadata, MOST_KEPT_BYTES),
                    None => !metadata.is_file() || before.stamp == stamp(metadata),
                }
        });
        for ((name, metadata), is_same) in all.into_iter().zip(are_same) {
            let before = survey.remove(&name);
            if !is_same {
                before.map(|before| tell_before(send, &name, before)).transpose()?;
                tell_after(send, &name, &self.surveyed.join(&name), &metadata)?;
            }
        }
        let mut gone = BTreeMap::from_iter(survey).into_iter();
        gone.try_for_each(|(name, before)| tell_before(send, &name, before))
    }
}

/// Those that git would not ignore, and that no tool makes again.
fn project_files(top: &Path) -> HashSet<PathBuf> {
    let folder = top.to_owned();
    let is_own = move |entry: &ignore::DirEntry| {
        let name = entry.path().strip_prefix(&folder).unwrap_or(entry.path()).to_string_lossy();
        entry.file_name() != ".git" && !Place::Dependency.has(&name) && !Place::Generated.has(&name)
    };
    let mut walk = ignore::WalkBuilder::new(top);
    walk.standard_filters(false).git_ignore(true).require_git(false).filter_entry(is_own);
    let files = walk.build().flatten().filter(|it| it.file_type().is_some_and(|it| it.is_file()));
    files.map(ignore::DirEntry::into_path).take(MOST_ENTRIES).collect()
}

pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Sends `top` and all that it holds.
pub fn export(top: &Path, send: Send) -> io::Result<()> {
    let Ok(metadata) = top.symlink_metadata() else { return Ok(()) };
    let below = walk(top).into_iter().map(|(name, metadata)| (top.join(name), metadata));
    let mut all = [(top.to_owned(), metadata)].into_iter().chain(below);
    all.try_for_each(|(path, metadata)| tell_after(send, &path, &path, &metadata))
}

fn tell_before(send: Send, name: &Path, seen: Seen) -> io::Result<()> {
    let found = Found {
        path: name.to_string_lossy().into_owned(),
        side: Side::Before,
        entry: Entry { digest: seen.content.as_deref().map(digest), ..seen.entry },
        has_content: seen.content.is_some(),
        was_project_file: seen.is_project_file,
    };
    send(found, &seen.content.unwrap_or_default())
}

fn tell_after(send: Send, name: &Path, path: &Path, metadata: &Metadata) -> io::Result<()> {
    let content = read(path, metadata, MOST_EXPORTED_BYTES);
    // It tells a large file that was only moved.
    let streamed = || digest_of(open(path, metadata, MOST_DIGESTED_BYTES)?).ok();
    let digest = content.as_deref().map(digest).or_else(streamed);
    let found = Found {
        path: name.to_string_lossy().into_owned(),
        side: Side::After,
        entry: Entry { digest, ..entry(path, metadata) },
        has_content: content.is_some(),
        was_project_file: false,
    };
    send(found, &content.unwrap_or_default())
}

/// All below `top`, by relative name and nearest first. Follows no link.
fn walk(top: &Path) -> Vec<(PathBuf, Metadata)> {
    let mut found = Vec::new();
    let is_folder = top.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    let mut folders = VecDeque::from_iter(is_folder.then(PathBuf::new));
    while let Some(folder) = folders.pop_front() {
        let entries = fs::read_dir(top.join(&folder)).into_iter().flatten().flatten();
        for entry in entries.take(MOST_ENTRIES - found.len()) {
            let Ok(metadata) = entry.metadata() else { continue };
            let name = folder.join(entry.file_name());
            if metadata.is_dir() {
                folders.push_back(name.clone());
            }
            found.push((name, metadata));
        }
    }
    found
}

fn entry(path: &Path, metadata: &Metadata) -> Entry {
    let (kind, bytes) = match metadata.file_type() {
        kind if kind.is_file() => (EntryKind::File, metadata.len()),
        kind if kind.is_dir() => (EntryKind::Folder, 0),
        kind if kind.is_symlink() => (EntryKind::Link, 0),
        _ => (EntryKind::Special, 0),
    };
    let target = metadata.is_symlink().then(|| fs::read_link(path).ok()).flatten();
    let target = target.map(|target| target.to_string_lossy().into_owned());
    Entry { kind, mode: metadata.mode() & 0o7777, bytes, target, saved: None, digest: None }
}

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.ctime(), metadata.ctime_nsec())
}

fn open(path: &Path, metadata: &Metadata, most_bytes: u64) -> Option<impl Read> {
    if !metadata.is_file() || metadata.len() > most_bytes {
        return None;
    }
    // A process that is still running may have put a pipe or a link there since.
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    Some(File::options().read(true).custom_flags(flags).open(path).ok()?.take(most_bytes))
}

fn read(path: &Path, metadata: &Metadata, most_bytes: u64) -> Option<Vec<u8>> {
    let mut file = open(path, metadata, most_bytes)?;
    let mut content = Vec::with_capacity(metadata.len() as usize);
    file.read_to_end(&mut content).ok().map(|_| content)
}
