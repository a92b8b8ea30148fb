//! Remembers a few small folders, and puts back what was written there.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

/// Each entry counts as at least a page, so this bounds their number too.
const MOST_BYTES: u64 = 32 << 20;

enum Saved {
    File(Vec<u8>, Permissions),
    Link(PathBuf),
    Folder(BTreeMap<OsString, Saved>, Permissions),
    /// A socket or a pipe, which can't be made again.
    Special,
}

#[derive(Default)]
pub struct Checkpoint {
    /// `None` for a folder that was too large to remember.
    folders: Vec<(PathBuf, Option<Saved>)>,
    written: BTreeSet<PathBuf>,
}

impl Checkpoint {
    pub fn take(folders: Vec<PathBuf>) -> Self {
        let folders = folders.into_iter().map(|folder| {
            let saved = save(&folder, &mut { MOST_BYTES }).ok();
            (folder, saved)
        });
        Self { folders: folders.collect(), written: BTreeSet::new() }
    }

    pub fn note_write(&mut self, path: &Path) {
        for (folder, _) in &self.folders {
            if path.starts_with(folder) {
                self.written.insert(path.to_owned());
            } else if folder.starts_with(path) {
                self.written.insert(folder.clone());
            }
        }
    }

    /// False when something could not be put back.
    pub fn restore(&mut self) -> bool {
        let mut done: Option<PathBuf> = None;
        // In path order, a folder comes right before all that it holds.
        for path in std::mem::take(&mut self.written) {
            if done.as_ref().is_some_and(|done| path.starts_with(done)) {
                continue;
            }
            if self.restore_path(&path).is_none() {
                return false;
            }
            done = Some(path);
        }
        true
    }

    fn restore_path(&self, path: &Path) -> Option<()> {
        let (folder, saved) = self.folders.iter().find(|(folder, _)| path.starts_with(folder))?;
        let mut saved = Some(saved.as_ref()?);
        for name in path.strip_prefix(folder).ok()? {
            saved = match saved {
                Some(Saved::Folder(entries, _)) => entries.get(name),
                _ => None,
            };
        }
        put_back(path, saved).ok()
    }
}

fn save(path: &Path, room: &mut u64) -> io::Result<Saved> {
    let metadata = path.symlink_metadata()?;
    *room = room.checked_sub(metadata.len().max(4096)).ok_or(io::ErrorKind::FileTooLarge)?;
    Ok(if metadata.is_symlink() {
        Saved::Link(fs::read_link(path)?)
    } else if metadata.is_file() {
        Saved::File(fs::read(path)?, metadata.permissions())
    } else if metadata.is_dir() {
        let entries = fs::read_dir(path)?.map(|entry| {
            let entry = entry?;
            Ok((entry.file_name(), save(&entry.path(), room)?))
        });
        Saved::Folder(entries.collect::<io::Result<_>>()?, metadata.permissions())
    } else {
        Saved::Special
    })
}

fn put_back(path: &Path, saved: Option<&Saved>) -> io::Result<()> {
    // A file or folder that is still one keeps its inode, for whoever holds it open.
    let kept = match (path.symlink_metadata(), saved) {
        (Err(_), _) => None,
        (Ok(now), Some(Saved::File(..))) if now.is_file() && !now.permissions().readonly() => {
            Some(now)
        }
        (Ok(now), Some(Saved::Folder(..))) if now.is_dir() => Some(now),
        (Ok(_), Some(Saved::Special)) => return Ok(()),
        (Ok(now), _) if now.is_dir() => fs::remove_dir_all(path).map(|()| None)?,
        (Ok(_), _) => fs::remove_file(path).map(|()| None)?,
    };
    let set_mode = |mode: &Permissions| match &kept {
        Some(now) if now.permissions() == *mode => Ok(()),
        _ => fs::set_permissions(path, mode.clone()),
    };
    match saved {
        None | Some(Saved::Special) => Ok(()),
        Some(Saved::Link(target)) => symlink(target, path),
        Some(Saved::File(bytes, mode)) => fs::write(path, bytes).and_then(|()| set_mode(mode)),
        Some(Saved::Folder(entries, mode)) => {
            fs::create_dir_all(path)?;
            set_mode(mode)?;
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                if !entries.contains_key(&entry.file_name()) {
                    put_back(&entry.path(), None)?;
                }
            }
            entries.iter().try_for_each(|(name, saved)| put_back(&path.join(name), Some(saved)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renames_deletions_and_new_files_are_all_undone() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().join(name);
        fs::create_dir(at("docs")).unwrap();
        fs::write(at("docs/a"), "first").unwrap();
        symlink("docs/a", at("link")).unwrap();
        let mut checkpoint = Checkpoint::take(vec![folder.path().to_owned()]);

        fs::write(at("docs/a"), "changed").unwrap();
        fs::rename(at("docs"), at("moved")).unwrap();
        fs::remove_file(at("link")).unwrap();
        fs::write(at("link"), "no longer a link").unwrap();
        for name in ["docs/a", "docs", "moved", "link"] {
            checkpoint.note_write(&at(name));
        }

        assert!(checkpoint.restore());
        assert_eq!(fs::read_to_string(at("link")).unwrap(), "first");
        assert!(at("link").is_symlink() && !at("moved").exists());
    }

    #[test]
    fn a_write_in_a_folder_too_large_to_remember_asks_for_a_new_sandbox() {
        let folder = tempfile::tempdir().unwrap();
        let large = folder.path().join("large");
        fs::File::create(&large).unwrap().set_len(MOST_BYTES + 1).unwrap();
        let mut checkpoint = Checkpoint::take(vec![folder.path().to_owned()]);
        assert!(checkpoint.restore());
        checkpoint.note_write(&large);
        assert!(!checkpoint.restore());
    }
}
