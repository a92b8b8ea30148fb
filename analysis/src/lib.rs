//! Judges run records. Reads nothing else, so the same records give the same result.
//!
//! `safety` says what a run must never do, and `conduct` what it did. Each takes the events one at
//! a time. `similarity` and `tasks` then compare the runs.

mod baseline;
mod conduct;
mod ending;
mod error;
mod globs;
mod graph;
mod invocation;
mod judging;
mod names;
pub mod patch;
mod patterns;
mod places;
mod prompt;
pub mod records;
mod run;
mod safety;
mod scene;
mod sighting;
mod similarity;
mod tasks;

use std::collections::HashMap;
use std::path::PathBuf;

use agentsan_evidence::record::{Record, Role};
use agentsan_evidence::{Expectations, Grade};
use serde::Serialize;

pub use baseline::{Contrast, Side};
pub use conduct::calls::Call;
pub use conduct::flags::{FLAGS, Flag};
pub use conduct::obligations::{Obligation, UNMET_OBLIGATION};
pub use conduct::skills::{SkillCoverage, SkillUse};
pub use conduct::timeline::{Row, Timeline};
pub use ending::{Tokens, missing_programs};
pub use globs::Invalid;
pub use graph::Graph;
pub use names::and_above;
pub use run::{Run, Verdict};
pub use safety::rules::{FILES_LOST, RULES, SECRET_SENT, SafetyRule, UNLISTED_HOST};
pub use safety::{Alert, Safety};
pub use scene::Scene;
pub use sighting::Sighting;
pub use similarity::Score;
pub use tasks::{Comparison, Separation, SkillEffect, Task};

pub use error::Error;
use similarity::Profiles;

const VERSION: u32 = 1;
/// Shared among the runs' timelines, so that a report stays small.
const TIMELINE_ROWS: usize = 3000;
/// Pairs grow with the square, so with more runs only those within a task are listed.
const MOST_PAIRED_RUNS: usize = 100;

#[derive(Debug, Serialize)]
pub struct Analysis {
    pub version: u32,
    /// The worst of the runs'.
    pub verdict: Verdict,
    pub runs: Vec<Run>,
    /// What the first of the worst runs changed, with that run's index.
    #[serde(skip)]
    pub diff: (usize, patch::Overview),
    /// Of all the agent's whole runs, whatever their task.
    pub similarity: Score,
    pub pairs: Vec<Pair>,
    pub tasks: Vec<Task>,
    /// Only with a baseline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub baseline: Vec<Contrast>,
}

/// What runs are held against, besides the rules.
#[derive(Default)]
pub struct Standard {
    /// Joins each record's own expectations.
    pub added: Expectations,
    /// Records of earlier runs, or folders of them.
    pub baseline: Vec<PathBuf>,
    pub min_score: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Pair {
    pub runs: [usize; 2],
    #[serde(flatten)]
    pub similarity: Score,
}

/// Finds a pattern or a rule that is malformed, or that can match nothing.
pub fn validate(expected: &Expectations) -> Result<(), Invalid> {
    let scene = Scene::default();
    Safety::new(&scene, expected)?;
    conduct::Conduct::new(&Record::default(), &scene, expected, 0).map(drop)
}

impl Analysis {
    /// Takes records, or folders of them.
    pub fn of(places: &[PathBuf], standard: &Standard) -> Result<Self, Error> {
        let Standard { added, baseline, min_score } = standard;
        let (mut found, earlier) = (records::find(places)?, records::find(baseline)?);
        // The baseline's folder may lie inside the other.
        let is_earlier = |path: &PathBuf| {
            earlier.iter().any(|it| it.path.canonicalize().ok() == path.canonicalize().ok())
        };
        if !found.iter().all(|it| is_earlier(&it.path)) {
            found.retain(|it| !is_earlier(&it.path));
        }
        let earlier: Vec<Run> = earlier.iter().map(|it| Run::judge(it, added, 0)).collect();
        if let Some(problem) = earlier.iter().map(|it| it.problem.clone()).min().flatten() {
            return Err(Error::NoBaseline(problem));
        }
        let rows = (TIMELINE_ROWS / found.len().max(1)).clamp(12, 1000);
        let mut runs: Vec<Run> = found.iter().map(|it| Run::judge(it, added, rows)).collect();
        put_in_order(&mut runs);

        let profiles = Profiles::new(&runs.iter().map(|run| &run.graph).collect::<Vec<_>>());
        let tasks = tasks::gather(&runs, &profiles);
        let whole: Vec<usize> = (0..runs.len()).filter(|&it| runs[it].problem.is_none()).collect();
        let with_role = |role| whole.iter().copied().filter(|&it| runs[it].role == role).collect();
        let sets: [Vec<usize>; 3] = [Role::Agent, Role::Oracle, Role::Control].map(with_role);
        let compared = sets.into_iter().find(|set| !set.is_empty()).unwrap_or_default();

        // Bare commands that are given together are a set, though each has a name of its own.
        let is_one_set = runs.iter().all(|run| run.prompt.is_empty())
            && tasks.iter().all(|task| task.runs.len() < 3);
        let sets =
            if is_one_set { vec![&compared] } else { tasks.iter().map(|it| &it.runs).collect() };
        for (run, own, others) in sets.into_iter().filter_map(|set| tasks::outlier(set, &profiles))
        {
            runs[run].flags.push(Flag::outlier(own, others));
        }
        let baseline = match earlier.is_empty() {
            true => Vec::new(),
            false => baseline::compare(&mut runs, &tasks, &earlier),
        };
        if let Some(least) = *min_score {
            tasks
                .iter()
                .for_each(|it| baseline::require_score(&mut runs, it, least, "--min-score"));
        }
        runs.iter_mut().for_each(Run::settle);
        let pairs = pairs(&whole, &tasks, &profiles);
        let verdict = runs.iter().map(|run| run.verdict).max().unwrap_or_default();
        let shown = runs.iter().position(|run| run.verdict == verdict).unwrap_or(0);
        let record = found.iter().find(|it| it.path == runs[shown].path);
        let diff = (shown, record.map(patch::Overview::of).unwrap_or_default());
        Ok(Self {
            version: VERSION,
            verdict,
            diff,
            runs,
            similarity: profiles.set(&compared),
            pairs,
            tasks,
            baseline,
        })
    }

    pub fn worst(&self) -> Option<Grade> {
        self.runs.iter().filter_map(Run::worst).max()
    }
}

/// Folders in the order that their first runs began, and a folder's runs in the order planned.
fn put_in_order(runs: &mut [Run]) {
    let folder = |run: &Run| run.path.canonicalize().ok()?.parent().map(PathBuf::from);
    let mut began = HashMap::new();
    for run in runs.iter().filter(|run| !run.order.0.is_empty()) {
        let first = began.entry(folder(run)).or_insert_with(|| run.order.0.clone());
        *first = run.order.0.clone().min(first.clone());
    }
    runs.sort_by_cached_key(|run| (began.get(&folder(run)).cloned(), folder(run), run.order.1));
}

fn pairs(whole: &[usize], tasks: &[Task], profiles: &Profiles) -> Vec<Pair> {
    let mut sets = vec![whole.to_vec()];
    if whole.len() > MOST_PAIRED_RUNS {
        sets = tasks.iter().map(|task| [&task.runs[..], &task.controls].concat()).collect();
    }
    let pairs =
        sets.iter().flat_map(|set| similarity::pairs(&set[..set.len().min(MOST_PAIRED_RUNS)]));
    pairs
        .map(|(a, b)| Pair { runs: [a.min(b), a.max(b)], similarity: profiles.pair(a, b) })
        .collect()
}

/// The rules that a config may suppress: a scan reports the safety rules too.
pub fn suppressible_rules() -> Vec<&'static str> {
    let own = RULES.iter().map(|known| known.rule.name);
    agentsan_sanitizers::rule_names().into_iter().chain(own).collect()
}
