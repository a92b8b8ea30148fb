//! The two processes around a server in namespaces. One stays outside and passes signals on. The
//! other is PID 1: it mounts what is granted later, and ends the server's whole tree.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, FromRawFd};
use std::os::unix::net::UnixStream;
use std::process::exit;
use std::time::{Duration, Instant};

use agentsan_sandbox::parts::{Reach, block_signals, bring_up_loopback, checked, fork_into};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions, WaitStatus};

use super::channel::{self, Change};
use super::mounts::Mounts;
use super::tier::can_take_sockets;

/// "Could not do the job".
pub const UNABLE: i32 = 3;
pub const HEARD: [i32; 4] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGCHLD];
/// How long the tree has to obey SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(5);

pub enum Side {
    Inside(Mounts),
    /// The namespaces have ended, with this exit code.
    Outside(i32),
    Unavailable,
}

/// Returns twice, like `fork`, unless the machine refuses.
pub fn enter() -> io::Result<Side> {
    // The monitor could not connect a socket that was made in there.
    if !can_take_sockets() {
        return Ok(Side::Unavailable);
    }
    block_signals(&HEARD, true)?;
    let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
    let (mut is_ready, mut tell_ready) = io::pipe()?;
    let Ok(child) = fork_into(Reach::OwnLoopback) else {
        return block_signals(&HEARD, false).map(|_| Side::Unavailable);
    };
    if let Some(child) = child {
        drop(tell_ready);
        let is_ready = is_ready.read(&mut [0])? == 1;
        if !is_ready {
            process::waitpid(Some(child), WaitOptions::empty())?;
            return block_signals(&HEARD, false).map(|_| Side::Unavailable);
        }
        return stand_by(child).map(Side::Outside);
    }
    // Ubuntu 24.04 makes the namespaces, and then refuses what follows.
    let mounts = (process::set_parent_process_death_signal(Some(Signal::KILL)).map_err(Into::into))
        .and_then(|()| fs::write("/proc/self/setgroups", "deny"))
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{user} {user} 1")))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{group} {group} 1")))
        .and_then(|()| bring_up_loopback())
        .and_then(|()| Mounts::begin());
    match mounts {
        Ok(mounts) => tell_ready.write_all(&[1]).map(|()| Side::Inside(mounts)),
        Err(_) => exit(UNABLE),
    }
}

fn stand_by(init: Pid) -> io::Result<i32> {
    let mut signals = Signals::listen()?;
    loop {
        if let Some((_, status)) = process::waitpid(Some(init), WaitOptions::NOHANG)? {
            return Ok(exit_code(status));
        }
        if signals.next_asks_to_stop()? {
            process::kill_process(init, Signal::TERM)?;
        }
    }
}

/// Runs until the server ends, the proxy is gone or a signal comes. Gives the server's exit code.
pub fn serve(server: Pid, mounts: &Mounts, mut channel: &UnixStream) -> io::Result<i32> {
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let (mut signals, mut code) = (Signals::listen()?, None);
    while reap(server, &mut code) && code.is_none() {
        let mut watched = [signals.0.as_fd(), channel.as_fd()]
            .map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
        rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
        if watched[1].revents().is_empty() {
            match signals.next_asks_to_stop()? {
                true => break,
                false => continue,
            }
        }
        let Ok(changes) = channel::receive::<Vec<Change>>(channel) else { break };
        // A mount gives no right, so one that is missing costs only look-ups.
        let _ = mounts.apply(&changes);
        channel.write_all(&[1])?;
    }
    // SAFETY: from PID 1, this reaches every other process of the namespace, and none outside.
    unsafe { libc::kill(-1, libc::SIGTERM) };
    let deadline = Instant::now() + GRACE;
    while reap(server, &mut code) && Instant::now() < deadline {
        std::thread::sleep(GLANCE);
    }
    // The kernel kills what is left.
    Ok(code.unwrap_or(128 + libc::SIGKILL))
}

/// Collects the children that ended, and gives whether any is left.
fn reap(server: Pid, code: &mut Option<i32>) -> bool {
    loop {
        match process::wait(WaitOptions::NOHANG) {
            Ok(Some((child, status))) if child == server => *code = Some(exit_code(status)),
            Ok(Some(_)) => {}
            outcome => return outcome.is_ok(),
        }
    }
}

struct Signals(File);

impl Signals {
    /// Also closes our stdin and stdout, or the proxy would not see the server close its own.
    fn listen() -> io::Result<Self> {
        let nothing = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&nothing).and_then(|()| rustix::stdio::dup2_stdout(&nothing))?;
        let heard = block_signals(&HEARD, true)?;
        // SAFETY: the set is valid, and the new descriptor is ours.
        Ok(Self(unsafe { File::from_raw_fd(checked(libc::signalfd(-1, &heard, 0))? as i32) }))
    }

    fn next_asks_to_stop(&mut self) -> io::Result<bool> {
        let mut raw = [0; size_of::<libc::signalfd_siginfo>()];
        self.0.read_exact(&mut raw)?;
        Ok(raw[..4] != libc::SIGCHLD.to_ne_bytes())
    }
}

fn exit_code(status: WaitStatus) -> i32 {
    status.exit_status().or(status.terminating_signal().map(|it| 128 + it)).unwrap_or(UNABLE)
}
