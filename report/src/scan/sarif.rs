//! A scan as SARIF: one result for each finding.

use agentsan_evidence::scan::{ScanReport, ToolReach};
use agentsan_evidence::{Finding, Grade, text};
use serde_json::json;

use super::part::{Part, is_broken, is_known, parts};
use super::wording;
use crate::formats::sarif::{Entry, Log};

pub fn render(report: &ScanReport) -> String {
    let mut log = Log::default();
    for part in parts(report) {
        log.alerts.extend(part.findings.iter().map(|finding| alert(&part, finding)));
        // A result that is left out closes its alert.
        for old in report.not_retested(&part.server.name) {
            let mut entry = Entry { is_new: Some(false), ..alert(&part, &old.finding) };
            entry.message.push(format!("Not retested: {}", old.reason));
            log.alerts.push(entry);
        }
        for tool in part.untested() {
            if is_broken(report, tool) {
                log.alerts.push(broken(&part, tool));
            }
            let error = tool.commonest_error.as_deref().unwrap_or("it was never called");
            log.warnings.push(format!("{}: {} was not tested: {error}", part.name(), tool.name));
        }
        let unlisted = part.server.error.clone().filter(|_| part.server.is_beside_local);
        log.warnings
            .extend(part.text_only().or(unlisted).map(|it| format!("{}: {it}", part.name())));
        log.errors.extend(
            report.shortfall(&part.server).map(|cause| format!("{}: {cause}", part.name())),
        );
    }
    log.render()
}

fn alert(part: &Part, finding: &Finding) -> Entry {
    let Finding { id, grade, cwe, tool, argument, technique, .. } = finding;
    let mut message = vec![
        format!("{}: {}", wording::place(finding), finding.message),
        format!("Server: {}. Technique: {technique}. Finding: {id}.", part.title()),
    ];
    message.extend((!finding.mode.is_empty()).then(|| format!("Mode: {}", finding.mode)));
    message.extend(finding.calls.iter().map(|call| format!("Call: {}", wording::call(call, 500))));
    message.extend(finding.evidence.iter().map(|evidence| format!("Effect: {}", evidence.detail)));
    Entry {
        rule: finding.rule.clone(),
        contract: finding.contract.clone(),
        fix: finding.fix.clone(),
        cwe: Some(*cwe),
        grade: *grade,
        message,
        fingerprint: fingerprint(part, id),
        file: finding.source.as_ref().map_or_else(|| anchor(part), |source| source.file.clone()),
        line: finding.source.as_ref().map(|source| source.line),
        place: format!("{}/{tool}{argument}", part.name()),
        is_new: finding.baseline.map(|_| !is_known(finding)),
        properties: json!({
            "id": id,
            "server": part.name(),
            "tool": tool,
            "argument": argument,
            "technique": technique,
            "grade": grade,
            "cwe": cwe,
            "reproducer": finding.file,
        }),
    }
}

/// It fails the scan, so code scanning must not show a clean sheet.
fn broken(part: &Part, tool: &ToolReach) -> Entry {
    let headline = format!("{} {}", tool.name, wording::BROKEN);
    Entry {
        rule: "broken-tool".into(),
        contract: "A tool that succeeded in the baseline still succeeds.".into(),
        fix: "Mend the tool, give the scan what the tool now needs, or renew the baseline.".into(),
        cwe: None,
        grade: Grade::Violation,
        message: [headline].into_iter().chain(tool.commonest_error.clone()).collect(),
        fingerprint: fingerprint(part, &format!("broken\0{}", tool.name)),
        file: anchor(part),
        line: None,
        place: format!("{}/{}", part.name(), tool.name),
        is_new: Some(true),
        properties: json!({"server": part.name(), "tool": tool.name}),
    }
}

fn fingerprint(part: &Part, id: &str) -> String {
    text::digest(format!("{}\0{id}", part.name()).as_bytes())[..32].to_owned()
}

/// What stands for the server when no line is known. GitHub lists an alert whose file it lacks.
fn anchor(part: &Part) -> String {
    part.server.manifest.clone().unwrap_or_else(|| part.name().to_owned())
}
