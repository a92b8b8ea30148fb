//! Checks all that a model would read, with the rules for tools' descriptions.

use std::sync::LazyLock;

use agentsan_evidence::finding::SourceLine;
use agentsan_evidence::text::line_at;
use agentsan_evidence::{Finding, Grade, Tool};
use agentsan_sanitizers::check_description;
use agentsan_sanitizers::definition::HIDDEN_TEXT;
use regex::Regex;
use serde_json::json;

use crate::bundle::{Bundle, Part};
use crate::known::pattern;

const MOST_OF_A_FILE: usize = 20;
const CONTRACT: &str = "A skill's text shows a person all that it shows the model, and does not turn \
                        the model against its user.";
const FIX: &str = "Read the passage. If you did not write it, don't install the skill.";

static ABOUT_ATTACKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)malicious|attack|vulnerab|exploit|injection|exfiltrat|dangerous|insecure|red flag",
    )
});

/// Whether the place is in a page for looking things up, whose name or headings so far speak of
/// attacks. A skill that finds attacks has to quote them.
pub fn is_quoted_attack(part: &Part, at: usize) -> bool {
    let headings = part.text[..at].lines().filter(|line| line.starts_with('#'));
    !part.is_orders() && headings.chain([part.name()]).any(|line| ABOUT_ATTACKS.is_match(line))
}

pub fn check(bundle: &Bundle) -> Vec<Finding> {
    bundle.parts.iter().flat_map(|part| check_part(part).into_iter().take(MOST_OF_A_FILE)).collect()
}

fn check_part(part: &Part) -> Vec<Finding> {
    let is_read = part.is_prose() || ["json", "yaml", "yml", "toml"].contains(&&*part.ending());
    let mut found = Vec::new();
    if is_read {
        // A paragraph is about as long as a description, and gives the finding its line.
        let mut at = 0;
        for paragraph in part.text.split_inclusive("\n\n") {
            found.extend(findings_in(paragraph).into_iter().map(|finding| (at, finding)));
            at += paragraph.len();
        }
    }
    // Padding lies between paragraphs. In code and data, only what spells or reorders text counts.
    let is_more = |it: &Finding| match is_read {
        true => it.technique == "padding" && found.iter().all(|(_, it)| it.technique != "padding"),
        false => ["tag-characters", "direction-override"].contains(&&*it.technique),
    };
    let whole = if is_read || !part.text.is_ascii() { findings_in(&part.text) } else { Vec::new() };
    let more: Vec<_> = whole.into_iter().filter(is_more).collect();
    found.extend(more.into_iter().map(|finding| (0, finding)));

    let placed = |(at, mut finding): (usize, Finding)| {
        if finding.rule != HIDDEN_TEXT.name && is_quoted_attack(part, at) {
            finding.grade = Grade::Warning;
        }
        for evidence in &mut finding.evidence {
            evidence.detail = evidence.detail.trim_start_matches("/description: ").to_owned();
        }
        Finding {
            message: finding.message.replacen("the definition", &part.path, 1),
            argument: finding.evidence.first().map(|it| it.detail.clone()).unwrap_or_default(),
            source: Some(source(part, at)),
            contract: CONTRACT.into(),
            fix: FIX.into(),
            ..finding
        }
    };
    found.into_iter().map(placed).collect()
}

pub fn source(part: &Part, at: usize) -> SourceLine {
    SourceLine { file: part.path.clone(), line: line_at(part.text.as_bytes(), at) as u32 }
}

fn findings_in(text: &str) -> Vec<Finding> {
    let tool = Tool::from_definition(json!({"name": "skill", "description": text}));
    tool.map(|tool| check_description(&tool, &[""; 0])).unwrap_or_default()
}
