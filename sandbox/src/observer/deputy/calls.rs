//! Which calls a deputy makes, and how. `None` means that the call has not been made.

use std::ffi::CString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Instant;

use agentsan_evidence::Event;
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::process::umask;

use crate::error::checked;
use crate::notification::{Answer, Notification};
use crate::observer::decode::{self, Stopped};
use crate::observer::disk;
use crate::resolution::{Found, Last, Named, Resolved, Resolver};
use crate::supervisor::root::descriptor_path;
use crate::syscalls::{self, Meaning, OpenFlags, PathArgument, Syscall};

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
pub fn is_of_no_interest(call: &Notification, resolver: &Resolver) -> bool {
    let meaning = syscalls::by_number(call.number as u64).map(|syscall| syscall.meaning);
    let Some(Meaning::Lookup(at, _)) = meaning else { return false };
    let stopped = Stopped { caller: call.thread.into(), arguments: call.arguments, resolver };
    !matches!(stopped.credential_sought(at), Ok(Some(_)))
}

pub fn make(call: &Notification, resolver: &Resolver) -> Option<Outcome> {
    let (syscall, when) = (syscalls::by_number(call.number as u64)?, Instant::now());
    let change = |paths: &[_]| change(call, syscall.meaning, paths, resolver);
    let (events, result) = match syscall.meaning {
        Meaning::Open { path, flags: OpenFlags::Argument(flags) } => {
            open(call, path, call.arguments[flags] as u32, resolver)?
        }
        // The tracer must see a full disk before room is given back.
        Meaning::Unlink(..) if disk::is_full() => return None,
        Meaning::Link(..) if call.number == libc::SYS_linkat && call.arguments[4] as i32 != 0 => {
            return None;
        }
        Meaning::MakeFolder(at) => {
            umask(call.thread.umask()?);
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

type Effect = (Vec<Event>, Result<Option<(OwnedFd, bool)>, Errno>);

/// `None` for no name at all, which means the descriptor itself.
fn named(call: &Notification, at: PathArgument) -> Option<Named> {
    call.named(at).ok().filter(|it| !it.written().as_os_str().is_empty())
}

/// The file, or `None` inside if it is missing. `None` where the caller might find something else.
fn sure(resolved: Resolved) -> Option<(PathBuf, Option<Found>)> {
    match resolved.found {
        _ if resolved.met_proc || resolved.path.is_relative() => None,
        Ok(found) => Some((resolved.path, Some(found))),
        Err(errno) => (errno == Errno::NOENT).then_some((resolved.path, None)),
    }
}

fn open(call: &Notification, at: PathArgument, bits: u32, resolver: &Resolver) -> Option<Effect> {
    let (named, flags) = (named(call, at)?, OFlags::from_bits_retain(bits));
    let last = if flags.contains(OFlags::NOFOLLOW) { Last::Name } else { Last::Followed };
    let event = decode::opening(bits as i32, 0);
    let (path, result) = match sure(resolver.resolve(&named, last))? {
        (path, None) => {
            let searched = decode::searched(resolver, &named, &event, -i64::from(libc::ENOENT));
            (searched.unwrap_or(path), Err(Errno::NOENT))
        }
        (path, Some(found)) => {
            // Opening a pipe or a device may wait, or depend on who does it.
            (found.kind().is_file() || found.kind().is_dir()).then_some(())?;
            let opened = resolver.reopen(&found.handle, flags).ok()?;
            (path, Ok(Some((opened, flags.contains(OFlags::CLOEXEC)))))
        }
    };
    Some((vec![Event { resource: path.to_string_lossy().into_owned(), ..event }], result))
}

/// Makes the caller's own call, with each path replaced by one through what we hold.
fn change(
    call: &Notification,
    meaning: Meaning,
    paths: &[(PathArgument, Last)],
    resolver: &Resolver,
) -> Option<Effect> {
    let (mut arguments, mut held) = (call.arguments, Vec::new());
    let mut resolved: [PathBuf; 6] = Default::default();
    for &(at, last) in paths {
        let named = named(call, at)?;
        let (place, name) = match last {
            Last::Name => resolver.resolve_folder(&named).map(|(it, name)| (it, Some(name)))?,
            Last::Followed => (resolver.resolve(&named, last), None),
        };
        let (path, file) = match sure(place)? {
            (path, Some(found)) => (path, found.handle),
            (_, None) if last == Last::Name => return None,
            (path, None) => {
                let events = decode::changes(meaning, call.arguments, |_, _| Ok(path.clone()));
                return Some((events.ok()?, Err(Errno::NOENT)));
            }
        };
        let mut ours = descriptor_path(&file);
        resolved[at.name] = path;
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
        decode::changes(meaning, call.arguments, |at, _| Ok(path_clean::clean(&resolved[at.name])))
            .ok()?;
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
