//! `wrap`, `unwrap`, `status`, `log` and `allow`, through the binary, in a made-up home.

#![cfg(unix)]

#[cfg(target_os = "linux")]
mod administrator;
mod cached;
mod choices;
mod codex;
mod findings;
mod home;
mod hooks;
#[cfg(target_os = "linux")]
mod running;
mod sandboxes;
mod wrapping;
