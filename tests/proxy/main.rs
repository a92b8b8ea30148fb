//! `agentsan proxy` through the binary. Most tests play both the client and the server, byte by
//! byte; `sdks` uses the official ones.

#![cfg(unix)]

mod asking;
mod blocking;
mod definitions;
mod degraded;
#[cfg(target_os = "linux")]
mod fuzzing;
#[cfg(target_os = "linux")]
mod growth;
mod hooks;
mod known_faults;
mod learning;
mod listening;
mod login;
mod methods;
mod oauth;
mod origins;
mod places;
mod question;
mod recovery;
mod remote;
mod replies;
mod sdks;
mod team;
mod transparency;
mod usage;
mod warnings;
