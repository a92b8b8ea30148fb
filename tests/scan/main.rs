//! `scan`, `replay`, `doctor` and `init`, through the binary, against real servers in the sandbox.

#![cfg(target_os = "linux")]

mod api_models;
mod baseline;
mod detours;
mod examples;
mod filesystem;
mod harm;
mod http;
mod init;
mod isolation;
mod modes;
mod promises;
mod remote;
mod replay;
mod shards;
mod starting;
mod targets;
mod usage;
mod verdict;
mod wording;
