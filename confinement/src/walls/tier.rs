//! The two kinds of wall, and what each can't hold.

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

/// The Landlock versions from which it holds signals and UDP.
const HOLDS_SIGNALS: i64 = 6;
const HOLDS_UDP: i64 = 10;
pub const NO_LANDLOCK: &str = "this kernel has no Landlock; it needs `landlock` in its `lsm=` list";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tier {
    /// Landlock, and a file system, processes and a network of its own.
    Namespaces,
    /// Landlock alone, where user namespaces are off.
    Landlock,
}

impl Tier {
    pub fn name(self) -> &'static str {
        match self {
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
        }
    }

    /// What is not held here against a hostile server.
    pub fn gaps(self) -> Vec<&'static str> {
        let version = landlock_version();
        let gaps = [
            (version < HOLDS_UDP, "UDP: a server can send to any address"),
            (version >= HOLDS_UDP, "DNS: a server can ask any name server about any name"),
            (true, "your processes' command lines, and whether a file exists"),
            (version < HOLDS_SIGNALS, "signals to your other processes"),
        ];
        gaps.into_iter().filter(|it| it.0 && self == Self::Landlock).map(|it| it.1).collect()
    }
}

/// 0 where there is none.
pub fn landlock_version() -> i64 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, ASK_VERSION) }.max(0)
}

/// Docker's default filter forbids it.
pub fn can_take_sockets() -> bool {
    pidfd_open(getpid(), PidfdFlags::empty()).is_ok_and(|own| {
        let number = std::os::fd::AsRawFd::as_raw_fd(&own);
        pidfd_getfd(&own, number, PidfdGetfdFlags::empty()).is_ok()
    })
}
