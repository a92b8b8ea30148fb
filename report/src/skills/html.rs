//! The same screens as a page, with nothing cut short.

use agentsan_evidence::skill::{SkillReport, Verdict};
use askama::Template;

use super::screen;
use crate::formats::page::Page;

#[derive(Template)]
#[template(path = "skills/body.html")]
struct Body<'a> {
    report: &'a SkillReport,
    tone: &'a str,
}

pub fn render(report: &SkillReport) -> String {
    let tone = match report.verdict {
        Verdict::Passed => "good",
        Verdict::NotTested => "warning",
        Verdict::Failed => "violation",
    };
    let (body, style) =
        (Body { report, tone }.to_string(), include_str!("../../templates/skills/style.css"));
    Page { title: "Skills · agentsan", style, script: "", body: &body }.to_string()
}
