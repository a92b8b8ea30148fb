//! Fetches packages with the user's own npm and pip, and so with their registries and logins.
//!
//! Both would run a package's code to build a dependency from git or from source, whatever flags
//! they are given. So each runs under a guard that lets it start no other program.

pub mod git;
pub mod node;
mod npm;
mod pip;
mod process;

pub use npm::Npm;
pub use pip::{Fetched, Pip, Wanted};
pub use process::Download;
