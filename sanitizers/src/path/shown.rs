//! A settings file is the project's to load, but a secret in it is not the model's to see.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use agentsan_evidence::Grade;
use agentsan_evidence::words::Prose;

use super::access::Access;
use super::rules::CREDENTIAL_PATH;
use crate::kind::{Breach, Subject, quoted};
use crate::secret::scanner::scan;

const MOST_BYTES: u64 = 1 << 20;
const SHOWS: &str = "read, view, cat, show, print, head, tail, grep, content, contents, lines, \
    get file, get files, get text";
/// These tell about a file, and not what is in it.
const DESCRIBES: &str = "info, stat, stats, metadata, size, count, exists, hash, checksum, tree";

/// As [`when_shown`], if the name of a server's tool, or the action that the call picks, is one for
/// showing. Any other tool may only load the file.
pub(crate) fn when_tool_shows(breach: Breach, tool: &Prose, subject: &Subject) -> Breach {
    let text = |keys: &[&str]| keys.iter().find_map(|key| subject.sibling(key)?.as_str());
    let is_for_showing = |name: &Prose| name.says(SHOWS) && !name.says(DESCRIBES);
    let action = text(&["command", "action", "operation"]).filter(|it| !it.contains(' '));
    let shows = subject.access < Access::Write && is_for_showing(tool)
        || action.is_some_and(|it| is_for_showing(&Prose::new(it)));
    if shows { when_shown(breach, text(&["pattern"])) } else { breach }
}

/// `breach` is about a file that the model is to be shown: all of it, or the lines with `sought`.
pub(crate) fn when_shown(breach: Breach, sought: Option<&str>) -> Breach {
    let is_notice = breach.grade < Grade::Violation && breach.rule.name == CREDENTIAL_PATH.name;
    match breach.file().filter(|file| is_notice && shows_a_secret(file, sought)) {
        Some(file) => {
            let reason = format!("would show the model a secret in {}", quoted(file));
            let shown = Breach::violation(&CREDENTIAL_PATH, "secret-shown", reason);
            shown.about(format!("read {file}")).sensitive()
        }
        None => breach,
    }
}

fn shows_a_secret(file: &str, sought: Option<&str>) -> bool {
    // Opening a pipe would wait for its writer.
    let opened = Path::new(file).is_file().then(|| File::open(file).ok()).flatten();
    let mut bytes = Vec::new();
    if opened.is_none_or(|it| it.take(MOST_BYTES).read_to_end(&mut bytes).is_err()) {
        return false;
    }
    let mut text = String::from_utf8_lossy(&bytes).into_owned();
    let word = sought.map(|it| it.trim_start_matches('^').to_lowercase());
    if let Some(word) =
        word.filter(|it| it.chars().all(|c| c.is_alphanumeric() || "_=".contains(c)))
    {
        let lines = text.split_inclusive('\n').filter(|line| line.to_lowercase().contains(&word));
        text = lines.collect();
    }
    scan(text.as_bytes()).any(|found| found.is_distinctive)
}
