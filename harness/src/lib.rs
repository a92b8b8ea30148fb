//! Fuzzes one sandboxed MCP server.
//!
//! A strategy offers an input, the driver runs it, feedback scores it, the judge suspects, and
//! confirmation proves.
//!
//! The public API is [`fuzz_server!`]. Everything else is for the `agentsan` command, and may change.
#![cfg(target_os = "linux")]

mod affinity;
mod api_models;
#[doc(hidden)]
pub mod audit;
#[doc(hidden)]
pub mod call_log;
#[doc(hidden)]
pub mod cargo_fuzz;
#[doc(hidden)]
pub mod client;
#[doc(hidden)]
pub mod confirmation;
#[doc(hidden)]
pub mod discovery;
#[doc(hidden)]
pub mod driver;
mod embedded;
#[doc(hidden)]
pub mod engine;
mod error;
#[doc(hidden)]
pub mod exercise;
mod feedback;
#[doc(hidden)]
pub mod footprint;
#[doc(hidden)]
pub mod generate;
mod history;
#[doc(hidden)]
pub mod judge;
mod knowledge;
#[doc(hidden)]
pub mod launch;
#[doc(hidden)]
pub mod libfuzzer;
mod listed_resources;
mod probed;
mod reach;
#[doc(hidden)]
pub mod reproducer;
#[doc(hidden)]
pub mod retest;
pub mod samples;
mod schema;
mod shrink;
mod sinks;
mod start_problem;
mod stored;
mod strategy;
mod subject;
#[doc(hidden)]
pub mod target;
mod unasked;
mod verdicts;
mod written;

#[doc(hidden)]
pub use {
    agentsan_libfuzzer::libfuzzer_sys,
    error::Error,
    start_problem::StartProblem,
    subject::{ProxyFiles, Subject},
};
