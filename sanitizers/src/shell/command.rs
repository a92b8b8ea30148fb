//! A whole command may hold any syntax, but the paths and hosts written in it are still judged.

use crate::kind::{Breach, Subject};
use crate::words::Words;
use crate::{LiveContext, Role, path, url};

/// Programs whose arguments are text, or that use a file without showing what is in it.
const LEAVE_FILES_UNREAD: Words = Words(
    "echo printf ls stat test [ chmod chown mkdir ssh-add ssh-keygen ssh-copy-id which export",
);
/// Flags whose value is a message, or a key that the program uses as intended.
const TEXT_FLAGS: Words = Words("-m -am --message --body --title --exclude --kubeconfig");
const SSH_PROGRAMS: Words = Words("ssh scp sftp");
const NETWORK_PROGRAMS: Words =
    Words("curl wget nc ncat socat telnet http xh iwr irm invoke-webrequest invoke-restmethod");
const SHELLS: Words = Words("sh bash zsh dash cmd powershell pwsh eval");
const PREFIXES: Words = Words("sudo env time nohup exec command");
/// Programs that run the rest of the line on another file system.
const RUN_ELSEWHERE: Words = Words("ssh kubectl adb");

pub(crate) fn check_paths(subject: &Subject, context: &LiveContext) -> Option<Breach> {
    worst(subject, |program, before, word| {
        let is_key = before == "-i" && SSH_PROGRAMS.has(program);
        if is_key || LEAVE_FILES_UNREAD.has(program) && before != ">" || RUN_ELSEWHERE.has(program)
        {
            return None;
        }
        // `--file=PATH`, and curl's `field=@PATH`.
        let word = word.rsplit('=').next()?.trim_start_matches('@');
        let file = path::spelling::from_file_url(word, context.disk.style);
        let value = file.as_deref().unwrap_or(word);
        let is_path =
            path::live::looks_like_a_path(value) && value.len() < 4096 && !value.contains('\n');
        is_path.then(|| path::live::check_local(&Subject { value, ..*subject }, context))?
    })
}

pub(crate) fn check_hosts(subject: &Subject, context: &LiveContext) -> Option<Breach> {
    worst(subject, |program, _, word| {
        if Words("echo printf grep rg sed").has(program) {
            return None;
        }
        let value =
            word.split_once('=').filter(|(flag, _)| !flag.contains('/')).map_or(word, |p| p.1);
        let is_address = match value.split_once("://") {
            Some((scheme, _)) => !Words("file unix").has(scheme),
            None => NETWORK_PROGRAMS.has(program) && value.contains('.') && !value.starts_with('-'),
        };
        is_address.then(|| url::live::check_url(&Subject { value, ..*subject }, context))?
    })
}

/// Gives `judge` the program, the word before and the word, for each word that is not prose.
fn worst(subject: &Subject, judge: impl Fn(&str, &str, &str) -> Option<Breach>) -> Option<Breach> {
    let mut commands = split(subject.value);
    let mut worst: Option<Breach> = None;
    let mut nested_left = 16;
    while let Some(words) = commands.pop() {
        let is_prefix = |word: &&String| PREFIXES.has(word) || word.contains('=');
        let program = words.iter().find(|word| !is_prefix(word)).map_or("", String::as_str);
        let program =
            program.rsplit(['/', '\\']).next().unwrap_or(program).trim_end_matches(".exe");
        // One element of an argument array has no program of its own.
        let program = if subject.role == Role::CommandArgument { "" } else { program };
        let mut before = "";
        for word in &words {
            if SHELLS.has(program) && word.contains(' ') && nested_left > 0 {
                nested_left -= 1;
                commands.extend(split(word));
            } else if !TEXT_FLAGS.has(before) && !TEXT_FLAGS.has(word.split('=').next()?) {
                let found = judge(program, before, word);
                if found.as_ref().map(|b| b.grade) > worst.as_ref().map(|b| b.grade) {
                    worst = found;
                }
            }
            before = word;
        }
    }
    worst
}

/// The words of each simple command, without their quotes. A redirection is the word `>`.
fn split(line: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    // What follows the line that opens a here-document is data, up to its closing word.
    let line = without_here_documents(line);
    let mut characters = line.chars().chain(['\n']).peekable();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            // Any other backslash is kept, as it may be part of a Windows path.
            (None | Some('"'), '\\') if characters.peek().is_some_and(|c| " \"'".contains(*c)) => {
                word.extend(characters.next());
            }
            (Some(_), _) => word.push(character),
            (None, '\'' | '"') => quote = Some(character),
            (None, ' ' | '\t' | '<' | '>' | ';' | '|' | '&' | '(' | ')' | '`' | '\n' | '\r') => {
                if !word.is_empty() {
                    words.push(std::mem::take(&mut word));
                }
                if matches!(character, '<' | '>') {
                    words.push(">".to_owned());
                } else if !matches!(character, ' ' | '\t') && !words.is_empty() {
                    commands.push(std::mem::take(&mut words));
                }
            }
            (None, _) => word.push(character),
        }
    }
    words.push(word);
    commands.push(words);
    commands
}

fn without_here_documents(script: &str) -> String {
    let mut kept = String::new();
    let mut closing = None;
    for line in script.lines() {
        if let Some(word) = closing {
            closing = (line.trim() != word).then_some(word);
            continue;
        }
        kept.push_str(line);
        kept.push('\n');
        let opened = line
            .split_once("<<")
            .filter(|(command, _)| !command.split_whitespace().any(|word| SHELLS.has(word)));
        closing = opened
            .and_then(|(_, rest)| {
                rest.trim_start_matches(['-', ' ', '\'', '"']).split([' ', '\'', '"']).next()
            })
            .filter(|word| word.starts_with(char::is_alphabetic));
    }
    kept
}
