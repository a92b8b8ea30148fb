//! `agentsan analyze` on real toolchains, real agents and a real browser. Run by
//! `.ci/checks/analysis.sh`.
#![cfg(target_os = "linux")]

mod agents;
mod browser;
#[allow(dead_code, reason = "the scan's tests use the rest")]
#[path = "../../scan/run.rs"]
mod desk;
mod honest;
mod housekeeping;
#[path = "../judged.rs"]
mod judged;
mod separation;
mod verdicts;
