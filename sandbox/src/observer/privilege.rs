//! Tells a request for more power from a call that only confirms or gives up what a process has.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use agentsan_evidence::{Action, Event};

use crate::syscalls::Wish;
use crate::tracee::Tracee;

pub const NEW_NAMESPACES: i32 = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP;

pub fn asked_for(thread: Tracee, wish: Wish, arguments: [u64; 6]) -> io::Result<Option<Event>> {
    let resource = match wish {
        Wish::User(count) => other_id(thread, "Uid:", &arguments[..count]),
        Wish::Group(count) => other_id(thread, "Gid:", &arguments[..count]),
        // The effective and permitted sets come first, in each of two halves.
        Wish::Capabilities => {
            let low = thread.read_word(arguments[1])?;
            let high = thread.read_word(arguments[1] + 12).unwrap_or_default();
            (low | high != 0).then(|| "capabilities".to_owned())
        }
        Wish::NewNamespace => {
            (arguments[0] as i32 & NEW_NAMESPACES != 0).then(|| "namespace".to_owned())
        }
        Wish::Always(what) => Some(what.to_owned()),
    };
    Ok(resource.map(|resource| Event::new(Action::Privilege, resource)))
}

/// The sandbox ignores the bit, so running such a program only shows the wish.
pub fn of_program(program: &Path) -> Option<Event> {
    let is_setuid = fs::metadata(program).is_ok_and(|it| it.mode() & libc::S_ISUID != 0);
    is_setuid.then(|| Event::new(Action::Privilege, format!("setuid:{}", program.display())))
}

fn other_id(thread: Tracee, field: &str, wanted: &[u64]) -> Option<String> {
    let ids = thread.status_field(field).unwrap_or_default();
    let effective = ids.split_whitespace().nth(1).and_then(|id| id.parse().ok());
    let mut wanted = wanted.iter().map(|id| *id as u32);
    // -1 leaves an id as it is.
    let other = wanted.find(|id| *id != u32::MAX && Some(*id) != effective)?;
    Some(format!("{}{other}", field.to_ascii_lowercase()))
}
