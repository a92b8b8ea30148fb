//! `agentsan run`, through the binary.
#![cfg(target_os = "linux")]

mod applying;
mod batches;
#[allow(dead_code, reason = "the scan's tests use the rest")]
#[path = "../scan/run.rs"]
mod desk;
mod interrupting;
mod kinds;
mod network;
mod observing;
mod recorded;
mod repositories;
mod screen;
mod secrets;
mod terminal;
mod truthfulness;
mod workspace;
