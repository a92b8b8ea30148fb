//! `agentsan log`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use agentsan_evidence::text::{clipped, counted};
use agentsan_evidence::{Finding, Grade};
use agentsan_sanitizers::definition::{HIDDEN_TEXT, TOOL_CHANGED, TOOL_POISONING, TOOL_SHADOWING};
use agentsan_sanitizers::message::{CONFINEMENT, WITHHELD};
use agentsan_state::{CallEntry, Entry, Filter, Line, Log, State};
use anyhow::anyhow;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::format::Format;
use super::screen::{finding_title, time, try_say, warn};
use crate::exit::Failure;

const FOLLOW_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    /// Keep running, and show findings as they come
    #[arg(long, short)]
    follow: bool,
    /// Show every call instead, as [audit] in agentsan.toml keeps them
    #[arg(long, conflicts_with_all = ["rule", "grade", "id", "log"])]
    calls: bool,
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

fn grade() -> impl TypedValueParser<Value = Grade> {
    PossibleValuesParser::new(["violation", "warning", "capability"])
        .try_map(|name| serde_json::from_value::<Grade>(name.into()))
}

impl Options {
    pub fn run(self, state: &State) -> Result<ExitCode, Failure> {
        let Self { follow, calls, server, tool, rule, grade, id, format, log } = self;
        if let Some(missing) = log.as_ref().filter(|path| !follow && !path.is_file()) {
            return Err(Failure::usage(anyhow!("there is no log file {}", missing.display())));
        }
        let filter = Filter { server, tool, rule, id, grade };
        let (shown, none) = if calls {
            let fits = |wanted: &Option<String>, actual: &str| {
                wanted.as_ref().is_none_or(|it| it == actual)
            };
            let wanted = |call: &CallEntry| {
                fits(&filter.server, &call.server) && fits(&filter.tool, &call.tool)
            };
            let none =
                "No calls. They are kept with `calls = true` under [audit] in agentsan.toml.";
            (show_all(&state.calls(), follow, format, wanted, show_call)?, none)
        } else {
            let log = log.map_or_else(|| state.log(), Log::at);
            let mut places = BTreeSet::new();
            let is_wanted = |it: &Entry| {
                let is_wanted = filter.matches(it);
                places.extend(is_wanted.then(|| help_for(&it.finding)));
                is_wanted
            };
            let shown = show_all(&log, follow, format, is_wanted, show_finding)?;
            if format == Format::Text {
                places.iter().for_each(|place| eprintln!("help: {place}"));
            }
            (shown, "No findings.")
        };
        if shown == 0 && format == Format::Text {
            eprintln!("{none}");
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn help_for(Finding { rule, technique, .. }: &Finding) -> &'static str {
    match rule {
        _ if rule == CONFINEMENT.name || technique == WITHHELD => {
            "docs/troubleshooting.md#confined-server"
        }
        _ if rule == TOOL_CHANGED.name => "docs/troubleshooting.md#tool-changed",
        _ if [&TOOL_POISONING, &TOOL_SHADOWING, &HIDDEN_TEXT].iter().any(|it| it.name == rule) => {
            "docs/troubleshooting.md#tool-missing"
        }
        _ => "docs/troubleshooting.md#call-blocked",
    }
}

/// Gives how many were wanted.
fn show_all<T: Line>(
    log: &Log,
    follow: bool,
    format: Format,
    mut is_wanted: impl FnMut(&T) -> bool,
    show: fn(&T) -> io::Result<()>,
) -> Result<usize, Failure> {
    let mut reader = log.reader();
    let (mut shown, mut written) = (0, Ok(()));
    loop {
        let mut unreadable = (0, None);
        let visit = |entry: Result<T, _>| match entry {
            Ok(entry) if written.is_ok() && is_wanted(&entry) => {
                shown += 1;
                written = match format {
                    Format::Text => show(&entry),
                    Format::Json => io::stdout().write_all(entry.to_line().as_bytes()),
                };
            }
            Ok(_) => {}
            Err(problem) => unreadable = (unreadable.0 + 1, Some(problem)),
        };
        reader.read_new(visit).map_err(Failure::unable)?;
        if let (lines, Some(problem)) = unreadable {
            warn(format!("skipped {}: {problem}", counted(lines, "line")));
        }
        match written {
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                return Err(Failure::unable(cause));
            }
            Ok(()) if follow => std::thread::sleep(FOLLOW_PAUSE),
            _ => return Ok(shown),
        }
    }
}

fn show_finding(entry: &Entry) -> io::Result<()> {
    try_say(format!("{} {} {}", time(entry), entry.action, finding_title(entry)))?;
    try_say(format!("  {}", entry.finding.message))?;
    let mut details = entry.finding.evidence.iter().flat_map(|evidence| evidence.detail.lines());
    details.try_for_each(|line| try_say(format!("  | {line}")))
}

fn show_call(call: &CallEntry) -> io::Result<()> {
    let CallEntry { time, decision, server, tool, duration_ms, arguments, .. } = call;
    let arguments = clipped(&arguments.to_string(), 300);
    try_say(format!("{time:.0} {decision} {server}: {tool} ({duration_ms:.0} ms) {arguments}"))
}
