//! `agentsan analyze`, on records that `agentsan run` makes.
#![cfg(target_os = "linux")]

mod acts;
mod baselines;
mod conformance;
#[allow(dead_code, reason = "the scan's tests use the rest")]
#[path = "../scan/run.rs"]
mod desk;
mod expectations;
mod judged;
mod records;
mod reports;
mod safety;
mod unseen;
