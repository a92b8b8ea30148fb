//! Finds out whether this machine can confine, by trying what a start would do.

use std::fmt;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use agentsan_sandbox::detour::Detour;
use agentsan_sandbox::notification::Listener;
use agentsan_sandbox::parts::{During, checked};
use rustix::process::{Pid, WaitOptions, waitpid};

use super::init::{self, Side, UNABLE};
use super::roles::TRY;
use super::tier::{NO_LANDLOCK, Tier, landlock_version};
use super::{channel, filter};

const WITHOUT_NAMESPACES: i32 = 1;

/// Why nothing can be confined on this machine.
#[derive(Clone, Debug)]
pub struct Unfit(String);

impl fmt::Display for Unfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nothing can be confined on this machine: {}", self.0)
    }
}

impl std::error::Error for Unfit {}

impl Tier {
    pub fn of_machine() -> Result<Self, Unfit> {
        let trial = std::env::current_exe()
            .and_then(|program| Command::new(program).arg(TRY).stdin(Stdio::null()).output());
        let trial = trial.map_err(|cause| Unfit(cause.to_string()))?;
        match trial.status.code() {
            Some(0) => Ok(Self::Namespaces),
            Some(WITHOUT_NAMESPACES) => Ok(Self::Landlock),
            _ => Err(Unfit(String::from_utf8_lossy(&trial.stderr).trim().to_owned())),
        }
    }
}

pub fn main() -> i32 {
    let has_landlock = (landlock_version() > 0).then_some(()).ok_or(io::Error::other(NO_LANDLOCK));
    match has_landlock.and_then(|()| try_monitor()).and_then(|()| init::enter()) {
        Ok(Side::Inside(_)) => 0,
        Ok(Side::Outside(code)) => code,
        Ok(Side::Unavailable) => WITHOUT_NAMESPACES,
        Err(cause) => {
            eprintln!("{cause}");
            UNABLE
        }
    }
}

/// Has a child wait for our answer, reads its memory, and takes it over.
fn try_monitor() -> io::Result<()> {
    let (near, far) = UnixStream::pair()?;
    // SAFETY: this process has one thread, so the child may do anything.
    let Some(child) = Pid::from_raw(checked(unsafe { libc::fork() })? as i32) else {
        if let Err(cause) = filter::confining(Tier::Landlock, far.as_raw_fd()).hand_over(&far, &[])
        {
            eprintln!("{cause}");
            std::process::exit(UNABLE);
        }
        let _ = std::fs::File::open("/dev/null").and_then(|mut it| it.read(&mut [0]));
        std::process::exit(0)
    };
    drop(far);
    let Some(listener) = channel::take_over(&near)?.pop() else { std::process::exit(UNABLE) };
    let call = Listener::new(listener).next_or_end().ok_or(io::ErrorKind::UnexpectedEof)?;
    (call.thread.read_word(call.address).and_then(|_| Detour::begin(&call)).map(drop))
        .during("look into a child process (is kernel.yama.ptrace_scope above 1?)")?;
    Ok(waitpid(Some(child), WaitOptions::empty()).map(drop)?)
}
