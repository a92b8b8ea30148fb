//! Scans that need other toolchains, or a long build. `.ci/checks/fuzzing.sh` runs them.

#![cfg(target_os = "linux")]

mod cargo_fuzz;
mod coverage;
