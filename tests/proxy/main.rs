//! `agentsan proxy` through the binary. Most tests play both the client and the server, byte by
//! byte; `sdks` uses the official ones.

#![cfg(unix)]

mod blocking;
mod definitions;
mod fixture;
mod known_faults;
mod listening;
mod oauth;
mod remote;
mod sdks;
mod transparency;
mod usage;
mod web;
