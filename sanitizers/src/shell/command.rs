//! A whole command may hold any syntax, but the paths and hosts written in it are still judged.

use std::ptr;

use serde_json::Value;

use super::splitting::{SHELLS, simple_commands};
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
    let (listed_program, listed_before) = place_in_its_array(subject).unwrap_or_default();
    if TEXT_FLAGS.has(listed_before) {
        return None;
    }
    let mut commands = simple_commands(subject.value);
    let mut worst: Option<Breach> = None;
    let mut nested_left = 16;
    while let Some(words) = commands.pop() {
        // Variables that are set for a program are its configuration.
        let is_prefix = |word: &String| PREFIXES.has(word) || word.contains('=');
        let words = &words[words.iter().position(|word| !is_prefix(word)).unwrap_or(0)..];
        let is_one_argument = subject.role == Role::CommandArgument && words.len() == 1;
        let (program, mut before) = match words.first() {
            Some(first) if !is_one_argument => (first.as_str(), ""),
            _ => (listed_program, listed_before),
        };
        let program =
            program.rsplit(['/', '\\']).next().unwrap_or(program).trim_end_matches(".exe");
        for word in words {
            let flag = word.split_once('=').map_or(before, |(flag, _)| flag);
            if SHELLS.has(program) && word.contains(' ') && nested_left > 0 {
                nested_left -= 1;
                commands.extend(simple_commands(word));
            } else if !TEXT_FLAGS.has(before) && !TEXT_FLAGS.has(flag) {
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

/// For an element of an argument array: the program, and the element before it.
fn place_in_its_array<'a>(subject: &Subject<'a>) -> Option<(&'a str, &'a str)> {
    const MOST_ELEMENTS: usize = 256;
    let (key, _) = subject.argument.strip_prefix('/')?.split_once("/*")?;
    let elements = subject.call.get(key)?.as_array()?;
    let is_subject =
        |element: &Value| element.as_str().is_some_and(|text| ptr::eq(text, subject.value));
    let index = elements.iter().take(MOST_ELEMENTS).position(is_subject)?;
    let named = ["command", "cmd", "program"].iter().find_map(|key| subject.call[key].as_str());
    let before = elements[..index].last().and_then(Value::as_str);
    Some((named.or(elements[0].as_str())?, before.unwrap_or_default()))
}
