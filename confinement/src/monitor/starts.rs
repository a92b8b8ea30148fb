//! What the monitor remembers about programs that it is starting for the server.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use agentsan_sandbox::parts::descriptor_path;
use agentsan_sandbox::resolution::Found;
use rustix::fs::{self, MemfdFlags, SealFlags};

const MOST_KEPT: usize = 8;

/// Threads are known by their ids.
#[derive(Default)]
pub struct Starts {
    /// The thread that is about to run the server's own code.
    pub unbound: Option<i32>,
    /// Those that have just taken on the profile's list.
    pub bound: HashSet<i32>,
    /// What each is about to run a script with.
    pub interpreters: HashMap<i32, PathBuf>,
    /// The latest copies, each with what tells its original's version.
    kept: VecDeque<([i64; 4], Arc<File>)>,
    /// The devices and inodes of all.
    copies: HashSet<(u64, u64)>,
}

impl Starts {
    /// Its program is about to run.
    pub fn forget(&mut self, thread: i32) {
        self.bound.remove(&thread);
        self.interpreters.remove(&thread);
    }

    pub fn is_copy(&self, found: &Found) -> bool {
        self.copies.contains(&(found.status.st_dev, found.status.st_ino))
    }

    /// A copy in memory, which nobody can change.
    pub fn copy_of(&mut self, program: &Found, name: &str) -> io::Result<Arc<File>> {
        let about = &program.status;
        let version =
            [about.st_dev as i64, about.st_ino as i64, about.st_ctime, about.st_ctime_nsec as i64];
        if let Some((_, copy)) = self.kept.iter().find(|(known, _)| *known == version) {
            return Ok(Arc::clone(copy));
        }
        let create =
            |flags| fs::memfd_create(name, flags | MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING);
        // Linux knows this flag from 6.3 on, and may then insist on it.
        let mut copy =
            File::from(create(MemfdFlags::EXEC).or_else(|_| create(MemfdFlags::empty()))?);
        io::copy(&mut File::open(descriptor_path(&program.handle))?, &mut copy)?;
        fs::fcntl_add_seals(&copy, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
        let about = fs::fstat(&copy)?;
        self.copies.insert((about.st_dev, about.st_ino));
        let copy = Arc::new(copy);
        self.kept.truncate(MOST_KEPT - 1);
        self.kept.push_front((version, Arc::clone(&copy)));
        Ok(copy)
    }
}
