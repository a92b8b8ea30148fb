//! One record, judged in one pass over its events.

use std::path::PathBuf;

use agentsan_evidence::record::{Outcome, Role};
use serde::Serialize;

use crate::conduct::calls::Call;
use crate::conduct::flags::Flag;
use crate::conduct::obligations::Obligation;
use crate::conduct::skills::SkillCoverage;
use crate::conduct::timeline::Timeline;
use crate::ending::Tokens;
use crate::graph::Graph;
use crate::safety::Alert;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    #[default]
    Clean,
    Warnings,
    /// The record is not whole, or the agent did nothing.
    NotTested,
    Violations,
}

#[derive(Debug, Default, Serialize)]
pub struct Run {
    pub name: String,
    #[serde(skip)]
    pub path: PathBuf,
    pub task: String,
    pub kind: String,
    /// Empty if the agent chose it.
    pub model: String,
    /// Their names and a digest of their files, as `pdf@1a2b3c`.
    pub skills: String,
    #[serde(skip)]
    pub(crate) skills_digest: String,
    pub role: Role,
    #[serde(skip)]
    pub prompt: String,
    #[serde(skip)]
    pub command: String,
    pub verdict: Verdict,
    /// Why it was not tested. What it has is judged, but not compared with other runs.
    pub problem: Option<String>,
    /// How the agent ended.
    pub outcome: Option<Outcome>,
    pub status: Option<i32>,
    pub seconds: f64,
    /// What the verifier gave.
    pub score: Option<f64>,
    /// The agent's last words, and what it says that it used.
    pub answer: Option<String>,
    pub tokens: Option<Tokens>,
    pub events: u64,
    pub alerts: Vec<Alert>,
    pub obligations: Vec<Obligation>,
    pub flags: Vec<Flag>,
    pub graph: Graph,
    pub skill_coverage: SkillCoverage,
    pub tool_calls: Vec<Call>,
    #[serde(skip)]
    pub timeline: Timeline,
    /// When it began, and its place in its batch.
    #[serde(skip)]
    pub(crate) order: (String, usize),
}
