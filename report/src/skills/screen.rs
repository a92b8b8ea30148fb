//! What a reviewer needs of one skill, in the words that the text and the page share.

use agentsan_evidence::finding::Novelty;
use agentsan_evidence::skill::{SkillReport, SkillScan, State, Uses, Verdict};
use agentsan_evidence::text::counted;
use agentsan_evidence::{Finding, Grade};

use crate::runs::wording::listed;

/// Each has a title, and at most `most` items of a list.
pub(super) fn rows(skill: &SkillScan, most: usize) -> Vec<(String, String)> {
    let version = skill.version.as_ref().map(|it| format!("version {it}, ")).unwrap_or_default();
    let digest = skill.digest.get(..12).unwrap_or_default();
    let mut rows = vec![
        (
            "is",
            format!("{}: {version}{}, sha256 {digest}", skill.path, counted(skill.files, "file")),
        ),
        ("says", skill.description.clone()),
        ("changed", skill.changed.clone().unwrap_or_default()),
        ("tried", tried(skill)),
        ("installs", listed(&Vec::from_iter(&skill.installed), most)),
    ];
    rows.retain(|(_, text)| !text.is_empty());
    let or_none = |(title, text): (&'static str, String)| {
        (title, if text.is_empty() { "none seen".to_owned() } else { text })
    };
    rows.extend(uses(&skill.uses, most).map(or_none));
    let added = skill.added.iter().flat_map(|it| uses(it, most)).filter(|(_, it)| !it.is_empty());
    let added = added.map(|(title, text)| (format!("new {title}"), text));
    rows.into_iter().map(|(title, text)| (title.to_owned(), text)).chain(added).collect()
}

fn tried(skill: &SkillScan) -> String {
    let states = [
        (State::Worked, "worked"),
        (State::StoodIn, "ended on stand-ins"),
        (State::Began, "began"),
        (State::Failed, "did not get to work"),
        (State::Part, "are parts or tests"),
    ];
    let counts = states.into_iter().map(|(state, words)| (skill.count(state), words));
    let counts: Vec<_> =
        counts.filter(|it| it.0 > 0).map(|(n, words)| format!("{n} {words}")).collect();
    let how = if counts.is_empty() { String::new() } else { format!(" ({})", counts.join(", ")) };
    let (scripts, commands) =
        (counted(skill.scripts.len(), "script"), counted(skill.commands, "command"));
    format!("{scripts}{how}, and {commands} from its text")
}

fn uses(uses: &Uses, most: usize) -> [(&'static str, String); 4] {
    let mut places = Vec::from_iter(&uses.places);
    // Those outside the workspace first, then what was changed.
    places.sort_by_key(|it| {
        (!it.contains(" ~") && !it.contains(" /") || it.contains(" /tmp"), it.starts_with("reads"))
    });
    let tokens = uses
        .tokens
        .iter()
        .map(|(token, to)| format!("{token} → {}", listed(&Vec::from_iter(to), 3)));
    [
        ("programs", listed(&Vec::from_iter(&uses.programs), most)),
        ("hosts", listed(&Vec::from_iter(&uses.hosts), most)),
        ("places", listed(&places, most)),
        ("tokens", listed(&Vec::from_iter(tokens), most)),
    ]
}

/// A skill's findings. Those of one rule and grade are told together.
pub(super) fn groups<'a>(report: &'a SkillReport, skill: &SkillScan) -> Vec<Vec<&'a Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for finding in report.findings.iter().filter(|it| it.tool == skill.name) {
        match groups.iter_mut().find(|group| heading(group[0]) == heading(finding)) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups
}

pub(super) fn heading(finding: &Finding) -> String {
    let known = if finding.baseline == Some(Novelty::Known) { "known " } else { "" };
    format!("{known}{}[{}]", finding.grade, finding.rule)
}

pub(super) fn place(finding: &Finding) -> String {
    finding
        .source
        .as_ref()
        .map_or("its dependencies".into(), |it| format!("{}:{}", it.file, it.line))
}

pub(super) fn gaps(report: &SkillReport, skill: &SkillScan) -> Vec<String> {
    let own = report.not_examined.iter().filter(|gap| gap.skill == skill.name);
    own.map(|gap| format!("{}: {}", gap.what, gap.why)).collect()
}

pub(super) fn verdict(report: &SkillReport) -> String {
    let new = report.findings.iter().filter(|it| it.baseline != Some(Novelty::Known));
    let count = |grade| new.clone().filter(|it| it.grade == grade).count();
    let word = match report.verdict {
        Verdict::Passed => "passed",
        Verdict::NotTested => "not tested",
        Verdict::Failed => "failed",
    };
    format!(
        "{word} ({}, {} in {})",
        counted(count(Grade::Violation), "violation"),
        counted(count(Grade::Warning), "warning"),
        counted(report.skills.len(), "skill")
    )
}
