//! Changes a name or a file's attributes for the server.
//!
//! None of these calls ever goes on. Landlock does not hold a file's attributes, and its first
//! version refuses to move a file to another folder.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;

use agentsan_sandbox::notification::Notification;
use agentsan_sandbox::parts::{descriptor_path, lock};
use agentsan_sandbox::resolution::Last;
use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Uid};
use rustix::io::Errno;

use super::changes::{Change, Entry, NameChange, Request, Subject};
use super::files::{Files, Kind, Place, open_parent};
use super::halt::{DONE, Halt, Outcome, Try};
use super::policy::Access;
use super::shared::Watch;

impl Watch {
    pub fn change(&self, call: &Notification, how: Try) -> Outcome {
        let request = Request::read(call)?;
        let files = &mut lock(&self.state).files;
        // What was read is the caller's only if that has not ended meanwhile.
        call.is_waiting().then_some(()).ok_or(Errno::SRCH)?;
        let changed = match request {
            Request::Name(entry, change) => {
                files.change_name(entry, &change, |it| self.masked(call, it), how)?
            }
            Request::Rename(from, to, flags) => files.rename(from, to, flags, how)?,
            Request::Link(from, to) => files.link(from, to, how)?,
            Request::Change(subject, change) => files.change_file(subject, &change, how)?,
        };
        self.note_write(files, &changed, Access::Write);
        DONE
    }
}

impl Files {
    fn change_name(
        &mut self,
        entry: Entry,
        change: &NameChange,
        masked: impl Fn(u64) -> Mode,
        how: Try,
    ) -> Result<Place, Halt> {
        let removes = matches!(change, NameChange::Remove { .. });
        let place = self.entry(entry, if removes { Errno::INVAL } else { Errno::EXIST })?;
        let access = match change {
            NameChange::Remove { .. } if place.found.is_err() && !place.path.exists() => {
                return Err(Errno::NOENT.into());
            }
            NameChange::Remove { .. } if place.is_link() => Access::Link,
            NameChange::Remove { .. } => Access::Name,
            _ if place.found.is_ok() => return Err(Errno::EXIST.into()),
            NameChange::MakeFolder(_) => Access::MakeFolder,
            NameChange::MakeNode(_) => Access::Name,
            NameChange::Symlink(_) => Access::Link,
        };
        self.judge(&place, access, how)?;
        let (folder, name) = open_parent(self.tree_of(&place), &place.actual)?;
        match change {
            NameChange::MakeFolder(mode) => fs::mkdirat(&folder, name, masked(*mode)),
            NameChange::MakeNode(mode) => match FileType::from_raw_mode(*mode as u32) {
                FileType::Unknown => {
                    fs::mknodat(&folder, name, FileType::RegularFile, masked(*mode), 0)
                }
                kind @ (FileType::RegularFile | FileType::Fifo) => {
                    fs::mknodat(&folder, name, kind, masked(*mode), 0)
                }
                _ => Err(Errno::PERM),
            },
            NameChange::Symlink(target) => fs::symlinkat(&**target, &folder, name),
            NameChange::Remove { is_folder: true } => {
                fs::unlinkat(&folder, name, AtFlags::REMOVEDIR)
            }
            NameChange::Remove { .. } => fs::unlinkat(&folder, name, AtFlags::empty()),
        }?;
        if removes {
            self.made.remove(&place.path);
        }
        self.mount_again(&place.path);
        Ok(place)
    }

    fn rename(
        &mut self,
        from: Entry,
        to: Entry,
        flags: RenameFlags,
        how: Try,
    ) -> Result<Place, Halt> {
        let wants_folder = to.wants_folder;
        let (from, to) = (self.entry(from, Errno::BUSY)?, self.entry(to, Errno::BUSY)?);
        if flags.difference(RenameFlags::NOREPLACE | RenameFlags::EXCHANGE) != RenameFlags::empty()
        {
            return Err(Errno::INVAL.into());
        } else if from.found.is_err() && !from.path.exists() {
            return Err(Errno::NOENT.into());
        } else if wants_folder && from.found.is_ok() && !from.is_folder() {
            return Err(Errno::NOTDIR.into());
        }
        self.judge_rename(&from, &to, how)?;
        if flags.contains(RenameFlags::EXCHANGE) {
            self.judge_rename(&to, &from, how)?;
        }
        // Each area is a mount of its own, where the host may have one disk.
        let is_on_host =
            from.is_on_host || to.is_on_host || [from.kind, to.kind] == [Kind::Given; 2];
        let [(old_folder, old), (new_folder, new)] =
            [self.parent(&from, is_on_host)?, self.parent(&to, is_on_host)?];
        fs::renameat_with(old_folder, old, new_folder, new, flags)?;
        self.made.remove(&from.path);
        self.mount_again(&from.path);
        self.mount_again(&to.path);
        Ok(to)
    }

    fn link(&mut self, from: Subject, to: Entry, how: Try) -> Result<Place, Halt> {
        let (from, to) = (self.subject(from)?, self.entry(to, Errno::EXIST)?);
        let file = &from.found.as_ref().map_err(|errno| *errno)?.handle;
        (!to.is_there()).then_some(()).ok_or(Errno::EXIST)?;
        self.judge_link(&from, &to, how)?;
        let (folder, name) = open_parent(self.tree_of(&to), &to.actual)?;
        fs::linkat(CWD, descriptor_path(file), folder, name, AtFlags::SYMLINK_FOLLOW)?;
        self.mount_again(&to.path);
        Ok(to)
    }

    fn change_file(&mut self, subject: Subject, change: &Change, how: Try) -> Result<Place, Halt> {
        let place = self.subject(subject)?;
        if place.found.is_err() && !place.path.exists() {
            return Err(Errno::NOENT.into());
        }
        self.judge(&place, Access::Write, how)?;
        let found = place.found.as_ref().map_err(|errno| *errno)?;
        let (file, path) = (&found.handle, descriptor_path(&found.handle));
        match change {
            Change::Length(_) if !found.kind().is_file() => Err(Errno::INVAL),
            Change::Length(length) => {
                fs::ftruncate(self.view.reopen(file, OFlags::WRONLY)?, *length)
            }
            Change::Mode(mode) => fs::chmod(path, Mode::from_raw_mode(*mode as u32)),
            Change::Owner(user, group) => {
                let [user, group] = [*user, *group].map(|id| (id != u32::MAX).then_some(id));
                fs::chownat(
                    file,
                    "",
                    user.map(Uid::from_raw),
                    group.map(Gid::from_raw),
                    AtFlags::EMPTY_PATH,
                )
            }
            Change::Times(times) => fs::utimensat(file, "", times, AtFlags::EMPTY_PATH),
            Change::SetAttribute(name, value, flags) => fs::setxattr(path, &**name, value, *flags),
            Change::RemoveAttribute(name) => fs::removexattr(path, &**name),
        }?;
        Ok(place)
    }

    /// `special` is the kernel's answer to a name such as `..`.
    fn entry(&self, entry: Entry, special: Errno) -> Result<Place, Errno> {
        (!entry.is_special).then_some(()).ok_or(special)?;
        let place = self.locate(entry.named, Last::Name);
        match &place.found {
            Err(errno) if *errno != Errno::NOENT => Err(*errno),
            Ok(_) if entry.wants_folder && !place.is_folder() && special != Errno::EXIST => {
                Err(Errno::NOTDIR)
            }
            Ok(_) if special == Errno::EXIST => Ok(place),
            _ if matches!(place.kind, Kind::Nameless | Kind::Kernels) => Err(Errno::ACCESS),
            _ => Ok(place),
        }
    }

    fn subject(&self, subject: Subject) -> Result<Place, Errno> {
        let place = match subject {
            Subject::Path(named, last) => self.locate(named, last),
            Subject::Descriptor(named) => {
                let open = self.host.resolve(&named, Last::Name);
                self.classify(open, Last::Name)
            }
        };
        match &place.found {
            Err(errno) if *errno != Errno::NOENT => Err(*errno),
            // Its path is too long to be told, so it can't be judged.
            Ok(found)
                if place.kind == Kind::Nameless
                    && found.status.st_nlink > 0
                    && !is_channel(found.kind(), &place) =>
            {
                Err(Errno::NAMETOOLONG)
            }
            _ if place.kind == Kind::Kernels => Err(Errno::PERM),
            _ => Ok(place),
        }
    }

    fn parent<'a>(
        &self,
        place: &'a Place,
        is_on_host: bool,
    ) -> Result<(OwnedFd, &'a OsStr), Errno> {
        let name = place.actual.file_name().ok_or(Errno::BUSY)?;
        let stored = self.grant.stored(&place.path).filter(|_| place.kind == Kind::Private);
        let (tree, path) = match (place.kind, &stored) {
            _ if !is_on_host => (&self.view, &place.actual),
            (_, Some(stored)) => (&self.host, stored),
            (Kind::Given | Kind::Outside, _) => (&self.host, &place.actual),
            _ => return Err(Errno::XDEV),
        };
        Ok((open_parent(tree, path)?.0, name))
    }
}

/// A pipe or a socket that never had a name.
fn is_channel(kind: FileType, place: &Place) -> bool {
    matches!(kind, FileType::Fifo | FileType::Socket) && place.path.to_string_lossy().ends_with(']')
}
