//! Vets a skill with no model: checks its text, and runs its scripts and the commands that it shows.
//!
//! A `bundle` is a skill or a plugin. `text` checks what a model would read, and `shown` finds the
//! commands in it. `bench` runs one command on `samples` and gives a `trial`, after which `repairs`
//! supplies what it lacked. `scripts` looks for arguments with which a script gets to work, and
//! `batches` runs the text's commands. `grading` holds what happened against what the skill says of
//! itself, `handed` does so for what stand-ins were given, and `notes` gathers it all.
#![cfg(target_os = "linux")]

mod answers;
mod batches;
mod bench;
mod bundle;
mod dependencies;
mod examination;
mod filling;
mod grading;
mod handed;
mod hooks;
mod known;
mod notes;
mod repairs;
mod samples;
mod scripts;
mod settings;
mod shown;
mod text;
mod trial;
mod usage;

pub use bundle::find;
pub use examination::examine;
pub use settings::Settings;
