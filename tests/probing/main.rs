//! Longer scans: which tools they reach, and how they grade each effect.

#![cfg(target_os = "linux")]

mod flows;
mod judgement;
mod reach;
#[path = "../scan/run.rs"]
#[expect(dead_code, reason = "other tests use the rest")]
mod run;
mod sinks;
