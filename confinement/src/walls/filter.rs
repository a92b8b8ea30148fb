//! A confined server's seccomp filter: tell the monitor of the calls that it makes or explains.
//!
//! A look-up never stops. It would cost the most, and a signal makes a stopped call fail.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;

use agentsan_sandbox::parts::During;
use agentsan_sandbox::seccomp::{
    ALLOW, Filter, either, fail, finish, jump, load, low_half, unless_null,
};
use agentsan_sandbox::syscalls::{self, Meaning, OpenFlags};
use libc::{BPF_JEQ, BPF_JSET, c_long, sock_filter};

use super::channel;
use super::tier::{Tier, can_take_sockets};

const NOTIFY: u32 = libc::SECCOMP_RET_USER_NOTIF;
/// `mseal`. The next ones change a file's attributes, which Landlock does not hold.
const NEWEST_KNOWN: u32 = 462;
/// They change a file that is open, even if only for reading.
const THROUGH_A_DESCRIPTOR: [c_long; 4] =
    [libc::SYS_fchmod, libc::SYS_fchown, libc::SYS_fsetxattr, libc::SYS_fremovexattr];
/// Typing into the user's terminal, which its stderr may be, and setting a file's flags, as `chattr` does.
const REFUSED_REQUESTS: [u32; 5] = [
    libc::TIOCSTI as u32,
    libc::TIOCLINUX as u32,
    libc::FS_IOC_SETFLAGS as u32,
    // FS_IOC_FSSETXATTR and FS_IOC_ENABLE_VERITY
    0x401c_5820,
    0x4080_6685,
];
/// Without a namespace for them, these reach the user's other programs.
const SHARED_MEMORY: [c_long; 12] = [
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
];

pub struct Listening(Filter);

impl Listening {
    /// Puts it in force, and sends its listener and then `files`.
    pub fn hand_over(&self, channel: &UnixStream, files: &[BorrowedFd]) -> io::Result<()> {
        rustix::thread::set_no_new_privs(true)?;
        let listener = self.0.install_for_listener().during(
            "get a seccomp listener (a process can have only one, and WSL 2 takes it for \
             `networkingMode=mirrored`, as some container engines do)",
        )?;
        channel::hand_over(channel, &[&[listener.as_fd()], files].concat())
    }
}

/// `channel` carries the listener to the monitor, so a message on it can't wait for the monitor.
pub fn confining(tier: Tier, channel: RawFd) -> Listening {
    let mut filter = Filter::native_only();
    filter.refuse_after(NEWEST_KNOWN);
    // Its flags lie in memory, where they could change. Programs fall back to `openat`.
    filter.on(libc::SYS_openat2, &[finish(fail(libc::ENOSYS))]);
    for syscall in syscalls::all() {
        match syscall.meaning {
            Meaning::Open { flags: OpenFlags::Argument(at), .. } => {
                filter.on(syscall.number, &opening(at as u32))
            }
            Meaning::Lookup(..)
            | Meaning::ChangeFolder
            | Meaning::Fork(_)
            | Meaning::Allocate
            | Meaning::Restrict
            | Meaning::Privilege(_)
            | Meaning::PowerOver(..) => {}
            meaning if meaning.needs_network() => {}
            _ => filter.on(syscall.number, &[finish(NOTIFY)]),
        }
    }
    for number in THROUGH_A_DESCRIPTOR {
        filter.on(number, &[finish(NOTIFY)]);
    }
    hold_sockets(&mut filter, channel);
    let is_refused =
        REFUSED_REQUESTS.map(|it| [jump(BPF_JEQ, it, 0, 1), finish(fail(libc::EPERM))]);
    filter.on(
        libc::SYS_ioctl,
        &[&[load(low_half(1))], is_refused.as_flattened(), &[finish(ALLOW)]].concat(),
    );
    for number in SHARED_MEMORY.into_iter().filter(|_| tier == Tier::Landlock) {
        filter.on(number, &[finish(fail(libc::ENOSYS))]);
    }
    filter.refuse_evasions();
    Listening(filter)
}

/// Holds nothing, and tells of each call that names a file, a program or an address to connect to.
pub fn watching() -> Listening {
    let mut filter = Filter::passing_other_abis();
    for syscall in syscalls::all() {
        match syscall.meaning {
            Meaning::Lookup(_, Some(flags)) => filter.on(
                syscall.number,
                &either(flags, BPF_JSET, libc::AT_EMPTY_PATH as u32, [ALLOW, NOTIFY]),
            ),
            Meaning::Open { .. }
            | Meaning::Lookup(..)
            | Meaning::MakeFolder(_)
            | Meaning::Rename(..)
            | Meaning::Execute(_) => filter.on(syscall.number, &[finish(NOTIFY)]),
            _ => {}
        }
    }
    filter.on(libc::SYS_connect, &[finish(NOTIFY)]);
    Listening(filter)
}

fn opening(flags: u32) -> [sock_filter; 7] {
    [
        load(low_half(flags)),
        jump(BPF_JSET, libc::O_PATH as u32, 0, 1),
        finish(ALLOW),
        // Before its third version, Landlock lets whoever may read a file empty it.
        jump(BPF_JSET, libc::O_ACCMODE as u32, 2, 0),
        jump(BPF_JSET, libc::O_TRUNC as u32, 0, 1),
        finish(fail(libc::EACCES)),
        finish(NOTIFY),
    ]
}

fn hold_sockets(filter: &mut Filter, channel: RawFd) {
    filter.on(libc::SYS_socket, &known_sockets(NOTIFY));
    filter.on(libc::SYS_socketpair, &known_sockets(ALLOW));
    // TCP Fast Open connects with no `connect`.
    let unless_fast_open = |flags: u32| {
        let fast_open = jump(BPF_JSET, libc::MSG_FASTOPEN as u32, 0, 1);
        [load(low_half(flags)), fast_open, finish(fail(libc::EOPNOTSUPP))]
    };
    filter.on(libc::SYS_sendto, &[&unless_fast_open(3)[..], &unless_null(4, NOTIFY)].concat());
    let unless_channel = either(0, BPF_JEQ, channel as u32, [ALLOW, NOTIFY]);
    filter.on(libc::SYS_sendmsg, &[&unless_fast_open(2)[..], &unless_channel].concat());
    filter.on(libc::SYS_sendmmsg, &[&unless_fast_open(3)[..], &[finish(NOTIFY)]].concat());
    // The monitor's copy of a socket that was closed may still have the port.
    let bind = (!can_take_sockets()).then_some(libc::SYS_bind);
    for number in [libc::SYS_connect, libc::SYS_listen].into_iter().chain(bind) {
        filter.on(number, &[finish(NOTIFY)]);
    }
}

/// `verdict` for the kinds whose every way out is held. A Unix datagram could go to any socket's
/// file with no `connect`, and a network namespace does not hold vsock.
fn known_sockets(verdict: u32) -> Vec<sock_filter> {
    const KIND_BITS: u32 = 0xf;
    let internet = [libc::AF_INET, libc::AF_INET6].into_iter().flat_map(|family| {
        let tcp = [0, libc::IPPROTO_TCP].map(|it| [family, libc::SOCK_STREAM, it]);
        tcp.into_iter().chain([0, libc::IPPROTO_UDP].map(|it| [family, libc::SOCK_DGRAM, it]))
    });
    let local = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET].map(|kind| [libc::AF_UNIX, kind, 0]);
    let routes = [libc::SOCK_RAW, libc::SOCK_DGRAM]
        .map(|kind| [libc::AF_NETLINK, kind, libc::NETLINK_ROUTE]);
    let keep_kind = (libc::BPF_ALU | libc::BPF_AND | libc::BPF_K) as u16;
    let tests = internet.chain(local).chain(routes).flat_map(|[family, kind, protocol]| {
        [
            load(low_half(0)),
            jump(BPF_JEQ, family as u32, 0, 6),
            load(low_half(1)),
            sock_filter { code: keep_kind, jt: 0, jf: 0, k: KIND_BITS },
            jump(BPF_JEQ, kind as u32, 0, 3),
            load(low_half(2)),
            jump(BPF_JEQ, protocol as u32, 0, 1),
            finish(if family == libc::AF_NETLINK { ALLOW } else { verdict }),
        ]
    });
    tests.chain([finish(fail(libc::EAFNOSUPPORT))]).collect()
}
