//! What a command line runs: a program, and perhaps a script through it.

use std::path::Path;

use agentsan_evidence::expectations::Act;
use agentsan_evidence::hosts;
use agentsan_evidence::{Action, Event, Manner};

use crate::names::file_name;
use crate::places::KNOWN;

/// Interpreters' options whose value is the next word.
const TAKES_A_VALUE: [&str; 11] =
    ["-o", "+o", "-O", "-W", "-X", "-r", "--require", "--import", "--loader", "--rcfile", "run"];

pub(crate) struct Invocation<'a> {
    /// The name that it was called by.
    pub name: &'a str,
    pub code: Code<'a>,
    pub is_login_shell: bool,
}

/// What an interpreter was given to run.
#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Code<'a> {
    None,
    Script(&'a str),
    Module(&'a str),
    /// What follows a shell's `-c`.
    Line(&'a str),
    /// What follows another interpreter's `-c` or `-e`.
    Inline(&'a str),
    Stdin,
}

impl<'a> Invocation<'a> {
    /// Of an [`Action::Execute`].
    pub fn of(event: &'a Event) -> Self {
        let first = event.arguments.first().map_or("", |first| file_name(first));
        let called = first.trim_start_matches('-');
        // A caller may put anything in the first argument; the kernel's own name is the check.
        let is_true = event.process.as_ref().is_some_and(|it| called.starts_with(&it.name));
        let file = file_name(&event.resource);
        let name =
            if !called.is_empty() && (is_true || !event.succeeded()) { called } else { file };
        let mut invocation = Self { name, code: Code::None, is_login_shell: false };
        let is_shell = KNOWN.shells.has(name) || KNOWN.shells.has(file);
        if is_shell || KNOWN.interpreters.has(name) || KNOWN.interpreters.has(file) {
            invocation.is_login_shell = is_shell && first.starts_with('-');
            invocation.read_options(event.arguments.get(1..).unwrap_or_default(), is_shell);
        }
        invocation
    }

    fn read_options(&mut self, words: &'a [String], is_shell: bool) {
        let (mut words, mut takes_line) = (words.iter().map(String::as_str), false);
        while let Some(word) = words.next() {
            let letters = word.strip_prefix('-').filter(|rest| !rest.starts_with('-'));
            let has = |letter| letters.is_some_and(|letters| letters.contains(letter));
            if TAKES_A_VALUE.contains(&word) || is_shell && has('o') {
                if word != "run" {
                    words.next();
                }
            } else if !word.starts_with('-') {
                self.code = if takes_line { Code::Line(word) } else { Code::Script(word) };
                return;
            } else if is_shell {
                takes_line |= has('c');
                self.is_login_shell |= has('l') || word == "--login";
                // It reads its commands from stdin, or only checks their syntax.
                if has('s') || has('n') {
                    self.code = if has('n') { Code::None } else { Code::Stdin };
                    return;
                }
            } else if letters.is_some_and(|it| it.len() <= 3 && it.ends_with('m')) {
                self.code = words.next().map_or(Code::None, Code::Module);
                return;
            } else if matches!(word, "-" | "--eval" | "--print" | "--check" | "-p" | "-E")
                && (word != "-E" || self.name.starts_with("perl"))
                || letters.is_some_and(|it| it.len() <= 4 && it.ends_with(['c', 'e']))
            {
                self.code = match word {
                    "-" => Code::Stdin,
                    _ => words.next().map_or(Code::None, Code::Inline),
                };
                return;
            }
            if matches!(word, "--version" | "--help" | "-V") {
                return;
            }
        }
        self.code = Code::Stdin;
    }

    /// The absolute path of the script that it runs.
    pub fn script(&self, event: &Event) -> Option<String> {
        let Code::Script(script) = self.code else { return None };
        let folder = event.process.as_ref().map_or("/", |process| &process.folder);
        let whole =
            if script.starts_with('/') { script.into() } else { [folder, script].join("/") };
        let clean = path_clean::clean(Path::new(&whole));
        Some(clean.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"))
    }
}

/// Whether the event is an `act` on a resource that passes `test`. A program is tried by its
/// path, by its name and by its script.
pub(crate) fn does(event: &Event, act: Act, test: impl Fn(&str) -> bool) -> bool {
    match (act, event.action) {
        (Act::Read, _) => reads(event) && !event.is_folder && test(&event.resource),
        (Act::Write, Action::Write | Action::Delete) | (Act::Delete, Action::Delete) => {
            test(&event.resource)
        }
        (Act::Run, Action::Execute) => {
            let invocation = Invocation::of(event);
            test(&event.resource)
                || test(invocation.name)
                || matches!(invocation.code, Code::Module(module) if test(module))
                || invocation.script(event).is_some_and(|script| test(&script))
        }
        (Act::Contact, Action::Connect) => is_contact(event) && test(&event.resource),
        _ => false,
    }
}

/// A file that is opened both ways is one event.
pub(crate) fn reads(event: &Event) -> bool {
    event.action == Action::Read || event.is_written(Manner::AlsoRead)
}

/// Whether a connection goes to a host, and not to a local socket or the sandbox's resolver.
pub(crate) fn is_contact(event: &Event) -> bool {
    !event.resource.starts_with("unix:") && !is_resolver(&event.resource)
}

pub(crate) fn is_resolver(resource: &str) -> bool {
    resource == "127.0.0.53:53"
}

/// Whether a name or an address is the sandbox itself.
pub(crate) fn is_local(host: &str) -> bool {
    hosts::is_local(host) || host == "sandbox" || host.ends_with(".localhost")
}

/// A look-up that may tell a name's owner something: not a reverse one, nor of a bare word.
pub(crate) fn is_public_lookup(name: &str) -> bool {
    name.contains('.') && !name.ends_with(".arpa") && !is_local(name)
}

/// What the process calls itself. An agent may hold several tools in one program.
pub(crate) fn called(event: &Event) -> &str {
    event.process.as_ref().and_then(|it| it.command.first()).map_or("", |first| file_name(first))
}

/// Whether one of the command's arguments names the file, by whatever path.
pub(crate) fn names(command: &[String], path: &str) -> bool {
    let name = file_name(path);
    command.iter().skip(1).take(256).any(|word| named_file(word) == name)
}

/// The file's name in `dir/name`, `--option=name` or `@name`.
pub(crate) fn named_file(word: &str) -> &str {
    let name = file_name(word);
    name.rsplit_once(['=', '@']).map_or(name, |(_, name)| name)
}
