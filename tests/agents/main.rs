//! The guard and `agentsan run` with real agents, and the record against strace.
//! Run by `.ci/checks/agents.sh`.
#![cfg(target_os = "linux")]

mod asking;
mod completeness;
mod interactive;
mod quiet;
mod real;
