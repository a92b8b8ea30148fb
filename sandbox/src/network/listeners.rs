//! The TCP sockets that listen in this process's network namespace.

use std::fs;
use std::net::{IpAddr, SocketAddr};

const LISTEN: &str = "0A";

/// Each with its inode.
pub fn all() -> Vec<(SocketAddr, u64)> {
    let read = |name: &str| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default();
    // Even an empty table takes milliseconds to read: the kernel walks every namespace's sockets.
    let tables = [("tcp", "sockstat", "TCP: inuse 0 "), ("tcp6", "sockstat6", "TCP6: inuse 0\n")]
        .map(|(table, counts, none)| (!read(counts).contains(none)).then(|| read(table)));
    let listener = |row: &str| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, _, _, _, _, _, inode, ..] => address(local).zip(inode.parse().ok()),
        _ => None,
    };
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(listener).collect()
}

/// The kernel prints each four bytes of an address as a number of this machine's.
fn address(text: &str) -> Option<SocketAddr> {
    let (ip, port) = text.split_once(':')?;
    let word = |at| u32::from_str_radix(ip.get(at..at + 8)?, 16).ok().map(u32::to_ne_bytes);
    let bytes = (0..ip.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let long = || <[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from);
    let ip = <[u8; 4]>::try_from(&bytes[..]).map(IpAddr::from).or_else(|_| long()).ok()?;
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}
