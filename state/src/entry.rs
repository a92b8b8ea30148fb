//! The lines of the findings log and of the audit log.

use std::fmt;
use std::time::Duration;

use agentsan_evidence::text::clipped;
use agentsan_evidence::{Call, Finding};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::log::{Line, VERSION};

/// Keeps one huge call from pushing the history out.
const ENTRY_BYTES: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// It had no violation.
    Passed,
    /// It went through, with a finding.
    Flagged,
    /// It went through because the user said so.
    Allowed,
    /// It was answered with a question, and comes again with the answer.
    Asked,
    Blocked,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Whose call it was, for a log that a team gathers. What is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Caller {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub user: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub machine: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub client: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub project: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    version: u32,
    pub time: Timestamp,
    pub server: String,
    pub action: Action,
    #[serde(flatten)]
    pub caller: Caller,
    #[serde(flatten)]
    pub finding: Finding,
}

impl Entry {
    /// An entry for this moment, cut down to the log's bound on one line.
    pub fn new(server: &str, action: Action, finding: Finding) -> Self {
        let server = server.to_owned();
        let mut entry = Self {
            version: VERSION,
            time: Timestamp::now(),
            server,
            action,
            caller: Caller::default(),
            finding,
        };
        if entry.to_line().len() > ENTRY_BYTES {
            entry.finding.calls.iter_mut().for_each(|call| clip_strings(&mut call.params));
        }
        if entry.to_line().len() > ENTRY_BYTES {
            entry.finding.calls.clear();
        }
        if entry.to_line().len() > ENTRY_BYTES {
            let Finding { tool, argument, message, evidence, .. } = &mut entry.finding;
            evidence.truncate(4);
            let details = evidence.iter_mut().map(|evidence| &mut evidence.detail);
            for text in details.chain([tool, argument, message]) {
                *text = clipped(text, 600);
            }
        }
        entry
    }
}

impl Line for Entry {}

/// One call, whatever became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallEntry {
    version: u32,
    pub time: Timestamp,
    pub server: String,
    #[serde(flatten)]
    pub caller: Caller,
    pub method: String,
    pub tool: String,
    pub decision: Action,
    /// From its arrival to its answer, or to the end of the wait for one.
    pub duration_ms: f64,
    pub arguments: Value,
}

impl CallEntry {
    /// The caller redacts secrets first.
    pub fn new(server: &str, call: &Call, decision: Action, duration: Duration) -> Self {
        let arguments = call.params.get("arguments").or(call.params.get("uri"));
        let mut entry = Self {
            version: VERSION,
            time: Timestamp::now().checked_sub(duration).unwrap_or(Timestamp::now()),
            server: server.to_owned(),
            caller: Caller::default(),
            method: call.method.clone(),
            tool: clipped(call.params["name"].as_str().unwrap_or(&call.method), 200),
            decision,
            duration_ms: duration.as_micros() as f64 / 1000.0,
            arguments: arguments.cloned().unwrap_or_default(),
        };
        if entry.to_line().len() > ENTRY_BYTES {
            clip_strings(&mut entry.arguments);
        }
        if entry.to_line().len() > ENTRY_BYTES {
            entry.arguments = clipped(&entry.arguments.to_string(), 4000).into();
        }
        entry
    }
}

impl Line for CallEntry {}

fn clip_strings(value: &mut Value) {
    match value {
        Value::String(text) => *text = clipped(text, 1000),
        Value::Array(items) => items.iter_mut().for_each(clip_strings),
        Value::Object(fields) => fields.values_mut().for_each(clip_strings),
        _ => {}
    }
}
