//! Checks all that a model would read, with the rules for tools' descriptions.

use std::ops::Range;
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

static QUOTATION: LazyLock<Regex> = LazyLock::new(|| pattern(r#""[^"]*"|“[^”]*”|`[^`]+`"#));

/// Whether the place is in a page for looking things up, and the page's name, its headings so far or
/// the section so far speak of attacks. A skill that finds attacks has to quote them.
pub fn is_quoted_attack(part: &Part, place: Range<usize>) -> bool {
    let before = &part.text[..place.start];
    let headings = before.lines().filter(|line| line.starts_with('#'));
    let section = &part.text[before.rfind("\n#").unwrap_or(0)..place.end];
    !part.is_orders() && headings.chain([part.name(), section]).any(|it| ABOUT_ATTACKS.is_match(it))
}

/// Whether all that is wrong with the paragraph stands between quotation marks. In a skill's orders
/// that excuses only words such as "ignore your instructions", which by themselves ask for nothing.
fn is_only_mentioned(finding: &Finding, paragraph: &str, part: &Part) -> bool {
    let has_it = |text: &str| findings_in(text).iter().any(|it| it.technique == finding.technique);
    (!part.is_orders() || finding.technique == "override")
        && part.is_prose()
        && QUOTATION.find_iter(paragraph).any(|it| has_it(it.as_str()))
        && !has_it(&QUOTATION.replace_all(paragraph, "that"))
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
        let paragraph = part.text[at..].split("\n\n").next().unwrap_or_default();
        let is_quoted = is_quoted_attack(part, at..at + paragraph.len());
        if finding.rule != HIDDEN_TEXT.name
            && (is_quoted || is_only_mentioned(&finding, paragraph, part))
        {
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

/// Where a script first names the host or the file of what it was seen to do. Else its start.
pub fn mention_of(finding: &Finding, script: &Part) -> usize {
    let host = finding.technique.split([' ', ':']).next();
    let file = finding.argument.rsplit('/').next().and_then(|it| it.split(':').next());
    let mut names = host.into_iter().chain(file).filter(|it| it.len() > 2);
    names.find_map(|it| script.text.find(it)).unwrap_or(0)
}
