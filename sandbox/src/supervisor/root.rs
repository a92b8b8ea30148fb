//! Builds the sandbox's file system, and moves into it.
//!
//! Planted files are written to a tmpfs first. Each visible host folder is then mounted as an
//! overlay whose upper layer is that same place, so planted files cover the host's and every
//! write is thrown away. An overlay also cuts off the host's sockets, which a bind mount would not.
//! An image is the lower layer of the root itself, and files are planted through that overlay.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use agentsan_evidence::world::{HOME, Node, Planted};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};

use super::namespaces::INSIDE_ID;
use crate::error::{During, checked};
use crate::protocol::Spec;

/// Covered only in our own mount namespace, after every source was opened.
const STAGE: &str = "/tmp";
const NEW_ROOT: &str = "/tmp/root";
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
pub const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

/// What the file system is made from, opened while the host's is still in sight.
pub struct Sources {
    visible: Vec<(PathBuf, OwnedFd)>,
    /// By target, outer ones first.
    mounts: Vec<(PathBuf, OwnedFd)>,
    base: Base,
}

enum Base {
    Empty,
    Image(OwnedFd),
    /// Holds all that is to be shown, under a throwaway layer of its own.
    Ready(OwnedFd),
}

impl Sources {
    pub fn open(spec: &Spec) -> io::Result<Self> {
        let open = |path: &Path| open_path(path).during(format_args!("open {}", path.display()));
        let mut visible = (spec.visible.iter())
            .map(|path| Ok((path.clone(), open(path)?)))
            .collect::<io::Result<Vec<_>>>()?;
        visible.push((crate::layout::OWN_PROGRAM.into(), open(&std::env::current_exe()?)?));
        let mut mounts = (spec.mounts.iter())
            .map(|mount| Ok((mount.target.clone(), open(&mount.source)?)))
            .collect::<io::Result<Vec<_>>>()?;
        let mut base = Base::Empty;
        if let Some(image) = &spec.image {
            base = Base::Image(open(&image.folder)?);
            // The root is an overlay then, and so can't be the upper layer of another.
            mounts.append(&mut visible);
            for mount in std::mem::take(&mut mounts) {
                mounts.extend(opened_up(mount, image.user)?);
            }
        }
        mounts.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(Self { visible, mounts, base })
    }

    pub fn ready(root: &Path) -> io::Result<Self> {
        Ok(Self { visible: Vec::new(), mounts: Vec::new(), base: Base::Ready(open_path(root)?) })
    }
}

/// An image's sandbox has no power over the host root's files, so a folder that is closed to
/// others, as a temporary one is, could not be looked into later. What it holds is shown instead.
fn opened_up(mount: (PathBuf, OwnedFd), user: u32) -> io::Result<Vec<(PathBuf, OwnedFd)>> {
    let source = descriptor_path(&mount.1);
    let about = source.metadata()?;
    if !about.is_dir() || about.uid() == user || about.mode() & 0o005 == 0o005 {
        return Ok(vec![mount]);
    }
    (fs::read_dir(&source)?.flatten())
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_file()))
        .map(|entry| Ok((mount.0.join(entry.file_name()), open_path(&entry.path())?)))
        .collect()
}

pub fn build(spec: &Spec, sources: Sources, own_files: Vec<Planted>) -> io::Result<()> {
    assemble(spec, sources, own_files)?;
    mount_kernel_folders()?;
    // With namespaces of its own, a workload could mount files under names that fool the observer.
    fs::write(inside("/proc/sys/user/max_user_namespaces")?, "0")
        .during("forbid nested namespaces")?;
    move_in()
}

/// Makes all of the new root but the kernel's folders.
pub fn assemble(spec: &Spec, sources: Sources, own_files: Vec<Planted>) -> io::Result<()> {
    rustix::process::umask(Mode::from_raw_mode(0o022));
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .during("make mounts private")?;
    let size = CString::new(format!("size={},mode=755", spec.resources.disk_bytes))?;
    mount::mount("tmpfs", STAGE, "tmpfs", MountFlags::NOSUID, size.as_c_str())
        .during("mount a tmpfs")?;
    fs::create_dir(NEW_ROOT)?;
    let mut layers = 0;
    match &sources.base {
        Base::Empty => {}
        Base::Image(image) => overlay(&descriptor_path(image), Path::new(NEW_ROOT), &mut layers)
            .during("mount the image (this needs Linux 5.12 or later)")?,
        Base::Ready(root) => mount::mount_bind(descriptor_path(root), NEW_ROOT)?,
    }

    // Each mount is put together apart, with the files that are planted in it.
    let apart = |index: usize| PathBuf::from(format!("{STAGE}/mount-{index}"));
    let plant_among = |mounts: &[(PathBuf, OwnedFd)], path: &Path, node: &Node| {
        let holder = (mounts.iter().enumerate().rev())
            .find_map(|(index, (target, _))| Some((index, path.strip_prefix(target).ok()?)));
        let at = match holder {
            Some((index, within)) => Ok(apart(index).join(within).components().collect()),
            None if *node == Node::Folder => inside(path),
            None => entry_inside(path),
        };
        at.and_then(|at| plant(&at, node)).during(format_args!("create {}", path.display()))
    };
    for file in base_files(spec).iter().chain(&own_files).chain(&spec.planted) {
        plant_among(&sources.mounts, &file.path, &file.node)?;
    }
    for (index, (target, source)) in sources.mounts.iter().enumerate() {
        let is_folder = descriptor_path(source).is_dir() && !apart(index).is_file();
        let point = if is_folder { Node::Folder } else { Node::Bytes(Vec::new()) };
        plant_among(&sources.mounts[..index], target, &point)?;
    }
    for shared in ["/tmp", "/var/tmp", "/dev/shm"] {
        fs::set_permissions(inside(shared)?, fs::Permissions::from_mode(0o1777))?;
    }

    let failed = |path: &Path| format!("show {} (this needs Linux 5.12 or later)", path.display());
    for (path, source) in &sources.visible {
        show(&descriptor_path(source), &entry_inside(path)?, &mut layers, 0)
            .during(failed(path))?;
    }
    for (index, (target, source)) in sources.mounts.iter().enumerate() {
        show(&descriptor_path(source), &apart(index), &mut layers, 0)
            .and_then(|()| Ok(mount::mount_bind_recursive(apart(index), inside(target)?)?))
            .during(failed(target))?;
    }
    Ok(())
}

fn base_files(spec: &Spec) -> Vec<Planted> {
    let folders = ["/tmp", "/var/tmp", "/run", "/proc", "/dev/shm", "/dev/pts"];
    let mut files: Vec<_> = (folders.into_iter().map(|path| Planted::new(path, Node::Folder)))
        .chain(DEVICE_LINKS.map(|(path, target)| Planted::new(path, Node::Link(target.into()))))
        .collect();
    if spec.image.is_none() {
        let users = format!(
            "root:x:0:0::/root:/bin/sh\nsandbox:x:{INSIDE_ID}:{INSIDE_ID}::{HOME}:/bin/sh\n\
             nobody:x:65534:65534::/:/bin/false\n"
        );
        let groups = format!("root:x:0:\nsandbox:x:{INSIDE_ID}:\nnogroup:x:65534:\n");
        files.extend([
            Planted::new(HOME, Node::Folder),
            Planted::new("/var/run", Node::Link("../run".into())),
            Planted::text("/etc/passwd", users),
            Planted::text("/etc/group", groups),
        ]);
    }
    files
}

/// Where a path of the new root is now. Until the root changes, an absolute link that the kernel
/// followed would lead to the host's files.
pub fn inside(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    resolve_in(Path::new(NEW_ROOT), path.as_ref())
}

/// The same, but a link at the end is not followed.
fn entry_inside(path: &Path) -> io::Result<PathBuf> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    Ok(inside(folder)?.join(name))
}

/// Where `path` leads if `root` is taken for `/`. It need not exist, and nothing may be changing
/// the tree meanwhile.
pub fn resolve_in(root: &Path, path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: u32 = 40;
    let (mut at, mut left, mut links) = (root.to_owned(), path.to_owned(), 0);
    loop {
        let mut components = left.components();
        let Some(next) = components.next() else { return Ok(at) };
        let mut rest = components.as_path().to_owned();
        match next {
            Component::RootDir => root.clone_into(&mut at),
            Component::ParentDir if at != root => drop(at.pop()),
            Component::Normal(name) => match fs::read_link(at.join(name)) {
                Ok(_) if links == MOST_LINKS => return Err(Errno::LOOP.into()),
                Ok(target) => (rest, links) = (target.join(rest), links + 1),
                Err(_) => at.push(name),
            },
            _ => {}
        }
        left = rest;
    }
}

pub fn open_path(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

/// Reaches a file that is covered by now, by a name with no comma or colon to break mount options.
pub fn descriptor_path(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn create_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().unwrap_or(path);
    // Until the root changes, an absolute link leads to the host's files.
    if let Some(link) =
        parent.ancestors().find(|folder| folder.starts_with(STAGE) && folder.is_symlink())
    {
        return Err(io::Error::other(format!("{} is a link", link.display())));
    }
    fs::create_dir_all(parent)
}

fn plant(path: &Path, node: &Node) -> io::Result<()> {
    create_parent(path)?;
    // An image may have anything there, a pipe included.
    if path.symlink_metadata().is_ok_and(|there| !there.is_dir()) {
        fs::remove_file(path)?;
    }
    match node {
        Node::Folder => fs::create_dir_all(path),
        Node::Text(text) => fs::write(path, text),
        Node::Bytes(bytes) => fs::write(path, bytes),
        Node::Link(target) => symlink(target, path),
        Node::Script(text) => {
            fs::write(path, text)?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o755))
        }
    }
}

fn show(source: &Path, target: &Path, layers: &mut u32, depth: u32) -> io::Result<()> {
    const MOST_DEPTH: u32 = 6;
    if target.symlink_metadata().is_ok_and(|planted| !planted.is_dir()) {
        return Ok(());
    }
    create_parent(target)?;
    if source.is_file() {
        return show_file(source, target);
    }
    if !source.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(target)?;
    match overlay(source, target, layers) {
        // The kernel refuses a lower layer with mounts below it, as /etc has in a container.
        Err(error)
            if error.raw_os_error() == Some(Errno::INVAL.raw_os_error()) && depth < MOST_DEPTH => {}
        outcome => return outcome,
    }
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let target = target.join(entry.file_name());
        if !entry.file_type()?.is_symlink() {
            show(&entry.path(), &target, layers, depth + 1)?;
        } else if target.symlink_metadata().is_err() {
            symlink(fs::read_link(entry.path())?, target)?;
        }
    }
    Ok(())
}

fn overlay(source: &Path, target: &Path, layers: &mut u32) -> io::Result<()> {
    *layers += 1;
    let work = format!("{STAGE}/work-{layers}");
    fs::create_dir(&work)?;
    let (lower, upper) = (open_path(source)?, open_path(target)?);
    let options = CString::new(format!(
        "lowerdir={},upperdir={},workdir={work},userxattr",
        descriptor_path(&lower).display(),
        descriptor_path(&upper).display()
    ))?;
    Ok(mount::mount("overlay", target, "overlay", MountFlags::NOSUID, options.as_c_str())?)
}

fn show_file(source: &Path, target: &Path) -> io::Result<()> {
    create_parent(target)?;
    File::create(target)?;
    mount::mount_bind(source, target)?;
    restrict_mounts(open_path(target)?, libc::MOUNT_ATTR_RDONLY)
}

/// Adds `flags` to a mount and those below it. A remount would have to repeat the flags that the
/// host locked.
pub fn restrict_mounts(top: impl AsFd, flags: u64) -> io::Result<()> {
    let attributes =
        libc::mount_attr { attr_set: flags, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: the path and the attributes outlive the call, and the size is the attributes' own.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            top.as_fd().as_raw_fd(),
            c"".as_ptr(),
            libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })
    .map(drop)
}

pub fn mount_kernel_folders() -> io::Result<()> {
    for name in DEVICES {
        let device = Path::new("/dev").join(name);
        let target = entry_inside(&device)?;
        plant(&target, &Node::Bytes(Vec::new()))?;
        mount::mount_bind(&device, target).during(format_args!("show /dev/{name}"))?;
    }
    let inert = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount::mount("devpts", inside("/dev/pts")?, "devpts", inert, c"newinstance,ptmxmode=0666")
        .during("mount /dev/pts")?;
    // Before the old root goes: the kernel allows a new /proc only while a whole one is in sight.
    mount::mount("proc", inside("/proc")?, "proc", inert | MountFlags::NODEV, None)
        .during("mount /proc (in Docker, add `--security-opt systempaths=unconfined`)")
}

pub fn move_in() -> io::Result<()> {
    mount::mount_bind_recursive(NEW_ROOT, NEW_ROOT)?;
    std::env::set_current_dir(NEW_ROOT)?;
    make_working_folder_root()
}

/// It must be the top of a mount.
pub fn make_working_folder_root() -> io::Result<()> {
    // Stacks the old root on the new one, from where it can be detached with no folder left over.
    rustix::process::pivot_root(".", ".").during("change the root")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_link_leads_out_of_a_root() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        symlink("/usr/lib", root.join("absolute")).unwrap();
        symlink("../../../absolute", root.join("climbing")).unwrap();
        symlink("circle", root.join("circle")).unwrap();
        let resolve = |path: &str| resolve_in(root, Path::new(path));
        assert_eq!(resolve("/absolute/a").unwrap(), root.join("usr/lib/a"));
        assert_eq!(resolve("/../climbing/../b").unwrap(), root.join("usr/b"));
        assert!(resolve("/circle").is_err());
    }
}
