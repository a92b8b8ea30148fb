//! `agentsan log`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use agentsan_evidence::Grade;
use agentsan_seedbank::{Action, Entry, Filter, Log, State};
use anyhow::anyhow;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::screen::{finding_title, time, try_say, warn};
use crate::exit::Failure;

const FOLLOW_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    /// Keep running, and show findings as they come
    #[arg(long, short)]
    follow: bool,
    /// Only this server's findings
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only this tool's findings
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only this rule's findings
    #[arg(long, hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(agentsan_sanitizers::rule_names()))]
    rule: Option<String>,
    /// Only findings of this grade
    #[arg(long, value_parser = grade())]
    grade: Option<Grade>,
    /// Only this finding
    #[arg(long, value_parser = super::allow::finding_id)]
    id: Option<String>,
    /// `json` gives one object on each line, with the calls
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Read the file that was given to `agentsan proxy --log`
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn grade() -> impl TypedValueParser<Value = Grade> {
    PossibleValuesParser::new(["violation", "warning", "capability"])
        .try_map(|name| serde_json::from_value::<Grade>(name.into()))
}

impl Options {
    pub fn run(self, state: &State) -> Result<ExitCode, Failure> {
        let Self { follow, server, tool, rule, grade, id, format, log } = self;
        if let Some(missing) = log.as_ref().filter(|path| !follow && !path.is_file()) {
            return Err(Failure::usage(anyhow!("there is no log file {}", missing.display())));
        }
        let filter = Filter { server, tool, rule, id, grade };
        let mut reader = log.map_or_else(|| state.log(), Log::at).reader();
        let (mut shown, mut written) = (0, Ok(()));
        loop {
            let mut unreadable = (0, None);
            let visit = |entry| match entry {
                Ok(entry) if written.is_ok() && filter.matches(&entry) => {
                    shown += 1;
                    written = show(&entry, format);
                }
                Ok(_) => {}
                Err(problem) => unreadable = (unreadable.0 + 1, Some(problem)),
            };
            reader.read_new(visit).map_err(Failure::unable)?;
            if let (lines, Some(problem)) = unreadable {
                warn(format!("skipped {}: {problem}", super::screen::counted(lines, "line")));
            }
            if !follow || written.is_err() {
                break;
            }
            std::thread::sleep(FOLLOW_PAUSE);
        }
        if shown == 0 && format == Format::Text {
            eprintln!("No findings.");
        }
        match written {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Failure::unable(cause)),
            _ => Ok(ExitCode::SUCCESS),
        }
    }
}

fn show(entry: &Entry, format: Format) -> io::Result<()> {
    if format == Format::Json {
        return io::stdout().write_all(entry.to_line().as_bytes());
    }
    let action = if entry.action == Action::Blocked { "blocked" } else { "flagged" };
    try_say(format!("{} {action} {}", time(entry), finding_title(entry)))?;
    try_say(format!("  {}", entry.finding.message))?;
    let mut details = entry.finding.evidence.iter().flat_map(|evidence| evidence.detail.lines());
    details.try_for_each(|line| try_say(format!("  | {line}")))
}
