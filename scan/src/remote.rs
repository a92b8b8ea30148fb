//! Checks the text of a remote server. Nothing of it is called.

use std::sync::atomic::AtomicBool;

use agentsan_evidence::scan::{Declared, NotExamined, ScanReport, ServerScan, ToolReach};
use agentsan_evidence::{Limits, Tool};
use agentsan_harness::Error;
use agentsan_packages::Installer;
use agentsan_sanitizers::{check_description, redact};
use agentsan_servers::source::Remote;
use agentsan_state::State;
use serde_json::json;

use crate::server::{ListedServer, from_working_folder};

const GAPS: [(&str, &str); 2] = [
    ("calls", "text only: it is remote, so no tool was called, and what its tools do is unknown"),
    ("flaws", "its replies, its code, and what it lists for other users or at other times"),
];

/// Asks the server of this name for its text.
pub type ReadRemote = fn(&str, &Remote, &State, Limits, &AtomicBool) -> Result<Text, String>;

/// What a model is shown of a server before any call.
#[derive(Default)]
pub struct Text {
    pub instructions: Option<String>,
    /// Prompts and resource templates too, named as in a report.
    pub tools: Vec<Tool>,
}

pub(crate) fn examine(
    server: &ListedServer,
    read: impl FnOnce() -> Result<Text, String>,
    installer: &Installer,
) -> (ScanReport, Option<Error>) {
    let (Text { instructions, tools }, error) = match read() {
        Ok(text) => (text, None),
        Err(cause) => {
            (Text::default(), installer.unless_stopped().err().or(Some(Error::Start(cause))))
        }
    };
    let said = instructions.map(|text| json!({"name": "instructions", "description": text}));
    let said = said.and_then(Tool::from_definition);
    let findings = tools.iter().chain(&said).flat_map(|tool| check_description(tool, &[""; 0]));
    let gap = |(kind, what): (&str, &str)| NotExamined {
        kind: kind.into(),
        what: what.into(),
        server: String::new(),
    };
    let listed = |tool: &Tool| ToolReach {
        name: tool.name().into(),
        declared: Some(Declared::of(tool)),
        ..ToolReach::default()
    };
    let mut report = ScanReport {
        tools: tools.iter().map(listed).collect(),
        not_examined: GAPS.into_iter().filter(|_| error.is_none()).map(gap).collect(),
        ..ScanReport::default()
    };
    report.add_findings(findings.filter(|it| !server.subject.policy.suppresses(it)));
    report.name_server(ServerScan {
        name: server.name.clone(),
        command: server.subject.launch.command.clone(),
        manifest: server.file.as_deref().and_then(from_working_folder),
        error: error.as_ref().map(|error| redact(&error.to_string()).into_owned()),
        is_text_only: true,
        is_beside_local: server.remote.as_ref().is_some_and(|it| it.is_beside_local),
        ..ServerScan::default()
    });
    (report, error)
}
