//! The commands for fuzzing. All but `init` and `merge` need the sandbox, and so Linux.

#[cfg(target_os = "linux")]
mod doctor;
mod flags;
mod gate;
mod init;
mod merge;
#[cfg(target_os = "linux")]
mod profile;
#[cfg(target_os = "linux")]
mod progress;
#[cfg(target_os = "linux")]
mod remote;
#[cfg(target_os = "linux")]
mod replay;
#[cfg(target_os = "linux")]
mod scan;
mod skill_gate;
#[cfg(target_os = "linux")]
mod skills;

use std::path::Path;
use std::process::ExitCode;

use crate::exit::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Fuzz a server or try out a skill in the sandbox, and report what it was seen to do
    Scan(Box<flags::Scan>),
    /// Learn what a server needs, and print a profile for `proxy --confine`
    Profile(Box<flags::Profile>),
    /// Run a saved finding again; exits 1 if it still reproduces, and 3 if it could not be tried
    Replay(flags::Replay),
    /// Join what the shards of a scan or of a run have left
    Merge(merge::Flags),
    /// Write agentsan.toml and a cargo-fuzz package for the servers of this project
    Init(init::Flags),
    /// Check that this machine can run the sandbox
    Doctor,
    #[cfg(target_os = "linux")]
    #[command(name = agentsan_scan::twin::SUBCOMMAND, hide = true)]
    Twin,
}

impl Command {
    pub fn run(self, config: Option<&Path>) -> Result<ExitCode, Failure> {
        match self {
            Self::Init(flags) => init::run(flags, config),
            Self::Merge(flags) => merge::run(flags),
            #[cfg(target_os = "linux")]
            Self::Scan(flags) => match skills::among(&flags)? {
                Some(folders) => skills::run(&folders, *flags, config),
                None => scan::run(*flags, config),
            },
            #[cfg(target_os = "linux")]
            Self::Profile(flags) => profile::run(*flags, config),
            #[cfg(target_os = "linux")]
            Self::Replay(flags) => replay::run(flags, config),
            #[cfg(target_os = "linux")]
            Self::Doctor => doctor::run(),
            #[cfg(target_os = "linux")]
            Self::Twin => Ok(agentsan_scan::twin::main().map(|()| ExitCode::SUCCESS)?),
            #[cfg(not(target_os = "linux"))]
            _ => Err(Failure::needs_linux()),
        }
    }
}

#[cfg(target_os = "linux")]
impl From<agentsan_harness::Error> for Failure {
    fn from(error: agentsan_harness::Error) -> Self {
        match error {
            agentsan_harness::Error::Usage(_) => Self::usage(error),
            _ => Self::unable(error),
        }
    }
}
