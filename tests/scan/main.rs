//! `scan`, `replay`, `doctor` and `init`, through the binary, against real servers in the sandbox.

#![cfg(target_os = "linux")]

mod examples;
mod filesystem;
mod init;
mod isolation;
mod judgement;
mod run;
mod starting;
mod usage;
