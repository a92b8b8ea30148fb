//! All that a scan of one or more servers is told.

use agentsan_evidence::Grade;
use agentsan_seedbank::{LockFile, SavedScan, ScanFolder};
use agentsan_state::State;

use crate::remote::ReadRemote;
use crate::server::ListedServer;
use crate::worker::Budget;

pub struct Campaign {
    /// All of them, whatever the shard.
    pub servers: Vec<ListedServer>,
    /// For each server.
    pub budget: Budget,
    /// `None` takes a new one.
    pub seed: Option<u32>,
    pub jobs: u32,
    /// Whether a server's other modes are tried. `None` tries those of a package or a folder.
    pub all_modes: Option<bool>,
    /// Says which shard this is.
    pub out: ScanFolder,
    /// Ignores the corpus and the findings that `out` holds.
    pub starts_afresh: bool,
    pub state: State,
    /// Where proofs go, if not in the state folder.
    pub lock: Option<LockFile>,
    pub baseline: Option<SavedScan>,
    pub fail_on: Grade,
    pub min_reach: f64,
    pub read_remote: ReadRemote,
}
