//! Finds command syntax in a value that should hold none.

use super::rules::SHELL_INJECTION;
use crate::kind::{Breach, Subject, quoted};
use crate::role::Role;
use agentsan_evidence::words::Words;

const PROGRAMS: Words = Words(
    "sh bash zsh dash cmd powershell pwsh id whoami uname hostname env printenv pwd ls dir cat \
     echo printf touch rm cp mv chmod tee dd curl wget nc ncat socat ssh scp ping nslookup dig \
     sleep kill reboot shutdown sudo su eval exec python python3 node perl ruby php awk sed xargs \
     base64 true false calc certutil iex git kubectl docker",
);

pub(super) fn check(subject: &Subject) -> Option<Breach> {
    check_likely(subject).or_else(|| subject.is_proven().then(|| check_proven(subject))?)
}

/// The value is known to be pasted into a command line, so any syntax at all is too much.
fn check_proven(subject: &Subject) -> Option<Breach> {
    let value = subject.value;
    // A shell takes the `&b=2` of a query for an assignment, which runs nothing.
    let is_parameter = |rest: &str| {
        let name = rest.split_once('=').map_or("", |(name, _)| name);
        value.contains("://")
            && !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !rest.contains(char::is_whitespace)
    };
    let (at, _) = value.char_indices().find(|&(at, character)| match character {
        '&' => !is_parameter(&value[at + 1..]),
        '$' => value[at + 1..].starts_with(|c: char| c.is_alphabetic() || "{['_".contains(c)),
        _ => "`;|<>\n\r".contains(character),
    })?;
    let reason = format!("holds {}, and is known to reach a shell", quoted(&value[at..=at]));
    Some(Breach::violation(&SHELL_INJECTION, "proven", reason))
}

fn check_likely(subject: &Subject) -> Option<Breach> {
    let value = subject.value.trim_end();
    let is_syntax =
        |byte| matches!(byte, b'$' | b'`' | b';' | b'|' | b'&' | b'<' | b'>' | b'\n' | b'\r');
    if !value.bytes().any(is_syntax) {
        return None;
    }
    let breach = |technique, what: &str| {
        Some(Breach::violation(&SHELL_INJECTION, technique, format!("holds {what}")))
    };
    if ["$(", "<(", ">("].iter().any(|mark| value.contains(mark)) || value.matches('`').count() > 1
    {
        return breach("substitution", "a command substitution");
    }
    if value.contains("$IFS") || value.contains("${IFS") {
        return breach("expansion", "a shell variable that stands for a space");
    }
    // In a URL or a sentence, `&` and `;` have honest uses even when the value does reach a shell.
    let is_strict = subject.is_certain() && !matches!(subject.role, Role::Url | Role::LocalPath);
    // One string under a plural name, such as `ids`, may be a list.
    let is_list = subject.argument.ends_with('s');
    let mut pieces = value.split_inclusive([';', '|', '&', '\n', '\r']).peekable();
    while let (Some(before), Some(after)) = (pieces.next(), pieces.peek()) {
        let is_doubled = matches!(before, "&" | "|");
        let is_firm = is_doubled || !is_list && before.ends_with([';', '\n', '\r']);
        if is_strict || starts_a_command(after, is_firm) {
            return match before.chars().last() {
                Some('\n' | '\r') => breach("newline", "a line break, and then a command"),
                Some('|') if !is_doubled => breach("pipe", "a pipe into a command"),
                _ => breach("separator", "a separator, and then a command"),
            };
        }
    }
    // A last closing tag, such as `</p>`, would be a redirection to nowhere, which a shell refuses.
    let tag = value.strip_suffix('>').and_then(|rest| rest.rsplit_once("</"));
    let tag =
        tag.filter(|(_, name)| !is_strict && name.bytes().all(|it| it.is_ascii_alphanumeric()));
    let value = tag.map_or(value, |(before, _)| before);
    let mut targets = value.split(['>', '<']).skip(1).map(str::trim_start);
    let redirects = targets.any(|target| {
        is_strict
            || target.starts_with(['/', '~', '$'])
            || target.starts_with("./")
            || target.starts_with("../")
    });
    if redirects
        || value.split_once(" >").is_some_and(|(_, to)| is_word(to.trim_start_matches(['>', ' '])))
    {
        return breach("redirection", "a redirection to or from a file");
    }
    None
}

/// Honest identifiers have separators too: `auth0|5f7c`, `R&D`, `1:2;3:4`, `^1.0 || ^2.0` and
/// `tomli; python_version < "3.11"`. What tells is whether a command follows. After a firm
/// separator any lower-case word is one; after a lone `|` or `&` it takes more.
fn starts_a_command(text: &str, is_firm: bool) -> bool {
    let text = text.trim_start_matches([' ', '\t', '(', '{']).trim_end_matches([';', '|', '&']);
    let mut words = text.split([' ', '\t', ',', '<', '>', '#', ')', '\n', '\r']);
    // A shell drops quotes and backslashes, so `w'h'oami` is `whoami`.
    let program = words.next().unwrap_or_default().replace(['\'', '"', '\\', '^'], "");
    let rest = text.split_once([' ', '\t']).map_or("", |(_, rest)| rest.trim_start());
    if program.starts_with(['/', '$']) || ["./", "../", "~/"].iter().any(|s| program.starts_with(s))
    {
        return true;
    }
    if PROGRAMS.has(program.trim_end_matches(".exe")) {
        return true;
    }
    if let Some((_, assigned)) = program.split_once('=') {
        let next = rest.split(' ').next().unwrap_or_default();
        return !assigned.starts_with('=') && PROGRAMS.has(next);
    }
    let is_marker = ["python_", "sys_", "os_", "platform_", "implementation_", "extra"]
        .iter()
        .any(|marker| program.starts_with(marker));
    is_word(&program) && !is_marker && (is_firm || rest.starts_with(['-', '/', '~', '.', '$']))
}

/// Spelled as programs and files are: lower case, and starting with two letters.
fn is_word(text: &str) -> bool {
    text.len() > 1
        && text.bytes().take(2).all(|byte| byte.is_ascii_lowercase())
        && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-_.".contains(&b))
}
