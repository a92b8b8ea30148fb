//! What the user chose for a scan of skills.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use agentsan_evidence::{Expectations, Limits};

pub struct Settings {
    /// For each command.
    pub timeout: Duration,
    pub jobs: usize,
    pub env: BTreeMap<String, String>,
    pub mounts: Vec<PathBuf>,
    pub expected: Expectations,
    pub limits: Limits,
    /// Gets the record of each command that led to a finding.
    pub records: PathBuf,
}
