//! What a scan found. As JSON, this is the report that programs read.

mod baseline;
mod combine;
mod declared;
mod sinks;
mod verdict;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::finding::{Finding, Grade};
use crate::mode::SeenMode;
use crate::proof::Package;
use crate::shard::Shard;
pub use crate::sinks::{Place, SeenFlow, Sink, SinkKind, SinkState};
use crate::touched::Touched;
pub use declared::Declared;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScanReport {
    pub version: u32,
    /// Server by server, and the gravest first.
    pub findings: Vec<Finding>,
    pub tools: Vec<ToolReach>,
    #[serde(default)]
    pub sinks: Vec<Sink>,
    #[serde(default)]
    pub flows: Vec<SeenFlow>,
    #[serde(default)]
    pub modes: Vec<SeenMode>,
    #[serde(default)]
    pub not_examined: Vec<NotExamined>,
    /// For several servers, the sums, with no coverage over time.
    pub stats: Stats,
    #[serde(default)]
    pub servers: Vec<ServerScan>,
    /// Set when this is only one share of the work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// With `shard`: the whole that it is a share of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<Plan>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Comparison>,
    /// The least grade that fails this scan.
    #[serde(default)]
    pub fail_on: Option<Grade>,
    /// The percentage of each server's tools that must be tested for this scan to pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_reach: Option<f64>,
}

impl Default for ScanReport {
    fn default() -> Self {
        Self {
            version: Self::VERSION,
            findings: Vec::new(),
            tools: Vec::new(),
            sinks: Vec::new(),
            flows: Vec::new(),
            modes: Vec::new(),
            not_examined: Vec::new(),
            stats: Stats::default(),
            servers: Vec::new(),
            shard: None,
            plan: None,
            baseline: None,
            fail_on: None,
            min_reach: None,
        }
    }
}

impl ScanReport {
    pub const VERSION: u32 = 1;
    /// In place of a tool's name: what a package did while it was installed or built.
    pub const INSTALL: &str = "(install)";
    /// In place of a tool's name: what a server did before any call.
    pub const START_UP: &str = "(start-up)";
    /// In place of a tool's name: what is the whole server's way, and no one tool's.
    pub const ANY_TOOL: &str = "(any tool)";
    /// In place of a tool's name: who may call the server over HTTP.
    pub const HTTP: &str = "(http)";

    pub fn findings_of(&self, server: &str) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.server == server)
    }

    pub fn tools_of(&self, server: &str) -> impl Iterator<Item = &ToolReach> {
        self.tools.iter().filter(move |tool| tool.server == server)
    }
}

/// Something that a pass says nothing about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotExamined {
    /// `calls`, `modes`, `transports`, `sinks` or `flaws`.
    pub kind: String,
    pub what: String,
    pub server: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The same for the shards of one scan.
    pub digest: String,
    pub servers: Vec<String>,
}

/// One server's part of a report. Its findings and tools are in the report's own lists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerScan {
    /// Unique in a report, and the same for the next release: `npm:NAME`, or a name from a config.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<Package>,
    /// Of the package's archive or the image, or the commit of a repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// With secrets redacted.
    pub command: Vec<String>,
    /// The manifest, script, list or config that stands for it, if that is in the working folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<String>,
    /// Why it was not scanned, or not to the end. It may have findings all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Only for a package that the scan installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<Touched>,
    /// What the scan made up so that the server starts: a command that gives the same.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assumed: Vec<String>,
    /// It does not start with today's dependencies, so it had those of its release day.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_release_day_dependencies: bool,
    pub start_up: Touched,
    pub stats: Stats,
    /// What came of trying the baseline's findings again, by their ids.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub retested: BTreeMap<String, Retest>,
    /// It is remote, so its text was checked and nothing was called.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_text_only: bool,
    /// It is remote, and came in a config with local servers. Only its findings count in the verdict.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_beside_local: bool,
}

/// Ordered by how much it shows: of two tries, the greater counts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Retest {
    /// With the reason.
    NotRetested(String),
    Gone,
    Suppressed,
    Reproduces,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NotRetested {
    #[serde(flatten)]
    pub finding: Finding,
    pub reason: String,
}

/// How a scan differs from an earlier one. Each finding says itself whether it is new.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Comparison {
    /// The baseline's releases, where they are not this scan's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<Package>,
    /// Findings of the baseline that were tried again, and no longer show.
    pub gone: Vec<Finding>,
    /// Those that did not show, and could not be tried. With any, the scan does not pass.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_retested: Vec<NotRetested>,
    /// Tools that succeeded in the baseline, are still listed, and never succeed now. They fail the scan.
    pub broken_tools: Vec<ToolReach>,
    /// Tools of the baseline that are no longer listed.
    pub removed_tools: Vec<ToolReach>,
    /// What this release can do that the last could not.
    pub gained: Vec<Gain>,
    /// How its tools' definitions differ, and what it needs to start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<Change>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub server: String,
    /// A tool, or [`ScanReport::START_UP`].
    pub tool: String,
    pub what: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gain {
    pub server: String,
    /// A tool, [`ScanReport::INSTALL`] or [`ScanReport::START_UP`].
    pub tool: String,
    pub is_new_tool: bool,
    /// Only what it did not touch in the baseline.
    pub touched: Touched,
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
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub server: String,
    /// In its honest calls.
    #[serde(default, skip_serializing_if = "Touched::is_empty")]
    pub touched: Touched,
    /// Each argument that takes any text, by its JSON pointer.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<String, Probing>,
    /// How many of its flows still had probes waiting.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub open_flows: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<Declared>,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Probing {
    pub probes: u64,
    /// How many of those calls did not succeed, and proved nothing.
    pub refused: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stats {
    pub calls: u64,
    pub inputs: u64,
    pub fuzz_seconds: f64,
    pub feedback: Feedback,
    pub coverage_points: u64,
    pub seed: u32,
    /// The server starts only without our instrumentation, and so was scanned without it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_uninstrumented: bool,
    /// In order of time. With several jobs, that of the one that got furthest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub coverage_over_time: Vec<CoverageSample>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoverageSample {
    pub seconds: f64,
    pub calls: u64,
    pub coverage_points: u64,
}

impl ToolReach {
    pub const PROMPT: &str = "prompt:";
    pub const RESOURCE: &str = "resource:";

    pub fn is_tool(&self) -> bool {
        ![Self::PROMPT, Self::RESOURCE].iter().any(|kind| self.name.starts_with(kind))
    }

    /// It worked, was probed if it takes any text, and has no flow that is not settled.
    pub fn is_tested(&self) -> bool {
        let is_probed = self.arguments.values().any(|argument| argument.probes > 0);
        self.succeeded > 0 && (is_probed || self.arguments.is_empty()) && self.open_flows == 0
    }

    /// Adds another job's counts for the same tool.
    pub fn add(&mut self, other: &Self) {
        self.calls += other.calls;
        self.succeeded += other.succeeded;
        self.coverage_points = self.coverage_points.max(other.coverage_points);
        self.touched.add(&other.touched);
        for (argument, more) in &other.arguments {
            let own = self.arguments.entry(argument.clone()).or_default();
            (own.probes, own.refused) = (own.probes + more.probes, own.refused + more.refused);
        }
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
        if other.coverage_points >= self.coverage_points {
            self.coverage_over_time.clone_from(&other.coverage_over_time);
        }
        self.fuzz_seconds = self.fuzz_seconds.max(other.fuzz_seconds);
        self.coverage_points = self.coverage_points.max(other.coverage_points);
        self.feedback = other.feedback;
        self.is_uninstrumented |= other.is_uninstrumented;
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

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Passed,
    Failed,
    /// Nothing failed, but too little was tested to say that it passed.
    Incomplete(String),
}

/// How many tools worked. Prompts and resources count only for a server that has no tool.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reach {
    pub tools: usize,
    pub succeeded: usize,
    pub tested: usize,
}

impl Reach {
    pub fn of<'a>(all: impl IntoIterator<Item = &'a ToolReach>) -> Self {
        let (tools, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.is_tool());
        let counted = if tools.is_empty() { others } else { tools };
        Self {
            tools: counted.len(),
            succeeded: counted.iter().filter(|it| it.succeeded > 0).count(),
            tested: counted.iter().filter(|it| it.is_tested()).count(),
        }
    }
}
