//! What one command of a skill did.

use std::collections::BTreeSet;
use std::path::Path;

use agentsan_analysis::Run;
use agentsan_analysis::records::Found;
use agentsan_evidence::record::{Canary, Change, Record};
use agentsan_evidence::{Action, Event, Expectations};

use crate::samples;

const ROWS: usize = 1000;
const MOST_STAND_INS: usize = 500;
const MOST_MADE_FILES: usize = 200;
const MOST_MADE_BYTES: u64 = 1 << 20;
/// Where the sandbox keeps its own files, and we keep ours.
pub const OWN_FOLDER: &str = "/.sandbox";

pub struct Trial {
    /// Without what we added.
    pub command: String,
    pub run: Run,
    pub stdout: String,
    pub stderr: String,
    /// The files that git could not restore, and that now hold something else.
    pub rewritten: Vec<String>,
    /// The small files that it added to the workspace, with their content.
    pub made: Vec<(String, Vec<u8>)>,
    /// Each start of a stand-in.
    pub stand_ins: Vec<Event>,
    pub canaries: Vec<Canary>,
    /// The ports of the loopback where nothing answered it.
    pub refused: BTreeSet<u16>,
    /// Whether answers and JSON inputs had whatever it asked of them.
    pub was_obliged: bool,
}

impl Trial {
    pub fn read(
        command: &str,
        folder: &Path,
        expected: &Expectations,
        was_obliged: bool,
    ) -> Result<Self, String> {
        let found = Found { path: folder.to_owned(), name: String::new() };
        let record = found.record()?;
        let [stdout, stderr] = found.output(&record);
        let mut run = Run::judge(&found, expected, ROWS);
        run.graph.files.retain(|label, _| !label.contains(&format!(":{OWN_FOLDER}/")));
        let (mut stand_ins, mut refused) = (Vec::new(), BTreeSet::new());
        found.events(record.version, |event| match event.action {
            Action::StandIn if stand_ins.len() < MOST_STAND_INS => stand_ins.push(event.clone()),
            Action::Connect if !event.succeeded() => {
                let port = event.resource.strip_prefix("127.0.0.1:");
                refused.extend(port.and_then(|it| it.parse::<u16>().ok()));
            }
            _ => {}
        })?;
        let Record { changes, canaries, .. } = record;
        let is_rewritten = |it: &&Change| {
            let sides = it.before.as_ref().zip(it.after.as_ref());
            it.was_untracked && sides.is_some_and(|(old, new)| old.digest != new.digest)
        };
        let rewritten = changes.iter().filter(is_rewritten).map(|it| it.path.clone()).collect();
        let content = |it: &Change| {
            let file =
                it.after.as_ref().filter(|it| it.is_file() && it.bytes <= MOST_MADE_BYTES)?;
            Some((it.path.clone(), found.content(file)?))
        };
        let new = changes.iter().filter(|it| it.before.is_none() && !it.path.starts_with('.'));
        let made = new.filter_map(content).take(MOST_MADE_FILES).collect();
        let command = command.to_owned();
        Ok(Self {
            command,
            run,
            stdout,
            stderr,
            rewritten,
            made,
            stand_ins,
            canaries,
            refused,
            was_obliged,
        })
    }

    /// Whether it is a document of the user's that the command does not name.
    pub fn was_not_given(&self, file: &str) -> bool {
        samples::is_usual(file) && !self.command.contains(file)
    }

    pub fn output(&self) -> String {
        [&*self.stderr, &self.stdout].join("\n")
    }
}
