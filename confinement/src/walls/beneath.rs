//! Makes files in a folder that a server controls between its starts. No link in it is followed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

/// What is made only to mount on, or to lead to a mount, outlasts it in the private home. These
/// modes tell it from the server's own.
const PLACEHOLDER_FOLDER: Mode = Mode::from_raw_mode(0o1755);
pub const PLACEHOLDER_FILE: Mode = Mode::empty();

pub fn make_folders(top: &OwnedFd, path: &Path) -> io::Result<OwnedFd> {
    let mut names = path.iter().filter(|name| *name != "/");
    names.try_fold(top.try_clone()?, |folder, name| make_folder(&folder, name))
}

pub fn make_folder(parent: &OwnedFd, name: &OsStr) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = || rustix::fs::openat(parent, name, flags, Mode::empty());
    match open() {
        Ok(folder) => return Ok(folder),
        Err(_) if rustix::fs::readlinkat(parent, name, []).is_ok() => {
            rustix::fs::unlinkat(parent, name, AtFlags::empty())?
        }
        Err(_) => {}
    }
    // Another start of this server may have made it meanwhile.
    let made = rustix::fs::mkdirat(parent, name, PLACEHOLDER_FOLDER);
    Ok(open().map_err(|cause| made.err().unwrap_or(cause))?)
}

/// Replaces whatever is at `path` below `top`.
pub fn write_beneath(top: &OwnedFd, path: &Path, content: &[u8]) -> io::Result<()> {
    let (folder, name) = make_parent(top, path)?;
    let draft = unused(name);
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = rustix::fs::openat(&folder, &draft, flags, Mode::from_raw_mode(0o644))?;
    File::from(file).write_all(content)?;
    Ok(rustix::fs::renameat(&folder, &draft, &folder, name)?)
}

/// Leaves a file or a folder that is at `link` as it is.
pub fn link_beneath(top: &OwnedFd, link: &Path, target: &Path) -> io::Result<()> {
    let (folder, name) = make_parent(top, link)?;
    if rustix::fs::readlinkat(&folder, name, [])
        .is_ok_and(|it| it.as_bytes() != target.as_os_str().as_encoded_bytes())
    {
        let _ = rustix::fs::unlinkat(&folder, name, AtFlags::empty());
    }
    let _ = rustix::fs::symlinkat(target, &folder, name);
    Ok(())
}

/// Makes room at `path`, and keeps what the server saved there under another name.
pub fn set_aside(top: &OwnedFd, path: &Path) -> io::Result<()> {
    let (folder, name) = make_parent(top, path)?;
    if rustix::fs::readlinkat(&folder, name, []) == Err(Errno::INVAL) {
        rustix::fs::renameat(&folder, name, &folder, unused(name))?;
    }
    Ok(())
}

pub fn make_parent<'a>(top: &OwnedFd, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok((make_folders(top, folder)?, name))
}

fn unused(name: &OsStr) -> PathBuf {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    PathBuf::from(name).with_added_extension(format!("{:x}", now.as_nanos()))
}
