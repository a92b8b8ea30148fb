//! Finds what a caller's path leads to, and holds it, so that nothing can change that afterwards.
//!
//! `/proc` differs for us, and has our own descriptors in it. A path that meets it is not ours to follow.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, fstat, open, openat, openat2, readlinkat,
    statat,
};
use rustix::io::Errno;

use crate::notification::Notification;
use crate::observer::syscalls::PathArgument;

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// Our own `/proc/self/fd`, and the device that it is on.
pub struct OwnFiles(OwnedFd, u64);

/// A path as it was read, once.
pub struct Named {
    /// Where a relative one starts.
    start: Option<OwnedFd>,
    path: PathBuf,
}

pub enum Found {
    /// With its kind and its resolved path.
    File(OwnedFd, FileType, PathBuf),
    Nothing,
}

impl OwnFiles {
    pub fn open() -> io::Result<Self> {
        let folder = open("/proc/self/fd", HANDLE, Mode::empty())?;
        let device = fstat(&folder)?.st_dev;
        Ok(Self(folder, device))
    }

    fn kind_outside_proc(&self, file: &OwnedFd) -> Option<FileType> {
        let status = fstat(file).ok().filter(|it| it.st_dev != self.1)?;
        Some(FileType::from_raw_mode(status.st_mode))
    }

    pub fn path_of(&self, file: &OwnedFd) -> Option<PathBuf> {
        let target = readlinkat(&self.0, file.as_raw_fd().to_string(), Vec::new()).ok()?;
        Some(OsString::from_vec(target.into_bytes()).into())
    }

    pub fn reopen(&self, file: &OwnedFd, flags: OFlags) -> Result<OwnedFd, Errno> {
        let flags = flags.difference(OFlags::NOFOLLOW) | OFlags::CLOEXEC;
        openat(&self.0, file.as_raw_fd().to_string(), flags, Mode::empty())
    }
}

impl Named {
    pub fn read(call: &Notification, at: PathArgument) -> Option<Self> {
        let path = PathBuf::from(call.thread.read_string(call.arguments[at.name]).ok()?);
        if path.as_os_str().is_empty() || path.starts_with("/proc") || path.starts_with("/dev/fd") {
            return None;
        }
        let start = match at.folder.map_or(libc::AT_FDCWD, |index| call.arguments[index] as i32) {
            _ if path.is_absolute() => return Some(Self { start: None, path }),
            libc::AT_FDCWD => call.about("cwd"),
            folder => call.about(&format!("fd/{folder}")),
        };
        Some(Self { start: Some(open(&start, HANDLE, Mode::empty()).ok()?), path })
    }

    /// With its links and `..` left in.
    pub fn absolute(&self, own_files: &OwnFiles) -> Option<PathBuf> {
        match &self.start {
            Some(start) => Some(own_files.path_of(start)?.join(&self.path)),
            None => Some(self.path.clone()),
        }
    }

    /// `None` where the caller might find something else than we do.
    pub fn find(&self, flags: OFlags, own_files: &OwnFiles) -> Option<Found> {
        let flags = HANDLE | flags & (OFlags::NOFOLLOW | OFlags::DIRECTORY);
        // With no link on the way, it can't have gone through `/proc/self`.
        let plain =
            openat2(self.start(), &self.path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        let (file, is_resolved) = match plain {
            Ok(file) => (file, self.start.is_none()),
            Err(Errno::NOENT) => return Some(Found::Nothing),
            Err(Errno::LOOP) => match self.follow(&self.path, flags) {
                Err(Errno::NOENT) => {
                    return self.ends_in_plain_folder(own_files).then_some(Found::Nothing);
                }
                followed => (followed.ok()?, false),
            },
            Err(_) => return None,
        };
        let path =
            if is_resolved { path_clean::clean(&self.path) } else { own_files.path_of(&file)? };
        let kind = own_files.kind_outside_proc(&file)?;
        Some(Found::File(file, kind, path))
    }

    /// The folder that holds the last name, and that name with any slashes after it.
    pub fn find_folder(&self, own_files: &OwnFiles) -> Option<(OwnedFd, &OsStr)> {
        let path = self.path.as_os_str().as_bytes();
        let end = path.iter().rposition(|byte| *byte != b'/')?;
        let name = path[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
        let folder = Path::new(OsStr::from_bytes(&path[..name])).join(".");
        let folder = self.follow(&folder, HANDLE).ok()?;
        own_files.kind_outside_proc(&folder)?;
        Some((folder, OsStr::from_bytes(&path[name..])))
    }

    /// For a path that leads nowhere: whether it simply stops, and not at a link or in `/proc`.
    fn ends_in_plain_folder(&self, own_files: &OwnFiles) -> bool {
        let mut steps = self.path.ancestors().zip(self.path.ancestors().skip(1));
        let last = steps.find_map(|(path, folder)| {
            Some((self.follow(&folder.join("."), HANDLE).ok()?, path.file_name()))
        });
        let Some((folder, Some(name))) = last else { return false };
        statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).err() == Some(Errno::NOENT)
            && own_files.kind_outside_proc(&folder).is_some()
    }

    fn follow(&self, path: &Path, flags: OFlags) -> Result<OwnedFd, Errno> {
        openat2(self.start(), path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)
    }

    fn start(&self) -> BorrowedFd<'_> {
        self.start.as_ref().map_or(CWD, AsFd::as_fd)
    }
}
