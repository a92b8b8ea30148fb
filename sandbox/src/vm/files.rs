//! Serves the guest its files, read-only.
//!
//! The server lives in the file system that a namespace sandbox would have had, with the
//! workload's identity. So whatever a guest asks for, there is nothing else to give it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use fuser::{
    FileAttr, FileHandle, FileType, Filesystem, Generation, INodeNo, InitFlags, IoctlFlags,
    KernelConfig, LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyEntry,
    ReplyIoctl, ReplyOpen, Request, Session, SessionACL,
};
use rustix::io::Errno;

use crate::lock::lock;
use crate::protocol::{Decoder, Report, Spec, encode};
use crate::supervisor::namespaces::{self, Identity, POWERLESS_ID, Reach, Side};
use crate::supervisor::report_failure;
use crate::supervisor::root::{self, Sources};

/// Nothing changes during a run, so the guest may remember everything.
const VALID: Duration = Duration::from_secs(1 << 24);
const MOST_READ_BYTES: u32 = 1 << 20;

pub(crate) fn main() -> i32 {
    let Ok(channel) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else { return 1 };
    match confine(&channel) {
        // A guest that breaks the protocol loses its files.
        Ok(Side::Inside(())) => {
            let files = Files(Mutex::new(Tree::new("/".into())));
            let session =
                Session::from_fd(files, channel.into(), SessionACL::All, Default::default());
            session.and_then(Session::run).is_err().into()
        }
        Ok(Side::Outside(code)) => code,
        Err(error) => report_failure(&channel, &error),
    }
}

fn confine(mut channel: &File) -> io::Result<Side<()>> {
    let spec: Spec = Decoder::new().wait_for(channel)?;
    match namespaces::enter(Identity::of(&spec), Reach::OwnLoopback, || Sources::open(&spec))? {
        Side::Inside(sources) => root::assemble(&spec, sources, Vec::new())?,
        Side::Outside(code) => return Ok(Side::Outside(code)),
    }
    root::move_in()?;
    namespaces::keep_only(namespaces::workload_powers())?;
    let mut frame = Vec::new();
    encode(&mut frame, &Report::Done, &[])?;
    channel.write_all(&frame).map(Side::Inside)
}

struct Tree {
    /// A node's number is its place here, from 1. Only real entries of real folders get one.
    paths: Vec<PathBuf>,
    nodes: HashMap<PathBuf, u64>,
    /// The last folder that was listed, since a listing is asked for in parts.
    listing: (u64, Vec<(OsString, FileType)>),
}

impl Tree {
    fn new(top: PathBuf) -> Self {
        Self { paths: vec![top], nodes: HashMap::new(), listing: (0, Vec::new()) }
    }

    fn look_up(&mut self, folder: u64, name: &OsStr) -> io::Result<FileAttr> {
        let name = Path::new(name).file_name().filter(|last| *last == name).ok_or(Errno::INVAL)?;
        let path = self.path_if(folder, Metadata::is_dir)?.join(name);
        path.symlink_metadata()?;
        let node = self.node(path);
        self.attributes(node)
    }

    fn attributes(&self, node: u64) -> io::Result<FileAttr> {
        let file = self.path(node)?.symlink_metadata()?;
        // In the guest root starts the supervisor, so there the workload is `nobody`.
        let owner =
            if file.uid() == rustix::process::geteuid().as_raw() { POWERLESS_ID } else { 0 };
        let time = file.modified()?;
        Ok(FileAttr {
            ino: INodeNo(node),
            size: file.len(),
            blocks: file.blocks(),
            atime: time,
            mtime: time,
            ctime: time,
            crtime: time,
            kind: FileType::from_std(file.file_type()).ok_or(Errno::INVAL)?,
            perm: file.mode() as u16 & 0o7777,
            nlink: if file.is_dir() { file.nlink() as u32 } else { 1 },
            uid: owner,
            gid: owner,
            rdev: 0,
            blksize: 4096,
            flags: 0,
        })
    }

    fn read(&self, node: u64, offset: u64, size: u32) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; size.min(MOST_READ_BYTES) as usize];
        let count =
            File::open(self.path_if(node, Metadata::is_file)?)?.read_at(&mut bytes, offset)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    fn list(&mut self, node: u64, offset: usize, reply: &mut ReplyDirectory) -> io::Result<()> {
        let folder = self.path_if(node, Metadata::is_dir)?.to_owned();
        if self.listing.0 != node {
            let entries = fs::read_dir(&folder)?.flatten().filter_map(|entry| {
                Some((entry.file_name(), FileType::from_std(entry.file_type().ok()?)?))
            });
            self.listing = (node, entries.collect());
        }
        for index in offset..self.listing.1.len() {
            let (name, kind) = self.listing.1[index].clone();
            if reply.add(INodeNo(self.node(folder.join(&name))), index as u64 + 1, kind, name) {
                break;
            }
        }
        Ok(())
    }

    fn node(&mut self, path: PathBuf) -> u64 {
        *self.nodes.entry(path).or_insert_with_key(|path| {
            self.paths.push(path.clone());
            self.paths.len() as u64
        })
    }

    fn path(&self, node: u64) -> io::Result<&Path> {
        Ok(self.paths.get(node.wrapping_sub(1) as usize).ok_or(Errno::STALE)?)
    }

    /// Never a link: following those is the guest's own business.
    fn path_if(&self, node: u64, is_right_kind: fn(&Metadata) -> bool) -> io::Result<&Path> {
        let path = self.path(node)?;
        if is_right_kind(&path.symlink_metadata()?) { Ok(path) } else { Err(Errno::INVAL.into()) }
    }
}

struct Files(Mutex<Tree>);

impl Files {
    fn tree(&self) -> MutexGuard<'_, Tree> {
        lock(&self.0)
    }
}

impl Filesystem for Files {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // The guest's relay has a small buffer. A kernel that lacks these only asks more often.
        let _ = config.set_max_write(4096);
        let _ = config.add_capabilities(InitFlags::FUSE_CACHE_SYMLINKS);
        Ok(())
    }

    fn lookup(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEntry) {
        match self.tree().look_up(folder.0, name) {
            Ok(attributes) => reply.entry(&VALID, &attributes, Generation(0)),
            Err(error) => reply.error(error.into()),
        }
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        match self.tree().attributes(node.0) {
            Ok(attributes) => reply.attr(&VALID, &attributes),
            Err(error) => reply.error(error.into()),
        }
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        match self.tree().path(node.0).and_then(fs::read_link) {
            Ok(target) => reply.data(target.as_os_str().as_bytes()),
            Err(error) => reply.error(error.into()),
        }
    }

    /// To a kernel this means that there is no need to ask.
    fn open(&self, _: &Request, _: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        reply.error(fuser::Errno::ENOSYS);
    }

    fn read(
        &self,
        _: &Request,
        node: INodeNo,
        _: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        match self.tree().read(node.0, offset, size) {
            Ok(bytes) => reply.data(&bytes),
            Err(error) => reply.error(error.into()),
        }
    }

    fn readdir(
        &self,
        _: &Request,
        node: INodeNo,
        _: FileHandle,
        at: u64,
        mut reply: ReplyDirectory,
    ) {
        match self.tree().list(node.0, at as usize, &mut reply) {
            Ok(()) => reply.ok(),
            Err(error) => reply.error(error.into()),
        }
    }

    /// An overlay asks for a file's flags before it copies the file, and takes only this for "none".
    fn ioctl(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        _: IoctlFlags,
        _: u32,
        _: &[u8],
        _: u32,
        reply: ReplyIoctl,
    ) {
        reply.error(fuser::Errno::ENOTTY);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A tree whose top has `inside.txt`, and a link to a secret that lies beside the top.
    fn tree() -> (tempfile::TempDir, Tree) {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().join("top");
        fs::create_dir(&top).unwrap();
        fs::write(top.join("inside.txt"), "shown").unwrap();
        fs::write(folder.path().join("secret"), "hidden").unwrap();
        std::os::unix::fs::symlink("..", top.join("up")).unwrap();
        std::os::unix::fs::symlink("../secret", top.join("link")).unwrap();
        (folder, Tree::new(top))
    }

    fn look_up(tree: &mut Tree, folder: u64, name: &str) -> Option<u64> {
        tree.look_up(folder, name.as_ref()).ok().map(|entry| entry.ino.0)
    }

    #[test]
    fn a_guest_reaches_nothing_through_a_name_a_link_or_a_made_up_node() {
        let (_folder, mut tree) = tree();
        let read = |tree: &mut Tree, node| tree.read(node, 1, 9);
        let inside = look_up(&mut tree, 1, "inside.txt").unwrap();
        assert_eq!(read(&mut tree, inside).unwrap(), b"hown");
        for name in ["..", ".", "", "../secret", "/etc", "up/secret", "up/", "up/."] {
            assert_eq!(look_up(&mut tree, 1, name), None, "{name}");
        }
        let (up, link) = (look_up(&mut tree, 1, "up"), look_up(&mut tree, 1, "link"));
        assert_eq!(look_up(&mut tree, up.unwrap(), "secret"), None);
        for node in [link.unwrap(), 0, 99, u64::MAX] {
            assert!(read(&mut tree, node).is_err(), "{node}");
        }
    }
}
