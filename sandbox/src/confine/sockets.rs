//! Makes a confined server's sockets and connections for it.
//!
//! Its TCP sockets are the host's, so nothing is relayed. We connect them ourselves, from our own
//! copy of the address: the server could change its copy after we had judged it.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};

use super::tier::Tier;
use crate::error::checked;
use crate::notification::{Answer, Notification};
use crate::supervisor::root::descriptor_path;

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

/// `socket` and `socketpair` have only numbers for arguments, which can't change under us.
pub fn create(call: &Notification, tier: Tier) -> Option<Answer> {
    let [family, flags, protocol, ..] = call.arguments.map(|it| it as i32);
    let (kind, is_internet) = (flags & 0xf, matches!(family, libc::AF_INET | libc::AF_INET6));
    Some(match (family, kind, protocol) {
        // It could send to any socket's file, with no `connect`.
        (libc::AF_UNIX, libc::SOCK_DGRAM | libc::SOCK_RAW, _) => Answer::Fail(Errno::AFNOSUPPORT),
        (libc::AF_UNIX, ..) | (libc::AF_NETLINK, _, libc::NETLINK_ROUTE) => Answer::Proceed,
        (_, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP) if is_internet => Answer::Proceed,
        (_, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) if is_internet => {
            if tier == Tier::Landlock || call.number == libc::SYS_socketpair {
                return Some(Answer::Proceed);
            }
            let own_flags =
                SocketFlags::from_bits_truncate(flags as u32 & libc::SOCK_NONBLOCK as u32)
                    | SocketFlags::CLOEXEC;
            let socket = net::socket_with(
                AddressFamily::from_raw(family as u16),
                SocketType::STREAM,
                own_flags,
                None,
            );
            let closes_on_exec = flags & libc::SOCK_CLOEXEC != 0;
            let given = socket
                .map_err(Into::into)
                .and_then(|it| call.answer_with(it.as_fd(), closes_on_exec));
            return given.err().map(failure);
        }
        _ if is_internet => Answer::Fail(Errno::PROTONOSUPPORT),
        _ => Answer::Fail(Errno::AFNOSUPPORT),
    })
}

pub fn failure(cause: io::Error) -> Answer {
    Answer::Fail(Errno::from_io_error(&cause).unwrap_or(Errno::ACCESS))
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
    const LISTEN: &str = "0A";
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|it| fs::read_to_string(it).unwrap_or_default());
    let (ending, rows) = (format!(":{port:04X}"), tables.iter().flat_map(|table| table.lines()));
    let inode = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, _, _, _, _, _, inode, ..] if local.ends_with(&ending) => {
            inode.parse().ok()
        }
        _ => None,
    };
    rows.filter_map(inode).collect()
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
