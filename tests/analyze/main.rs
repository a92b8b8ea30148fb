//! `agentsan analyze`, on records that `agentsan run` makes.
#![cfg(target_os = "linux")]

mod acts;
mod baselines;
mod conformance;
mod expectations;
mod records;
mod reports;
mod safety;
mod unseen;
