//! Puts one new file or folder in the place of the old, or takes it back, in one edit.
//!
//! Each swap has a slot in the staging folder, which holds the new thing before and the old one
//! after. So what the path and its slot hold says how far a killed `apply` had come.

use std::fs;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::mark::Mark;
use crate::present::is_behind_a_link;
use crate::system::{exchange, link, rename_new};

/// Every path is relative to the workspace.
#[derive(Debug, Serialize, Deserialize)]
pub struct Swap {
    pub name: String,
    pub slot: String,
    /// Holds the old thing for a moment, on a file system that can't exchange two paths.
    pub spare: String,
    pub old: Mark,
    pub new: Mark,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Ready,
    /// Somebody may have changed the path since.
    Made,
    /// It was not made, and its path or its slot has changed.
    Blocked,
}

impl Swap {
    pub fn progress(&self, workspace: &Path) -> Progress {
        let (placed, aside) = (Mark::at(workspace, &self.name), Mark::at(workspace, &self.slot));
        if placed == self.new || aside == self.old && placed != self.old {
            Progress::Made
        } else if placed == self.old && aside == self.new {
            Progress::Ready
        } else {
            Progress::Blocked
        }
    }

    /// Gives `false`, with the path as it was, if that no longer holds the old thing.
    pub fn make(&self, workspace: &Path) -> io::Result<bool> {
        self.turn(workspace, &self.old, &self.new)
    }

    /// Leaves a path that has changed, and never brings in what the journal does not describe.
    pub fn take_back(&self, workspace: &Path) -> io::Result<()> {
        if Mark::at(workspace, &self.slot) == self.old {
            self.turn(workspace, &self.new, &self.old)?;
        }
        Ok(())
    }

    /// Whether the path is as a finished `apply` leaves it, or else as that found it.
    pub fn is_settled(&self, workspace: &Path, is_finished: bool) -> bool {
        Mark::at(workspace, &self.name) == *if is_finished { &self.new } else { &self.old }
    }

    /// Whether deleting the staging folder would lose something.
    pub fn holds_a_last_copy(&self, workspace: &Path, is_finished: bool) -> bool {
        [&self.slot, &self.spare].into_iter().map(|it| Mark::at(workspace, it)).any(|aside| {
            let is_spent = aside == self.new || is_finished && aside == self.old;
            !is_spent && aside != Mark::Nothing && aside != Mark::at(workspace, &self.name)
        })
    }

    fn turn(&self, workspace: &Path, from: &Mark, to: &Mark) -> io::Result<bool> {
        if *from == Mark::Other || Mark::at(workspace, &self.name) != *from {
            return Ok(false);
        }
        self.trade(workspace, from, to)?;
        // An editor may have saved between the look and the trade.
        let is_as_seen = Mark::at(workspace, &self.slot) == *from;
        if !is_as_seen {
            self.trade(workspace, to, from)?;
        }
        Ok(is_as_seen)
    }

    fn trade(&self, workspace: &Path, from: &Mark, to: &Mark) -> io::Result<()> {
        // Again, since two names may be one on a file system that ignores letter case.
        if [&self.name, &self.slot].iter().any(|it| is_behind_a_link(workspace, it)) {
            return Err(io::Error::other("a link is on the way to it"));
        }
        let [path, slot, spare] =
            [&self.name, &self.slot, &self.spare].map(|it| workspace.join(it));
        match (from, to) {
            (Mark::Nothing, _) => return rename_new(&slot, &path),
            (_, Mark::Nothing) => {
                // `git clean` may have taken the staging folder since a kill.
                slot.parent().map_or(Ok(()), fs::create_dir_all)?;
                return rename_new(&path, &slot);
            }
            _ if exchange(&slot, &path)? => return Ok(()),
            // No rename puts a folder over a file, or a file over a folder.
            (Mark::Folder(_), _) | (_, Mark::Folder(_)) => rename_new(&path, &spare)?,
            _ => fs::hard_link(&path, &spare).or_else(|_| copy(&path, &spare))?,
        }
        fs::rename(&slot, &path)?;
        fs::rename(&spare, &slot)
    }

    /// Ends a trade that stopped between its edits.
    pub fn mend(&self, workspace: &Path) -> io::Result<()> {
        let spared = Mark::at(workspace, &self.spare);
        if spared == Mark::Nothing || spared != self.old && spared != self.new {
            return Ok(());
        }
        let (spare, placed) = (workspace.join(&self.spare), Mark::at(workspace, &self.name));
        if Mark::at(workspace, &self.slot) == Mark::Nothing {
            rename_new(&spare, &workspace.join(&self.slot))
        } else if placed == Mark::Nothing {
            rename_new(&spare, &workspace.join(&self.name))
        } else if placed == spared {
            fs::remove_file(spare)
        } else {
            Ok(())
        }
    }
}

/// `to` is whole or absent, and nothing is written through a link that lies there.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_symlink() {
        return link(fs::read_link(from)?, to);
    }
    let mut draft = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(to))?;
    io::copy(&mut fs::File::open(from)?, &mut draft)?;
    draft.as_file().set_permissions(from.metadata()?.permissions())?;
    rename_new(&draft.into_temp_path(), to)
}
