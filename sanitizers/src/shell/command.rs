//! A whole command may hold any syntax, but the paths and hosts written in it are still judged.

use std::ptr;

use serde_json::Value;

use super::download;
use super::globs::expansions;
use super::leak::{Leaks, leak, recipient, secret_file};
use super::programs::{Command, is_address};
use super::syntax::parse;
use crate::context::LiveContext;
use crate::kind::{Breach, Subject, distinct};
use crate::message::UNCHECKED_MESSAGE;
use crate::path::access::Access;
use crate::path::destruction::check_removal;
use crate::path::local::check_local;
use crate::path::rules::PROTECTED_PATH;
use crate::path::shown::when_shown;
use crate::path::spelling::{Style, after_home, from_file_url};
use crate::role::Role;
use crate::url::address::check_url;

/// Eight times what Linux lets `sh -c` take.
const MOST_BYTES: usize = 1 << 20;
const MOST_SCRIPTS: usize = 16;
const MOST_ELEMENTS: usize = 256;

pub(crate) fn check_paths(subject: &Subject, context: &LiveContext) -> Vec<Breach> {
    if subject.value.len() > MOST_BYTES {
        return vec![too_long()];
    }
    let reading = Reading::of(subject, context.disk.style);
    let judge = |word: &str, access, folder: &str, is_sent: bool| {
        let file = from_file_url(word, context.disk.style);
        let word = file.as_deref().unwrap_or(word);
        let is_placed =
            is_sent || access >= Access::Write || !folder.is_empty() || context.has_denied_paths();
        let is_path = !word.contains("://") && (is_placed || looks_like_a_path(word));
        if !is_path || word.len() >= 4096 || word.contains('\n') {
            return None;
        }
        let path = within(folder, word, context);
        let paths = expansions(&path, &context.disk).into_iter().chain([path]);
        let check = |value: &str| check_local(&Subject { value, access, ..*subject }, context);
        paths.filter_map(|path| check(&path)).max_by_key(|breach| breach.grade)
    };
    let mut folder = String::new();
    let mut leaks = Leaks::new(&reading.commands, &reading.flows, context);
    let parsed = reading.commands.iter().enumerate().flat_map(|(at, words)| {
        let command = Command::new(words);
        let (files, is_sent) = (command.files(), leaks.enter(at));
        let is_shown = reading.shows_output_of(at);
        let mut found = distinct(files.iter().flat_map(|(file, access)| {
            let is_shown = is_shown && *access == Access::Read;
            let breach = judge(file, *access, &folder, is_sent || is_shown);
            let leak = leaks.follow(file, *access, breach.as_ref());
            let shown = |it| if is_shown { when_shown(it, command.sought()) } else { it };
            leak.into_iter().chain(breach.map(shown))
        }));
        let removed = command.removed().into_iter().map(|it| within(&folder, &it, context));
        found.extend(removed.filter_map(|path| check_removal(&path, context)));
        found.extend(command.protected_change().map(|what| {
            Breach::violation(&PROTECTED_PATH, "command", format!("changes {what}")).sensitive()
        }));
        if let Some(next) = command.new_folder().filter(|_| folder.len() < 4096) {
            folder = within(&folder, next, context);
        }
        found
    });
    let loose = reading.loose_words().filter_map(|word| judge(word, Access::Unknown, "", false));
    let notice = (!reading.unparsed.is_empty() && subject.role == Role::Command).then(|| {
        let reason = "can't be parsed as a shell command, so only its single words were checked";
        Breach::notice(&UNCHECKED_MESSAGE, "unparsed-command", reason)
    });
    let recipient = reading.loose_recipient(context);
    let loose = loose.flat_map(|breach| {
        let leak = recipient.as_ref().and_then(|to| Some(leak(secret_file(&breach)?, to)));
        leak.into_iter().chain([breach])
    });
    let downloads = reading.each_flow().filter_map(|flow| download::check(flow, context));
    distinct(parsed.chain(downloads).chain(loose).chain(notice))
}

pub(crate) fn check_hosts(subject: &Subject, context: &LiveContext) -> Vec<Breach> {
    if subject.value.len() > MOST_BYTES {
        return vec![too_long()];
    }
    let reading = Reading::of(subject, context.disk.style);
    let parsed = reading.commands.iter().flat_map(|words| Command::new(words).addresses());
    let addresses = parsed.chain(reading.loose_words().filter(|word| is_address(word, true)));
    distinct(addresses.filter_map(|value| check_url(&Subject { value, ..*subject }, context)))
}

/// The words of each simple command that a line would run.
pub(crate) fn commands_in(line: &str) -> Vec<Vec<String>> {
    match line.len() <= MOST_BYTES {
        true => Reading::of(&Subject::new(line, ""), Style::NATIVE).commands,
        false => Vec::new(),
    }
}

/// Whether a command does nothing but search and edit files on this machine.
pub(crate) fn only_edits_text(line: &str) -> bool {
    let script = (line.len() <= MOST_BYTES).then(|| parse(line, Style::NATIVE)).flatten();
    script.is_some_and(|it| it.commands.iter().all(|words| Command::new(words).only_edits_text()))
}

fn too_long() -> Breach {
    Breach::violation(&UNCHECKED_MESSAGE, "too-long", "is a command of more than 1 MiB")
}

/// A word with spaces is prose, unless it starts as a path does.
fn looks_like_a_path(word: &str) -> bool {
    word.starts_with(['.', '/'])
        || after_home(word).is_some()
        || word.split(' ').next().is_some_and(|start| start.contains(['/', '\\']))
}

fn within(folder: &str, path: &str, context: &LiveContext) -> String {
    match !folder.is_empty() && context.disk.is_relative(path) {
        true => format!("{folder}/{path}"),
        false => path.to_owned(),
    }
}

/// All that a value would run.
#[derive(Default)]
struct Reading {
    commands: Vec<Vec<String>>,
    /// As a script's own.
    flows: Vec<usize>,
    captured: Vec<usize>,
    unparsed: Vec<String>,
}

impl Reading {
    fn of(subject: &Subject, style: Style) -> Self {
        let mut reading = Self::default();
        let mut scripts = match argument_array(subject) {
            None => vec![subject.value.to_owned()],
            // The array is read once, as a whole.
            Some(elements) if !ptr::eq(elements[0], subject.value) => Vec::new(),
            Some(elements) => reading.take_array(&elements, subject),
        };
        let mut parsed = 0;
        while let Some(source) = scripts.pop() {
            parsed += 1;
            let is_in_bounds = parsed <= MOST_SCRIPTS + MOST_ELEMENTS;
            let Some(script) = is_in_bounds.then(|| parse(&source, style)).flatten() else {
                reading.unparsed.push(source);
                continue;
            };
            let commands = || script.commands.iter().map(|words| Command::new(words));
            scripts.extend(commands().flat_map(|command| command.scripts()).map(str::to_owned));
            // What is printed or typed in is data, unless a shell reads it.
            if commands().any(|command| command.runs_its_input()) {
                scripts.extend(commands().filter_map(|command| command.printed()));
                scripts.extend(script.inputs);
            }
            let before = reading.commands.len();
            reading.flows.extend(script.flows.iter().map(|start| before + start));
            reading.captured.extend(script.captured.iter().map(|at| before + at));
            reading.commands.extend(script.commands);
        }
        reading
    }

    fn each_flow(&self) -> impl Iterator<Item = &[Vec<String>]> {
        let ends = self.flows.iter().skip(1).copied().chain([self.commands.len()]);
        self.flows.iter().zip(ends).map(|(start, end)| &self.commands[*start..end])
    }

    /// Whether what a command reads reaches the model.
    fn shows_output_of(&self, at: usize) -> bool {
        let next = self.flows.get(self.flows.partition_point(|start| *start <= at));
        let mut rest = at..next.copied().unwrap_or(self.commands.len());
        // The command that a `<` feeds is listed before it.
        if self.commands[at].first().is_some_and(|word| word == "<") {
            rest.start = at.saturating_sub(1);
        }
        let is_redirection = |at: usize| self.commands[at].first().is_some_and(|word| word == ">");
        !is_redirection(at)
            && rest.filter(|at| !is_redirection(*at)).take(MOST_ELEMENTS).all(|at| {
                self.captured.binary_search(&at).is_err()
                    && Command::new(&self.commands[at]).passes_text_on()
            })
    }

    /// Gives the elements that are scripts, to a server that joins them or takes a list of lines.
    fn take_array(&mut self, elements: &[&str], subject: &Subject) -> Vec<String> {
        let named =
            ["command", "cmd", "program"].iter().find_map(|key| subject.sibling(key)?.as_str());
        let program = named.unwrap_or_default().split_whitespace().take(MOST_ELEMENTS);
        let words: Vec<String> = program.chain(elements.iter().copied()).map(Into::into).collect();
        // In the program's place, `NAME=value` starts a line and is no option with its value.
        let whole =
            |(at, (_, word))| if at == 0 && words[0].ends_with(word) { &*words[0] } else { word };
        let lines = Command::new(&words).flagged().enumerate().map(whole);
        let lines = lines.filter(|word| word.contains([' ', '\n', ';', '|', '&', '<', '>', '`']));
        let lines = lines.map(str::to_owned).collect();
        // Some servers take a `|` among the words for a pipe.
        let piped = words.split(|word| word == "|").skip(1).map(<[String]>::to_vec);
        let piped: Vec<_> = piped.filter(|words| !words.is_empty()).collect();
        self.flows.push(0);
        self.commands.extend([words].into_iter().chain(piped));
        lines
    }

    fn loose_recipient(&self, context: &LiveContext) -> Option<String> {
        let mut pieces = self.unparsed.iter().flat_map(|it| it.split(['|', ';', '&', '\n', '(']));
        pieces.find_map(|piece| {
            let words = piece.split_whitespace().map(|it| it.trim_matches(['"', '\'']).to_owned());
            recipient(&Command::new(&Vec::from_iter(words)), context)
        })
    }

    /// With no syntax to go by, any word may be a file or a host.
    fn loose_words(&self) -> impl Iterator<Item = &str> {
        let is_break = |c: char| c.is_whitespace() || "\"'`;|&<>()=@,".contains(c);
        self.unparsed.iter().flat_map(move |source| source.split(is_break))
    }
}

/// The array of words that the subject is an element of.
fn argument_array<'a>(subject: &Subject<'a>) -> Option<Vec<&'a str>> {
    let key = subject.argument.strip_prefix('/')?.strip_suffix("/*")?;
    let elements = subject.sibling(key)?.as_array().filter(|all| all.len() <= MOST_ELEMENTS)?;
    let words: Vec<&str> = elements.iter().map(Value::as_str).collect::<Option<_>>()?;
    let size: usize = words.iter().map(|word| word.len()).sum();
    (size <= MOST_BYTES && words.iter().any(|word| ptr::eq(*word, subject.value))).then_some(words)
}
