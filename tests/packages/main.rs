//! Scans of packages, through the binary, with the real npm and pip.

#![cfg(target_os = "linux")]

mod cache;
mod choosing;
mod databases;
mod npm;
mod python;
mod registries;
mod starting;
mod twins;
