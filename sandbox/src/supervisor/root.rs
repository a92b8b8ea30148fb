//! Builds the sandbox's file system, and moves into it.
//!
//! Planted files are written to a tmpfs first. Each visible host folder is then mounted as an
//! overlay whose upper layer is that same place, so planted files cover the host's and every
//! write is thrown away. An overlay also cuts off the host's sockets, which a bind mount would not.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use agentsan_evidence::world::{HOME, Node, Planted};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};

use super::namespaces::INSIDE_ID;
use crate::error::{Step, checked};
use crate::protocol::Spec;

/// Covered only in our own mount namespace, after every source was opened.
const STAGE: &str = "/tmp";
const NEW_ROOT: &str = "/tmp/root";
const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];

pub fn build(spec: &Spec, own_files: Vec<Planted>) -> io::Result<()> {
    rustix::process::umask(Mode::from_raw_mode(0o022));
    mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        .step("make mounts private")?;
    let sources = (spec.visible.iter())
        .map(|path| open_path(path).step(format_args!("open {}", path.display())))
        .collect::<io::Result<Vec<_>>>()?;
    let own_program = open_path(&std::env::current_exe()?).step("open agentsan's own program")?;

    let size = CString::new(format!("size={},mode=755", spec.resources.disk_bytes))?;
    mount::mount("tmpfs", STAGE, "tmpfs", MountFlags::NOSUID, size.as_c_str())
        .step("mount a tmpfs")?;
    for file in base_files().iter().chain(&own_files).chain(&spec.planted) {
        plant(file).step(format_args!("create {}", file.path.display()))?;
    }
    for shared in ["/tmp", "/var/tmp", "/dev/shm"] {
        fs::set_permissions(staged(shared), fs::Permissions::from_mode(0o1777))?;
    }

    let mut layers = 0;
    for (path, source) in spec.visible.iter().zip(&sources) {
        show(&descriptor_path(source), &staged(path), &mut layers, 0)
            .step(format_args!("show {} (this needs Linux 5.12 or later)", path.display()))?;
    }
    show_file(&descriptor_path(&own_program), &staged(crate::OWN_PROGRAM))?;
    mount_kernel_folders()?;
    move_in().step("change the root")
}

fn base_files() -> Vec<Planted> {
    let folders = [HOME, "/tmp", "/var/tmp", "/run", "/proc", "/dev/shm", "/dev/pts"];
    let links = [
        ("/dev/fd", "/proc/self/fd"),
        ("/dev/stdin", "/proc/self/fd/0"),
        ("/dev/stdout", "/proc/self/fd/1"),
        ("/dev/stderr", "/proc/self/fd/2"),
        ("/dev/ptmx", "pts/ptmx"),
        ("/var/run", "../run"),
    ];
    let users = format!(
        "root:x:0:0::/root:/bin/sh\nsandbox:x:{INSIDE_ID}:{INSIDE_ID}::{HOME}:/bin/sh\n\
         nobody:x:65534:65534::/:/bin/false\n"
    );
    let groups = format!("root:x:0:\nsandbox:x:{INSIDE_ID}:\nnogroup:x:65534:\n");
    (folders.into_iter().map(|path| Planted::new(path, Node::Folder)))
        .chain(links.map(|(path, target)| Planted::new(path, Node::Link(target.into()))))
        .chain([Planted::text("/etc/passwd", users), Planted::text("/etc/group", groups)])
        .collect()
}

fn staged(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    Path::new(NEW_ROOT).join(path.strip_prefix("/").unwrap_or(path))
}

fn open_path(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

/// Reaches a file that is covered by now, by a name with no comma or colon to break mount options.
fn descriptor_path(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn create_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().unwrap_or(path);
    // Until the root changes, an absolute link leads to the host's files.
    if let Some(link) =
        parent.ancestors().find(|folder| folder.starts_with(NEW_ROOT) && folder.is_symlink())
    {
        return Err(io::Error::other(format!("{} is a link", link.display())));
    }
    fs::create_dir_all(parent)
}

fn plant(Planted { path, node }: &Planted) -> io::Result<()> {
    let path = staged(path);
    create_parent(&path)?;
    if path.is_symlink() {
        fs::remove_file(&path)?;
    }
    match node {
        Node::Folder => fs::create_dir_all(path),
        Node::Text(text) => fs::write(path, text),
        Node::Bytes(bytes) => fs::write(path, bytes),
        Node::Link(target) => symlink(target, path),
        Node::Script(text) => {
            fs::write(&path, text)?;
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
    // A remount would have to repeat the flags that the host locked; this only adds one.
    let read_only = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let path = CString::new(target.as_os_str().as_bytes())?;
    // SAFETY: the path and the attributes outlive the call, and the size is the attributes' own.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            0,
            &raw const read_only,
            size_of_val(&read_only),
        )
    })
    .map(drop)
}

fn mount_kernel_folders() -> io::Result<()> {
    for name in DEVICES {
        let device = Path::new("/dev").join(name);
        File::create(staged(&device))?;
        mount::mount_bind(&device, staged(&device)).step(format_args!("show /dev/{name}"))?;
    }
    let inert = MountFlags::NOSUID | MountFlags::NOEXEC;
    mount::mount("devpts", staged("/dev/pts"), "devpts", inert, c"newinstance,ptmxmode=0666")
        .step("mount /dev/pts")?;
    // Before the old root goes: the kernel allows a new /proc only while a whole one is in sight.
    mount::mount("proc", staged("/proc"), "proc", inert | MountFlags::NODEV, None)
        .step("mount /proc (in Docker, add `--security-opt systempaths=unconfined`)")?;
    // With namespaces of its own, a workload could mount files under names that fool the observer.
    fs::write(staged("/proc/sys/user/max_user_namespaces"), "0").step("forbid nested namespaces")
}

fn move_in() -> io::Result<()> {
    mount::mount_bind_recursive(NEW_ROOT, NEW_ROOT)?;
    std::env::set_current_dir(NEW_ROOT)?;
    // Stacks the old root on the new one, from where it can be detached with no folder left over.
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    std::env::set_current_dir("/")
}
