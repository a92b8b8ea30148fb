//! Which calls a deputy makes, and how. `None` means that the call has not been made.

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Instant;

use agentsan_evidence::Event;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::umask;

use super::pinned::{Found, Named, OwnFiles};
use crate::error::checked;
use crate::notification::{Answer, Notification};
use crate::observer::decode::{self, Caller};
use crate::observer::disk;
use crate::observer::syscalls::{self, Meaning, OpenFlags, PathArgument, Syscall};

/// The events of one call that a deputy made.
pub struct Made {
    pub thread: i32,
    pub syscall: &'static str,
    pub result: i64,
    pub events: Vec<Event>,
    pub when: Instant,
}

pub struct Outcome {
    syscall: &'static str,
    when: Instant,
    events: Vec<Event>,
    /// An open gives a file, and whether it closes when the caller runs a program.
    result: Result<Option<(OwnedFd, bool)>, Errno>,
}

/// Of the opens, only those that read: one that writes is recorded by its descriptor.
pub fn is_for_deputies(syscall: &Syscall, for_agent: bool) -> bool {
    match syscall.meaning {
        Meaning::Open { flags: OpenFlags::Argument(_), .. } => true,
        Meaning::Lookup(..) => for_agent,
        Meaning::MakeFolder(_)
        | Meaning::Symlink(_)
        | Meaning::Unlink(..)
        | Meaning::RemoveFolder(_)
        | Meaning::Rename(..)
        | Meaning::Link(..) => true,
        Meaning::ChangeMode(_) => syscall.number != syscalls::FCHMODAT2,
        Meaning::Change(_) => syscall.number == libc::SYS_truncate,
        _ => false,
    }
}

/// A look at a path that is no credential's.
pub fn is_of_no_interest(call: &Notification) -> bool {
    let meaning = syscalls::by_number(call.number as u64).map(|syscall| syscall.meaning);
    let Some(Meaning::Lookup(at, _)) = meaning else { return false };
    let caller = Caller { thread: call.thread, pid: call.thread.0 };
    !matches!(decode::credential_sought(caller, at, call.arguments), Ok(Some(_)))
}

pub fn make(call: &Notification, own_files: &OwnFiles) -> Option<Outcome> {
    let (syscall, when) = (syscalls::by_number(call.number as u64)?, Instant::now());
    let change = |paths: &[_]| change(call, syscall.meaning, paths, own_files);
    let (events, result) = match syscall.meaning {
        Meaning::Open { path, flags: OpenFlags::Argument(flags) } => {
            open(call, path, call.arguments[flags] as u32, own_files)?
        }
        // The tracer must see a full disk before room is given back.
        Meaning::Unlink(..) if disk::is_full() => return None,
        Meaning::Link(..) if call.number == libc::SYS_linkat && call.arguments[4] as i32 != 0 => {
            return None;
        }
        Meaning::MakeFolder(at) => {
            umask(umask_of(call)?);
            change(&[(at, Last::Name)])?
        }
        Meaning::Symlink(at) | Meaning::Unlink(at, _) | Meaning::RemoveFolder(at) => {
            change(&[(at, Last::Name)])?
        }
        Meaning::Rename(from, to, _) | Meaning::Link(from, to) => {
            change(&[(from, Last::Name), (to, Last::Name)])?
        }
        Meaning::ChangeMode(at) | Meaning::Change(at) => change(&[(at, Last::Followed)])?,
        _ => return None,
    };
    Some(Outcome { syscall: syscall.name, when, events, result })
}

fn umask_of(call: &Notification) -> Option<Mode> {
    let mask = call.thread.status_field("Umask:")?;
    Some(Mode::from_raw_mode(u32::from_str_radix(&mask, 8).ok()?))
}

type Effect = (Vec<Event>, Result<Option<(OwnedFd, bool)>, Errno>);

fn open(call: &Notification, at: PathArgument, bits: u32, own_files: &OwnFiles) -> Option<Effect> {
    let (named, flags) = (Named::read(call, at)?, OFlags::from_bits_retain(bits));
    let event = decode::opening(bits as i32, 0);
    let (path, result) = match named.find(flags, own_files)? {
        Found::Nothing => {
            let path = decode::missed(named.absolute(own_files)?, &event, -i64::from(libc::ENOENT));
            (path, Err(Errno::NOENT))
        }
        Found::File(file, kind, path) => {
            // Opening a pipe or a device may wait, or depend on who does it.
            (kind.is_file() || kind.is_dir()).then_some(())?;
            let opened = own_files.reopen(&file, flags).ok()?;
            (path, Ok(Some((opened, flags.contains(OFlags::CLOEXEC)))))
        }
    };
    Some((vec![Event { resource: path.to_string_lossy().into_owned(), ..event }], result))
}

/// What a call does with the last part of its path, if that is a symlink.
#[derive(Clone, Copy)]
enum Last {
    Name,
    Followed,
}

/// Makes the caller's own call, with each path replaced by one through what we hold.
fn change(
    call: &Notification,
    meaning: Meaning,
    paths: &[(PathArgument, Last)],
    own_files: &OwnFiles,
) -> Option<Effect> {
    let (mut arguments, mut held) = (call.arguments, Vec::new());
    let mut resolved: [PathBuf; 6] = Default::default();
    for &(at, last) in paths {
        let named = Named::read(call, at)?;
        let (file, name) = match last {
            Last::Name => {
                named.find_folder(own_files).map(|(folder, name)| (folder, Some(name)))?
            }
            Last::Followed => match named.find(OFlags::empty(), own_files)? {
                Found::File(file, ..) => (file, None),
                Found::Nothing => {
                    let path = named.absolute(own_files)?;
                    let events = decode::changes(meaning, call.arguments, |_| Ok(path.clone()));
                    return Some((events.ok()?, Err(Errno::NOENT)));
                }
            },
        };
        let mut ours = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        resolved[at.name] = own_files.path_of(&file)?;
        ours.extend(name);
        resolved[at.name].extend(name);
        let ours = CString::new(ours.into_os_string().into_vec()).ok()?;
        arguments[at.name] = ours.as_ptr() as u64;
        held.push((Some(file), ours));
    }
    if let Meaning::Symlink(_) = meaning {
        let target = CString::new(call.thread.read_string(arguments[0]).ok()?.into_vec()).ok()?;
        arguments[0] = target.as_ptr() as u64;
        held.push((None, target));
    }
    let events =
        decode::changes(meaning, call.arguments, |at| Ok(resolved[at.name].clone())).ok()?;
    let [a, b, c, d, e, _] = arguments;
    // SAFETY: the paths are these calls' only pointers, and `held` keeps each of ours alive.
    let result = checked(unsafe { libc::syscall(call.number, a, b, c, d, e) });
    match result.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO)) {
        // The tracer may still move the folder.
        Err(Errno::XDEV) if matches!(meaning, Meaning::Rename(..)) => None,
        result => Some((events, result.map(|_| None))),
    }
}

impl Outcome {
    pub fn deliver(self, call: &Notification) -> Made {
        let result = self.result.and_then(|opened| match opened {
            Some((file, closes_on_exec)) => (call.answer_with(file.as_fd(), closes_on_exec))
                .map_err(|error| match Errno::from_io_error(&error) {
                    Some(Errno::MFILE) => Errno::MFILE,
                    // The caller has ended.
                    _ => Errno::INTR,
                }),
            None => {
                call.answer(Answer::Done);
                Ok(0)
            }
        });
        let result = result.unwrap_or_else(|errno| {
            call.answer(Answer::Fail(errno));
            -i64::from(errno.raw_os_error())
        });
        let (thread, syscall) = (call.thread.0, self.syscall);
        Made { thread, syscall, result, events: self.events, when: self.when }
    }
}
