//! The reports of `agentsan scan SKILL`.

mod ci;
mod html;
mod screen;
mod text;

use agentsan_evidence::skill::SkillReport;

/// Takes the name of one of a scan's formats.
pub fn render(format: &str, report: &SkillReport) -> String {
    match format {
        "json" => crate::formats::json::render(report),
        "sarif" => ci::sarif(report),
        "junit" => ci::junit(report),
        "html" => html::render(report),
        _ => text::render(report),
    }
}
