//! Judges a rename or a hard link, which would carry a file out from under its rules.

use std::path::Path;

use agentsan_evidence::places::Place as Known;
use agentsan_sandbox::tree::walk;
use agentsan_sanitizers::secret::decoys::may_hold_secrets;
use rustix::io::Errno;

use super::files::{Files, Kind, Place};
use super::halt::{Halt, Try};
use super::policy::{Access, sensitive};
use crate::sensitive::{is_credential, is_holder, runs_later};

/// A larger folder is refused as one on another disk would be, and programs then copy it.
const MOST_MOVED: usize = 200_000;

impl Files {
    pub fn judge_rename(&mut self, from: &Place, to: &Place, how: Try) -> Result<(), Halt> {
        let access = if from.is_link() || to.is_link() { Access::Link } else { Access::Name };
        self.judge(from, access, how)?;
        self.judge(to, access, how)?;
        if !from.is_folder() {
            return Ok(());
        }
        let is_own = |it: &Place| self.shares(&it.path).any(|(_, share)| share.is_own);
        // The kernel's right over it would move along.
        let has_right =
            self.grant.runnable.iter().any(|it| it.starts_with(&from.path) && it.is_dir());
        if from.kind != to.kind || is_own(from) != is_own(to) || has_right {
            return Err(Errno::XDEV.into());
        }
        if let Some(pinned) = [from, to].into_iter().find(|it| self.holds_pinned(&it.path)) {
            let is_given = pinned.kind == Kind::Given;
            return Err(if is_given {
                sensitive(&pinned.path, access)
            } else {
                Errno::BUSY.into()
            });
        }
        let is_dependency = |it: &Place| {
            it.path.parent().is_some_and(|it| Known::Dependency.has(&it.to_string_lossy()))
        };
        match from.kind == Kind::Given && !(is_dependency(from) && is_dependency(to)) {
            true => self.judge_contents(&from.path, &to.path, how),
            false => Ok(()),
        }
    }

    pub fn judge_link(&mut self, from: &Place, to: &Place, how: Try) -> Result<(), Halt> {
        // A file with no name yet was made where the server may write.
        if from.kind != to.kind && from.kind != Kind::Nameless {
            return Err(Errno::XDEV.into());
        }
        // It may gain a secret later.
        let is_settings = Known::Settings.has(&from.path.to_string_lossy());
        if from.kind == Kind::Given
            && is_settings
            && !Known::Dependency.has(&from.path.to_string_lossy())
        {
            return Err(Errno::XDEV.into());
        }
        self.judge(from, Access::Write, how)?;
        self.judge(to, if from.is_link() { Access::Link } else { Access::Name }, how)
    }

    /// Each file whose standing would change must be one that the server may move by itself.
    fn judge_contents(&mut self, from: &Path, to: &Path, how: Try) -> Result<(), Halt> {
        let (mut changing, mut room) = (Vec::new(), MOST_MOVED);
        walk(from, |old, about| {
            room = room.checked_sub(1).ok_or(std::io::ErrorKind::FileTooLarge)?;
            let new = to.join(old.strip_prefix(from).unwrap_or(old)).components().collect();
            if self.standing(old) != self.standing(Path::new(&new)) {
                changing.push((old.to_owned(), new, about.is_symlink()));
            }
            Ok(true)
        })
        .or(Err(Errno::XDEV))?;
        for (old, new, is_link) in changing {
            let new: std::path::PathBuf = new;
            let access = if is_link { Access::Link } else { Access::Name };
            // In there, the files that make a repository of a folder are nothing special.
            if old.ends_with("HEAD") && old.iter().any(|it| it == ".git") {
                return Err(sensitive(&old, access));
            }
            for path in [old, new] {
                self.judge(&self.locate_path(&path), access, how)?;
            }
        }
        Ok(())
    }

    /// All that a file's name says about what may be done with it.
    fn standing(&self, path: &Path) -> Vec<[bool; 8]> {
        let home = &self.grant.home.path;
        let top = self.shares(path).next().map_or(path, |(top, _)| top);
        let of_name = |name: std::path::PathBuf| {
            let text = name.strip_prefix(top).unwrap_or(&name).to_string_lossy();
            [
                runs_later(&name, home),
                is_holder(&name, home),
                is_credential(&name, home),
                Known::GitRedirection.has(&text),
                Known::Settings.has(&text),
                Known::ClientConfig.has(&text),
                may_hold_secrets(&text),
                name.iter().any(|it| it == ".git"),
            ]
        };
        self.aliases.of(path).map(of_name).collect()
    }
}
