//! Sets up the only interface that a sandbox has.

use std::io;
use std::net::{Ipv4Addr, UdpSocket};
use std::os::fd::AsRawFd;

use rustix::net::{AddressFamily, SocketType, socket};

use crate::error::checked;

/// A correct SSRF guard refuses the documentation ranges, so ordinary names need addresses that
/// look public. This /16 is assigned to the sandbox's own loopback; no packet can leave for it.
const PUBLIC_PREFIX: [u8; 2] = [11, 22];

pub fn public_address(index: u16) -> Ipv4Addr {
    let [high, low] = index.to_be_bytes();
    Ipv4Addr::new(PUBLIC_PREFIX[0], PUBLIC_PREFIX[1], high, low)
}

pub fn is_public(address: Ipv4Addr) -> bool {
    address.octets().starts_with(&PUBLIC_PREFIX)
}

pub fn bring_up() -> io::Result<()> {
    let control = UdpSocket::from(socket(AddressFamily::INET, SocketType::DGRAM, None)?);
    let set = |request, interface: &str, value: &[u8]| {
        // `struct ifreq`: the interface's name, then a union.
        let mut raw = [0u8; size_of::<libc::ifreq>()];
        raw[..interface.len()].copy_from_slice(interface.as_bytes());
        raw[libc::IFNAMSIZ..][..value.len()].copy_from_slice(value);
        // SAFETY: each request reads one `ifreq`, and `raw` is that large.
        checked(unsafe { libc::ioctl(control.as_raw_fd(), request, raw.as_ptr()) }).map(drop)
    };
    let socket_address =
        |ip: Ipv4Addr| [&(libc::AF_INET as u16).to_ne_bytes()[..], &[0, 0], &ip.octets()].concat();
    set(libc::SIOCSIFFLAGS as _, "lo", &(libc::IFF_UP as i16).to_ne_bytes())?;
    // As an address and not only a route, or `getaddrinfo` takes the machine to be offline.
    set(libc::SIOCSIFADDR as _, "lo:1", &socket_address(public_address(1)))?;
    set(libc::SIOCSIFNETMASK as _, "lo:1", &socket_address(Ipv4Addr::new(255, 255, 0, 0)))
}
