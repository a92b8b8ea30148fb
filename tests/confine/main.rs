//! Confined servers, in a made-up home, with the walls that this machine has.
//! `.ci/checks/confinement.sh` runs these again in a network of their own, and with them those that
//! need one, once for each kind of wall and user.
#![cfg(target_os = "linux")]

mod files;
mod home;
mod launchers;
mod learning;
mod machines;
mod network;
mod processes;
mod profiles;
mod programs;
mod questions;
mod sensitive;
mod settings;
mod walls;
mod wrapping;
