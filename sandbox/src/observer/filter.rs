//! The observer's seccomp filter: stop at calls that name a resource.

use libc::{BPF_JEQ, BPF_JSET};

use super::deputy::is_for_deputies;
use super::pretence;
use super::privilege::NEW_NAMESPACES;
use crate::protocol::Spec;
use crate::seccomp::{ALLOW, Filter, either, fail, finish, jump, load, low_half, unless_null};
use crate::syscalls::{self, Meaning, OpenFlags, Wish};

const TRACE: u32 = libc::SECCOMP_RET_TRACE;
const NOTIFY: u32 = libc::SECCOMP_RET_USER_NOTIF;
const WRITING: i32 =
    libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC | libc::O_TMPFILE & !libc::O_DIRECTORY;

impl Filter {
    /// A process that is not observed still stops where the network must be made ready for it.
    pub fn observing(spec: &Spec, is_observed: bool, has_deputies: bool) -> Self {
        let mut filter = Self::native_only();
        for syscall in syscalls::all().filter(|_| !spec.unobserved) {
            let is_theirs = has_deputies && is_for_deputies(syscall, spec.for_agent);
            let stop = if is_theirs { NOTIFY } else { TRACE };
            match syscall.meaning {
                meaning if !is_observed && !meaning.needs_network() => {}
                Meaning::Lookup(..) if !spec.watch_lookups && !spec.for_agent => {}
                // Most of these ask about a file that is open already.
                Meaning::Lookup(_, Some(flags)) => filter.on(
                    syscall.number,
                    &either(flags, BPF_JSET, libc::AT_EMPTY_PATH as u32, [ALLOW, stop]),
                ),
                Meaning::Open { flags: OpenFlags::Argument(flags), .. } => filter.on(
                    syscall.number,
                    &[
                        load(low_half(flags as u32)),
                        jump(BPF_JSET, libc::O_PATH as u32, 0, 1),
                        finish(ALLOW),
                        jump(BPF_JSET, WRITING as u32, 0, 1),
                        finish(TRACE),
                        finish(stop),
                    ],
                ),
                Meaning::Bind
                | Meaning::Privilege(_)
                | Meaning::PowerOver(..)
                | Meaning::Fork(_)
                | Meaning::Allocate
                    if !spec.for_agent => {}
                Meaning::Privilege(Wish::NewNamespace) => filter.on(
                    syscall.number,
                    &either(0, BPF_JSET, NEW_NAMESPACES as u32, [TRACE, ALLOW]),
                ),
                // On a connected socket the address is null, and `connect` has told us already.
                Meaning::Address(address) => {
                    filter.on(syscall.number, &unless_null(address as u32, TRACE))
                }
                _ => filter.on(syscall.number, &[finish(stop)]),
            }
        }
        if pretence::is_kept_up(spec) {
            filter.pretend();
        }
        // A network namespace does not hold every family: vsock reaches the hypervisor.
        filter.on(
            libc::SYS_socket,
            &[
                load(low_half(0)),
                jump(BPF_JEQ, libc::AF_UNIX as u32, 4, 0),
                jump(BPF_JEQ, libc::AF_INET as u32, 3, 0),
                jump(BPF_JEQ, libc::AF_INET6 as u32, 2, 0),
                jump(BPF_JEQ, libc::AF_NETLINK as u32, 1, 0),
                finish(fail(libc::EAFNOSUPPORT)),
                finish(ALLOW),
            ],
        );
        filter.refuse_evasions();
        filter
    }

    /// For a builder of images, which is not observed and needs namespaces of its own.
    pub fn pretending() -> Self {
        let mut filter = Self::passing_other_abis();
        filter.pretend();
        filter
    }

    fn pretend(&mut self) {
        for number in pretence::CALLS {
            self.on(*number, &[finish(fail(0))]);
        }
    }
}
