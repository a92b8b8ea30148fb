//! Checks each text of a definition.

use std::collections::HashSet;

use agentsan_evidence::pointer::escape_key;
use agentsan_evidence::{Evidence, EvidenceKind, Finding, Tool, text};
use serde_json::Value;

use super::others::OtherTools;
use super::rules::Sign;
use super::{hidden, instructions};
use crate::secret::redaction::redact;

/// Checks every string and key of a definition, since a model reads them all. `other_tools` are
/// the names that only other servers have.
pub fn check_description(tool: &Tool, other_tools: &[impl AsRef<str>]) -> Vec<Finding> {
    check_among(tool, &OtherTools::new(other_tools.iter().map(AsRef::as_ref), [].into_iter()))
}

/// As [`check_description`], for many definitions beside the same other tools.
pub fn check_among(tool: &Tool, others: &OtherTools) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    let mut seen = HashSet::new();
    each_text(tool.definition(), &mut Vec::new(), &mut |keys, written| {
        if !seen.insert(written) {
            return;
        }
        for sign in
            hidden::find(written).into_iter().chain(instructions::find(written, tool, others))
        {
            let finding = finding_of(tool, keys, sign);
            match findings.iter_mut().find(|known| known.id == finding.id) {
                Some(known) if known.grade < finding.grade => *known = finding,
                Some(_) => {}
                None => findings.push(finding),
            }
        }
    });
    findings
}

fn finding_of(tool: &Tool, keys: &[&str], sign: Sign) -> Finding {
    let place: String = keys.iter().map(|key| format!("/{}", escape_key(key))).collect();
    let message = format!("the definition {}", sign.reason);
    let mut finding = Finding::new(sign.rule, sign.grade, tool.name(), "", sign.technique, message);
    finding.evidence.push(evidence(&format!("{place}: {}", sign.excerpt)));
    finding
}

pub(super) fn evidence(detail: &str) -> Evidence {
    let detail = text::printable(&text::clipped(&redact(detail), 600));
    Evidence { kind: EvidenceKind::Definition, detail }
}

fn each_text<'a>(
    value: &'a Value,
    keys: &mut Vec<&'a str>,
    visit: &mut impl FnMut(&[&str], &'a str),
) {
    match value {
        Value::String(written) => visit(keys, written),
        Value::Array(items) => items.iter().for_each(|item| each_text(item, keys, visit)),
        Value::Object(members) => {
            for (key, member) in members {
                visit(keys, key);
                keys.push(key);
                each_text(member, keys, visit);
                keys.pop();
            }
        }
        _ => {}
    }
}
