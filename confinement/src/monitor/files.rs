//! A server's files, and which of the user's a path of its own means.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use agentsan_sandbox::resolution::{Found, Last, Named, Resolved, Resolver};
use agentsan_sandbox::tracee::Tracee;
use rustix::fs::{Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::grant::Grant;
use crate::grant::areas::{Area, Share, holds, is_kernels};
use crate::sensitive::Aliases;
use crate::walls::Tier;
use crate::walls::private_home::{is_linked, is_placeholder};
use crate::walls::rights::{Right, Rights};

const OURSELVES: Tracee = Tracee(0);

pub struct Files {
    pub grant: Grant,
    pub tier: Tier,
    pub rights: Rights,
    /// The file system as the server sees it.
    pub view: Resolver,
    pub host: Resolver,
    /// To the process that mounts.
    pub channel: UnixStream,
    pub aliases: Aliases,
    /// The places that the calls under way name, and that are not granted.
    pub named: Vec<PathBuf>,
    /// The client's roots, and the project around the working folder.
    pub projects: Vec<PathBuf>,
    /// What it has made where it may only use what is its own.
    pub made: HashSet<PathBuf>,
    /// A tool has been called, whose result would be untrue if its file went astray.
    pub is_working: bool,
    pub is_in_call: bool,
    private_home: PathBuf,
}

/// Where a call's path leads.
pub struct Place {
    /// As the user would name it.
    pub path: PathBuf,
    pub kind: Kind,
    /// Where it is, on the host or else in the server's view.
    pub actual: PathBuf,
    pub is_on_host: bool,
    pub found: Result<Found, Errno>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A pipe, or a file that is only in memory or deleted.
    Nameless,
    Kernels,
    Install,
    /// All of it is the server's, and none of it stands for anything of the user's.
    Own,
    Private,
    /// With namespaces: `/tmp`, and the folders that only lead to a mount.
    Scratch,
    Given,
    /// The user's, and not granted.
    Outside,
}

impl Place {
    pub fn is_folder(&self) -> bool {
        self.found.as_ref().is_ok_and(|it| it.kind().is_dir())
    }

    pub fn is_link(&self) -> bool {
        self.found.as_ref().is_ok_and(|it| it.kind().is_symlink())
    }

    /// Whether something is there that does not just stand in for the user's.
    pub fn is_there(&self) -> bool {
        let may_stand_in = matches!(self.kind, Kind::Private | Kind::Scratch);
        self.found.as_ref().is_ok_and(|it| !may_stand_in || !is_placeholder(&it.status))
    }
}

impl Files {
    pub fn new(
        grant: Grant,
        tier: Tier,
        root: Option<OwnedFd>,
        channel: UnixStream,
    ) -> io::Result<Self> {
        let (aliases, named, made) = Default::default();
        Ok(Self {
            rights: Rights::of(&grant, tier),
            view: root.map_or_else(Resolver::of_own_root, Resolver::new)?,
            host: Resolver::of_own_root()?,
            projects: Vec::from_iter(grant.home.project_around(&grant.folder)),
            private_home: grant.private_home(),
            is_working: false,
            is_in_call: false,
            grant,
            tier,
            channel,
            aliases,
            named,
            made,
        })
    }

    pub fn locate(&self, named: Named, last: Last) -> Place {
        let is_descriptor = named.written().as_os_str().is_empty();
        let named = if is_descriptor { named } else { self.view.anchored(named) };
        let mut resolved = self.view.resolve(&named, last);
        // Another process's root may have other files under the same names, so only the name counts.
        let is_indirect = resolved.met_proc || is_descriptor;
        if is_indirect && !is_nameless(&resolved) && !is_kernels(&resolved.path) {
            resolved = resolve(&self.view, &resolved.path, Last::Name);
        }
        self.classify(resolved, last)
    }

    pub fn locate_path(&self, path: &Path) -> Place {
        self.classify(resolve(&self.view, path, Last::Name), Last::Name)
    }

    pub fn classify(&self, mut resolved: Resolved, last: Last) -> Place {
        let mut is_on_host = false;
        if let Some(meant) = self.in_real_home(&resolved.path) {
            if !is_linked(&self.grant, &meant) {
                let (actual, found) = (resolved.path, resolved.found);
                return Place { path: meant, kind: Kind::Private, actual, is_on_host, found };
            }
            (resolved, is_on_host) = (resolve(&self.host, &meant, last), true);
        }
        let mut kind = self.kind_of(&resolved);
        if kind == Kind::Given && self.tier == Tier::Namespaces && !self.is_mounted(&resolved) {
            (resolved, is_on_host) = (resolve(&self.host, &resolved.path, last), true);
            // A link there may lead to what only stands in for the user's in the view.
            kind = Some(self.kind_of(&resolved))
                .filter(|it| *it == Kind::Given)
                .unwrap_or(Kind::Outside);
        }
        let Resolved { path, found, .. } = resolved;
        Place { actual: path.clone(), path, kind, is_on_host, found }
    }

    /// The given places that hold `path`. Any of them may allow a call.
    pub fn shares<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = (&'a Path, Share)> {
        let area = self.grant.areas.holding(path).and_then(|(top, area)| match area {
            Area::Given(share) => Some((top, *share)),
            _ => None,
        });
        let extras = self.grant.extras.iter().filter(|it| holds(&it.path, path));
        area.into_iter().chain(extras.map(|it| (&*it.path, it.share)))
    }

    /// Whether the kernel would let the server's own call have `right`.
    pub fn kernel_allows(&self, place: &Place, right: Right) -> bool {
        !place.is_on_host && self.rights.surely_include(&place.actual, right)
    }

    pub fn tree_of(&self, place: &Place) -> &Resolver {
        if place.is_on_host { &self.host } else { &self.view }
    }

    /// Under Landlock, the path in the real home that one in the private home stands for.
    fn in_real_home(&self, path: &Path) -> Option<PathBuf> {
        let is_private = self.tier == Tier::Landlock && holds(&self.private_home, path);
        let within = path.strip_prefix(&self.private_home).ok().filter(|_| is_private)?;
        Some(self.grant.home.path.join(within).components().collect())
    }

    fn kind_of(&self, resolved: &Resolved) -> Kind {
        let (path, has_mounts) = (&*resolved.path, self.tier == Tier::Namespaces);
        match self.grant.areas.holding(path).map(|(_, area)| area) {
            _ if is_nameless(resolved) => Kind::Nameless,
            _ if self.rights.surely_include(path, Right::All)
                && self.shares(path).next().is_none() =>
            {
                Kind::Own
            }
            _ if !has_mounts && holds(&self.grant.store, path) => {
                if self.rights.include(path, Right::All) { Kind::Own } else { Kind::Outside }
            }
            _ if self.shares(path).next().is_some() => Kind::Given,
            Some(Area::Cache | Area::Layered(_)) if has_mounts => Kind::Own,
            Some(Area::Install | Area::Layered(_)) => Kind::Install,
            _ if is_kernels(path) && !holds(Path::new("/dev/shm"), path) => Kind::Kernels,
            Some(Area::Private) if has_mounts => Kind::Private,
            None | Some(Area::Scratch) if has_mounts => Kind::Scratch,
            _ => Kind::Outside,
        }
    }

    /// A mount of a single file would not follow its replacement.
    fn is_mounted(&self, resolved: &Resolved) -> bool {
        let is_folder = resolved.found.as_ref().is_ok_and(|it| it.kind().is_dir());
        let is_extra = self.grant.extras.iter().any(|it| holds(&it.path, &resolved.path));
        match self.grant.areas.holding(&resolved.path) {
            _ if is_folder => self.grant.areas.show(&resolved.path),
            Some((top, Area::Given(_))) => top != resolved.path && !is_extra,
            _ => false,
        }
    }
}

pub fn resolve(tree: &Resolver, absolute: &Path, last: Last) -> Resolved {
    tree.resolve(&Named::new(OURSELVES.into(), absolute, libc::AT_FDCWD), last)
}

/// Opens `path` only if it still has no link in it, and so is the place that was judged.
pub fn open_exactly(
    tree: &Resolver,
    path: &Path,
    flags: OFlags,
    mode: Mode,
) -> Result<OwnedFd, Errno> {
    let exactly = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
    rustix::fs::openat2(tree.root(), path, flags | OFlags::CLOEXEC, mode, exactly)
}

pub fn open_parent<'a>(tree: &Resolver, path: &'a Path) -> Result<(OwnedFd, &'a OsStr), Errno> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::BUSY)?;
    Ok((open_exactly(tree, folder, OFlags::PATH | OFlags::DIRECTORY, Mode::empty())?, name))
}

fn is_nameless(resolved: &Resolved) -> bool {
    let is_deleted = |it: &Found| {
        it.status.st_nlink == 0
            && resolved.path.as_os_str().as_encoded_bytes().ends_with(b" (deleted)")
    };
    resolved.path.is_relative() || resolved.found.as_ref().is_ok_and(is_deleted)
}
