//! The guard and `agentsan run` with real agents, and the record against strace.
//! Run by `.ci/checks/agents.sh`.
#![cfg(target_os = "linux")]

mod asking;
mod completeness;
#[allow(dead_code, reason = "the scan's tests use the rest")]
#[path = "../scan/run.rs"]
mod desk;
#[allow(dead_code, reason = "the proxy's tests use the rest")]
#[path = "../proxy/fixture.rs"]
mod fixture;
mod interactive;
mod quiet;
mod real;
#[allow(dead_code, reason = "the run's tests use the rest")]
#[path = "../run/recorded.rs"]
mod recorded;
#[allow(dead_code, reason = "the run's tests use the rest")]
#[path = "../run/screen.rs"]
mod screen;
