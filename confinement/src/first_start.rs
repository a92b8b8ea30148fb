//! Watches an unconfined server start, and tells its own settings and data from the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use agentsan_evidence::confinement::{Decided, Need};
use agentsan_evidence::hosts::is_local_address;
use agentsan_evidence::places::Place;
use agentsan_evidence::words::{Words, of_name};
use agentsan_evidence::{Policy, Tool};
use agentsan_sandbox::address::Address;
use agentsan_sandbox::notification::{Answer, Listener, Notification};
use agentsan_sandbox::parts::lock;
use agentsan_sandbox::resolution::{Last, Resolver};
use agentsan_sandbox::syscalls::{self, Meaning, OpenFlags};
use agentsan_sandbox::tree::{entries, walk};
use agentsan_sandbox::view::View;
use agentsan_sanitizers::url::hosts::{HostClass, classify_address};
use agentsan_sanitizers::{Role, ToolContracts};

use crate::grant::areas::real;
use crate::grant::home::{Home, is_hidden};
use crate::grant::{Grant, Terms};
use crate::programs::{Launching, Start, interpreter, name};
use crate::saved_data::SavedData;
use crate::sensitive::{is_credential, is_holder, runs_later};
use crate::walls::{channel, filter};

const MOST_PATHS: usize = 100_000;
const MOST_SEARCHED_BYTES: u64 = 256 << 20;
/// A lone file of these kinds holds data. Another, such as `.curlrc`, may name a program to run.
const DATA_ENDINGS: Words = Words("json jsonl db db3 sqlite sqlite3 duckdb csv txt md log");

pub struct FirstStart(Arc<Mutex<Sightings>>);

/// What the server's own code did. A launcher's doings are left out.
#[derive(Default)]
struct Sightings {
    launching: Launching,
    /// What its interpreter was given to run.
    script: Option<PathBuf>,
    paths: BTreeMap<PathBuf, Use>,
    /// Each is a `host:port` that is not public.
    services: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Use {
    Looked,
    Read,
    Wrote,
}

pub struct Habits {
    pub decided: Decided,
    /// The user's documents that it read. It would miss them, and only a person may grant them.
    pub documents: Vec<Need>,
    pub saved: SavedData,
}

/// Whether it has an argument for a local file, or for a command.
pub fn takes_paths(tool: &Tool) -> bool {
    let contracts = ToolContracts::new(tool, &Policy::default());
    contracts.arguments().any(|(_, role)| matches!(role, Role::LocalPath | Role::Command))
}

impl FirstStart {
    /// Follows all that `proxy` starts. Nothing is denied, so this holds no server.
    pub fn watch(proxy: &mut Command) -> io::Result<Self> {
        let ((near, far), filter) = (UnixStream::pair()?, filter::watching());
        let (resolver, sightings) = (Resolver::of_own_root()?, Arc::new(Mutex::default()));
        let (noted, own) = (Arc::clone(&sightings), real(Path::new(proxy.get_program())));
        std::thread::Builder::new().spawn(move || {
            let listener =
                channel::take_over(&near).ok().and_then(|mut it| it.pop()).map(Listener::new);
            while let Some(call) = listener.as_ref().and_then(Listener::next_or_end) {
                // What can't be read makes the call fail by itself.
                let _ = Sightings::note(&mut lock(&noted), &call, &resolver, &own);
                call.answer(Answer::Proceed);
            }
        })?;
        // SAFETY: between the fork and the exec, this takes no lock but the allocator's, which `fork` frees.
        unsafe { proxy.pre_exec(move || filter.hand_over(&far, &[])) };
        Ok(Self(sightings))
    }

    pub fn conclude(self, terms: &Terms, tools: &[Tool]) -> Habits {
        let Sightings { paths, services, script, .. } = std::mem::take(&mut *lock(&self.0));
        let grant = Grant::of(terms);
        let (home, project) = (&grant.home, grant.home.project_around(&grant.folder));
        let services = services.into_iter().filter(|it| !grant.services.contains(it)).collect();
        let decided = Decided {
            works_on_files: tools.iter().any(takes_paths),
            services,
            ..Decided::default()
        };
        let mut habits =
            Habits { decided, documents: Vec::new(), saved: SavedData::beside(script, &grant) };
        for (path, how) in paths.iter().filter(|(path, how)| is_missed(&grant, path, **how)) {
            let is_in_project = project.as_ref().is_some_and(|it| path.starts_with(it));
            if is_in_project && terms.launch.roots.is_empty() {
                // Libraries look for settings there, whatever the server is for.
                let is_incidental = Place::Settings.has(&path.to_string_lossy())
                    || View::is_project(path) && *how == Use::Looked;
                habits.decided.works_on_files |=
                    *how > Use::Looked && !is_incidental && path.is_file() || *how == Use::Wrote;
            } else {
                habits.add(path, *how, home);
            }
        }
        let Decided { read, write, seen, .. } = &mut habits.decided;
        let loaded = paths.iter().filter(|(path, how)| {
            **how == Use::Read && View::is_code(path)
                || path.extension().is_some_and(|it| it == "pyc")
        });
        seen.extend(spoken_of(loaded.map(|(path, _)| path), terms, &grant));
        read.retain(|path| !write.iter().any(|top| path.starts_with(top)));
        seen.retain(|path| !write.iter().chain(&*read).any(|top| path.starts_with(top)));
        habits
    }
}

impl Sightings {
    fn note(&mut self, call: &Notification, resolver: &Resolver, own: &Path) -> io::Result<()> {
        let Some(syscall) = syscalls::by_number(call.number as u64) else { return Ok(()) };
        let (at, how) = match syscall.meaning {
            Meaning::Execute(at) => {
                let named = call.named(at)?;
                let real = resolver.resolve(&named, Last::Followed).path;
                if real.is_file() && real != own {
                    let (written, script) = (&resolver.spelled(&named), interpreter(&real));
                    let (interpreter, arguments) =
                        (script.as_ref().map(|it| &*it.0), call.arguments[at.name + 1]);
                    let start =
                        Start { thread: call.thread, written, real: &real, interpreter, arguments };
                    if self.launching.ends_with(&start) {
                        self.script =
                            start.script().map(|it| resolver.resolve(&it, Last::Followed).path);
                    }
                }
                (at, Use::Read)
            }
            _ if !self.launching.is_over => return Ok(()),
            Meaning::Address(at) => {
                if let Some(Address::Internet(address)) =
                    Address::read(call.thread, call.arguments[at], call.arguments[at + 1])?
                    && ![0, 53].contains(&address.port())
                    && classify_address(address.ip().to_canonical()) == HostClass::Private
                    && !is_datagram_or_own(call, address.port())
                {
                    let is_here = is_local_address(address.ip());
                    self.services.insert(if is_here {
                        format!("localhost:{}", address.port())
                    } else {
                        address.to_string()
                    });
                }
                return Ok(());
            }
            Meaning::Open { path, flags: OpenFlags::Argument(flags) } => {
                match call.arguments[flags] as i32 {
                    flags if flags & libc::O_PATH != 0 => (path, Use::Looked),
                    flags if flags & (libc::O_ACCMODE | libc::O_CREAT) == 0 => (path, Use::Read),
                    _ => (path, Use::Wrote),
                }
            }
            Meaning::Open { path, flags: OpenFlags::Behind(_) } => (path, Use::Read),
            Meaning::Open { path, .. }
            | Meaning::MakeFolder(path)
            | Meaning::Rename(_, path, _) => (path, Use::Wrote),
            Meaning::Lookup(path, _) => (path, Use::Looked),
            _ => return Ok(()),
        };
        let is_ours = || call.thread.link("exe").is_ok_and(|it| it == own);
        if self.launching.is_over && self.paths.len() < MOST_PATHS && !is_ours() {
            let known = self
                .paths
                .entry(path_clean::clean(resolver.spelled(&call.named(at)?)))
                .or_insert(how);
            if how > *known {
                *known = how;
            }
        }
        Ok(())
    }
}

/// From this port on the kernel chooses, so it is one that the server opened for itself.
fn is_datagram_or_own(call: &Notification, port: u16) -> bool {
    const FIRST_PASSING_PORT: u16 = 32768;
    let is_datagram =
        |it| rustix::net::sockopt::socket_type(it) == Ok(rustix::net::SocketType::DGRAM);
    let is_its = || {
        let open =
            entries(format!("/proc/{}/fd", call.thread.0).as_ref()).flat_map(|it| it.read_link());
        let open: Vec<_> = open.collect();
        crate::monitor::listening_on(port)
            .iter()
            .all(|it| open.contains(&format!("socket:[{it}]").into()))
    };
    call.first_file().is_ok_and(is_datagram) || port >= FIRST_PASSING_PORT && is_its()
}

/// Whether the server would not find this, confined, and it is the kind that may be granted unasked.
fn is_missed(grant: &Grant, path: &Path, how: Use) -> bool {
    let (home, place) = (&grant.home, real(path));
    let is_given = match how {
        Use::Wrote => grant.areas.is_writable(&place) || grant.areas.is_readable(&place),
        _ => grant.areas.is_readable(&place) || grant.copies.texts.contains_key(path),
    };
    let is_secret =
        |it: &Path| is_credential(it, &home.path) || Place::Key.has(&it.to_string_lossy());
    place.exists()
        && !is_given
        && !home.is_shared(&place)
        && !home.is_cache(path)
        && !grant.is_ours(&place)
        && !is_secret(path)
        && !is_secret(&place)
        && !runs_later(path, &home.path)
}

impl Habits {
    fn add(&mut self, path: &Path, how: Use, home: &Home) {
        let Decided { read, write, seen, .. } = &mut self.decided;
        let Some(top) = home.place_of(path) else { return };
        // The client's, or a toolchain's, from which other programs run too.
        let is_others = is_holder(top, &home.path)
            || top.join("bin").is_dir()
            || top.ends_with("bin")
            || top.ends_with("lib")
            || top.join(".git").exists() && !home.is_for_programs(top);
        let is_data = top.extension().is_some_and(|it| DATA_ENDINGS.has(&it.to_string_lossy()));
        let (list, granted) = match how {
            Use::Looked if home.is_for_programs(top) && !is_others => (seen, top),
            Use::Looked => return,
            Use::Wrote if !is_others => (write, top),
            Use::Wrote if path.is_file() => (write, path),
            _ if home.is_for_programs(top) && !is_others && (top.is_dir() || is_data) => {
                (write, top)
            }
            _ if top.parent().is_some_and(|it| home.is_catch_all(it)) && path.is_file() => {
                return self.documents.push(Need::Read(real(path)));
            }
            _ if path.is_file() => (read, path),
            _ if is_others && home.is_for_programs(top) && path != top => (read, path),
            _ => return,
        };
        list.insert(granted.to_owned());
    }
}

/// The folders and files of programs in the home whose names the server's code has. It may look for
/// one of those only later, and would take its absence for a first start.
fn spoken_of<'a>(
    code: impl Iterator<Item = &'a PathBuf>,
    terms: &Terms,
    grant: &Grant,
) -> Vec<PathBuf> {
    let home = &grant.home;
    let hidden = entries(&home.path).filter(|it| is_hidden(it));
    let places = hidden.chain(home.bases.iter().flat_map(|it| entries(it)));
    let mut places: Vec<_> = places
        .filter(|it| is_missed(grant, it, Use::Looked) && !is_holder(it, &home.path))
        .collect();
    // Most caches may start afresh. One that is named after the server can hold its sign-ins.
    let own_words = Vec::from_iter(terms.launch.command.iter().skip(1).flat_map(|it| of_name(it)));
    places.extend(entries(&home.path.join(".cache")).filter(|it| {
        !grant.areas.lie_in(it)
            && of_name(name(it)).iter().any(|word| word.len() > 4 && own_words.contains(word))
            && !holds_a_program(it)
    }));
    let names = places.iter().map(|it| {
        format!(
            r#"[^\w.-]{}[^\w.-]|[\x00-\x7f]{}[\x80-\xff]"#,
            regex::escape(name(it)),
            regex::escape(name(it))
        )
    });
    let Ok(names) =
        regex::bytes::RegexSetBuilder::new(names).unicode(false).size_limit(1 << 26).build()
    else {
        return Vec::new();
    };
    let (mut found, mut room) = (BTreeSet::new(), MOST_SEARCHED_BYTES);
    for file in code {
        let Some(left) = file
            .metadata()
            .ok()
            .filter(|it| it.is_file())
            .and_then(|it| room.checked_sub(it.len()))
        else {
            continue;
        };
        room = left;
        found.extend(names.matches(&fs::read(file).unwrap_or_default()));
    }
    let mut index = 0..;
    places.retain(|_| index.next().is_some_and(|at| found.contains(&at)));
    places
}

/// Such a cache is a download, which runs outside the confinement too.
fn holds_a_program(cache: &Path) -> bool {
    let (mut room, mut is_found) = (MOST_PATHS, false);
    let walked = walk(cache, |_, about| {
        room = room.saturating_sub(1);
        is_found |= about.is_file() && about.mode() & 0o111 != 0;
        Ok(room > 0 && !is_found)
    });
    is_found || room == 0 || walked.is_err()
}
