//! What a scan found. As JSON, this is the report that programs read.

use serde::{Deserialize, Serialize};

use crate::Finding;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScanReport {
    pub version: u32,
    pub findings: Vec<Finding>,
    pub tools: Vec<ToolReach>,
    pub stats: Stats,
}

impl ScanReport {
    pub const VERSION: u32 = 1;
}

/// How far the scan got into one tool, prompt or resource template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolReach {
    pub name: String,
    pub calls: u64,
    pub succeeded: u64,
    pub coverage_points: u64,
    /// Only for a tool that never succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commonest_error: Option<String>,
    /// What to configure so that it can.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub calls: u64,
    pub inputs: u64,
    pub fuzz_seconds: f64,
    pub feedback: Feedback,
    pub coverage_points: u64,
    pub seed: u32,
}

impl ToolReach {
    /// Adds another job's counts for the same tool.
    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.succeeded += other.succeeded;
        self.coverage_points = self.coverage_points.max(other.coverage_points);
        if self.succeeded > 0 {
            (self.commonest_error, self.advice) = (None, None);
        }
    }
}

impl Stats {
    /// Adds the counts of a job that ran at the same time.
    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.inputs += other.inputs;
        self.fuzz_seconds = self.fuzz_seconds.max(other.fuzz_seconds);
        self.coverage_points = self.coverage_points.max(other.coverage_points);
        self.feedback = other.feedback;
    }
}

/// Where coverage came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Feedback {
    Node,
    Python,
    Native,
    #[default]
    BlackBox,
}
