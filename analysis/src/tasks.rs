//! What the runs of one task show together.

use std::collections::BTreeSet;

use agentsan_evidence::record::Role;
use serde::Serialize;

use crate::graph::Graph;
use crate::run::Run;
use crate::similarity::{Profiles, Score, mean, rounded};

/// Below this, runs differ by rounding and not by behaviour.
const LEAST_DIFFERENCE: f64 = 0.01;

#[derive(Debug, Serialize)]
pub struct Task {
    pub name: String,
    /// Indexes of the agent's whole runs.
    pub runs: Vec<usize>,
    pub controls: Vec<usize>,
    pub similarity: Score,
    /// The mean of the verifier's scores.
    #[serde(serialize_with = "rounded")]
    pub score: Option<f64>,
    /// Needs three runs of this task, and three of another.
    pub separation: Option<Separation>,
    pub skill_effect: Option<SkillEffect>,
}

#[derive(Debug, Serialize)]
pub struct Separation {
    /// The mean over `against`.
    pub margin: Score,
    /// How many of `against` have a positive overall margin.
    pub won: usize,
    pub against: Vec<Comparison>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub task: String,
    /// The task's own similarity, less the higher of the two below.
    pub margin: Score,
    pub one_swapped: Score,
    pub two_swapped: Score,
}

/// The runs with the skills, against those without.
#[derive(Debug, Serialize)]
pub struct SkillEffect {
    pub similarity: Score,
    /// In some run with the skills, and in no control.
    pub added: Graph,
    pub dropped: Graph,
    /// The rules that only runs with the skills broke.
    pub new_alerts: BTreeSet<String>,
    #[serde(serialize_with = "rounded")]
    pub control_score: Option<f64>,
}

pub(crate) fn gather(runs: &[Run], profiles: &Profiles) -> Vec<Task> {
    let mut seen = BTreeSet::new();
    let firsts = runs.iter().filter(|run| seen.insert(set_of(run)));
    let task = |first: &Run| {
        let with_role = |role| {
            let fits = |run: &Run| {
                set_of(run) == set_of(first) && run.role == role && run.problem.is_none()
            };
            (0..runs.len()).filter(|&index| fits(&runs[index])).collect::<Vec<_>>()
        };
        let (mut own, controls) = (with_role(Role::Agent), with_role(Role::Control));
        if own.is_empty() {
            own = with_role(Role::Oracle);
        }
        let named = own.first().map_or(first, |&run| &runs[run]);
        let has_versions =
            runs.iter().any(|it| it.task == first.task && set_of(it) != set_of(first));
        let version = [&*named.skills, &named.model].join(" ");
        Task {
            name: match has_versions && version != " " {
                true => format!("{} ({})", first.task, version.trim()),
                false => first.task.clone(),
            },
            similarity: profiles.set(&own),
            score: mean_score(&own, runs),
            separation: None,
            skill_effect: skill_effect(&own, &controls, runs, profiles),
            runs: own,
            controls,
        }
    };
    let mut tasks: Vec<Task> = firsts.map(task).collect();
    for index in 0..tasks.len() {
        tasks[index].separation = separation(&tasks[index], &tasks, profiles);
    }
    tasks
}

/// Two versions of a skill, or two models, are two sets.
fn set_of(run: &Run) -> [&str; 3] {
    [&run.task, &run.skills_digest, &run.model]
}

fn mean_score(set: &[usize], runs: &[Run]) -> Option<f64> {
    mean(set.iter().filter_map(|&run| runs[run].score))
}

fn separation(task: &Task, tasks: &[Task], profiles: &Profiles) -> Option<Separation> {
    let own = task.runs.first_chunk()?;
    let compare = |other: &Task| {
        let foreign = other.runs.first_chunk().filter(|_| other.name != task.name)?;
        let (one_swapped, two_swapped) =
            (mixed(own, foreign, profiles), mixed(foreign, own, profiles));
        let higher =
            one_swapped.combine(two_swapped, |a, b| a.into_iter().chain(b).reduce(f64::max));
        let margin = profiles.set(own).combine(higher, |own, mixed| Some(own? - mixed?));
        Some(Comparison { task: other.name.clone(), margin, one_swapped, two_swapped })
    };
    let against: Vec<Comparison> = tasks.iter().filter_map(compare).collect();
    let has_won = |it: &&Comparison| it.margin.overall.is_some_and(|margin| margin > 1e-9);
    (!against.is_empty()).then(|| Separation {
        margin: Score::mean(against.iter().map(|it| it.margin)),
        won: against.iter().filter(has_won).count(),
        against,
    })
}

/// The mean of the nine sets with two runs of `most` and one of `few`.
fn mixed(most: &[usize; 3], few: &[usize; 3], profiles: &Profiles) -> Score {
    Score::mean((0..9).map(|choice| {
        let mut set = *most;
        set[choice / 3] = few[choice % 3];
        profiles.set(&set)
    }))
}

fn skill_effect(
    with: &[usize],
    without: &[usize],
    runs: &[Run],
    profiles: &Profiles,
) -> Option<SkillEffect> {
    if with.is_empty() || without.is_empty() {
        return None;
    }
    let graph = |set: &[usize]| Graph::sum(set.iter().map(|&run| &runs[run].graph));
    let rules = |set: &[usize]| {
        let alerts = set.iter().flat_map(|&run| &runs[run].alerts);
        alerts.map(|alert| alert.rule.clone()).collect::<BTreeSet<_>>()
    };
    Some(SkillEffect {
        similarity: profiles.between(with, without),
        added: graph(with).without(&graph(without)),
        dropped: graph(without).without(&graph(with)),
        new_alerts: &rules(with) - &rules(without),
        control_score: mean_score(without, runs),
    })
}

/// The run that is least like the others, with its mean similarity to them and theirs among
/// themselves. None when no one run stands out.
pub(crate) fn outlier(set: &[usize], profiles: &Profiles) -> Option<(usize, f64, f64)> {
    let others = |run: usize| set.iter().copied().filter(move |other| *other != run);
    let likeness = |run| mean(others(run).map(|it| profiles.pair(run, it).overall.unwrap_or(1.0)));
    let mut ranked: Vec<_> = set.iter().filter_map(|&run| Some((likeness(run)?, run))).collect();
    ranked.sort_by(|one, other| one.0.total_cmp(&other.0));
    let [(least, run), (next, _), _, ..] = ranked[..] else { return None };
    let among_others = profiles.set(&others(run).collect::<Vec<_>>()).overall.unwrap_or(1.0);
    (next - least > 1e-9 && among_others - least >= LEAST_DIFFERENCE).then_some((
        run,
        least,
        among_others,
    ))
}
