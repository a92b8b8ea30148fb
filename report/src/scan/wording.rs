//! Phrases that every format uses. None of them is escaped yet.

use agentsan_evidence::scan::SinkState::{Flow, Proved, Reached, Unreached};
use agentsan_evidence::scan::{Feedback, Probing, ScanReport, Sink, ToolReach};
use agentsan_evidence::text::{clipped, counted};
use agentsan_evidence::{Call, Finding};

pub const BROKEN: &str = "succeeded in the baseline, and never does now";
pub const TEXT_ONLY: &str = "text only";

/// In one list. The JSON and HTML reports have them all.
pub const MOST_NAMED: usize = 6;

const PROBED: &str = "probed";
const REFUSED: &str = "probed, and refused";
const NEVER_TRIED: &str = "never tried";

pub fn place(finding: &Finding) -> String {
    match finding.argument.as_str() {
        "" => finding.tool.clone(),
        argument => format!("{}, argument {argument}", finding.tool),
    }
}

/// A tool's name, with its server's where the report has several.
pub fn in_server(report: &ScanReport, server: &str, tool: &str) -> String {
    if report.servers.len() > 1 { format!("{server}: {tool}") } else { tool.to_owned() }
}

pub fn call(Call { method, params }: &Call, most: usize) -> String {
    let text = match params["name"].as_str() {
        Some(name) => format!("{name} {}", params["arguments"]),
        None => format!("{method} {params}"),
    };
    clipped(&text, most)
}

pub fn source(finding: &Finding) -> Option<String> {
    let from = finding.led_from.as_ref().map(|line| format!(", called from {line}"));
    Some(format!("{}{}", finding.source.as_ref()?, from.unwrap_or_default()))
}

/// Each number includes those after it.
pub fn sinks(sinks: &[&Sink]) -> Option<String> {
    let count = |least| sinks.iter().filter(|sink| sink.state >= least).count();
    let [reached, flows, flawed] = [Reached, Flow, Proved].map(count);
    let verb = |count, one, many| format!("{count} {}", if count == 1 { one } else { many });
    Some(sinks.len()).filter(|all| *all > 0).map(|all| {
        format!(
            "{} in its code: {reached} reached, {} an argument, {} flawed",
            counted(all, "dangerous call"),
            verb(flows, "takes", "take"),
            verb(flawed, "is", "are"),
        )
    })
}

/// `execSync (program)`.
pub fn sink(sink: &Sink) -> String {
    let call = if sink.call.is_empty() { "in a library" } else { &sink.call };
    format!("{call} ({})", name_of(sink.kind))
}

/// A tone, and a label.
pub fn sink_state(sink: &Sink) -> (&'static str, &'static str) {
    match sink.state {
        Proved => ("violation", "flawed"),
        Flow => ("accent", "takes an argument"),
        Reached => ("good", "reached"),
        Unreached if sink.from_tools => ("warning", "never reached"),
        Unreached => ("known", "no tool leads here"),
    }
}

fn name_of(variant: impl serde::Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().to_owned()
}

pub fn replay(finding: &Finding) -> Option<String> {
    finding.file.as_deref().map(|file| command(["agentsan", "replay", file]))
}

pub fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quoted = words.into_iter().map(|word| shlex::try_quote(word).unwrap_or(word.into()));
    quoted.collect::<Vec<_>>().join(" ")
}

pub fn feedback(feedback: Feedback) -> String {
    name_of(feedback)
}

/// A tool's arguments, under what came of probing each.
pub fn probing(tool: &ToolReach, findings: &[&Finding]) -> Vec<(&'static str, String)> {
    let got_through =
        |pointer: &str| findings.iter().any(|it| it.tool == tool.name && it.argument == pointer);
    let outcome = |pointer: &str, it: &Probing| match it.probes {
        _ if got_through(pointer) => PROBED,
        0 => NEVER_TRIED,
        // A tool that fails whatever it is given has refused nothing.
        probes if probes == it.refused && tool.succeeded > 0 => REFUSED,
        _ => PROBED,
    };
    let listed = [PROBED, REFUSED, NEVER_TRIED].map(|kind| {
        let arguments = tool.arguments.iter().filter(|(pointer, it)| outcome(pointer, it) == kind);
        (
            kind,
            arguments
                .map(|(pointer, _)| pointer.trim_start_matches('/'))
                .collect::<Vec<_>>()
                .join(", "),
        )
    });
    listed.into_iter().filter(|(_, names)| !names.is_empty()).collect()
}

pub fn first_few(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> = names.iter().take(MOST_NAMED).map(|it| clipped(it.as_ref(), 120)).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{}, and {more} more", shown.join(", ")),
    }
}
