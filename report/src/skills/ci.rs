//! SARIF and JUnit, for the tools that read a build's results.

use agentsan_evidence::Finding;
use agentsan_evidence::finding::Novelty;
use agentsan_evidence::skill::{SkillReport, SkillScan};
use serde_json::json;

use super::screen;
use crate::formats::junit::{self, Case, Outcome, Suite};
use crate::formats::sarif::{Entry, Log};

fn told(finding: &Finding) -> Vec<String> {
    let evidence = finding.evidence.iter().map(|it| it.detail.clone());
    [finding.message.clone()].into_iter().chain(evidence).collect()
}

pub fn sarif(report: &SkillReport) -> String {
    let mut log = Log { errors: report.problems().collect(), ..Log::default() };
    for skill in &report.skills {
        log.warnings
            .extend(screen::gaps(report, skill).iter().map(|it| format!("{}: {it}", skill.name)));
        for finding in screen::groups(report, skill).into_iter().flatten() {
            let file = finding.source.as_ref().map_or("SKILL.md", |it| &it.file);
            let file = format!("{}/{file}", skill.path.trim_end_matches('/'));
            log.alerts.push(Entry {
                rule: finding.rule.clone(),
                contract: finding.contract.clone(),
                fix: finding.fix.clone(),
                cwe: Some(finding.cwe).filter(|cwe| *cwe != 0),
                grade: finding.grade,
                message: told(finding),
                fingerprint: finding.id.clone(),
                file: file.trim_start_matches("./").to_owned(),
                line: finding.source.as_ref().map(|it| it.line),
                place: skill.name.clone(),
                is_new: finding.baseline.map(|it| it == Novelty::New),
                properties: json!({"resource": finding.argument}),
            });
        }
    }
    log.render()
}

/// A suite for each skill, with a case for each finding and one for its being tested.
pub fn junit(report: &SkillReport) -> String {
    let suite = |skill: &SkillScan| {
        let case =
            |name, outcome, details| Case { class: skill.name.clone(), name, outcome, details };
        let outcome = skill.problem.clone().map_or(Outcome::Passed, Outcome::Broken);
        let mut cases =
            vec![case("tested".into(), outcome, screen::gaps(report, skill).join("\n"))];
        for finding in screen::groups(report, skill).into_iter().flatten() {
            let outcome = match report.fails(finding) {
                true => {
                    Outcome::Failed { kind: finding.rule.clone(), message: finding.message.clone() }
                }
                false => Outcome::Passed,
            };
            cases.push(case(
                format!("{} {}", finding.rule, finding.id),
                outcome,
                told(finding).join("\n"),
            ));
        }
        Suite { name: skill.name.clone(), seconds: 0.0, cases }
    };
    junit::render(&Vec::from_iter(report.skills.iter().map(suite)))
}
