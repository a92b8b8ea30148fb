//! Bounds on what a peer may make us hold or wait for.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub message_bytes: usize,
    pub json_depth: usize,
    pub tools: usize,
    pub list_pages: usize,
    pub start_seconds: u64,
    pub answer_seconds: u64,
    pub package_bytes: u64,
    pub install_seconds: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 64 << 20,
            json_depth: 128,
            tools: 10_000,
            list_pages: 1_000,
            start_seconds: 30,
            answer_seconds: 120,
            package_bytes: 8 << 30,
            install_seconds: 600,
        }
    }
}
