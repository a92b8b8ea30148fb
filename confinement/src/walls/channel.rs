//! What the monitor and the helper tell each other.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::grant::Grant;
use crate::grant::areas::Area;

/// A step in building the server's file system, or in adding to it.
#[derive(Debug, Serialize, Deserialize)]
pub enum Change {
    Mount(PathBuf, Source),
    Unmount(PathBuf),
    Link(PathBuf, PathBuf),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Source {
    ReadOnly,
    /// This path of the host's. Landlock still decides, but `access` must not say that it is read-only.
    Writable(PathBuf),
    /// The same place of the host's, with its writes in this folder.
    Layered(PathBuf),
    Empty,
}

/// The mounts of the areas at or below `folder`, outer ones first.
pub fn mounts_in<'a>(grant: &'a Grant, folder: &'a Path) -> impl Iterator<Item = Change> {
    let areas = grant.areas.0.iter().filter(move |(top, _)| top.starts_with(folder));
    areas.filter_map(|(top, area)| {
        let source = match area {
            Area::Given(share) if share.writes => Source::Writable(top.clone()),
            Area::Seen => Source::Writable(top.clone()),
            Area::Install | Area::Given(_) => Source::ReadOnly,
            Area::Private | Area::Cache => Source::Writable(grant.stored(top)?),
            Area::Layered(layer) => Source::Layered(layer.clone()),
            Area::Scratch => Source::Empty,
            Area::Closed => return None,
        };
        Some(Change::Mount(top.clone(), source))
    })
}

pub fn send(mut channel: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let bytes = serde_json::to_vec(message)?;
    channel.write_all(&[&bytes.len().to_ne_bytes()[..], &bytes].concat())
}

pub fn receive<T: DeserializeOwned>(mut channel: &UnixStream) -> io::Result<T> {
    let mut length = [0; size_of::<usize>()];
    channel.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_ne_bytes(length)];
    channel.read_exact(&mut bytes)?;
    Ok(serde_json::from_slice(&bytes)?)
}

/// The seccomp listener, and with namespaces the resolver's socket and the new root.
pub fn hand_over(channel: &UnixStream, files: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(files));
    sendmsg(channel, &[IoSlice::new(&[1])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Nothing, if the helper has failed.
pub fn take_over(channel: &UnixStream) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        recvmsg(channel, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    Ok(match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(files)) => files.collect(),
        _ => Vec::new(),
    })
}
