//! `agentsan scan SKILL`, through the binary.
#![cfg(target_os = "linux")]

mod reports;
mod running;
mod stand_ins;
mod text;
