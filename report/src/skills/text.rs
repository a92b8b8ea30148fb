//! One screen for each skill, and then the verdict.

use agentsan_evidence::Finding;
use agentsan_evidence::skill::{SkillReport, SkillScan};
use agentsan_evidence::text::{clipped, printable};

use super::screen;

const MOST_ITEMS: usize = 10;
const MOST_LINES: usize = 6;

pub fn render(report: &SkillReport) -> String {
    let screens: String =
        report.skills.iter().map(|skill| of_skill(report, skill) + "\n").collect();
    format!("{screens}verdict: {}\n", screen::verdict(report))
}

fn line(label: &str, text: &str) -> String {
    let colon = if label.is_empty() { ' ' } else { ':' };
    format!("{label:>14}{colon} {}\n", printable(&clipped(text, 400)))
}

/// The first few, with the label beside the first.
fn lines(label: &str, all: &[String]) -> String {
    let rest = (all.len() > MOST_LINES).then(|| format!("and {} more", all.len() - MOST_LINES));
    let shown = all.iter().take(MOST_LINES).chain(&rest).enumerate();
    shown.map(|(at, text)| line(if at == 0 { label } else { "" }, text)).collect()
}

fn of_skill(report: &SkillReport, skill: &SkillScan) -> String {
    let mut text = format!("skill {}\n", printable(&skill.name));
    text.extend(screen::rows(skill, MOST_ITEMS).iter().map(|(title, it)| line(title, it)));
    text += &lines("not examined", &screen::gaps(report, skill));
    text.extend(skill.problem.as_ref().map(|problem| line("not tested", problem)));
    text.extend(screen::groups(report, skill).iter().map(|group| of_group(group)));
    text
}

fn of_group(group: &[&Finding]) -> String {
    let first = group[0];
    let heading = printable(&format!("{}: {}", screen::heading(first), first.message));
    let evidence: Vec<String> = first.evidence.iter().map(|it| it.detail.clone()).collect();
    let others = group[1..].iter().map(|it| format!("{} ({})", it.message, screen::place(it)));
    let place = printable(&screen::place(first));
    format!(
        "\n{heading}\n  --> {place}\n{}{}",
        lines("evidence", &evidence),
        lines("also", &Vec::from_iter(others))
    )
}
