//! Finds where a stopped call's path leads, and holds that, so that nothing can change it afterwards.
//!
//! The work is bounded as the kernel's is: by a path's length, and by the links on its way.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags, Stat, fstat, openat, openat2, readlinkat};
use rustix::io::Errno;

use crate::syscalls::PathArgument;
use crate::tracee::Tracee;

const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const MOST_BYTES: usize = libc::PATH_MAX as usize;
const MOST_LINKS: u32 = 40;

#[derive(Clone, Copy)]
pub struct Caller {
    pub thread: Tracee,
    pub pid: i32,
}

/// A path as it was read, once.
pub struct Named {
    caller: Caller,
    /// Where a relative one starts.
    start: Option<Result<OwnedFd, Errno>>,
    path: PathBuf,
}

/// What a call does with the last part of its path, if that is a symlink.
#[derive(Clone, Copy, PartialEq)]
pub enum Last {
    Name,
    Followed,
}

pub struct Resolved {
    /// Without `..`, and without links as far as it exists. A pipe's is no absolute one.
    pub path: PathBuf,
    pub found: Result<Found, Errno>,
    /// `/proc` differs for each process, so there our rights and the caller's may differ too.
    pub met_proc: bool,
}

pub struct Found {
    /// It gives no right over the file.
    pub handle: OwnedFd,
    pub status: Stat,
}

/// The file system as the callers see it.
pub struct Resolver {
    root: OwnedFd,
    /// Our `/proc/self/fd`.
    own_files: OwnedFd,
    /// Of our `/proc`, and of theirs.
    proc_devices: [u64; 2],
}

impl From<Tracee> for Caller {
    /// `/proc` has an entry for a thread too.
    fn from(thread: Tracee) -> Self {
        Self { thread, pid: thread.0 }
    }
}

impl Named {
    pub fn read(caller: Caller, at: PathArgument, arguments: [u64; 6]) -> io::Result<Self> {
        let name = caller.thread.read_string(arguments[at.name])?;
        Ok(Self::new(caller, name, at.folder_in(arguments)))
    }

    /// An empty `name` is `folder` itself.
    pub fn new(caller: Caller, name: impl Into<OsString>, folder: i32) -> Self {
        let mut name = name.into().into_vec();
        name.truncate(MOST_BYTES);
        let (path, thread) = (PathBuf::from(OsString::from_vec(name)), caller.thread.0);
        let start = path.is_relative().then(|| {
            let link = match folder {
                libc::AT_FDCWD => format!("/proc/{thread}/cwd"),
                _ => format!("/proc/{thread}/fd/{folder}"),
            };
            rustix::fs::open(link, HANDLE, Mode::empty()).or(Err(Errno::BADF))
        });
        Self { caller, start, path }
    }

    pub fn written(&self) -> &Path {
        &self.path
    }

    /// The last name, with any slashes after it. `None` for the root, or for no name at all.
    fn last_name(&self) -> Option<&OsStr> {
        let path = self.path.as_os_str().as_bytes();
        let end = path.iter().rposition(|byte| *byte != b'/')?;
        let start = path[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
        Some(OsStr::from_bytes(&path[start..]))
    }
}

impl Found {
    fn of(handle: OwnedFd) -> Result<Self, Errno> {
        Ok(Self { status: fstat(&handle)?, handle })
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.status.st_mode)
    }
}

impl Resolver {
    pub fn of_own_root() -> io::Result<Self> {
        Self::new(rustix::fs::open("/", HANDLE, Mode::empty())?)
    }

    /// In a root that is not ours, give it only what [`Self::anchored`] gave.
    pub fn new(root: OwnedFd) -> io::Result<Self> {
        let own_files = rustix::fs::open("/proc/self/fd", HANDLE, Mode::empty())?;
        let theirs = fstat(openat(&root, "proc", HANDLE, Mode::empty())?)?;
        Ok(Self { proc_devices: [fstat(&own_files)?.st_dev, theirs.st_dev], root, own_files })
    }

    pub fn root(&self) -> &OwnedFd {
        &self.root
    }

    pub fn resolve(&self, named: &Named, last: Last) -> Resolved {
        self.resolve_part(named, &named.path, last)
    }

    /// The folder that holds the last name, and that name with any slashes after it.
    pub fn resolve_folder<'a>(&self, named: &'a Named) -> Option<(Resolved, &'a OsStr)> {
        let (name, path) = (named.last_name()?, named.path.as_os_str().as_bytes());
        let folder = match path.len() < MOST_BYTES {
            true => Path::new(OsStr::from_bytes(&path[..path.len() - name.len()])).join("."),
            false => named.path.clone(),
        };
        Some((self.resolve_part(named, &folder, Last::Followed), name))
    }

    /// Absolute, with its links and `..` left in.
    pub fn spelled(&self, named: &Named) -> PathBuf {
        match &named.start {
            Some(Ok(start)) => self.path_of(start).unwrap_or_default().join(&named.path),
            // With a bad descriptor the call fails too, and the name as given is all there is.
            _ => named.path.clone(),
        }
    }

    /// The same path from the root on, so that it passes the mounts that are there now.
    pub fn anchored(&self, named: Named) -> Named {
        let path = self.spelled(&named);
        let start = path.is_relative().then_some(Err(Errno::BADF));
        Named { path, start, ..named }
    }

    pub fn path_of(&self, file: impl AsFd) -> Option<PathBuf> {
        let target = readlinkat(&self.own_files, file.as_fd().as_raw_fd().to_string(), Vec::new());
        Some(OsString::from_vec(target.ok()?.into_bytes()).into())
    }

    pub fn reopen(&self, handle: &OwnedFd, flags: OFlags) -> Result<OwnedFd, Errno> {
        let flags = flags.difference(OFlags::NOFOLLOW) | OFlags::CLOEXEC;
        openat(&self.own_files, handle.as_raw_fd().to_string(), flags, Mode::empty())
    }

    fn resolve_part(&self, named: &Named, path: &Path, last: Last) -> Resolved {
        let failed = |errno| Resolved { path: path.into(), found: Err(errno), met_proc: false };
        match named.start.as_ref().map(Result::as_ref).transpose() {
            _ if path.as_os_str().len() >= MOST_BYTES => failed(Errno::NAMETOOLONG),
            Err(errno) => failed(*errno),
            Ok(start) => self.at_once(start, path, last).unwrap_or_else(|| {
                let mut walk = Walk::new(self, named.caller, start, path);
                let found = walk.finish(last);
                Resolved { path: walk.path, found, met_proc: walk.met_proc }
            }),
        }
    }

    /// The kernel can follow most paths for us, and finds what the caller would.
    fn at_once(&self, start: Option<&OwnedFd>, path: &Path, last: Last) -> Option<Resolved> {
        let flags = if last == Last::Name { HANDLE | OFlags::NOFOLLOW } else { HANDLE };
        let open = |how| match start {
            Some(start) => openat2(start, path, flags, Mode::empty(), how),
            None => openat2(&self.root, path, flags, Mode::empty(), how | ResolveFlags::IN_ROOT),
        };
        let whole = || {
            let top = start.map_or(Some(PathBuf::new()), |it| self.path_of(it))?;
            Some(path_clean::clean(top.join(path)))
        };
        let (path, found) = match open(ResolveFlags::NO_SYMLINKS) {
            Ok(handle) if start.is_none() => (whole()?, Found::of(handle)),
            Err(Errno::NOENT) if !path.as_os_str().is_empty() => (whole()?, Err(Errno::NOENT)),
            plain => {
                let handle = plain.or_else(|_| open(ResolveFlags::NO_MAGICLINKS)).ok()?;
                (self.path_of(&handle)?, Found::of(handle))
            }
        };
        let met_proc = path.starts_with("/proc")
            || found.as_ref().is_ok_and(|it| self.proc_devices.contains(&it.status.st_dev));
        (!met_proc).then_some(Resolved { path, found, met_proc })
    }
}

/// One name after another, where the kernel would take `/proc/self` for us, or not say where it stopped.
struct Walk<'a> {
    resolver: &'a Resolver,
    caller: Caller,
    at: Result<OwnedFd, Errno>,
    path: PathBuf,
    /// The next comes last.
    left: Vec<OsString>,
    links: u32,
    met_proc: bool,
}

impl<'a> Walk<'a> {
    fn new(resolver: &'a Resolver, caller: Caller, start: Option<&OwnedFd>, path: &Path) -> Self {
        let top = start.and_then(|it| resolver.path_of(it)).unwrap_or_default();
        let mut walk = Self {
            resolver,
            caller,
            at: start.map_or(Err(Errno::NOENT), |it| rustix::io::fcntl_dupfd_cloexec(it, 0)),
            met_proc: top.starts_with("/proc"),
            path: top,
            left: Vec::new(),
            links: 0,
        };
        walk.insert(path);
        walk
    }

    fn insert(&mut self, path: &Path) {
        // A final slash asks for a folder.
        let bytes = path.as_os_str().as_bytes();
        self.left.extend((bytes.ends_with(b"/") || bytes.ends_with(b"/.")).then(|| ".".into()));
        self.left.extend(path.components().rev().map(|it| it.as_os_str().to_owned()));
    }

    fn finish(&mut self, last: Last) -> Result<Found, Errno> {
        while let Some(name) = self.left.pop() {
            match Path::new(&name).components().next() {
                Some(Component::RootDir) => self.jump("/".into()),
                Some(Component::ParentDir) => self.climb(),
                Some(Component::Normal(name)) => {
                    self.enter(name, last == Last::Followed || !self.left.is_empty())
                }
                _ => self.at = self.open(".", HANDLE),
            }
        }
        Found::of(std::mem::replace(&mut self.at, Err(Errno::BADF))?)
    }

    fn open(&self, name: impl rustix::path::Arg, flags: OFlags) -> Result<OwnedFd, Errno> {
        openat(self.at.as_ref().map_err(|errno| *errno)?, name, flags, Mode::empty())
    }

    fn jump(&mut self, path: PathBuf) {
        self.at = openat2(&self.resolver.root, &path, HANDLE, Mode::empty(), ResolveFlags::IN_ROOT);
        self.path = path;
    }

    fn climb(&mut self) {
        self.path.pop();
        self.at = self.open("..", HANDLE);
        // From the caller's entry in our `/proc`, it would go on in our root.
        if self.at.is_ok() && ["/", "/proc"].iter().any(|it| self.path.as_os_str() == *it) {
            self.jump(self.path.clone());
        }
    }

    fn enter(&mut self, name: &OsStr, follows: bool) {
        let Caller { thread: Tracee(thread), pid } = self.caller;
        let is_proc = self.path.as_os_str() == "/proc";
        self.met_proc |= is_proc;
        let own = match name.as_bytes() {
            b"self" if is_proc => Some(format!("/proc/{pid}")),
            b"thread-self" if is_proc => Some(format!("/proc/{pid}/task/{thread}")),
            _ => None,
        };
        let target = self.at.as_ref().ok().filter(|_| follows);
        let target = target.and_then(|at| readlinkat(at, name, Vec::new()).ok());
        let target = target.map(|it| PathBuf::from(OsString::from_vec(it.into_bytes())));
        self.links += u32::from(target.is_some() || own.is_some());
        match (own, target) {
            _ if self.links > MOST_LINKS => {
                self.at = Err(Errno::LOOP);
                self.path.push(name);
            }
            (Some(own), _) => {
                self.at = rustix::fs::open(&own, HANDLE, Mode::empty());
                self.path = own.into();
            }
            // The links of a process lead to the very file, whatever its name is by now.
            (_, Some(target)) if !is_proc && self.path.starts_with("/proc") => {
                self.at = self.open(name, HANDLE);
                self.path = target;
            }
            (_, Some(target)) => self.insert(&target),
            (_, None) => {
                self.at = self.open(name, HANDLE | OFlags::NOFOLLOW);
                self.path.push(name);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::unix::fs::symlink;

    use super::*;

    fn resolve(path: impl AsRef<Path>, last: Last) -> (PathBuf, Option<Errno>) {
        let caller = Tracee(std::process::id() as i32).into();
        let named = Named::new(caller, path.as_ref(), libc::AT_FDCWD);
        let Resolved { path, found, .. } = Resolver::of_own_root().unwrap().resolve(&named, last);
        (path, found.err())
    }

    #[test]
    fn every_spelling_leads_where_the_kernel_would_go() {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::create_dir_all(top.join("a/b")).and_then(|()| fs::write(top.join("a/f"), "")).unwrap();
        let open = File::open(top.join("a")).unwrap();
        let by_descriptor = format!("/dev/fd/{}", open.as_raw_fd());
        symlink("a/b", top.join("inner")).unwrap();
        symlink(&by_descriptor, top.join("magic")).unwrap();
        symlink("inner/../new", top.join("dangling")).unwrap();
        let starts = [
            top.join("a"),
            top.join("inner/.."),
            top.join("magic"),
            by_descriptor.into(),
            format!("/usr/../proc/self/root{}/a/b/./..", top.display()).into(),
            format!("/proc/thread-self/../../../..{}/a", top.display()).into(),
        ];
        for start in starts {
            assert_eq!(resolve(start.join("f"), Last::Followed), (top.join("a/f"), None));
            let missing = (top.join("a/new"), Some(Errno::NOENT));
            assert_eq!(resolve(start.join("new"), Last::Followed), missing, "{start:?}");
            assert_eq!(resolve(start.join("f/"), Last::Followed).1, Some(Errno::NOTDIR));
        }
        assert_eq!(resolve(top.join("dangling"), Last::Followed).0, top.join("a/new"));
        assert_eq!(resolve(top.join("dangling"), Last::Name), (top.join("dangling"), None));
    }

    #[test]
    fn the_kernels_bounds_are_ours() {
        for (path, errno) in [
            ("/proc/self/root".repeat(6800), Errno::NAMETOOLONG),
            ("a/".repeat(8000), Errno::NAMETOOLONG),
            ("/proc/self/root".repeat(21), Errno::LOOP),
        ] {
            assert_eq!(resolve(path, Last::Followed).1, Some(errno));
        }
        assert_eq!(resolve("/proc/self/root".repeat(20), Last::Followed), ("/".into(), None));
    }
}
