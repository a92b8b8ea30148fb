//! The sockets that a confined server listens on, and the making of its sockets.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentsan_sandbox::notification::Notification;
use agentsan_sandbox::parts::{checked, descriptor_path};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};

/// Of a socket's type, without its flags.
const KIND_BITS: u64 = 0xf;
const MOST_LISTENERS: usize = 4096;

/// The sockets that the server listens on, and so may connect to.
#[derive(Default)]
pub struct Listeners {
    /// The inodes of TCP sockets.
    ports: HashSet<u64>,
    /// The devices and inodes of sockets' files.
    files: HashSet<(u64, u64)>,
    abstract_names: HashSet<Vec<u8>>,
}

pub fn is_tcp(call: &Notification) -> bool {
    call.arguments[0] as i32 != libc::AF_UNIX
        && call.arguments[1] & KIND_BITS == libc::SOCK_STREAM as u64
}

/// Makes what a call of `socket` asks for. The filter lets only the usual protocol through.
pub fn make(call: &Notification) -> Result<OwnedFd, Errno> {
    let [family, kind, ..] = call.arguments;
    let flags = SocketFlags::from_bits_truncate(kind as u32) | SocketFlags::CLOEXEC;
    let kind = SocketType::from_raw((kind & KIND_BITS) as u32);
    net::socket_with(AddressFamily::from_raw(family as u16), kind, flags, None)
}

/// Through a descriptor, so that it is the very file that was judged.
pub fn connect_to_file(socket: &OwnedFd, file: &OwnedFd) -> rustix::io::Result<()> {
    net::connect(socket, &SocketAddrUnix::new(descriptor_path(file))?)
}

pub fn is_datagram(socket: &OwnedFd) -> bool {
    sockopt::socket_type(socket) == Ok(SocketType::DGRAM)
}

impl Listeners {
    /// Only this machine may connect to a server's port, whatever address it has bound.
    pub fn listen(
        &mut self,
        socket: &OwnedFd,
        backlog: i32,
        open: impl FnOnce(&Path) -> io::Result<OwnedFd>,
    ) -> io::Result<()> {
        if self.ports.len() + self.files.len() + self.abstract_names.len() >= MOST_LISTENERS {
            *self = Self::default();
        }
        match SocketAddrUnix::try_from(net::getsockname(socket)?) {
            Ok(address) => {
                self.abstract_names.extend(address.abstract_name().map(<[u8]>::to_vec));
                let path =
                    address.path_bytes().map(|it| Path::new(std::ffi::OsStr::from_bytes(it)));
                // The name may lead to someone else's socket by now, but then not to one that waits.
                let file = path.and_then(|it| open(it).ok()).filter(|it| !is_served(it));
                self.files.extend(file.as_ref().and_then(identity));
            }
            Err(_) => {
                let inode = rustix::fs::fstat(socket)?.st_ino;
                if !self.ports.contains(&inode) {
                    keep_to_loopback(socket)?;
                    self.ports.insert(inode);
                }
            }
        }
        Ok(net::listen(socket, backlog)?)
    }

    pub fn has_file(&self, file: &OwnedFd) -> bool {
        identity(file).is_some_and(|it| self.files.contains(&it))
    }

    pub fn has_abstract(&self, name: &[u8]) -> bool {
        self.abstract_names.contains(name)
    }

    pub fn own_ports(&self) -> HashSet<u64> {
        self.ports.clone()
    }
}

/// The inodes of the host's sockets that listen on `port`.
pub fn listening_on(port: u16) -> Vec<u64> {
    let all = agentsan_sandbox::listeners::all().into_iter();
    all.filter(|(address, _)| address.port() == port).map(|(_, inode)| inode).collect()
}

fn is_served(file: &OwnedFd) -> bool {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    [SocketType::STREAM, SocketType::SEQPACKET].into_iter().any(|kind| {
        let probe = net::socket_with(AddressFamily::UNIX, kind, flags, None);
        !matches!(
            probe.and_then(|it| connect_to_file(&it, file)),
            Err(Errno::CONNREFUSED | Errno::PROTOTYPE)
        )
    })
}

/// With the time of its birth, since an inode's number is used again.
fn identity(file: &OwnedFd) -> Option<(u64, u64)> {
    let about = fs::metadata(descriptor_path(file)).ok()?;
    let born = about.created().ok().and_then(|it| it.duration_since(std::time::UNIX_EPOCH).ok());
    let (device, inode) =
        (std::os::unix::fs::MetadataExt::dev(&about), std::os::unix::fs::MetadataExt::ino(&about));
    Some((device ^ born.unwrap_or_default().as_nanos() as u64, inode))
}

/// Only a privileged process can undo it.
fn keep_to_loopback(socket: &OwnedFd) -> io::Result<()> {
    let (level, option) = (libc::SOL_SOCKET, libc::SO_BINDTODEVICE);
    // SAFETY: the kernel reads the two bytes of the name.
    checked(unsafe {
        libc::setsockopt(socket.as_raw_fd(), level, option, c"lo".as_ptr().cast(), 2)
    })
    .map(drop)
}
