//! A thin, safe face on seccomp's notifications: a call that waits for our answer.

use std::fs;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::error::checked;
use crate::observer::syscalls::PathArgument;
use crate::observer::tracee::Tracee;

const SYNC_WAKE_UP: u64 = 1;

pub struct Listener(Arc<OwnedFd>);

pub struct Notification {
    listener: Arc<OwnedFd>,
    id: u64,
    pub thread: Tracee,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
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
                let (number, arguments) = (raw.data.nr.into(), raw.data.args);
                return Some(Notification { listener, id: raw.id, thread, number, arguments });
            }
            let mut watched = [PollFd::new(&self.0, PollFlags::IN)];
            if poll(&mut watched, None).is_ok() && watched[0].revents().contains(PollFlags::HUP) {
                return None;
            }
        }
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
        let raw = libc::seccomp_notif_addfd {
            id: self.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: if closes_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
        };
        // SAFETY: the kernel reads one `seccomp_notif_addfd` there.
        checked(unsafe {
            libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_ADDFD, &raw const raw)
        })
    }

    /// The file that the first argument is the descriptor of.
    pub fn first_file(&self) -> io::Result<OwnedFd> {
        let status = fs::read_to_string(self.about("status"))?;
        let process =
            status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        let process =
            pidfd_open(process.and_then(Pid::from_raw).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        // Only while it still waits is the id certain to be the caller's.
        // SAFETY: the kernel reads one id there.
        checked(unsafe {
            libc::ioctl(
                self.listener.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_ID_VALID,
                &raw const self.id,
            )
        })?;
        Ok(pidfd_getfd(process, self.arguments[0] as i32, PidfdGetfdFlags::empty())?)
    }

    /// Absolute, as the caller sees it, with links and `..` left in. Also gives whether it starts
    /// from the working folder.
    pub fn path(&self, argument: PathArgument) -> io::Result<(PathBuf, bool)> {
        let name = PathBuf::from(self.thread.read_string(self.arguments[argument.name])?);
        let folder = argument.folder.map_or(libc::AT_FDCWD, |at| self.arguments[at] as i32);
        Ok((self.absolute(&name, folder)?, name.is_relative() && folder == libc::AT_FDCWD))
    }

    pub fn absolute(&self, name: &Path, folder: i32) -> io::Result<PathBuf> {
        if name.is_absolute() {
            return Ok(self.past_proc(name).unwrap_or_else(|| name.to_owned()));
        }
        let link = if folder == libc::AT_FDCWD { "cwd".to_owned() } else { format!("fd/{folder}") };
        Ok(fs::read_link(self.about(&link))?.join(name))
    }

    /// The caller's own entry of this name in `/proc`.
    pub fn about(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread.0).into()
    }

    /// Where a path such as `/proc/self/cwd/a` leads.
    fn past_proc(&self, path: &Path) -> Option<PathBuf> {
        let mut names = path.strip_prefix("/proc").ok()?.iter().skip(1);
        let link = match names.next()?.to_str()? {
            "fd" => format!("fd/{}", names.next()?.to_str()?),
            link @ ("cwd" | "root") => link.to_owned(),
            _ => return None,
        };
        let rest: PathBuf = names.collect();
        let start = fs::read_link(self.about(&link))
            .ok()
            .filter(|it| it.is_absolute() && rest != Path::new(""))?;
        self.absolute(&start.join(rest), libc::AT_FDCWD).ok()
    }
}
