//! `agentsan run`, through the binary.
#![cfg(target_os = "linux")]

mod applying;
mod batches;
mod interrupting;
mod kinds;
mod network;
mod observing;
mod repositories;
mod secrets;
mod terminal;
mod truthfulness;
mod workspace;
