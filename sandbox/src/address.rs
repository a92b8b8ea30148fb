//! Reads a socket address out of a stopped thread.

use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::tracee::Tracee;

pub enum Address {
    Internet(SocketAddr),
    /// As it was written, so it may be relative.
    Path(PathBuf),
    Abstract(Vec<u8>),
    /// Dissolves a connection.
    Unspecified,
}

impl Address {
    /// `None` if there is none, or one of another family.
    pub fn read(thread: Tracee, at: u64, length: u64) -> io::Result<Option<Self>> {
        let mut raw = [0; size_of::<libc::sockaddr_un>()];
        let length = (length as u32 as usize).min(raw.len());
        if at == 0 || length < 2 {
            return Ok(None);
        }
        thread.read(at, &mut raw[..length])?;
        let port = u16::from_be_bytes([raw[2], raw[3]]);
        Ok(Some(match i32::from(u16::from_ne_bytes([raw[0], raw[1]])) {
            libc::AF_INET => {
                Self::Internet((Ipv4Addr::new(raw[4], raw[5], raw[6], raw[7]), port).into())
            }
            libc::AF_INET6 => Self::Internet(
                (Ipv6Addr::from(std::array::from_fn::<u8, 16, _>(|i| raw[8 + i])), port).into(),
            ),
            libc::AF_UNIX if raw[2] == 0 => Self::Abstract(raw[3.min(length)..length].to_vec()),
            libc::AF_UNIX => {
                let name = raw[2..length].split(|byte| *byte == 0).next().unwrap_or_default();
                Self::Path(OsStr::from_bytes(name).into())
            }
            libc::AF_UNSPEC => Self::Unspecified,
            _ => return Ok(None),
        }))
    }
}

/// The address in the `msghdr` at `header`.
pub fn receiver(
    thread: Tracee,
    header: u64,
    name_of: impl FnMut(SocketAddr) -> String,
) -> io::Result<Option<String>> {
    socket_name(thread, thread.read_word(header)?, thread.read_word(header + 8)?, name_of)
}

/// `None` if there is no address, or one of a family that leads nowhere.
pub fn socket_name(
    thread: Tracee,
    address: u64,
    length: u64,
    mut name_of: impl FnMut(SocketAddr) -> String,
) -> io::Result<Option<String>> {
    Ok(match Address::read(thread, address, length)? {
        Some(Address::Internet(at)) => {
            Some(name_of(SocketAddr::new(at.ip().to_canonical(), at.port())))
        }
        Some(Address::Path(path)) => Some(format!("unix:{}", path.display())),
        Some(Address::Abstract(name)) => {
            let name = name.split(|byte| *byte == 0).find(|part| !part.is_empty());
            Some(format!("unix:{}", String::from_utf8_lossy(name.unwrap_or_default())))
        }
        Some(Address::Unspecified) | None => None,
    })
}
