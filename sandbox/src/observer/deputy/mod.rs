//! Threads that make the commonest calls in the workload's stead, and so know their results.
//!
//! That takes one stop where ptrace takes two, and the kernel never reads the path a second time.
//! A call that only the caller itself can make is handed over to the tracer.

mod calls;
mod post;

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Mutex};

use rustix::event::{EventfdFlags, eventfd};
use rustix::thread::{CapabilitySet, UnshareFlags, unshare_unsafe};

use crate::lock::lock;
use crate::notification::{Answer, Notification};
use crate::resolution::Resolver;
use crate::supervisor::namespaces;
use calls::Made;
pub use calls::is_for_deputies;
use post::Post;

/// The tracer is woken for this many calls. Fewer wait until it has other work.
const BATCH: usize = 512;

/// Locked from before a call is answered, so the tracer never sees an effect without its cause.
type Journal = Arc<Mutex<Vec<Made>>>;

pub struct Deputies {
    desk: Arc<Desk>,
    journals: Vec<Journal>,
}

/// What the deputies and the tracer share.
struct Desk {
    bell: OwnedFd,
    handed_over: Mutex<Vec<Notification>>,
    /// Threads whose next call the tracer follows.
    escorted: Mutex<HashSet<i32>>,
    /// Threads that have given up rights which a deputy still has.
    restricted: Mutex<HashSet<i32>>,
}

impl Deputies {
    pub fn new() -> io::Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let (handed_over, escorted, restricted) = Default::default();
        let desk = Arc::new(Desk { bell, handed_over, escorted, restricted });
        Ok(Self { desk, journals: Vec::new() })
    }

    /// Serves `listener` until its last process has ended.
    pub fn serve(&mut self, listener: OwnedFd, is_parallel: bool) -> io::Result<()> {
        let post = Arc::new(Post::new(listener, is_parallel)?);
        for number in 0..post.deputies {
            let (desk, post, journal) = (self.desk.clone(), post.clone(), Journal::default());
            self.journals.push(journal.clone());
            let resolver = Resolver::of_own_root()?;
            std::thread::Builder::new().spawn(move || {
                // Capabilities are a thread's own. The one beyond the workload's reads its memory.
                let powers = namespaces::workload_powers() | CapabilitySet::SYS_PTRACE;
                // SAFETY: this parts only the umask and the folders from other threads'.
                let has_own_umask = unsafe { unshare_unsafe(UnshareFlags::FS) }.is_ok();
                let is_fit = has_own_umask && namespaces::keep_only(powers).is_ok();
                post.serve(number, |call| desk.attend(call, &resolver, is_fit, &journal));
            })?;
        }
        Ok(())
    }

    /// The calls that were made since the last time, in their order.
    pub fn take_made(&mut self) -> Vec<Made> {
        let mut made: Vec<_> =
            self.journals.iter().flat_map(|it| std::mem::take(&mut *lock(it))).collect();
        made.sort_by_key(|call| call.when);
        made
    }

    pub fn take_handed_over(&self) -> Vec<Notification> {
        let _ = rustix::io::read(&self.desk.bell, &mut [0; 8]);
        std::mem::take(&mut lock(&self.desk.handed_over))
    }

    pub fn let_pass(&self, thread: i32) {
        lock(&self.desk.escorted).insert(thread);
    }

    /// True if the call that was to pass never reached a deputy.
    pub fn withdraw_pass(&self, thread: i32) -> bool {
        lock(&self.desk.escorted).remove(&thread)
    }

    pub fn hand_over_all_of(&self, thread: i32) {
        lock(&self.desk.restricted).insert(thread);
    }

    pub fn forget(&self, thread: i32) {
        self.withdraw_pass(thread);
        lock(&self.desk.restricted).remove(&thread);
    }
}

impl AsFd for Deputies {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.desk.bell.as_fd()
    }
}

impl Desk {
    fn attend(&self, call: Notification, resolver: &Resolver, is_fit: bool, journal: &Journal) {
        let thread = call.thread.0;
        if lock(&self.escorted).remove(&thread) || calls::is_of_no_interest(&call, resolver) {
            return call.answer(Answer::Proceed);
        }
        let may_make = is_fit && !lock(&self.restricted).contains(&thread);
        let Some(outcome) = may_make.then(|| calls::make(&call, resolver)).flatten() else {
            lock(&self.handed_over).push(call);
            return self.ring();
        };
        let mut journal = lock(journal);
        journal.push(outcome.deliver(&call));
        if journal.len().is_multiple_of(BATCH) {
            self.ring();
        }
    }

    fn ring(&self) {
        // It fails only when it is ringing already.
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }
}
