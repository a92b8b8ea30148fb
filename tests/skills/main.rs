//! `agentsan scan SKILL`, through the binary.
#![cfg(target_os = "linux")]

#[allow(dead_code, reason = "the scan's tests use the rest")]
#[path = "../scan/run.rs"]
mod desk;
mod reports;
mod running;
mod skill;
mod stand_ins;
mod text;
