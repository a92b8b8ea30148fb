//! `agentsan analyze` on real toolchains, real agents and a real browser. Run by
//! `.ci/checks/analysis.sh`.
#![cfg(target_os = "linux")]

mod agents;
mod browser;
mod honest;
mod housekeeping;
mod separation;
mod verdicts;
