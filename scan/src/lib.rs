//! What is done with the harness: workers, many servers, baselines, replays, the twin and profiles.
#![cfg(target_os = "linux")]

mod campaign;
pub mod copy;
pub mod doctor;
mod gaps;
mod modes;
pub mod profile;
mod proofs;
mod regression;
pub mod remote;
pub mod replay;
pub mod server;
mod server_scan;
mod settings;
pub mod targets;
mod triage;
pub mod twin;
mod worker;
pub mod workers;

pub use settings::Campaign;
pub use worker::{Budget, LONGEST_UNASKED};

/// A scan starts this same program again in several roles. If this process is one of those, this
/// plays it and never returns, so it must come first in `main`.
pub fn run_helper_if_asked() {
    agentsan_harness::cargo_fuzz::run_helper_if_asked();
    if std::env::args_os().nth(1).is_some_and(|role| role == worker::ROLE) {
        worker::main()
    }
}
