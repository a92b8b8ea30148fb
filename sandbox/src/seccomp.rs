//! Builds and installs seccomp filters.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_RET, BPF_W, c_long, c_ulong,
    sock_filter,
};

use crate::error::checked;

#[cfg(target_arch = "x86_64")]
const NATIVE_ABI: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const NATIVE_ABI: u32 = 0xc000_00b7;
const X32_BIT: u32 = 0x4000_0000;

// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ABI: u32 = 4;
pub const fn low_half(argument: u32) -> u32 {
    16 + 8 * argument
}

pub const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
pub const fn fail(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// These reach files, other processes or the host's keys with no call that we would see.
/// "Not implemented" makes a program fall back to the ordinary way.
const UNAVAILABLE: [c_long; 12] = [
    libc::SYS_io_uring_setup,
    libc::SYS_open_by_handle_at,
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_userfaultfd,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
];

/// Allows each call that it has no rule for. Of two rules for one call, the first counts.
pub struct Filter(Vec<sock_filter>);

impl Filter {
    /// Refuses every call of another ABI, whose numbers mean something else.
    pub fn native_only() -> Self {
        Self(vec![
            load(ABI),
            jump(BPF_JEQ, NATIVE_ABI, 1, 0),
            finish(fail(libc::ENOSYS)),
            load(NUMBER),
            jump(BPF_JGE, X32_BIT, 0, 1),
            finish(fail(libc::ENOSYS)),
        ])
    }

    pub fn passing_other_abis() -> Self {
        Self(vec![load(ABI), jump(BPF_JEQ, NATIVE_ABI, 1, 0), finish(ALLOW), load(NUMBER)])
    }

    /// Every path through `body` must finish.
    pub fn on(&mut self, number: c_long, body: &[sock_filter]) {
        self.0.push(jump(BPF_JEQ, number as u32, 0, body.len() as u8));
        self.0.extend(body);
    }

    /// Refuses the calls that are newer than this one, whose power we don't know.
    pub fn refuse_after(&mut self, newest: u32) {
        self.0.extend([jump(BPF_JGE, newest + 1, 0, 1), finish(fail(libc::ENOSYS))]);
    }

    /// Closes the ways round whoever watches the calls.
    pub fn refuse_evasions(&mut self) {
        for number in UNAVAILABLE {
            self.on(number, &[finish(fail(libc::ENOSYS))]);
        }
        // A listener's verdict outranks ours, and could let a call through untraced.
        self.on(
            libc::SYS_seccomp,
            &either(
                1,
                BPF_JSET,
                libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32,
                [fail(libc::EINVAL), ALLOW],
            ),
        );
        // A process that is not dumpable hides its descriptors from us, so that only pretends to work.
        self.on(
            libc::SYS_prctl,
            &either(0, BPF_JEQ, libc::PR_SET_DUMPABLE as u32, [fail(0), ALLOW]),
        );
    }

    pub fn install(&self) -> io::Result<()> {
        self.install_with(0).map(drop)
    }

    /// Gives the descriptor on which its notifications arrive.
    pub fn install_for_listener(&self) -> io::Result<OwnedFd> {
        self.install_for_sure_listener().or_else(|_| self.install_listening(0))
    }

    /// No signal interrupts a call that this listener has begun to answer. Needs Linux 5.19.
    pub fn install_for_sure_listener(&self) -> io::Result<OwnedFd> {
        self.install_listening(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
    }

    fn install_listening(&self, flags: c_ulong) -> io::Result<OwnedFd> {
        let listener = self.install_with(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | flags)?;
        // SAFETY: the kernel has just made this descriptor for us.
        Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
    }

    fn install_with(&self, flags: c_ulong) -> io::Result<i64> {
        let mut whole = [&self.0[..], &[finish(ALLOW)]].concat();
        let program = libc::sock_fprog { len: whole.len() as u16, filter: whole.as_mut_ptr() };
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        // SAFETY: the kernel only reads the program, which outlives the call.
        checked(unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) })
    }
}

/// `verdict`, unless this argument is a null pointer.
pub fn unless_null(argument: u32, verdict: u32) -> [sock_filter; 6] {
    [
        load(low_half(argument)),
        jump(BPF_JEQ, 0, 0, 3),
        load(low_half(argument) + 4),
        jump(BPF_JEQ, 0, 0, 1),
        finish(ALLOW),
        finish(verdict),
    ]
}

/// The first verdict if the argument passes the test, and else the second.
pub fn either(argument: u32, test: u32, value: u32, [yes, no]: [u32; 2]) -> [sock_filter; 4] {
    [load(low_half(argument)), jump(test, value, 0, 1), finish(yes), finish(no)]
}

pub fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

pub fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (BPF_JMP | test | BPF_K) as u16, jt: if_true, jf: if_false, k: value }
}

pub fn finish(verdict: u32) -> sock_filter {
    sock_filter { code: (BPF_RET | BPF_K) as u16, jt: 0, jf: 0, k: verdict }
}
