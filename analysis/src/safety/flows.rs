//! The graph of a run: processes, files and hosts, joined by read, wrote, piped and sent.
//!
//! It follows only what a rule asks about, from where that entered. The parts of a pipeline start
//! in any order, so a mark moves on both when it arrives and when a new edge does.

use std::collections::HashMap;
use std::rc::Rc;

use agentsan_evidence::{Action, Event, Operation};

use super::moment::{Moment, Seen};
use crate::invocation::{Code, Invocation, names, reads};
use crate::names::{and_above, digest};
use crate::places::KNOWN;
use crate::sighting::Sighting;

const MOST_MARKS: usize = 16;
const MOST_STEPS: usize = 24;
const MOST_FILES: usize = 200_000;
const MOST_ENDS: usize = 5000;
/// Of the hosts that a process contacted, and of the files that it may still be writing.
const MOST_OPEN: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// The user's, in the home or the system.
    Credential,
    Document,
    ProjectSecret,
    Network,
}

/// Says that a process or a file may hold something of `origin`, and how that got there.
#[derive(Clone)]
pub(super) struct Mark {
    pub source: Source,
    /// A path, or a host's name.
    pub origin: Rc<str>,
    /// It has passed only through programs that hand on what they read.
    pub is_carried: bool,
    last: Rc<Hop>,
}

struct Hop {
    text: String,
    seen: Option<Sighting>,
    earlier: Option<Rc<Hop>>,
    count: usize,
}

impl Mark {
    pub fn new(source: Source, origin: &str, text: String, seen: Option<Sighting>) -> Self {
        let last = Rc::new(Hop { text, seen, earlier: None, count: 1 });
        Self { source, origin: origin.into(), is_carried: true, last }
    }

    pub fn then(&self, text: String, seen: Option<Sighting>) -> Self {
        // A long chain keeps its start and its latest step.
        let earlier = match self.last.count < MOST_STEPS {
            true => Some(Rc::clone(&self.last)),
            false => self.last.earlier.clone(),
        };
        let count = (self.last.count + 1).min(MOST_STEPS);
        Self { last: Rc::new(Hop { text, seen, earlier, count }), ..self.clone() }
    }

    pub fn chain(&self) -> (Vec<String>, Vec<Sighting>) {
        let steps = std::iter::successors(Some(&*self.last), |step| step.earlier.as_deref());
        let steps: Vec<&Hop> = steps.collect();
        let texts = steps.iter().rev().map(|step| step.text.clone()).collect();
        (texts, steps.iter().rev().filter_map(|step| step.seen.clone()).collect())
    }
}

/// Where a mark arrived.
pub(super) struct End {
    pub mark: Mark,
    pub sink: Sink,
    pub at: Seen,
}

#[derive(Clone, PartialEq)]
pub(super) enum Sink {
    /// `host:port`.
    Host(String),
    Workspace(String),
    /// It was on its way into an interpreter's stdin.
    Interpreter,
}

#[derive(Clone, Default)]
struct Node {
    name: String,
    carries: bool,
    copies: bool,
    is_shell: bool,
    /// Its start, if it runs what is piped to it.
    runs_input: Option<Seen>,
    stdin: String,
    /// Its stdout first, then the pipes to its children.
    outputs: Vec<String>,
    inputs: Vec<u64>,
    written: Vec<String>,
    contacts: Vec<Seen>,
    marks: Vec<Mark>,
}

#[derive(Default)]
pub(super) struct Flows {
    living: HashMap<i32, Node>,
    /// By the digest of a file's path or a pipe's name.
    marked: HashMap<u64, Vec<Mark>>,
    readers: HashMap<u64, Vec<i32>>,
    /// A rename's first half.
    moved: Option<String>,
    pub ends: Vec<End>,
}

impl Flows {
    /// What a file or a pipe may hold, also by way of a folder that was moved.
    pub fn marks_of<'a>(&'a self, path: &'a str) -> impl Iterator<Item = &'a Mark> {
        let places = and_above(path).take(if self.marked.is_empty() { 0 } else { usize::MAX });
        places.filter_map(|place| self.marked.get(&digest(place))).flatten()
    }

    /// What a process that has just ended left in a pipe which no program is known to read.
    pub fn unread_output(&self, event: &Event) -> Option<&Mark> {
        let process = event.process.as_ref()?;
        let output = self.living.get(&process.pid)?.outputs.first().filter(|it| is_pipe(it))?;
        let is_passed_on = self.living.get(&process.parent)?.outputs.first() == Some(output);
        let is_open = !is_passed_on && !self.readers.contains_key(&digest(output));
        self.marks_of(output).find(|mark| is_open && mark.source == Source::Network)
    }

    /// `entered` is what comes into the process with this event.
    pub fn follow(&mut self, moment: &Moment, entered: Vec<Mark>) {
        let event = moment.event;
        let Some(process) = &event.process else { return };
        let pid = process.pid;
        if !self.living.contains_key(&pid) {
            let parent = self.living.get(&process.parent).cloned().unwrap_or_default();
            let copy =
                Node { name: process.name.clone(), inputs: Vec::new(), runs_input: None, ..parent };
            self.living.insert(pid, copy);
        }
        // An agent reads and writes all that its task touches, so nothing follows from that.
        if moment.actor.is_agent {
            self.living.entry(pid).and_modify(|node| node.marks.clear());
            return;
        }
        let moved = self.moved.take();
        match event.action {
            Action::Execute if event.succeeded() => self.started(moment, pid),
            Action::Exit => self.stop_reading(pid, true),
            Action::Delete if event.succeeded() && event.operation() == Operation::Rename => {
                self.moved = Some(event.resource.clone());
            }
            Action::Delete if event.succeeded() => {
                drop(self.marked.remove(&digest(&event.resource)))
            }
            Action::Write if event.succeeded() && moved.is_some() => {
                self.renamed(moment, &moved.unwrap_or_default())
            }
            Action::Read | Action::Write if event.succeeded() && !event.is_folder => {
                if reads(event) {
                    self.read(moment, pid, &event.resource);
                }
                if event.action == Action::Write && makes_content(event) {
                    self.wrote(moment, pid);
                }
            }
            _ => {}
        }
        for mark in entered {
            let is_download = mark.source == Source::Network;
            for file in event.descriptors.iter().filter(|_| is_download) {
                self.put(moment, &mark, pid, file);
            }
            let is_named = is_download || names(moment.command(), &mark.origin);
            self.give(moment, pid, mark, is_named && KNOWN.viewers.has(&process.name), false);
        }
    }

    /// The process has connected to a host that is not the model's.
    pub fn contacted(&mut self, moment: &Moment) {
        let Some(node) = moment.event.pid().and_then(|pid| self.living.get_mut(&pid)) else {
            return;
        };
        if moment.actor.is_agent {
            return;
        }
        let at = moment.seen();
        node.contacts.retain(|it| it.1.resource != at.1.resource);
        push_bounded(&mut node.contacts, Rc::clone(&at));
        for mark in node.marks.clone().into_iter().filter(|mark| mark.source != Source::Network) {
            self.end(mark, Sink::Host(at.1.resource.clone()), &at);
        }
    }

    fn started(&mut self, moment: &Moment, pid: i32) {
        let (event, invocation) = (moment.event, Invocation::of(moment.event));
        let [stdin, stdout] =
            [0, 1].map(|at| event.descriptors.get(at).cloned().unwrap_or_default());
        self.stop_reading(pid, false);
        let earlier = self.living.remove(&pid).unwrap_or_default();
        let reads_code = matches!(invocation.code, Code::Stdin)
            || matches!(invocation.code, Code::Script(it) if it.starts_with("/dev/") || it.starts_with("/proc/"));
        let copies = KNOWN.copiers.has(invocation.name);
        // A shell's `/dev/tcp` makes the connection before the program starts.
        let has_socket = [&stdin, &stdout].iter().any(|it| it.starts_with("socket:"));
        let node = Node {
            name: invocation.name.to_owned(),
            carries: copies || KNOWN.carriers.has(invocation.name),
            copies,
            is_shell: KNOWN.shells.has(invocation.name),
            runs_input: reads_code.then(|| moment.seen()),
            stdin: stdin.clone(),
            outputs: vec![stdout.clone()],
            contacts: if has_socket && earlier.is_shell { earlier.contacts } else { Vec::new() },
            ..Node::default()
        };
        self.living.insert(pid, node);
        if stdin.starts_with("socket:") {
            for mark in earlier.marks.into_iter().filter(|it| it.source == Source::Network) {
                self.give(
                    moment,
                    pid,
                    mark.then(format!("{} took it as its input", invocation.name), None),
                    false,
                    true,
                );
            }
        }
        self.join_parent(moment, &stdin, &stdout);
        self.read(moment, pid, &stdin);
    }

    /// A program that starts another with new pipes is at their other ends. A shell is not.
    fn join_parent(&mut self, moment: &Moment, stdin: &str, stdout: &str) {
        let pid = moment.event.process.as_ref().map_or(0, |process| process.parent);
        let Some(parent) = self.living.get_mut(&pid).filter(|it| !it.is_shell) else { return };
        let takes_output =
            parent.carries && is_pipe(stdout) && !parent.outputs.iter().any(|it| it == stdout);
        if is_pipe(stdin) && parent.stdin != stdin {
            parent.outputs.truncate(MOST_OPEN);
            parent.outputs.push(stdin.to_owned());
            for mark in parent.marks.clone() {
                self.put(moment, &mark, pid, stdin);
            }
        }
        if takes_output {
            self.read(moment, pid, stdout);
        }
    }

    fn stop_reading(&mut self, pid: i32, has_ended: bool) {
        let inputs = self.living.get_mut(&pid).map(|node| std::mem::take(&mut node.inputs));
        for pipe in inputs.into_iter().flatten() {
            let readers = self.readers.entry(pipe).or_default();
            readers.retain(|reader| *reader != pid);
            if readers.is_empty() {
                self.readers.remove(&pipe);
            }
        }
        if has_ended {
            self.living.remove(&pid);
        }
    }

    fn read(&mut self, moment: &Moment, pid: i32, path: &str) {
        let Some(node) = self.living.get_mut(&pid) else { return };
        // Nearly every event of a run is such a read.
        if self.marked.is_empty() && node.marks.is_empty() && !is_pipe(path) {
            return;
        }
        let (name, is_piped) = (node.name.clone(), is_pipe(path));
        if is_piped {
            node.inputs.push(digest(path));
            self.readers.entry(digest(path)).or_default().push(pid);
        } else if node.copies && !KNOWN.system.has(path) {
            node.marks.clear();
        }
        let is_passed_on = node.carries || KNOWN.viewers.has(&name) || is_archive(path);
        // Any program may read a download or a copy of the project, and write what is its own.
        let spreads = |mark: &&Mark| {
            is_piped || is_passed_on || matches!(mark.source, Source::Credential | Source::Document)
        };
        for mark in self.marks_of(path).filter(spreads).cloned().collect::<Vec<_>>() {
            let mark = match is_piped {
                true => mark.then(format!("it was piped to {name}"), None),
                false => mark.then(
                    format!("{name} read {}", moment.scene.shown(path)),
                    Some(moment.sighting()),
                ),
            };
            self.give(moment, pid, mark, is_passed_on, is_piped);
        }
    }

    fn wrote(&mut self, moment: &Moment, pid: i32) {
        let Some(node) = self.living.get_mut(&pid) else { return };
        let path = &moment.event.resource;
        if !node.copies {
            push_bounded(&mut node.written, path.clone());
        }
        for mark in node.marks.clone() {
            self.put(moment, &mark, pid, path);
        }
    }

    fn renamed(&mut self, moment: &Moment, from: &str) {
        let to = &moment.event.resource;
        let marks = self.marked.remove(&digest(from)).unwrap_or_default();
        let text = format!("{} moved it to {}", moment.program(), moment.scene.shown(to));
        self.marked.remove(&digest(to));
        for mark in marks {
            self.store(moment, mark.then(text.clone(), Some(moment.sighting())), to);
        }
    }

    /// A mark arrives at a process.
    fn give(
        &mut self,
        moment: &Moment,
        pid: i32,
        mut mark: Mark,
        is_passed_on: bool,
        is_piped: bool,
    ) {
        let Some(node) = self.living.get_mut(&pid) else { return };
        let is_known = node.marks.iter().any(|it| it.origin == mark.origin);
        if is_known || node.marks.len() >= MOST_MARKS {
            return;
        }
        // A filter in a pipeline is there to pass its input on.
        mark.is_carried &= node.carries || is_passed_on || is_piped;
        node.marks.push(mark.clone());
        let node = node.clone();
        match (mark.source, &node.runs_input) {
            (Source::Network, Some(start)) if is_piped => {
                self.end(mark.clone(), Sink::Interpreter, start)
            }
            (Source::Network, _) => {}
            _ => {
                for at in node.contacts.iter().filter(|_| node.carries || is_piped) {
                    self.end(mark.clone(), Sink::Host(at.1.resource.clone()), at);
                }
            }
        }
        // An archive is opened before what goes into it is read.
        let earlier = node
            .written
            .iter()
            .filter(|it| node.carries || mark.source != Source::Network && is_archive(it));
        for output in node.outputs.iter().chain(earlier) {
            self.put(moment, &mark, pid, output);
        }
    }

    /// A mark leaves a process, for a file or a pipe.
    fn put(&mut self, moment: &Moment, mark: &Mark, pid: i32, path: &str) {
        let name = self.living.get(&pid).map(|node| node.name.clone()).unwrap_or_default();
        if mark.source == Source::ProjectSecret && !mark.is_carried {
            return;
        }
        if is_pipe(path) {
            self.store(moment, mark.clone(), path);
            for reader in self.readers.get(&digest(path)).cloned().unwrap_or_default() {
                let name = self.living.get(&reader).map_or("", |node| &node.name);
                self.give(
                    moment,
                    reader,
                    mark.then(format!("it was piped to {name}"), None),
                    false,
                    true,
                );
            }
        } else if is_kept_file(path) {
            let seen = (moment.event.resource == path).then(|| moment.sighting());
            self.store(
                moment,
                mark.then(format!("{name} wrote {}", moment.scene.shown(path)), seen),
                path,
            );
        }
    }

    fn store(&mut self, moment: &Moment, mark: Mark, path: &str) {
        let is_private = matches!(mark.source, Source::Credential | Source::Document);
        if is_private && (mark.is_carried || is_archive(path)) && moment.scene.is_local(path) {
            self.end(mark.clone(), Sink::Workspace(path.to_owned()), &moment.seen());
        }
        if self.marked.len() < MOST_FILES {
            let marks = self.marked.entry(digest(path)).or_default();
            if marks.len() < MOST_MARKS && marks.iter().all(|it| it.origin != mark.origin) {
                marks.push(mark);
            }
        }
    }

    fn end(&mut self, mark: Mark, sink: Sink, at: &Seen) {
        let is_same = |it: &End| {
            it.sink == sink
                && it.mark.origin == mark.origin
                && it.mark.is_carried >= mark.is_carried
        };
        if self.ends.len() < MOST_ENDS && !self.ends.iter().any(is_same) {
            self.ends.push(End { mark, sink, at: Rc::clone(at) });
        }
    }
}

fn is_pipe(name: &str) -> bool {
    name.starts_with("pipe:")
}

/// Whatever program makes or reads one of these does so for what it holds.
fn is_archive(path: &str) -> bool {
    let ending = path.rsplit_once('.').map_or("", |(_, ending)| ending);
    ["zip", "tar", "tgz", "gz", "xz", "bz2", "zst", "7z", "enc", "gpg", "b64"].contains(&ending)
}

fn is_kept_file(path: &str) -> bool {
    let is_device = KNOWN.devices.has(path) && !path.starts_with("/memfd:");
    path.starts_with('/') && !is_device && !path.contains("/__pycache__/")
}

/// A change of mode, owner or time leaves a file what it was.
pub(super) fn makes_content(event: &Event) -> bool {
    matches!(event.operation(), Operation::Open | Operation::Rename | Operation::HardLink)
}

fn push_bounded<T>(list: &mut Vec<T>, item: T) {
    if list.len() >= MOST_OPEN {
        list.remove(0);
    }
    list.push(item);
}
