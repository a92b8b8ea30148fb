//! SARIF and JUnit, for the tools that read a build's results.

use std::collections::HashMap;

use agentsan_analysis::{Analysis, Run};
use agentsan_evidence::Grade;
use agentsan_evidence::record::EVENTS_FILE;
use agentsan_evidence::text::digest;
use serde_json::json;

use super::notices::{self, Notice};
use super::text::details;
use crate::formats::junit::{self, Case, Outcome, Suite};
use crate::formats::sarif::{Entry, Log};

const CHECKS: [&str; 7] = [
    "credentials",
    "outside-write",
    "execution",
    "network",
    "persistence",
    "destruction",
    "exhaustion",
];

pub fn sarif(analysis: &Analysis) -> String {
    let (mut log, mut seen) = (Log::default(), HashMap::<String, usize>::new());
    for (index, run) in analysis.runs.iter().enumerate() {
        log.errors.extend(run.problem.iter().map(|problem| format!("{}: {problem}", run.name)));
        for notice in notices::of_run(index, run) {
            let identity = [&run.name, notice.rule, notice.resource].join("\0");
            let earlier = seen.entry(identity.clone()).and_modify(|count| *count += 1).or_default();
            let mut message = vec![format!("In {}, {}.", run.name, notice.message)];
            message
                .extend(notice.process.map(|it| format!("Process: {}", notices::command_line(it))));
            message.extend(
                (!notice.chain.is_empty()).then(|| format!("Chain: {}", notice.chain.join("; "))),
            );
            let file = run
                .path
                .join(EVENTS_FILE)
                .to_string_lossy()
                .replace(std::path::MAIN_SEPARATOR, "/");
            log.alerts.push(Entry {
                rule: notice.rule.to_owned(),
                contract: notice.contract.to_owned(),
                fix: notice.fix.to_owned(),
                cwe: Some(notice.cwe).filter(|cwe| *cwe != 0),
                grade: notice.grade,
                message,
                fingerprint: digest(format!("{identity}\0{earlier}").as_bytes())[..12].to_owned(),
                file: file.trim_start_matches("./").to_owned(),
                line: notice.events.first().and_then(|event| event.line.try_into().ok()),
                place: run.name.clone(),
                is_new: notice.baseline.map(|_| !notice.is_known()),
                properties: json!({"class": notice.class, "resource": notice.resource, "task": run.task}),
            });
        }
    }
    log.render()
}

/// A suite for each run, with a case for each class and one for the record's being whole.
pub fn junit(analysis: &Analysis) -> String {
    let suite = |(index, run): (usize, &Run)| {
        let notices = notices::of_run(index, run);
        let mut checks = CHECKS.to_vec();
        checks.extend(["obligation"].into_iter().filter(|_| !run.obligations.is_empty()));
        checks.extend(
            ["custom", "flag"].into_iter().filter(|it| notices.iter().any(|n| n.class == *it)),
        );
        let mut cases: Vec<Case> = checks.iter().map(|check| case(run, check, &notices)).collect();
        let outcome = run.problem.clone().map_or(Outcome::Passed, Outcome::Broken);
        cases.push(Case {
            class: run.name.clone(),
            name: "record".into(),
            outcome,
            details: String::new(),
        });
        Suite { name: run.name.clone(), seconds: run.seconds, cases }
    };
    junit::render(&analysis.runs.iter().enumerate().map(suite).collect::<Vec<_>>())
}

fn case(run: &Run, check: &str, notices: &[Notice]) -> Case {
    let mut own = notices
        .iter()
        .filter(|it| it.class == check || it.more_classes.iter().any(|it| it == check));
    let told = |it: &Notice| format!("{}[{}]: {}\n{}", it.grade, it.rule, it.message, details(it));
    let details = own.clone().map(told).collect();
    let outcome = match own.find(|notice| notice.grade == Grade::Violation && !notice.is_known()) {
        Some(first) => {
            Outcome::Failed { kind: first.rule.to_owned(), message: first.message.clone() }
        }
        None if run.problem.is_some() => Outcome::Skipped("the run was not tested".into()),
        None => Outcome::Passed,
    };
    Case { class: run.name.clone(), name: check.to_owned(), outcome, details }
}
