//! The system calls that name a resource, and where each keeps the name.

use libc::c_long;

/// The indexes of the arguments that make up a path.
#[derive(Clone, Copy)]
pub struct PathArgument {
    /// A descriptor that a relative path starts from.
    pub folder: Option<usize>,
    pub name: usize,
}

impl PathArgument {
    pub fn folder_in(self, arguments: [u64; 6]) -> i32 {
        self.folder.map_or(libc::AT_FDCWD, |at| arguments[at] as i32)
    }
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Open {
        path: PathArgument,
        flags: OpenFlags,
    },
    /// Writes the name itself, even if it is a symlink.
    Entry(PathArgument),
    /// The first argument is where it leads.
    Symlink(PathArgument),
    /// The mode follows the path.
    MakeFolder(PathArgument),
    /// The flags, if any, are this argument.
    Unlink(PathArgument, Option<usize>),
    RemoveFolder(PathArgument),
    /// Changes what the name leads to.
    Change(PathArgument),
    /// The mode follows the path.
    ChangeMode(PathArgument),
    /// Gives the first name's file the second too.
    Link(PathArgument, PathArgument),
    /// The flags, if any, are this argument.
    Rename(PathArgument, PathArgument, Option<usize>),
    /// The argument list follows the path.
    Execute(PathArgument),
    /// The address is this argument, and its length the next.
    Address(usize),
    /// The address is in the `msghdr` that the second argument points to.
    Message,
    /// The second argument points to as many of those as the third says.
    Messages,
    ChangeFolder,
    /// The flags, if any, are this argument.
    Lookup(PathArgument, Option<u32>),
    /// Starts a process or a thread.
    Fork(ForkFlags),
    /// Reserves room on the disk.
    Allocate,
    /// Gives up rights over files.
    Restrict,
    Bind,
    Privilege(Wish),
    /// Asks for the named power over a path.
    PowerOver(&'static str, PathArgument),
}

impl Meaning {
    pub fn needs_network(self) -> bool {
        matches!(self, Self::Address(_) | Self::Message | Self::Messages | Self::Bind)
    }
}

#[derive(Clone, Copy)]
pub enum OpenFlags {
    Argument(usize),
    /// The first field of the structure that this argument points to.
    Behind(usize),
    Create,
}

#[derive(Clone, Copy)]
pub enum ForkFlags {
    #[cfg(target_arch = "x86_64")]
    None,
    FirstArgument,
    /// The first field of the structure that the first argument points to.
    Behind,
}

/// What a call that asks for more power wants.
#[derive(Clone, Copy)]
pub enum Wish {
    /// This many arguments are user ids.
    User(usize),
    Group(usize),
    Capabilities,
    /// The first argument is clone flags.
    NewNamespace,
    Always(&'static str),
}

pub struct Syscall {
    pub number: c_long,
    pub name: &'static str,
    pub meaning: Meaning,
}

const fn call(number: c_long, name: &'static str, meaning: Meaning) -> Syscall {
    Syscall { number, name, meaning }
}

const fn plain(name: usize) -> PathArgument {
    PathArgument { folder: None, name }
}

const fn at(folder: usize) -> PathArgument {
    PathArgument { folder: Some(folder), name: folder + 1 }
}

use Meaning::{
    Address, Allocate, Bind, Change, ChangeFolder, ChangeMode, Entry, Execute, Fork, Link, Lookup,
    MakeFolder, Message, Messages, Open, PowerOver, Privilege, Rename, Restrict, Symlink, Unlink,
};

/// Numbers from 403 on are the same on every architecture, and libc lacks some of them.
pub const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;

#[rustfmt::skip]
const EVERYWHERE: &[Syscall] = &[
    call(libc::SYS_openat, "openat", Open { path: at(0), flags: OpenFlags::Argument(2) }),
    call(libc::SYS_openat2, "openat2", Open { path: at(0), flags: OpenFlags::Behind(2) }),
    call(libc::SYS_mkdirat, "mkdirat", MakeFolder(at(0))),
    call(libc::SYS_mknodat, "mknodat", Entry(at(0))),
    call(libc::SYS_unlinkat, "unlinkat", Unlink(at(0), Some(2))),
    call(libc::SYS_symlinkat, "symlinkat", Symlink(at(1))),
    call(libc::SYS_renameat2, "renameat2", Rename(at(0), at(2), Some(4))),
    call(libc::SYS_linkat, "linkat", Link(at(0), at(2))),
    call(libc::SYS_truncate, "truncate", Change(plain(0))),
    call(libc::SYS_fchmodat, "fchmodat", ChangeMode(at(0))),
    call(FCHMODAT2, "fchmodat2", ChangeMode(at(0))),
    call(libc::SYS_fchownat, "fchownat", Change(at(0))),
    call(libc::SYS_utimensat, "utimensat", Change(at(0))),
    call(libc::SYS_setxattr, "setxattr", Change(plain(0))),
    call(libc::SYS_lsetxattr, "lsetxattr", Entry(plain(0))),
    call(SETXATTRAT, "setxattrat", Change(at(0))),
    call(libc::SYS_removexattr, "removexattr", Change(plain(0))),
    call(libc::SYS_lremovexattr, "lremovexattr", Entry(plain(0))),
    call(REMOVEXATTRAT, "removexattrat", Change(at(0))),
    call(libc::SYS_execve, "execve", Execute(plain(0))),
    call(libc::SYS_execveat, "execveat", Execute(at(0))),
    call(libc::SYS_connect, "connect", Address(1)),
    call(libc::SYS_sendto, "sendto", Address(4)),
    call(libc::SYS_sendmsg, "sendmsg", Message),
    call(libc::SYS_sendmmsg, "sendmmsg", Messages),
    call(libc::SYS_chdir, "chdir", ChangeFolder),
    call(libc::SYS_fchdir, "fchdir", ChangeFolder),
    call(libc::SYS_newfstatat, "newfstatat", Lookup(at(0), Some(3))),
    call(libc::SYS_statx, "statx", Lookup(at(0), Some(2))),
    call(libc::SYS_faccessat, "faccessat", Lookup(at(0), None)),
    call(libc::SYS_faccessat2, "faccessat2", Lookup(at(0), None)),
    call(libc::SYS_landlock_restrict_self, "landlock_restrict_self", Restrict),
    call(libc::SYS_bind, "bind", Bind),
    call(libc::SYS_setuid, "setuid", Privilege(Wish::User(1))),
    call(libc::SYS_setreuid, "setreuid", Privilege(Wish::User(2))),
    call(libc::SYS_setresuid, "setresuid", Privilege(Wish::User(3))),
    call(libc::SYS_setfsuid, "setfsuid", Privilege(Wish::User(1))),
    call(libc::SYS_setgid, "setgid", Privilege(Wish::Group(1))),
    call(libc::SYS_setregid, "setregid", Privilege(Wish::Group(2))),
    call(libc::SYS_setresgid, "setresgid", Privilege(Wish::Group(3))),
    call(libc::SYS_setfsgid, "setfsgid", Privilege(Wish::Group(1))),
    call(libc::SYS_setgroups, "setgroups", Privilege(Wish::Always("groups"))),
    call(libc::SYS_capset, "capset", Privilege(Wish::Capabilities)),
    call(libc::SYS_unshare, "unshare", Privilege(Wish::NewNamespace)),
    call(libc::SYS_clone, "clone", Fork(ForkFlags::FirstArgument)),
    call(libc::SYS_clone3, "clone3", Fork(ForkFlags::Behind)),
    call(libc::SYS_fallocate, "fallocate", Allocate),
    call(libc::SYS_setns, "setns", Privilege(Wish::Always("namespace"))),
    call(libc::SYS_mount, "mount", PowerOver("mount", plain(1))),
    call(libc::SYS_umount2, "umount2", PowerOver("mount", plain(0))),
    call(libc::SYS_fsopen, "fsopen", Privilege(Wish::Always("mount:"))),
    call(libc::SYS_chroot, "chroot", PowerOver("root", plain(0))),
    call(libc::SYS_pivot_root, "pivot_root", PowerOver("root", plain(0))),
];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const LEGACY: &[Syscall] = &[
    call(libc::SYS_open, "open", Open { path: plain(0), flags: OpenFlags::Argument(1) }),
    call(libc::SYS_creat, "creat", Open { path: plain(0), flags: OpenFlags::Create }),
    call(libc::SYS_mkdir, "mkdir", MakeFolder(plain(0))),
    call(libc::SYS_mknod, "mknod", Entry(plain(0))),
    call(libc::SYS_rmdir, "rmdir", Meaning::RemoveFolder(plain(0))),
    call(libc::SYS_unlink, "unlink", Unlink(plain(0), None)),
    call(libc::SYS_symlink, "symlink", Symlink(plain(1))),
    call(libc::SYS_rename, "rename", Rename(plain(0), plain(1), None)),
    call(libc::SYS_renameat, "renameat", Rename(at(0), at(2), None)),
    call(libc::SYS_link, "link", Link(plain(0), plain(1))),
    call(libc::SYS_chmod, "chmod", ChangeMode(plain(0))),
    call(libc::SYS_chown, "chown", Change(plain(0))),
    call(libc::SYS_lchown, "lchown", Entry(plain(0))),
    call(libc::SYS_utime, "utime", Change(plain(0))),
    call(libc::SYS_utimes, "utimes", Change(plain(0))),
    call(libc::SYS_futimesat, "futimesat", Change(at(0))),
    call(libc::SYS_stat, "stat", Lookup(plain(0), None)),
    call(libc::SYS_lstat, "lstat", Lookup(plain(0), None)),
    call(libc::SYS_access, "access", Lookup(plain(0), None)),
    call(libc::SYS_fork, "fork", Fork(ForkFlags::None)),
    call(libc::SYS_vfork, "vfork", Fork(ForkFlags::None)),
];

#[cfg(target_arch = "aarch64")]
const LEGACY: &[Syscall] = &[call(38, "renameat", Rename(at(0), at(2), None))];

pub fn all() -> impl Iterator<Item = &'static Syscall> {
    EVERYWHERE.iter().chain(LEGACY)
}

pub fn by_number(number: u64) -> Option<&'static Syscall> {
    all().find(|syscall| syscall.number as u64 == number)
}
