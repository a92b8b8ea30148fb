//! The guest's first process: mounts the host's files under a throwaway layer, then supervises.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::chown;
use std::path::Path;
use std::time::Duration;

use rustix::io::Errno;
use rustix::mount::{self, MountFlags};
use rustix::process::{self, Resource, Rlimit};

use crate::error::{During, checked};
use crate::protocol::{Decoder, Spec};
use crate::supervisor::namespaces::POWERLESS_ID;
use crate::supervisor::root::Sources;
use crate::supervisor::{report_failure, serve};

pub const LIBRARIES: &str = "/libraries";
pub const MODULES: &str = "/modules";
pub const SPEC: &str = "/spec.json";

const CHANNEL_PORT: &str = "/dev/vport0p1";
const FILES_PORT: &str = "/dev/vport0p2";
const MODULE_IS_COMPRESSED: i32 = 4;

pub(crate) fn main() -> i32 {
    // Anywhere else, this would be mounting over a real system.
    if std::process::id() != 1 || !Path::new(SPEC).exists() {
        return 1;
    }
    let Ok((spec, channel)) = reach_host() else { return 1 };
    let ended = mount_files(&spec).and_then(|()| {
        serve(&channel, Decoder::new(), spec, |_| Sources::ready(Path::new("/root")))
    });
    let error = ended.err().unwrap_or(io::Error::other("the guest's supervisor ended"));
    report_failure(&channel, &error);
    // The host ends us once it has read that. To leave now would panic the kernel before.
    loop {
        std::thread::park();
    }
}

fn reach_host() -> io::Result<(Spec, File)> {
    let spec = serde_json::from_slice(&fs::read(SPEC)?)?;
    load_modules()?;
    // `pivot_root` refuses to leave the initramfs, so the supervisor gets another to start from.
    mount_new("tmpfs", "/stage", "mode=755")?;
    std::env::set_current_dir("/stage")?;
    mount::mount_move(".", "/")?;
    process::chroot(".")?;
    mount_new("devtmpfs", "/dev", "")?;
    mount_new("proc", "/proc", "")?;
    fs::create_dir("/tmp")?;
    let files = Rlimit { current: Some(1 << 16), maximum: Some(1 << 20) };
    process::setrlimit(Resource::Nofile, files)?;
    Ok((spec, open_port(CHANNEL_PORT)?))
}

/// Which needs which differs between kernels, so those that fail are tried again.
fn load_modules() -> io::Result<()> {
    let mut waiting: Vec<_> = fs::read_dir(MODULES)?.flatten().map(|entry| entry.path()).collect();
    waiting.sort();
    for _ in 0..waiting.len() {
        waiting.retain(|path| {
            let is_plain = path.extension().is_some_and(|ending| ending == "ko");
            let flags = if is_plain { 0 } else { MODULE_IS_COMPRESSED };
            File::open(path).is_ok_and(|it| rustix::system::finit_module(it, c"", flags).is_err())
        });
    }
    if waiting.is_empty() { Ok(()) } else { Err(Errno::NODEV.into()) }
}

/// A port appears once the driver has heard of it. The host knows how long to wait.
fn open_port(path: &str) -> io::Result<File> {
    loop {
        match File::options().read(true).write(true).open(path) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENXIO)) => {
                std::thread::sleep(Duration::from_millis(5));
            }
            opened => return opened,
        }
    }
}

fn mount_new(kind: &str, target: &str, options: &str) -> io::Result<()> {
    fs::create_dir_all(target)?;
    mount::mount(kind, target, kind, MountFlags::NOSUID, CString::new(options)?.as_c_str())
        .during(format_args!("mount {kind} in the guest"))
}

/// As the real root, since before Linux 6.6 no other can keep an overlay's marks on a tmpfs.
fn mount_files(spec: &Spec) -> io::Result<()> {
    let kernel =
        File::options().read(true).write(true).open("/dev/fuse").during("open /dev/fuse")?;
    let descriptor = kernel.as_raw_fd();
    let options = "rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions";
    mount_new("fuse", "/files", &format!("fd={descriptor},{options}"))?;
    let host = open_port(FILES_PORT)?;
    // SAFETY: this process has one thread, so the child may do anything.
    if checked(unsafe { libc::fork() })? == 0 {
        std::process::exit(relay(&kernel, &host).is_err().into());
    }
    mount_new("tmpfs", "/layer", &format!("size={}", spec.resources.disk_bytes))?;
    fs::create_dir("/layer/work")?;
    fs::create_dir("/layer/upper")?;
    chown("/layer/upper", Some(POWERLESS_ID), Some(POWERLESS_ID))?;
    mount_new("overlay", "/root", "lowerdir=/files,upperdir=/layer/upper,workdir=/layer/work")
}

/// One request at a time, so that the host reads each whole, as it would from a kernel.
fn relay(mut kernel: &File, mut host: &File) -> io::Result<()> {
    /// `FORGET`, `INTERRUPT` and `BATCH_FORGET`.
    const UNANSWERED: [u8; 3] = [2, 36, 42];
    let mut request = vec![0; 16 << 10];
    loop {
        let length = kernel.read(&mut request)?;
        if UNANSWERED.contains(&request[4]) {
            continue;
        }
        host.write_all(&request[..length])?;
        let mut length = [0; 4];
        host.read_exact(&mut length)?;
        let mut reply = length.to_vec();
        host.take(u64::from(u32::from_le_bytes(length)) - 4).read_to_end(&mut reply)?;
        match kernel.write(&reply) {
            // Whoever asked was killed meanwhile.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            outcome => drop(outcome?),
        }
    }
}
