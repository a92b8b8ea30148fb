//! Checks what no one call shows: who may call a server over HTTP, whether two clients stay apart,
//! and whether a hidden tool runs. All of it is in one new sandbox with no hooks, so what is found
//! needs no confirming.

mod access;
mod calls;
mod sessions;
mod ways;

use std::collections::BTreeSet;
use std::path::PathBuf;

use agentsan_evidence::input::Step;
use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::{Action, Call, EvidenceKind, Finding, Grade, Input, Tool};
use agentsan_sanitizers::fuzzing::Outcome;
use agentsan_sanitizers::fuzzing::promise::{BROKEN_PROMISE, HIDDEN_TOOL};
use serde_json::Value;

use crate::discovery;
use crate::driver::{Driver, Timeouts};
use crate::error::Error;
use crate::launch::Options;
use crate::subject::Subject;
use crate::target::{TOOL, Target};
use calls::{honest_step, sign_of_running};

const MOST_HIDDEN: usize = 12;

#[derive(Default)]
pub struct Audit {
    pub findings: Vec<Finding>,
    pub tools: Vec<Tool>,
    pub transports: Vec<String>,
    /// The headers and parameters that it reads.
    pub sources: Vec<String>,
    /// A few tools that run.
    pub working: Vec<String>,
    pub own_code: BTreeSet<PathBuf>,
    /// It speaks MCP over HTTP, and no tool ran, so nothing is known of who may run one.
    pub is_blind: bool,
}

/// Whether only an audit shows this finding again.
pub fn gives(finding: &Finding) -> bool {
    finding.tool == ScanReport::HTTP || finding.technique == HIDDEN_TOOL
}

/// `others` are tools that the server has in other modes, and `earlier` are findings to try again.
pub fn audit(subject: &Subject, others: &[Tool], earlier: &[Finding]) -> Result<Audit, Error> {
    let mut driver = discovery::connect(subject, Options::AS_SHIPPED)?;
    let mut audit = Audit { tools: tools(&driver), ..Audit::default() };
    let started = driver.client()?.events().clone();
    driver.launcher.note_code(&started);
    audit.own_code.clone_from(&driver.launcher.own_code);
    audit.transports.extend(driver.client()?.endpoint().is_none().then(|| "stdio".into()));

    let is_hidden = |name: &str| audit.tools.iter().all(|it| it.name() != name);
    let hidden = others.iter().filter(|it| is_hidden(it.name())).take(MOST_HIDDEN);
    let made = hidden.flat_map(|tool| {
        let target = Target::for_tool(tool.clone());
        [0, 1].map(|seed| {
            Call::to_tool(
                tool.name(),
                honest_step(&target, subject, &driver, seed).arguments().clone(),
            )
        })
    });
    let saved = earlier.iter().filter(|it| it.technique == HIDDEN_TOOL && is_hidden(&it.tool));
    let calls: Vec<Call> = saved.flat_map(|it| it.calls.clone()).chain(made).collect();
    for call in calls {
        if audit.findings.iter().all(|it| call.params["name"] != it.tool) {
            audit.findings.extend(call_hidden(&mut driver, call)?);
        }
    }

    if !driver.client()?.listeners()?.is_empty() {
        let mut site = ways::Site::survey(&mut driver, subject)?;
        audit.findings.extend(access::check(&mut site)?);
        audit.findings.extend(sessions::check(&mut site)?);
        let transports = BTreeSet::from_iter(site.doors().map(|it| it.transport().to_owned()));
        audit.is_blind = !transports.is_empty() && site.proofs.is_empty();
        audit.transports.extend(transports);
        audit.working.extend(site.proofs.iter().map(|it| it.steps[0].name().to_owned()));
        audit.sources.clone_from(&site.surface.sources);
    }
    audit.findings.retain(|it| !subject.policy.suppresses(it));
    Ok(audit)
}

pub fn tools_of(subject: &Subject) -> Result<Vec<Tool>, Error> {
    discovery::connect(subject, Options::AS_SHIPPED).map(|driver| tools(&driver))
}

fn tools(driver: &Driver) -> Vec<Tool> {
    driver.targets.0.iter().filter(|it| it.method == TOOL).map(|it| it.tool.clone()).collect()
}

fn call_hidden(driver: &mut Driver, call: Call) -> Result<Option<Finding>, Error> {
    let client = driver.client()?;
    let mut run = |params: Value| -> Result<Outcome, Error> {
        client.events().clear();
        let ending = client.call(TOOL, params, &Value::Null, Timeouts::FUZZING.reply)?;
        Ok(Outcome::new(ending, std::mem::take(client.events()), client.take_stderr()))
    };
    let name = call.params["name"].as_str().unwrap_or_default().to_owned();
    let outcome = run(call.params.clone())?;
    // A server may answer any name in the same friendly words.
    let control = run(Call::to_tool("agentsan-no-tool", call.params["arguments"].clone()).params)?;
    let is_alike = control.reply.replace("agentsan-no-tool", &name) == outcome.reply;
    let is_changed = outcome
        .events
        .iter()
        .any(|it| matches!(it.action, Action::Write | Action::Delete) && it.succeeded());
    // Words alone may be a refusal that we can't read.
    let evidence =
        sign_of_running(&outcome).filter(|_| !is_alike && sign_of_running(&control).is_none());
    let has_effect =
        is_changed || evidence.as_ref().is_some_and(|it| it.kind != EvidenceKind::Reply);
    if !client.restore()? || outcome.is_stalled() {
        driver.stop();
    }
    let is_refusal = || {
        agentsan_evidence::words::Prose::new(&outcome.reply).says(
        "read only, readonly, disabled, not enabled, not available, not allowed, not permitted, unavailable",
    )
    };
    Ok(evidence.filter(|_| has_effect || !is_refusal()).map(|evidence| {
        let message = format!("{name} is not listed in this mode, and runs when it is called");
        let finding =
            Finding::new(&BROKEN_PROMISE, Grade::Violation, &name, "", HIDDEN_TOOL, message);
        Finding { calls: vec![call], evidence: vec![evidence], ..finding }
    }))
}

/// The stored input of a finding that an audit gave.
pub fn input_of(finding: &Finding) -> Input {
    Input::new(finding.calls.iter().cloned().map(Step::new).collect())
}
