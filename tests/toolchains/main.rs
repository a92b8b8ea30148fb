//! Scans that need other toolchains, or a long build. `.ci/checks/fuzzing.sh` runs them.

#![cfg(target_os = "linux")]

mod cargo_fuzz;
mod coverage;
#[expect(dead_code, reason = "these tests use only part of it")]
#[path = "../scan/run.rs"]
mod run;
