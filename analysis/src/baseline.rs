//! Holds runs against earlier ones, and against a least score.

use std::collections::BTreeSet;

use agentsan_evidence::Grade;
use agentsan_evidence::finding::Novelty;
use agentsan_evidence::record::Role;
use serde::Serialize;

use crate::conduct::flags::{Flag, LOW_SCORE, NOT_IN_BASELINE};
use crate::graph::Graph;
use crate::run::Run;
use crate::safety::Alert;
use crate::similarity::{mean, rounded};
use crate::tasks::Task;

/// Scores that differ by less are equal but for rounding.
const LEAST_DROP: f64 = 1e-9;

/// One task's runs beside its baseline's.
#[derive(Debug, Serialize)]
pub struct Contrast {
    pub task: String,
    pub before: Side,
    pub after: Side,
    /// In some run, and in none of the baseline.
    pub added: Graph,
    pub dropped: Graph,
}

/// The figures are means.
#[derive(Debug, Serialize)]
pub struct Side {
    pub runs: usize,
    pub skills: BTreeSet<String>,
    pub models: BTreeSet<String>,
    #[serde(serialize_with = "rounded")]
    pub score: Option<f64>,
    #[serde(serialize_with = "rounded")]
    pub seconds: Option<f64>,
    #[serde(serialize_with = "rounded")]
    pub tokens: Option<f64>,
    /// The rules that were broken.
    pub alerts: BTreeSet<String>,
    /// The first run's.
    pub answer: Option<String>,
}

impl Side {
    fn of(runs: &[&Run]) -> Self {
        let all = |of: fn(&Run) -> &String| {
            runs.iter().map(|run| of(run).clone()).filter(|it| !it.is_empty()).collect()
        };
        let tokens = runs.iter().filter_map(|run| run.tokens);
        Self {
            runs: runs.len(),
            skills: all(|run| &run.skills),
            models: all(|run| &run.model),
            score: mean(runs.iter().filter_map(|run| run.score)),
            seconds: mean(runs.iter().map(|run| run.seconds)),
            tokens: mean(tokens.map(|it| it.input as f64 + it.output as f64)),
            alerts: runs.iter().flat_map(|run| &run.alerts).map(|it| it.rule.clone()).collect(),
            answer: runs.iter().find_map(|run| run.answer.clone()),
        }
    }
}

/// Marks in `runs` what is known and what is new. A task that the baseline lacks is all new, unless
/// the two have no task in common: then the user has said which runs belong together.
pub(crate) fn compare(runs: &mut [Run], tasks: &[Task], baseline: &[Run]) -> Vec<Contrast> {
    let has_common_task = runs.iter().any(|run| baseline.iter().any(|it| it.task == run.task));
    let mut contrasts = Vec::new();
    for task in tasks {
        let Some(first) = task.runs.first().map(|&run| &runs[run]) else { continue };
        let is_comparable = |it: &&Run| {
            it.problem.is_none()
                && it.role != Role::Control
                && (it.task == first.task || !has_common_task)
        };
        let earlier: Vec<&Run> = baseline.iter().filter(is_comparable).collect();
        let now: Vec<&Run> = task.runs.iter().map(|&run| &runs[run]).collect();
        let [known, used] = [&earlier, &now].map(|set| Graph::sum(set.iter().map(|it| &it.graph)));
        let (before, after) = (Side::of(&earlier), Side::of(&now));
        for &run in task.runs.iter().chain(&task.controls) {
            mark(&mut runs[run], &earlier);
        }
        for &run in &task.runs {
            let new = runs[run].graph.without(&known);
            let kinds = ["ran ", "", "contacted "].into_iter().zip(new.types());
            let labels = kinds.flat_map(|(verb, it)| it.keys().map(move |it| [verb, it].concat()));
            let opening = "did what no run of the baseline did";
            runs[run].flags.extend(Flag::listing(&NOT_IN_BASELINE, opening, labels.collect()));
        }
        if let Some(least) = before.score {
            require_score(runs, task, least, "the baseline's");
        }
        let (added, dropped) = (used.without(&known), known.without(&used));
        contrasts.push(Contrast { task: task.name.clone(), before, after, added, dropped });
    }
    contrasts
}

fn mark(run: &mut Run, earlier: &[&Run]) {
    let novelty = |is_known| Some(if is_known { Novelty::Known } else { Novelty::New });
    for alert in &mut run.alerts {
        let alike = earlier.iter().flat_map(|it| &it.alerts).filter(|it| {
            (&it.rule, &it.destination) == (&alert.rule, &alert.destination)
                && it.grade >= alert.grade
        });
        let known: BTreeSet<&String> = alike.flat_map(subjects).collect();
        let is_known = subjects(alert).all(|it| known.contains(it));
        alert.baseline = novelty(is_known);
    }
    for flag in &mut run.flags {
        let mut alike = earlier.iter().flat_map(|it| &it.flags).filter(|it| it.flag == flag.flag);
        flag.baseline = novelty(alike.any(|it| it.resources.is_superset(&flag.resources)));
    }
}

fn subjects(alert: &Alert) -> impl Iterator<Item = &String> {
    alert.resources().chain(&alert.files).chain(&alert.uploaded)
}

/// `whose` says where `least` comes from. A run with no score can't show that it reaches it.
pub(crate) fn require_score(runs: &mut [Run], task: &Task, least: f64, whose: &str) {
    let is_low = |score: f64| score < least - LEAST_DROP;
    for &run in &task.runs {
        let run = &mut runs[run];
        match (run.score, task.score) {
            (None, _) => {
                run.problem = Some(format!("it has no score to hold against {whose} {least}"))
            }
            (Some(own), Some(mean)) if is_low(mean) && is_low(own) => {
                let message = format!(
                    "scored {own:.2}, and its task's mean of {mean:.2} is below {whose} {least:.2}"
                );
                run.flags.push(Flag { grade: Grade::Violation, ..Flag::new(&LOW_SCORE, message) });
            }
            _ => {}
        }
    }
}
