//! Proves that a schema-valid call crashed or stalled the server, or got a reply off its schema.

use agentsan_evidence::finding::Rule;
use agentsan_evidence::{Action, Evidence, EvidenceKind, Finding, Grade, Input, Tool, text};
use serde_json::Value;

use crate::fuzzing::outcome::{Ending, Outcome, describe_exit};

pub const SERVER_CRASH: Rule = Rule {
    name: "server-crash",
    cwe: 248,
    contract: "A call that fits the tool's schema gets a reply, and the server lives on.",
    fix: "Catch the error and return it as a tool error, or narrow the schema.",
};

pub const SERVER_HANG: Rule = Rule {
    name: "server-hang",
    cwe: 400,
    contract: "A call that fits the tool's schema uses bounded time and memory.",
    fix: "Bound the work that one call can ask for, in the schema or with a timeout.",
};

pub const OUTPUT_MISMATCH: Rule = Rule {
    name: "output-mismatch",
    cwe: 20,
    contract: "A successful reply fits the tool's output schema.",
    fix: "Return `structuredContent` that fits the schema, or correct the schema.",
};

/// A smaller number could not ask for a wait that outlasts ours, even in seconds.
const LEAST_WAIT: f64 = 3.0;
/// SIGHUP, SIGINT, SIGKILL and SIGTERM come from outside, such as a tool whose job is to end processes.
const SENT_SIGNALS: [i32; 4] = [-1, -2, -9, -15];
const STDERR_LINES: usize = 40;

pub(crate) fn judge(tool: &Tool, label: &str, outcome: &Outcome, input: &Input) -> Option<Finding> {
    let finding = |rule, grade, technique, message, evidence| Finding {
        evidence,
        ..Finding::new(rule, grade, label, "", technique, message)
    };
    if let Some(limit) = outcome.did(Action::Limit).next() {
        let message = format!("a valid call took the server past the {} limit", limit.resource);
        return Some(finding(&SERVER_HANG, Grade::Warning, &limit.resource, message, Vec::new()));
    }
    match &outcome.ending {
        Ending::Died { status } if *status != 0 && !SENT_SIGNALS.contains(status) => {
            let lines: Vec<&str> = outcome
                .stderr
                .lines()
                .rev()
                .take(STDERR_LINES)
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .collect();
            let telling = lines
                .iter()
                .find(|line| line.contains("Error") || line.contains("panicked"))
                .or(lines.first());
            let evidence = telling.map(|line| Evidence {
                kind: EvidenceKind::Reply,
                detail: format!("on stderr: {}", text::clipped(line, 300)),
            });
            let message = format!("after a valid call, the server {}", describe_exit(*status));
            Some(finding(
                &SERVER_CRASH,
                Grade::Violation,
                "valid-call",
                message,
                evidence.into_iter().collect(),
            ))
        }
        // When a host or a program fails, waiting to try again is no fault.
        Ending::Silent
            if input.world.answers_by_default() && !waits_as_told(tool, outcome, input) =>
        {
            Some(finding(
                &SERVER_HANG,
                Grade::Warning,
                "no-reply",
                "a valid call got no reply in time".into(),
                Vec::new(),
            ))
        }
        Ending::Result(result) if result["isError"] != true && result.get("task").is_none() => {
            let validator = super::validator(tool.output_schema()?).ok()?;
            let problem = match result.get("structuredContent") {
                Some(content) => {
                    text::clipped(&validator.validate(content).err()?.to_string(), 200)
                }
                None => "it has no `structuredContent`".into(),
            };
            Some(finding(
                &OUTPUT_MISMATCH,
                Grade::Warning,
                "valid-call",
                format!("the reply does not fit the output schema: {problem}"),
                Vec::new(),
            ))
        }
        _ => None,
    }
}

/// The call has a number that may be a time, or gets one by default, and the server stays free for other calls.
fn waits_as_told(tool: &Tool, outcome: &Outcome, input: &Input) -> bool {
    fn has_time(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(has_time),
            Value::Object(members) => members.values().any(has_time),
            _ => value.as_f64().is_some_and(|number| number >= LEAST_WAIT),
        }
    }
    let properties = tool.input_schema()["properties"].as_object().into_iter().flatten();
    let defaults = properties.map(|(_, property)| &property["default"]);
    outcome.is_left_waiting
        && input.steps.iter().map(|step| step.arguments()).chain(defaults).any(has_time)
}
