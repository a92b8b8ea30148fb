//! A scan as JUnit: a suite for each server and a case for each tool, so that a case has a history.

use agentsan_evidence::scan::{ScanReport, ToolReach};
use agentsan_evidence::{Grade, Touched};

use super::part::{Part, is_broken, is_known, parts};
use super::{text, wording};
use crate::formats::junit::{self, Case, Outcome, Suite};

pub fn render(report: &ScanReport) -> String {
    let suites = parts(report).into_iter().map(|part| Suite {
        name: part.name().to_owned(),
        seconds: part.server.stats.fuzz_seconds,
        cases: cases(report, &part),
    });
    junit::render(&suites.collect::<Vec<_>>())
}

fn cases(report: &ScanReport, part: &Part) -> Vec<Case> {
    let phases = part.phases().into_iter().map(|(name, touched)| case(report, part, name, touched));
    let mut cases: Vec<Case> = phases.collect();
    cases.extend(part.tools.iter().map(|tool| tool_case(report, part, tool)));
    // Such as a finding about the server's instructions.
    for finding in &part.findings {
        if cases.iter().all(|case| case.name != finding.tool) {
            cases.push(case(report, part, &finding.tool, &Touched::default()));
        }
    }
    cases.extend(report.shortfall(&part.server).map(|error| Case {
        class: part.name().to_owned(),
        name: "(scan)".into(),
        outcome: Outcome::Broken(error.lines().next().unwrap_or_default().to_owned()),
        details: error.clone(),
    }));
    if part.server.is_beside_local {
        let error = part.server.error.clone();
        let what = part.text_only().unwrap_or_else(|| "it is remote, and was not listed".into());
        cases.push(Case {
            class: part.name().to_owned(),
            name: "(scan)".into(),
            outcome: Outcome::Skipped(what),
            details: error.unwrap_or_default(),
        });
    }
    cases
}

fn case(report: &ScanReport, part: &Part, name: &str, touched: &Touched) -> Case {
    let findings = part.findings_in(name);
    let least = report.fail_on.unwrap_or(Grade::Violation);
    let failing = findings.iter().find(|it| it.grade >= least && !is_known(it));
    let clean = match part.server.is_text_only {
        true => Outcome::Skipped(format!("{}: it was never called", wording::TEXT_ONLY)),
        false => Outcome::Passed,
    };
    let mut details: Vec<String> = findings.iter().map(|it| text::finding(it)).collect();
    details.extend((!touched.is_empty()).then(|| text::touched("touched", touched)));
    Case {
        class: part.name().to_owned(),
        name: name.to_owned(),
        outcome: failing.map_or(clean, |finding| Outcome::Failed {
            kind: finding.rule.clone(),
            message: finding.message.clone(),
        }),
        details: details.join("\n"),
    }
}

fn tool_case(report: &ScanReport, part: &Part, tool: &ToolReach) -> Case {
    let mut case = case(report, part, &tool.name, &tool.touched);
    if tool.succeeded == 0 && !part.server.is_text_only {
        case.details += &text::not_tested(&[tool]);
        case.outcome = match case.outcome {
            Outcome::Passed if is_broken(report, tool) => {
                Outcome::Failed { kind: "broken-tool".into(), message: wording::BROKEN.into() }
            }
            Outcome::Passed => Outcome::Skipped("it never succeeded, so it was not tested".into()),
            failed => failed,
        };
    }
    if matches!(case.outcome, Outcome::Passed) && !tool.is_tested() {
        case.outcome = Outcome::Skipped("it was never probed, so it was not tested".into());
    }
    let mut earlier = report.not_retested(&part.server.name);
    if let Some(old) = earlier.find(|it| it.finding.tool == tool.name)
        && !matches!(case.outcome, Outcome::Failed { .. })
    {
        let message = format!("its {} was not retested: {}", old.finding.rule, old.reason);
        case.outcome = Outcome::Broken(message);
    }
    case
}
