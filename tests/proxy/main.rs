//! `agentsan proxy` through the binary. Most tests play both the client and the server, byte by
//! byte; `sdks` uses the official ones.

#![cfg(unix)]

mod blocking;
mod definitions;
mod fixture;
#[cfg(target_os = "linux")]
mod fuzzing;
mod known_faults;
mod learning;
mod listening;
mod oauth;
mod remote;
mod sdks;
mod transparency;
mod usage;
mod web;
