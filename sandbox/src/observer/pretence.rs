//! Root in an image is the only user there, yet installers and archivers give files to others and
//! change to them. Those calls seem to succeed, and change nothing.

use libc::c_long;

use crate::protocol::Spec;
use crate::syscalls;

pub const CALLS: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_setuid,
    libc::SYS_setreuid,
    libc::SYS_setresuid,
    libc::SYS_setgid,
    libc::SYS_setregid,
    libc::SYS_setresgid,
    libc::SYS_setgroups,
];

pub fn is_kept_up(spec: &Spec) -> bool {
    spec.image.as_ref().is_some_and(|image| image.user == 0)
}

/// For a call that is observed, and so has to be made: whether to hide that it failed.
pub fn hides(syscall: &str, result: i64) -> bool {
    [libc::EINVAL, libc::EPERM].contains(&(-result as i32))
        && syscalls::all().any(|call| call.name == syscall && CALLS.contains(&call.number))
}
