//! Reads a call that changes a name or a file's attributes, once and whole.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;

use agentsan_sandbox::notification::Notification;
use agentsan_sandbox::resolution::{Last, Named};
use agentsan_sandbox::syscalls::{self, FCHMODAT2, Meaning, PathArgument};
use rustix::fs::{RenameFlags, Timespec, Timestamps, UTIME_NOW, XattrFlags};
use rustix::io::Errno;

/// The kernel's own bound on an extended attribute.
const MOST_ATTRIBUTE_BYTES: u64 = 64 << 10;

pub enum Request {
    Name(Entry, NameChange),
    Rename(Entry, Entry, RenameFlags),
    Link(Subject, Entry),
    Change(Subject, Change),
}

/// A name in a folder.
pub struct Entry {
    pub named: Named,
    /// It was written with a final slash.
    pub wants_folder: bool,
    /// It is `.`, `..` or the root, which no call makes or removes.
    pub is_special: bool,
}

pub enum Subject {
    Path(Named, Last),
    Descriptor(Named),
}

pub enum NameChange {
    MakeFolder(u64),
    MakeNode(u64),
    Symlink(OsString),
    Remove { is_folder: bool },
}

pub enum Change {
    Length(u64),
    Mode(u64),
    Owner(u32, u32),
    Times(Timestamps),
    SetAttribute(OsString, Vec<u8>, XattrFlags),
    RemoveAttribute(OsString),
}

impl Request {
    pub fn read(call: &Notification) -> io::Result<Self> {
        let (arguments, thread) = (call.arguments, call.thread);
        let entry = |at| entry(call, at);
        let descriptor = || Subject::Descriptor(Named::new(thread.into(), "", arguments[0] as i32));
        let syscall = syscalls::by_number(call.number as u64);
        Ok(match syscall.map(|it| (it.meaning, it.name)) {
            Some((Meaning::MakeFolder(at), _)) => {
                Self::Name(entry(at)?, NameChange::MakeFolder(arguments[at.name + 1]))
            }
            Some((Meaning::Entry(at), "mknod" | "mknodat")) => {
                Self::Name(entry(at)?, NameChange::MakeNode(arguments[at.name + 1]))
            }
            Some((Meaning::Symlink(at), _)) => {
                Self::Name(entry(at)?, NameChange::Symlink(thread.read_string(arguments[0])?))
            }
            Some((Meaning::Unlink(at, flags), _)) => {
                let is_folder =
                    flags.is_some_and(|at| arguments[at] as i32 & libc::AT_REMOVEDIR != 0);
                Self::Name(entry(at)?, NameChange::Remove { is_folder })
            }
            Some((Meaning::RemoveFolder(at), _)) => {
                Self::Name(entry(at)?, NameChange::Remove { is_folder: true })
            }
            Some((Meaning::Rename(from, to, flags), _)) => {
                let flags =
                    RenameFlags::from_bits_retain(flags.map_or(0, |at| arguments[at] as u32));
                Self::Rename(entry(from)?, entry(to)?, flags)
            }
            Some((Meaning::Link(from, to), name)) => {
                let flags = if name == "linkat" { arguments[4] as i32 } else { 0 };
                let last =
                    if flags & libc::AT_SYMLINK_FOLLOW == 0 { Last::Name } else { Last::Followed };
                Self::Link(subject(call, from, last, flags)?, entry(to)?)
            }
            Some((Meaning::Entry(at) | Meaning::Change(at) | Meaning::ChangeMode(at), name)) => {
                let flags = match name {
                    "fchownat" => arguments[4] as i32,
                    _ if name == "utimensat" || call.number == FCHMODAT2 => arguments[3] as i32,
                    _ if name.starts_with('l') => libc::AT_SYMLINK_NOFOLLOW,
                    _ => 0,
                };
                let last = if flags & libc::AT_SYMLINK_NOFOLLOW == 0 {
                    Last::Followed
                } else {
                    Last::Name
                };
                let is_open = at.folder.is_some() && arguments[at.name] == 0;
                let subject = if is_open { descriptor() } else { subject(call, at, last, flags)? };
                Self::Change(subject, change(call, name, at.name + 1)?)
            }
            Some(_) => return Err(Errno::NOSYS.into()),
            None => {
                let name = match call.number {
                    libc::SYS_fchmod => "chmod",
                    libc::SYS_fchown => "chown",
                    libc::SYS_fsetxattr => "setxattr",
                    libc::SYS_fremovexattr => "removexattr",
                    _ => return Err(Errno::NOSYS.into()),
                };
                Self::Change(descriptor(), change(call, name, 1)?)
            }
        })
    }
}

fn entry(call: &Notification, at: PathArgument) -> io::Result<Entry> {
    let mut name = call.thread.read_string(call.arguments[at.name])?.into_vec();
    let (length, whole) =
        (name.iter().rposition(|it| *it != b'/').map_or(0, |end| end + 1), name.len());
    (whole > 0).then_some(()).ok_or(Errno::NOENT)?;
    name.truncate(length);
    let is_special = matches!(name.rsplit(|it| *it == b'/').next(), Some(b"" | b"." | b".."));
    let folder = at.folder_in(call.arguments);
    let named = Named::new(call.thread.into(), OsString::from_vec(name), folder);
    Ok(Entry { named, wants_folder: length < whole, is_special })
}

fn subject(call: &Notification, at: PathArgument, last: Last, flags: i32) -> io::Result<Subject> {
    let named = call.named(at)?;
    match named.written().as_os_str().is_empty() {
        false => Ok(Subject::Path(named, last)),
        true if flags & libc::AT_EMPTY_PATH != 0 => Ok(Subject::Descriptor(named)),
        true => Err(Errno::NOENT.into()),
    }
}

/// `name` is the call's, and `first` the argument after its file.
fn change(call: &Notification, name: &str, first: usize) -> io::Result<Change> {
    let (thread, [a, b, c, d]) = (
        call.thread,
        [0, 1, 2, 3].map(|at| call.arguments.get(first + at).copied().unwrap_or_default()),
    );
    let word = |at: u64| thread.read_word(a.wrapping_add(8 * at)).map(|it| it as i64);
    // Each of the two is seconds, and then a fraction in these units, if it has one.
    let times = |nanoseconds: Option<i64>| {
        let time = |which: u64| match nanoseconds {
            _ if a == 0 => Ok(Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }),
            Some(unit) => Ok(Timespec {
                tv_sec: word(2 * which)?,
                tv_nsec: word(2 * which + 1)?.saturating_mul(unit),
            }),
            None => word(which).map(|tv_sec| Timespec { tv_sec, tv_nsec: 0 }),
        };
        Ok::<_, io::Error>(Change::Times(Timestamps {
            last_access: time(0)?,
            last_modification: time(1)?,
        }))
    };
    Ok(match name {
        "truncate" => Change::Length(a),
        "chmod" | "fchmodat" | "fchmodat2" => Change::Mode(a),
        "chown" | "lchown" | "fchownat" => Change::Owner(a as u32, b as u32),
        "utimensat" => times(Some(1))?,
        "utimes" | "futimesat" => times(Some(1000))?,
        "utime" => times(None)?,
        "setxattr" | "lsetxattr" if c > MOST_ATTRIBUTE_BYTES => return Err(Errno::TOOBIG.into()),
        "setxattr" | "lsetxattr" => {
            let mut value = vec![0; c as usize];
            thread.read(b, &mut value)?;
            Change::SetAttribute(
                thread.read_string(a)?,
                value,
                XattrFlags::from_bits_retain(d as u32),
            )
        }
        "removexattr" | "lremovexattr" => Change::RemoveAttribute(thread.read_string(a)?),
        _ => return Err(Errno::NOSYS.into()),
    })
}
