//! Copies, measures and tames a tree of a stranger's files. No link in it is ever followed.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use agentsan_evidence::text::digest;
use agentsan_sandbox::tree::walk;
use agentsan_sandbox::view::is_secret;
use agentsan_seedbank::ScanFolder;

const NOT_SOURCE: [&str; 3] = [".git", "node_modules", "__pycache__"];
/// A folder with one of these is a virtual environment, or a tool's cache.
const MARKS_OF_OUTPUT: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];

pub fn bytes(top: &Path) -> u64 {
    let mut bytes = 0;
    let _ = walk(top, |_, metadata| {
        bytes += metadata.len();
        Ok(true)
    });
    bytes
}

/// Makes the tree the workload's own, whatever the umask was. Removes each link that leads out of
/// it, but to `interpreter`: the sandbox would show where it leads.
pub fn hand_over(top: &Path, interpreter: &Path) -> io::Result<()> {
    let (user, group) = agentsan_sandbox::host_identity()?;
    walk(top, |path, metadata| {
        if metadata.is_symlink() {
            if path.canonicalize().is_ok_and(|real| !real.starts_with(top) && real != interpreter) {
                return fs::remove_file(path).map(|()| false);
            }
        } else {
            let is_run = metadata.is_dir() || metadata.permissions().mode() & 0o100 != 0;
            fs::set_permissions(path, Permissions::from_mode(if is_run { 0o755 } else { 0o644 }))?;
        }
        if metadata.uid() != user {
            lchown(path, Some(user), Some(group))?;
        }
        Ok(true)
    })
}

/// A project's own files: not its secrets, its history or what was installed in it.
pub struct Project {
    folder: PathBuf,
    /// Relative, each folder before what it holds.
    paths: Vec<PathBuf>,
    pub bytes: u64,
}

impl Project {
    /// `out` is where the scan writes, which may be in the project.
    pub fn list(folder: &Path, out: Option<&Path>) -> io::Result<Self> {
        let out = out.and_then(|out| out.canonicalize().ok());
        let (mut paths, mut bytes) = (Vec::new(), 0);
        walk(folder, |path, metadata| {
            let is_left_out = NOT_SOURCE.iter().any(|name| path.ends_with(name))
                || is_secret(path)
                || Some(path) == out.as_deref()
                || metadata.is_dir() && ScanFolder::is_at(path)
                || metadata.is_dir() && MARKS_OF_OUTPUT.iter().any(|it| path.join(it).exists());
            let is_kept = path == folder || !is_left_out;
            if is_kept {
                paths.extend(path.strip_prefix(folder).map(Path::to_owned));
                bytes += metadata.len();
            }
            Ok(is_kept)
        })?;
        Ok(Self { folder: folder.to_owned(), paths, bytes })
    }

    pub fn digest(&self) -> io::Result<String> {
        let mut listing = String::new();
        for path in &self.paths {
            let whole = self.folder.join(path);
            let content = match whole.symlink_metadata()? {
                file if file.is_file() => digest(&fs::read(whole)?),
                _ => format!("{:?}", fs::read_link(whole).ok()),
            };
            listing += &format!("{path:?} {content}\n");
        }
        Ok(digest(listing.as_bytes()))
    }

    pub fn copy_to(&self, copy: &Path) -> io::Result<()> {
        for path in &self.paths {
            let (from, to) = (self.folder.join(path), copy.join(path));
            match from.symlink_metadata()?.file_type() {
                kind if kind.is_dir() => fs::create_dir_all(to)?,
                kind if kind.is_file() => drop(fs::copy(from, to)?),
                // An installer on the host would read and write through one that leads out.
                kind if kind.is_symlink() => {
                    let target = fs::read_link(&from)?;
                    if target.is_relative()
                        && from.canonicalize().is_ok_and(|it| it.starts_with(&self.folder))
                    {
                        symlink(target, &to)?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }
}
