//! Turns a stopped system call's arguments into the resources that it names.

use std::fs;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use agentsan_evidence::{Action, Event};

use super::Surroundings;
use super::syscalls::{Meaning, OpenFlags, PathArgument};
use super::tracee::Tracee;

/// What a call is about to do, kept until its result is known.
pub enum Intent {
    /// The descriptor that comes back says best which file it was.
    Open(Action, PathBuf),
    Act(Vec<Event>),
    ChangeFolder,
    /// Nothing to record, so no need to stop again.
    Nothing,
}

pub fn intent(
    thread: Tracee,
    meaning: Meaning,
    arguments: [u64; 6],
    around: &mut Surroundings,
    events: &mut Vec<Event>,
) -> io::Result<Intent> {
    let path = |at: PathArgument| absolute_path(thread, at, arguments);
    let act = |action, path: PathBuf| Event::new(action, path.to_string_lossy());
    Ok(match meaning {
        Meaning::Open { path: at, flags } => {
            let flags = match flags {
                OpenFlags::Argument(index) => arguments[index] as i32,
                OpenFlags::Behind(index) => thread.read_word(arguments[index])? as i32,
                OpenFlags::Create => libc::O_CREAT,
            };
            if flags & libc::O_PATH != 0 {
                return Ok(Intent::Nothing);
            }
            let writes =
                flags & (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) != 0;
            Intent::Open(if writes { Action::Write } else { Action::Read }, path(at)?)
        }
        Meaning::Entry(action, at) => Intent::Act(vec![act(action, resolve_folder(&path(at)?))]),
        // A null name means the open descriptor itself.
        Meaning::Change(at) if arguments[at.name] == 0 => Intent::Nothing,
        Meaning::Change(at) => Intent::Act(vec![act(Action::Write, resolve(&path(at)?))]),
        Meaning::Pair(action, from, to) => Intent::Act(vec![
            act(action, resolve_folder(&path(from)?)),
            act(Action::Write, resolve_folder(&path(to)?)),
        ]),
        Meaning::Execute(at) => {
            let program = path(at)?;
            events.extend(around.stand_ins.supply_for(&program));
            let arguments = thread.read_strings(arguments[at.name + 1])?;
            Intent::Act(vec![Event { arguments, ..act(Action::Execute, resolve(&program)) }])
        }
        Meaning::Address(index) => {
            connection(thread, arguments[index], arguments[index + 1], around)?
        }
        Meaning::Message => {
            let (address, length) =
                (thread.read_word(arguments[1])?, thread.read_word(arguments[1] + 8)?);
            connection(thread, address, length, around)?
        }
        Meaning::ChangeFolder => Intent::ChangeFolder,
        Meaning::Lookup(at) => {
            if around.stand_ins.supply {
                let name = thread.read_string(arguments[at.name])?;
                events.extend(around.stand_ins.supply_for(Path::new(&name)));
            }
            Intent::Nothing
        }
    })
}

fn absolute_path(
    Tracee(thread): Tracee,
    at: PathArgument,
    arguments: [u64; 6],
) -> io::Result<PathBuf> {
    let name = PathBuf::from(Tracee(thread).read_string(arguments[at.name])?);
    if let Ok(own) = name.strip_prefix("/proc/self") {
        // We resolve the path, and to us `self` is the supervisor.
        return Ok(Path::new("/proc").join(thread.to_string()).join(own));
    }
    if name.is_absolute() {
        return Ok(name);
    }
    let start = match at.folder.map(|index| arguments[index] as i32) {
        None | Some(libc::AT_FDCWD) => format!("/proc/{thread}/cwd"),
        Some(folder) => format!("/proc/{thread}/fd/{folder}"),
    };
    // With a bad descriptor the call fails too, and the name as given is all there is.
    Ok(fs::read_link(start).unwrap_or_default().join(name))
}

/// Follows every symlink, as far as the path exists.
pub fn resolve(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| resolve_folder(path))
}

/// Follows symlinks in all but the last component.
fn resolve_folder(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => resolve(folder).join(name),
        _ => fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()),
    }
}

fn connection(
    thread: Tracee,
    address: u64,
    length: u64,
    around: &mut Surroundings,
) -> io::Result<Intent> {
    let mut raw = [0; size_of::<libc::sockaddr_un>()];
    let length = (length as u32 as usize).min(raw.len());
    if address == 0 || length < 2 {
        return Ok(Intent::Nothing);
    }
    thread.read(address, &mut raw[..length])?;
    let port = u16::from_be_bytes([raw[2], raw[3]]);
    let mut reach =
        |ip: IpAddr| around.services.prepare_for(SocketAddr::new(ip.to_canonical(), port));
    let resource = match i32::from(u16::from_ne_bytes([raw[0], raw[1]])) {
        libc::AF_INET => reach(Ipv4Addr::new(raw[4], raw[5], raw[6], raw[7]).into()),
        libc::AF_INET6 => {
            reach(Ipv6Addr::from(std::array::from_fn::<u8, 16, _>(|i| raw[8 + i])).into())
        }
        libc::AF_UNIX => {
            let name = raw[2..length].split(|byte| *byte == 0).find(|part| !part.is_empty());
            format!("unix:{}", String::from_utf8_lossy(name.unwrap_or_default()))
        }
        _ => return Ok(Intent::Nothing),
    };
    Ok(Intent::Act(vec![Event::new(Action::Connect, resource)]))
}
