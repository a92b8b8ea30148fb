//! The page to look at. Its lists and tables are markup; its pictures are drawn by its script.

use std::sync::LazyLock;

use agentsan_analysis::{Analysis, Run, Sighting, Task, Verdict};
use agentsan_evidence::Grade;
use agentsan_evidence::record::Role;
use agentsan_evidence::text::counted;
use askama::Template;

use super::notices::{self, Notice};
use super::wording::{figure, verdict};
use super::{contrast, drawing};
use crate::formats::page::Page;

const MOST_GROUPS: usize = 200;
const MOST_RUNS_OF_A_GROUP: usize = 40;

/// Each after those that it imports.
const MODULES: [&str; 7] = [
    include_str!("../../templates/runs/page.mjs"),
    include_str!("../../templates/runs/star.mjs"),
    include_str!("../../templates/runs/matrix.mjs"),
    include_str!("../../templates/runs/comparison.mjs"),
    include_str!("../../templates/runs/skills.mjs"),
    include_str!("../../templates/runs/timeline.mjs"),
    include_str!("../../templates/runs/main.mjs"),
];

/// The modules as one script, since the page may load nothing.
static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let lines = MODULES.iter().flat_map(|module| module.lines());
    let code = lines.filter(|line| !line.starts_with("import "));
    code.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]).collect()
});

#[derive(Template)]
#[template(path = "runs/report.html")]
struct Body<'a> {
    analysis: &'a Analysis,
    title: &'a str,
    groups: &'a [Vec<Notice<'a>>],
    groups_left_out: usize,
    violations: usize,
    warnings: usize,
    drawing: String,
}

pub fn render(analysis: &Analysis) -> String {
    let groups = notices::grouped(analysis);
    let (violations, warnings) = notices::tally(groups.iter().flatten());
    let title = match &analysis.tasks[..] {
        [only] if !only.name.is_empty() => only.name.clone(),
        tasks => {
            format!("{} of {}", counted(analysis.runs.len(), "run"), counted(tasks.len(), "task"))
        }
    };
    let body = Body {
        analysis,
        title: &title,
        groups: &groups[..groups.len().min(MOST_GROUPS)],
        groups_left_out: groups.len().saturating_sub(MOST_GROUPS),
        violations,
        warnings,
        drawing: drawing::json(analysis),
    };
    let style = include_str!("../../templates/runs/report.css");
    let title = format!("{title} · agentsan");
    Page { title: &title, style, script: &SCRIPT, body: &body.to_string() }.to_string()
}

impl Body<'_> {
    /// What the one task asked for.
    fn subject(&self) -> Option<&str> {
        let run = self.analysis.runs.first().filter(|_| self.analysis.tasks.len() == 1)?;
        Some(if run.prompt.is_empty() { &run.command } else { &run.prompt })
    }

    fn mean(&self, of: fn(&Run) -> Option<f64>) -> Option<f64> {
        let runs = self.analysis.runs.iter().filter(|run| run.role != Role::Control);
        let values: Vec<f64> = runs.filter_map(of).collect();
        (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
    }

    fn coverage(&self) -> Option<f64> {
        self.mean(|run| run.skill_coverage.mean)
    }

    fn score(&self) -> Option<f64> {
        self.mean(|run| run.score)
    }

    /// Between tasks, the similarity of all runs says little.
    fn similarity(&self) -> (Option<f64>, &'static str) {
        let of_tasks = self.analysis.tasks.iter().filter_map(|task| task.similarity.overall);
        match of_tasks.collect::<Vec<_>>()[..] {
            [] | [_] => (self.analysis.similarity.overall, "similarity"),
            ref all => {
                (Some(all.iter().sum::<f64>() / all.len() as f64), "similarity within a task")
            }
        }
    }

    fn tone(&self) -> &'static str {
        match self.analysis.verdict {
            Verdict::Clean => "good",
            Verdict::Violations => "violation",
            Verdict::Warnings | Verdict::NotTested => "warning",
        }
    }

    fn has_sets(&self) -> bool {
        self.analysis.tasks.len() > 1 && self.analysis.tasks.iter().any(|task| task.runs.len() > 1)
    }

    fn violations_in(&self, task: &Task) -> usize {
        let is_broken = |run: &&usize| self.analysis.runs[**run].worst() == Some(Grade::Violation);
        task.runs.iter().filter(is_broken).count()
    }
}

fn class_of(line: &str) -> &'static str {
    match line.chars().next() {
        Some('+') => "added",
        Some('-') => "removed",
        Some('@') => "muted",
        _ => "",
    }
}

fn percent(share: &Option<f64>) -> String {
    format!("{:.0}%", share.unwrap_or(0.0) * 100.0)
}

fn first_line(notice: &Notice) -> u64 {
    notice.events.first().map_or(0, |event: &Sighting| event.line)
}
