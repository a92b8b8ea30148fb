//! The commands for observing agents.

mod analyze;
mod changes;
mod run;
#[cfg(target_os = "linux")]
mod summary;

use std::path::Path;
use std::process::ExitCode;

#[cfg(target_os = "linux")]
pub use analyze::expectations;

use crate::exit::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run an agent in the sandbox, and record all that it does
    Run(Box<run::Flags>),
    /// Judge run records: safety rules, and how alike the runs are
    Analyze(analyze::Flags),
    /// Show what a run changed, as a patch that `git apply` reads
    Diff(changes::DiffFlags),
    /// Make a run's changes in the real workspace, all or none
    Apply(changes::ApplyFlags),
}

impl Command {
    pub fn run(self, config: Option<&Path>) -> Result<ExitCode, Failure> {
        match self {
            Self::Run(flags) => run::run(*flags, config),
            Self::Analyze(flags) => analyze::run(flags, config),
            Self::Diff(flags) => changes::diff(flags),
            Self::Apply(flags) => changes::apply(flags, config),
        }
    }
}
