//! A thin, safe face on seccomp's notifications: a call that waits for our answer.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::error::checked;
use crate::resolution::Named;
use crate::syscalls::PathArgument;
use crate::tracee::Tracee;

const SYNC_WAKE_UP: u64 = 1;

pub struct Listener(Arc<OwnedFd>);

pub struct Notification {
    listener: Arc<OwnedFd>,
    id: u64,
    pub thread: Tracee,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
    /// Of the instruction after the one that made the call.
    pub address: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    /// The kernel reads the arguments again, so this is only for what the walls hold anyway.
    Proceed,
    Done,
    Fail(Errno),
}

impl Listener {
    pub fn new(listener: OwnedFd) -> Self {
        let listener = Self(Arc::new(listener));
        listener.share_core(true);
        listener
    }

    /// Whether the kernel switches straight between the caller and us, on one core.
    pub fn share_core(&self, is_shared: bool) {
        let flags = if is_shared { SYNC_WAKE_UP } else { 0 };
        // SAFETY: the argument is a plain number. Linux before 6.6 refuses it, and is slower.
        unsafe { libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags) };
    }

    /// `None` once every process under the filter has ended.
    pub fn next(&self) -> Option<Notification> {
        loop {
            // SAFETY: all zeros is a valid value, and the kernel wants it so.
            let mut raw: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: the kernel writes one `seccomp_notif` there.
            if unsafe {
                libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut raw)
            } == 0
            {
                let (listener, thread) = (Arc::clone(&self.0), Tracee(raw.pid as i32));
                let (id, number, arguments) = (raw.id, raw.data.nr.into(), raw.data.args);
                let address = raw.data.instruction_pointer;
                return Some(Notification { listener, id, thread, number, arguments, address });
            }
            self.wait()?;
        }
    }

    /// As [`Self::next`], for one who outlives the processes. Before Linux 6.11, only `poll` tells
    /// that they have ended.
    pub fn next_or_end(&self) -> Option<Notification> {
        self.wait().and_then(|()| self.next())
    }

    fn wait(&self) -> Option<()> {
        let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
        let waited = rustix::io::retry_on_intr(|| poll(&mut watched, None));
        (waited.is_ok() && !watched[0].revents().contains(PollFlags::HUP)).then_some(())
    }
}

impl Notification {
    /// A caller that has died meanwhile needs none.
    pub fn answer(&self, answer: Answer) {
        let (error, flags) = match answer {
            Answer::Proceed => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Answer::Done => (0, 0),
            Answer::Fail(errno) => (-errno.raw_os_error(), 0),
        };
        let raw = libc::seccomp_notif_resp { id: self.id, val: 0, error, flags };
        // SAFETY: the kernel reads one `seccomp_notif_resp` there.
        unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const raw)
        };
    }

    /// Has the call return a copy of `file`, and gives the copy's number.
    pub fn answer_with(&self, file: BorrowedFd, closes_on_exec: bool) -> io::Result<i64> {
        self.add(file, closes_on_exec, libc::SECCOMP_ADDFD_FLAG_SEND as u32)
    }

    /// Gives the caller a copy of `file` until it runs a program, and lets it wait on.
    pub fn hand(&self, file: BorrowedFd) -> io::Result<i64> {
        self.add(file, true, 0)
    }

    fn add(&self, file: BorrowedFd, closes_on_exec: bool, flags: u32) -> io::Result<i64> {
        let raw = libc::seccomp_notif_addfd {
            id: self.id,
            flags,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: the kernel reads one `seccomp_notif_addfd` there.
        checked(unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const raw)
        })
    }

    /// Only while the caller still waits is its id certain to be its own.
    pub fn is_waiting(&self) -> bool {
        let request = libc::SECCOMP_IOCTL_NOTIF_ID_VALID;
        // SAFETY: the kernel reads one id there.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), request, &raw const self.id) == 0 }
    }

    /// The file that the first argument is the descriptor of.
    pub fn first_file(&self) -> io::Result<OwnedFd> {
        let process = self.thread.process().and_then(Pid::from_raw).ok_or(Errno::SRCH)?;
        let process = pidfd_open(process, PidfdFlags::empty())?;
        self.is_waiting().then_some(()).ok_or(Errno::SRCH)?;
        Ok(pidfd_getfd(process, self.arguments[0] as i32, PidfdGetfdFlags::empty())?)
    }

    pub fn named(&self, at: PathArgument) -> io::Result<Named> {
        Named::read(self.thread.into(), at, self.arguments)
    }
}
