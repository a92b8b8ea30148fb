//! Turns a package's name into an installed, vetted command that starts.
//!
//! The host only downloads. Whatever runs the package's code is in a sandbox, and is watched.
#![cfg(target_os = "linux")]

mod assumptions;
mod build_sandbox;
mod bundle;
mod cache;
pub mod download;
mod first_start;
mod git;
mod grading;
mod image;
mod install;
mod job;
mod manual;
mod node;
mod npm;
mod pypi;
mod search;
mod sharing;
mod start;
mod tree;
mod vetting;

pub use cache::release_all;
pub use first_start::{FirstStart, Offer};
pub use image::in_image;
pub use job::Installer;
pub use manual::Manual;
pub use start::Vetted;
