//! Lines for a terminal. Nearly all of them quote a server or a config.

use std::fmt::Display;
use std::io::{self, Write};

use agentsan_clients::{Found, Listed};
use agentsan_evidence::Finding;
use agentsan_evidence::text::printable;
use agentsan_state::Entry;

/// A closed pipe must not stop `wrap` halfway through its files.
pub fn say(line: impl Display) {
    let _ = try_say(line);
}

pub fn try_say(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(&line.to_string()))
}

pub fn warn(problem: impl Display) {
    eprintln!("warning: {}", printable(&problem.to_string()));
}

pub fn file_title(Found { client, path, .. }: &Found) -> String {
    format!("{}{}", path.display(), client.map(|client| format!(" ({client})")).unwrap_or_default())
}

pub fn server_title(Listed { name, project, .. }: &Listed) -> String {
    format!(
        "{name}{}",
        project.as_ref().map(|folder| format!(" (in {folder})")).unwrap_or_default()
    )
}

/// The id, and what it stands for.
pub fn finding_title(Entry { server, finding, .. }: &Entry) -> String {
    let Finding { id, grade, rule, tool, argument, .. } = finding;
    format!("{id} {grade}[{rule}] {server}: {tool} {argument}").trim_end().to_owned()
}

pub fn time(entry: &Entry) -> String {
    format!("{:.0}", entry.time)
}
