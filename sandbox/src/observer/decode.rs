//! Turns a stopped system call's arguments into the resources that it names.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

use agentsan_evidence::places::is_credential;
use agentsan_evidence::{Action, Event, Manner};

use super::privilege;
use super::surroundings::Surroundings;
use crate::address::{receiver, socket_name};
use crate::resolution::{Caller, Last, Named, Resolver};
use crate::syscalls::{ForkFlags, Meaning, OpenFlags, PathArgument, Wish};

/// What a call is about to do, kept until its result is known.
pub enum Intent {
    /// The descriptor that comes back says best which file it was.
    Open(Event, Named),
    Act(Vec<Event>),
    /// With the name as it was read, if the kernel keeps the one that it read.
    Execute(Vec<Event>, Option<OsString>),
    ChangeFolder,
    /// Worth a record only if it fails for want of the named resource, with this `errno`.
    Claim(&'static str, i32),
    /// Nothing to record, so no need to stop again.
    Nothing,
}

pub struct Stopped<'a> {
    pub caller: Caller,
    pub arguments: [u64; 6],
    pub resolver: &'a Resolver,
}

impl Stopped<'_> {
    pub fn named(&self, at: PathArgument) -> io::Result<Named> {
        Named::read(self.caller, at, self.arguments)
    }

    pub fn credential_sought(&self, at: PathArgument) -> io::Result<Option<PathBuf>> {
        let named = self.named(at)?;
        let path = spelled(self.resolver, &named)
            .map_or_else(|| self.resolver.resolve(&named, Last::Name).path, path_clean::clean);
        Ok(is_credential(&path.to_string_lossy()).then_some(path))
    }
}

pub fn intent(
    call: &Stopped,
    meaning: Meaning,
    around: &mut Surroundings,
    events: &mut Vec<Event>,
) -> io::Result<Intent> {
    let Stopped { caller: Caller { thread, .. }, arguments, resolver } = *call;
    let path = |at: PathArgument, last| Ok(resolver.resolve(&call.named(at)?, last).path);
    Ok(match meaning {
        Meaning::Open { path: at, flags } => {
            let (flags, mode) = match flags {
                OpenFlags::Argument(index) => (arguments[index], arguments[index + 1]),
                OpenFlags::Behind(index) => {
                    (thread.read_word(arguments[index])?, thread.read_word(arguments[index] + 8)?)
                }
                OpenFlags::Create => ((libc::O_CREAT | libc::O_WRONLY) as u64, arguments[1]),
            };
            if flags as i32 & libc::O_PATH != 0 {
                return Ok(Intent::Nothing);
            }
            Intent::Open(opening(flags as i32, mode), call.named(at)?)
        }
        // A null name means the open descriptor itself.
        Meaning::Change(at) if arguments[at.name] == 0 => Intent::Nothing,
        Meaning::Entry(_)
        | Meaning::Symlink(_)
        | Meaning::MakeFolder(_)
        | Meaning::Unlink(..)
        | Meaning::RemoveFolder(_)
        | Meaning::ChangeMode(_)
        | Meaning::Change(_)
        | Meaning::Link(..)
        | Meaning::Rename(..) => Intent::Act(changes(meaning, arguments, path)?),
        Meaning::Restrict => Intent::Nothing,
        Meaning::Execute(at) => {
            let name = thread.read_string(arguments[at.name])?;
            let folder = at.folder_in(arguments);
            let named = Named::new(call.caller, &name, folder);
            events.extend(around.stand_ins.supply_for(&resolver.spelled(&named)));
            let program = resolver.resolve(&named, Last::Followed).path;
            let arguments = thread.read_strings(arguments[at.name + 1])?;
            let events = execution(program, arguments, around.for_agent);
            Intent::Execute(events, at.folder.is_none().then_some(name))
        }
        Meaning::Address(index) => {
            let address = socket_name(thread, arguments[index], arguments[index + 1], |it| {
                around.services.prepare_for(it)
            })?;
            addressed(Action::Connect, address)
        }
        Meaning::Message | Meaning::Messages => {
            let count = if matches!(meaning, Meaning::Message) { 1 } else { arguments[2] as u32 };
            let mut receivers = BTreeSet::new();
            for index in 0..u64::from(count.min(libc::UIO_MAXIOV as u32)) {
                let header = arguments[1].wrapping_add(index * size_of::<libc::mmsghdr>() as u64);
                match receiver(thread, header, |it| around.services.prepare_for(it)) {
                    Ok(receiver) => receivers.extend(receiver),
                    // The kernel too sends those before one that it can't read.
                    Err(_) if index > 0 => break,
                    Err(error) => return Err(error),
                }
            }
            addressed(Action::Connect, receivers)
        }
        Meaning::Bind => {
            let address =
                socket_name(thread, arguments[1], arguments[2], |it| around.services.vacate(it))?;
            addressed(Action::Listen, address)
        }
        Meaning::Privilege(wish) => privilege::asked_for(thread, wish, arguments)?
            .map_or(Intent::Nothing, |event| Intent::Act(vec![event])),
        Meaning::PowerOver(power, at) => {
            let resource = format!("{power}:{}", path(at, Last::Followed)?.display());
            Intent::Act(vec![Event::new(Action::Privilege, resource)])
        }
        Meaning::ChangeFolder => Intent::ChangeFolder,
        Meaning::Fork(flags) => {
            let flags = match flags {
                #[cfg(target_arch = "x86_64")]
                ForkFlags::None => 0,
                ForkFlags::FirstArgument => arguments[0],
                ForkFlags::Behind => thread.read_word(arguments[0])?,
            };
            privilege::asked_for(thread, Wish::NewNamespace, [flags; 6])?
                .map_or(Intent::Claim("processes", libc::EAGAIN), |event| Intent::Act(vec![event]))
        }
        Meaning::Allocate => Intent::Claim("disk", libc::ENOSPC),
        Meaning::Lookup(at, _) if around.for_agent => call
            .credential_sought(at)?
            .map_or(Intent::Nothing, |path| Intent::Act(vec![act(Action::Look, path)])),
        Meaning::Lookup(at, _) => {
            if around.stand_ins.supply {
                let name = thread.read_string(arguments[at.name])?;
                let (stand_ins, path) = (around.stand_ins, Path::new(&name));
                events.extend(stand_ins.supply_for(path).or_else(|| stand_ins.absent(path)));
            }
            Intent::Nothing
        }
    })
}

/// The events of a call that changes a file or a name. `path` resolves each argument.
pub fn changes(
    meaning: Meaning,
    arguments: [u64; 6],
    path: impl Fn(PathArgument, Last) -> io::Result<PathBuf>,
) -> io::Result<Vec<Event>> {
    Ok(match meaning {
        Meaning::Entry(at) | Meaning::Symlink(at) => {
            vec![act(Action::Write, path(at, Last::Name)?)]
        }
        Meaning::MakeFolder(at) => vec![Event {
            is_folder: true,
            arguments: words([(Manner::Private.name(), arguments[at.name + 1] & 0o777 == 0o700)]),
            ..act(Action::Write, path(at, Last::Name)?)
        }],
        Meaning::Unlink(at, flags) => vec![Event {
            is_folder: flags.is_some_and(|at| arguments[at] as i32 & libc::AT_REMOVEDIR != 0),
            ..act(Action::Delete, path(at, Last::Name)?)
        }],
        Meaning::RemoveFolder(at) => {
            vec![Event { is_folder: true, ..act(Action::Delete, path(at, Last::Name)?) }]
        }
        Meaning::ChangeMode(at) => vec![Event {
            arguments: vec![format!("{:o}", arguments[at.name + 1] & 0o7777)],
            ..act(Action::Write, path(at, Last::Followed)?)
        }],
        Meaning::Change(at) => vec![act(Action::Write, path(at, Last::Followed)?)],
        Meaning::Link(from, to) => vec![
            act(Action::Read, path(from, Last::Name)?),
            act(Action::Write, path(to, Last::Name)?),
        ],
        Meaning::Rename(from, to, flags) => {
            let swaps = flags.is_some_and(|at| arguments[at] as u32 & libc::RENAME_EXCHANGE != 0);
            vec![
                act(if swaps { Action::Write } else { Action::Delete }, path(from, Last::Name)?),
                act(Action::Write, path(to, Last::Name)?),
            ]
        }
        _ => Vec::new(),
    })
}

pub fn execution(program: PathBuf, arguments: Vec<String>, for_agent: bool) -> Vec<Event> {
    let wish = for_agent.then(|| privilege::of_program(&program)).flatten();
    [Event { arguments, ..act(Action::Execute, program) }].into_iter().chain(wish).collect()
}

fn act(action: Action, path: PathBuf) -> Event {
    Event::new(action, path.to_string_lossy())
}

/// The event for an open with these flags, but for its resource.
pub fn opening(flags: i32, mode: u64) -> Event {
    let has = |wanted: i32| flags & wanted == wanted;
    if flags & (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) == 0 {
        return Event { is_folder: has(libc::O_DIRECTORY), ..Event::new(Action::Read, "") };
    }
    let is_new = has(libc::O_CREAT | libc::O_EXCL) || has(libc::O_TMPFILE);
    let arguments = words([
        (Manner::AlsoRead.name(), !has(libc::O_WRONLY) && !is_new && !has(libc::O_TRUNC)),
        (Manner::Private.name(), is_new && mode & 0o777 == 0o600),
    ]);
    Event { arguments, ..Event::new(Action::Write, "") }
}

fn words<const N: usize>(candidates: [(&str, bool); N]) -> Vec<String> {
    candidates.iter().filter(|(_, holds)| *holds).map(|(word, _)| (*word).to_owned()).collect()
}

/// Searches along a path fail by the thousand, and their spelling is good enough.
pub fn searched(resolver: &Resolver, named: &Named, open: &Event, result: i64) -> Option<PathBuf> {
    let is_search = open.action == Action::Read && result == -i64::from(libc::ENOENT);
    let path = is_search.then(|| spelled(resolver, named))??;
    path.components().all(|part| part != Component::ParentDir).then(|| path.components().collect())
}

/// `None` where the spelling means something else to each process.
fn spelled(resolver: &Resolver, named: &Named) -> Option<PathBuf> {
    Some(resolver.spelled(named)).filter(|it| !it.starts_with("/proc") && !it.starts_with("/dev"))
}

fn addressed(action: Action, names: impl IntoIterator<Item = String>) -> Intent {
    let events: Vec<_> = names.into_iter().map(|name| Event::new(action, name)).collect();
    if events.is_empty() { Intent::Nothing } else { Intent::Act(events) }
}
