//! Builds a confined server's file system from mounts of the host's, and adds to it later.

use std::fs::{self, File};
use std::io;
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agentsan_sandbox::parts::{
    DEVICE_LINKS, During, RESOLVER_ADDRESS, descriptor_path, make_working_folder_root, open_path,
    restrict_mounts,
};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags,
};
use rustix::thread::{self, LinkNameSpaceType, UnshareFlags};

use super::beneath::{
    PLACEHOLDER_FILE, link_beneath, make_folder, make_folders, make_parent, write_beneath,
};
use super::channel::{Change, Source, mounts_in};
use super::rights::DEVICES;
use crate::grant::Grant;

const INERT: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;

pub struct Mounts {
    /// A mount namespace that keeps the host's files, for this process alone.
    outside: File,
    inside: File,
    pub root: OwnedFd,
}

impl Mounts {
    /// An empty root with its `/proc`. It fails on a machine that can't have this tier.
    pub fn begin() -> io::Result<Self> {
        mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        // With namespaces of its own, a server could mount files under other names.
        fs::write("/proc/sys/user/max_user_namespaces", "0")?;
        let outside = File::open("/proc/self/ns/mnt")?;
        // SAFETY: this shares no table of descriptors with another thread.
        unsafe { thread::unshare_unsafe(UnshareFlags::NEWNS) }?;
        let root = new_mount("tmpfs", &[("mode", "1755"), ("size", "256m")])?;
        let mounts = Self { outside, inside: File::open("/proc/self/ns/mnt")?, root };
        attach(&mounts.root, &open_path(Path::new("/sys"))?)?;
        // Root's own id is enough to change the kernel's settings there.
        let processes = new_mount("proc", &[])?;
        restrict_mounts(&processes, MOUNT_ATTR_RDONLY | INERT)?;
        mounts.place(&processes, Path::new("/proc"))?;
        Ok(mounts)
    }

    pub fn fill(&self, grant: &Grant) -> io::Result<()> {
        let devices = DEVICES.map(|name| Path::new("/dev").join(name));
        let sources = self.in_outside(|| devices.each_ref().map(|it| of_host(it, 0)))?;
        for (source, path) in sources.into_iter().zip(&devices) {
            self.place(&source?, path)?;
        }
        self.place(&new_mount("devpts", &[("ptmxmode", "0666")])?, Path::new("/dev/pts"))?;
        // A container may have none, and programs do without.
        let _ = self.apply(&[Change::Mount("/sys".into(), Source::ReadOnly)]);
        let own = DEVICE_LINKS.map(|(link, target)| (link.into(), target.into()));
        let links = own.into_iter().chain(grant.links.clone());
        let links = links.map(|(link, target)| Change::Link(link, target));
        self.apply(&Vec::from_iter(mounts_in(grant, Path::new("/")).chain(links)))?;
        if !grant.areas.show(&grant.folder) {
            make_folders(&self.root, &grant.folder).during("make the working folder")?;
        }
        self.replace_settings(grant)?;
        rustix::process::fchdir(&self.root)?;
        make_working_folder_root()
    }

    pub fn apply(&self, changes: &[Change]) -> io::Result<()> {
        let open = |change: &Change| match change {
            Change::Mount(path, source) => Some(source.open(path)),
            _ => None,
        };
        let sources = self.in_outside(|| Vec::from_iter(changes.iter().map(open)))?;
        for (change, source) in changes.iter().zip(sources) {
            match (change, source) {
                (Change::Mount(path, _), Some(source)) => {
                    match source.and_then(|source| self.place(&source, path)) {
                        // It is not there yet, has gone meanwhile, or is closed to the user too.
                        Err(cause) if matches!(cause.kind(), NotFound | PermissionDenied) => {}
                        placed => placed.during(format_args!("show {}", path.display()))?,
                    }
                }
                (Change::Link(link, target), _) => link_beneath(&self.root, link, target)?,
                // Only after `fill`. It may have gone with the mount around it.
                (Change::Unmount(path), _) => {
                    let _ = mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
                    if fs::symlink_metadata(path)
                        .is_ok_and(|it| it.is_file() && it.mode() & 0o777 == 0)
                    {
                        let _ = fs::remove_file(path);
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Every name goes to the monitor's resolver, which asks the host's.
    fn replace_settings(&self, grant: &Grant) -> io::Result<()> {
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let mut files = vec![
            ("resolv.conf", format!("nameserver {}\noptions edns0\n", RESOLVER_ADDRESS)),
            ("hosts", format!("127.0.0.1 localhost {name}\n::1 localhost\n")),
            ("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".to_owned()),
        ];
        // A directory service knows this user, and is out of reach.
        let (users, id) =
            (fs::read_to_string("/etc/passwd").unwrap_or_default(), rustix::process::geteuid());
        if !users.lines().any(|line| line.split(':').nth(2) == Some(&id.as_raw().to_string())) {
            let (user, group) =
                (std::env::var("USER").unwrap_or("user".into()), rustix::process::getegid());
            let entry = format!(
                "{user}:x:{}:{}::{}:/bin/sh\n",
                id.as_raw(),
                group.as_raw(),
                grant.home.path.display()
            );
            files.push(("passwd", users + &entry));
        }
        let folder = make_folders(&self.root, Path::new("/etc"))?;
        for (name, text) in files {
            let copy = Path::new("/.sandbox").join(name);
            write_beneath(&self.root, &copy, text.as_bytes())?;
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            if let Ok(target) = rustix::fs::openat(&folder, name, flags, Mode::empty()) {
                let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
                let source = mount::open_tree(&self.root, Path::new(".sandbox").join(name), flags)?;
                attach(&source, &target).during(format_args!("replace /etc/{name}"))?;
            }
        }
        Ok(())
    }

    fn in_outside<T>(&self, work: impl FnOnce() -> T) -> io::Result<T> {
        let enter = |space: &File| {
            thread::move_into_link_name_space(space.as_fd(), Some(LinkNameSpaceType::Mount))
        };
        enter(&self.outside)?;
        let outcome = work();
        enter(&self.inside).map(|()| outcome).map_err(Into::into)
    }

    fn place(&self, source: &OwnedFd, path: &Path) -> io::Result<()> {
        let is_folder = FileType::from_raw_mode(rustix::fs::fstat(source)?.st_mode).is_dir();
        let (folder, name) = make_parent(&self.root, path)?;
        if is_folder {
            return attach(source, &make_folder(&folder, name)?);
        }
        // It fails if there is one already.
        let _ = rustix::fs::mknodat(&folder, name, FileType::RegularFile, PLACEHOLDER_FILE, 0);
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        attach(source, &rustix::fs::openat(&folder, name, flags, Mode::empty())?)
    }
}

impl Source {
    /// Call it outside.
    fn open(&self, path: &Path) -> io::Result<OwnedFd> {
        let read_only = || of_host(path, MOUNT_ATTR_RDONLY | INERT);
        match self {
            Self::ReadOnly => read_only(),
            Self::Writable(source) => of_host(source, INERT),
            // Not every file system can hold a layer.
            Self::Layered(layer) => layered(path, layer).or_else(|_| read_only()),
            Self::Empty => new_mount("tmpfs", &[("mode", "1777")]),
        }
    }
}

/// `path` had no link in it when it was granted, and must have none now.
fn of_host(path: &Path, restrictions: u64) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let file = rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_EMPTY_PATH
        | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(file, "", flags)?;
    restrict_mounts(&tree, restrictions)?;
    Ok(tree)
}

fn new_mount(kind: &str, options: &[(&str, &str)]) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        match *value {
            "" => mount::fsconfig_set_flag(&context, *key)?,
            _ => mount::fsconfig_set_string(&context, *key, *value)?,
        }
    }
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NOSUID)?)
}

fn layered(package: &Path, layer: &Path) -> io::Result<OwnedFd> {
    let folders = [package.to_owned(), layer.join("files"), layer.join("work")];
    folders[1..].iter().try_for_each(fs::create_dir_all)?;
    let opened = folders.iter().map(|it| open_path(it)).collect::<io::Result<Vec<_>>>()?;
    let names: Vec<_> = opened.iter().map(|it| descriptor_path(it).display().to_string()).collect();
    let layers = [("lowerdir", &*names[0]), ("upperdir", &names[1]), ("workdir", &names[2])];
    new_mount("overlay", &[&layers[..], &[("userxattr", "")]].concat())
}

fn attach(source: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(source, "", target, "", flags)?)
}
