//! What a shim says about an instrumented file.

use agentsan_evidence::scan::Feedback;
use agentsan_sandbox::protocol::COUNTERS;
use serde::{Deserialize, Serialize};

use crate::sinks::outline::Outline;

pub const POINTS_FILE: &str = "/.sandbox/points";

/// One instrumented file: a line of [`POINTS_FILE`].
#[derive(Serialize, Deserialize)]
pub struct Points {
    pub language: Feedback,
    pub file: String,
    /// The counter of the file's first point.
    pub base: usize,
    /// The source line of each point.
    pub lines: Vec<u32>,
    /// A point, and a string that the code after it compares something to.
    pub compared: Vec<(usize, String)>,
    #[serde(default)]
    pub outline: Outline,
}

impl Points {
    pub fn counter(&self, point: usize) -> u32 {
        (self.base.wrapping_add(point) % COUNTERS) as u32
    }
}
