//! A flow, and how far its probes have got.

use std::collections::HashSet;

use agentsan_evidence::scan::Place;
use agentsan_sanitizers::fuzzing::{Flow, Hit};

use crate::sinks;

/// One argument that arrives at one place.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub target: usize,
    pub argument: String,
    /// The target in whose call it arrives.
    pub user: usize,
    pub place: Place,
    pub sink: Option<sinks::Site>,
}

pub struct Followed {
    pub key: Key,
    /// As it was first seen for certain, with its hit.
    pub seen: Option<(Flow, Option<Hit>)>,
    pub lost: Option<String>,
    /// How many tasks of its first way are waiting.
    pub waiting: usize,
    pub(super) ways: usize,
    /// The punctuation around the value, and what was lost, for each way that got every probe.
    pub(super) settings: HashSet<(String, Option<String>)>,
    pub(super) surroundings: HashSet<String>,
}
