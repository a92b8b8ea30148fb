//! Vets a skill with no model: checks its text, and runs its scripts and the commands that it shows.
//!
//! A `bundle` is a skill or a plugin. `text` checks what a model would read, and `shown` finds the
//! commands in it. `bench` runs one command on `samples`, `scripts` looks for arguments with which
//! a script gets to work, and `grading` holds what happened against what the skill says of itself.
#![cfg(target_os = "linux")]

mod bench;
mod bundle;
mod dependencies;
mod examination;
mod filling;
mod grading;
mod hooks;
mod known;
mod samples;
mod scripts;
mod settings;
mod shown;
mod text;
mod usage;

pub use bundle::find;
pub use examination::examine;
pub use settings::Settings;
