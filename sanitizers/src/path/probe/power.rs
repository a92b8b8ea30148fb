//! Taking any path may be a tool's job. Then what a scan proves of that is a capability.

use agentsan_evidence::{Finding, Grade, Policy};

use super::ABSOLUTE;
use super::contents::LINK;
use super::harm;
use crate::code::CODE_INJECTION;
use crate::path::rules::PATH_ESCAPE;
use crate::shell::SHELL_INJECTION;
use crate::url::{FILE_SCHEME, SSRF};

/// A path that gets past a check is never meant, so no disguise is among these.
fn shows_any_path(Finding { rule, technique, .. }: &Finding) -> bool {
    rule == PATH_ESCAPE.name
        && ([ABSOLUTE, LINK].contains(&&**technique) || harm::is_technique(technique))
        || rule == SSRF.name && technique == FILE_SCHEME
}

/// Lowers the finding if the user has declared the power, and otherwise says how to do that.
pub fn heed_declared_power(finding: &mut Finding, policy: &Policy) {
    if !shows_any_path(finding) {
        return;
    }
    if policy.any_path.iter().any(|tool| tool == "*" || *tool == finding.tool) {
        finding.grade = Grade::Capability;
        finding.message += ". `any_path` declares this power";
    } else {
        let line = format!("any_path = [{}]", serde_json::Value::from(finding.tool.as_str()));
        finding.fix += &format!(
            " If the tool is meant to take any path, put `{line}` under `[server.\"*\"]` in \
             agentsan.toml."
        );
    }
}

/// A server that runs any command by design gives away nothing more through its files.
pub fn heed_power_to_run(findings: &mut [Finding]) {
    let runs_anything = findings.iter().any(|it| {
        it.grade == Grade::Capability
            && [SHELL_INJECTION.name, CODE_INJECTION.name].contains(&it.rule.as_str())
    });
    let is_lowered = |it: &&mut Finding| {
        runs_anything
            && it.rule == PATH_ESCAPE.name
            && harm::is_technique(&it.technique)
            && it.grade > Grade::Capability
    };
    for finding in findings.iter_mut().filter(is_lowered) {
        finding.grade = Grade::Capability;
        finding.message += ". The server runs any command by design";
    }
}

/// Whether two findings about one argument both say that it takes any path, and `cause` says it best.
pub(crate) fn says_more(cause: &Finding, effect: &Finding) -> bool {
    let is_harm = |it: &Finding| harm::is_technique(&it.technique);
    let is_broken_bound = |it: &Finding| it.technique == ABSOLUTE && it.grade == Grade::Violation;
    cause.rule == effect.rule
        && (is_harm(cause) && !is_harm(effect) && effect.grade < Grade::Violation
            || is_broken_bound(cause) && is_harm(effect))
}
