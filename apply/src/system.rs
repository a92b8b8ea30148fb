//! The file calls that differ from one system to the next.

use std::fs::{self, Metadata};
use std::io;
use std::path::Path;

/// Each path gets what the other had, in one edit. Gives `false` where the file system can't.
pub fn exchange(one: &Path, other: &Path) -> io::Result<bool> {
    rename_with(one, other, true)
}

/// Fails if `to` exists.
pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    if rename_with(from, to, false)? {
        return Ok(());
    }
    match to.symlink_metadata() {
        Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
        Err(_) => fs::rename(from, to),
    }
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn rename_with(from: &Path, to: &Path, exchanges: bool) -> io::Result<bool> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    use rustix::io::Errno;

    let flags = if exchanges { RenameFlags::EXCHANGE } else { RenameFlags::NOREPLACE };
    match renameat_with(CWD, from, CWD, to, flags) {
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => Ok(false),
        outcome => outcome.map(|()| true).map_err(Into::into),
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn rename_with(_: &Path, _: &Path, _: bool) -> io::Result<bool> {
    Ok(false)
}

#[cfg(unix)]
pub use on_unix::*;
#[cfg(unix)]
mod on_unix {
    use std::os::unix::fs::PermissionsExt;
    pub use std::os::unix::fs::symlink as link;

    use super::*;

    pub fn mode_of(about: &Metadata) -> u32 {
        about.permissions().mode() & 0o777
    }

    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, fs::Permissions::from_mode(mode))
    }
}

#[cfg(windows)]
pub use on_windows::*;
#[cfg(windows)]
mod on_windows {
    pub use std::os::windows::fs::symlink_file as link;

    use super::*;

    pub fn mode_of(about: &Metadata) -> u32 {
        if about.permissions().readonly() { 0o444 } else { 0o644 }
    }

    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        let mut permissions = path.metadata()?.permissions();
        permissions.set_readonly(mode & 0o200 == 0);
        fs::set_permissions(path, permissions)
    }
}
