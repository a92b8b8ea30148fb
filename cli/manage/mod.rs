//! The commands that put the guard in place and show what it saw.

mod allow;
mod format;
mod heeded;
mod hooks;
mod log;
mod login;
mod screen;
mod status;
mod survey;
mod trial;
mod trial_start;
mod wrap;

use std::path::Path;
use std::process::ExitCode;

use agentsan_clients::Guard;
use agentsan_servers::{Config, Mode};
use agentsan_state::State;

use crate::exit::Failure;
pub use format::Format;
use heeded::Heeded;
use survey::Survey;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put the proxy in front of every server in your MCP clients' configs, and add hooks for
    /// the clients' own tools
    Wrap {
        /// On a dangerous call, `ask` asks you, `block` refuses it, and `flag` only logs it
        /// [default: agentsan.toml's, or ask]
        #[arg(long)]
        mode: Option<Mode>,
        /// Also confine each local server that lists the same tools that way; starts each twice
        #[arg(long)]
        confine: bool,
        #[command(flatten)]
        choice: wrap::Choice,
        #[command(flatten)]
        files: wrap::Files,
    },
    /// Take the proxy and the hooks out of those configs again, keeping your later edits
    Unwrap(wrap::Files),
    /// Show which servers are guarded, which are not, and what was flagged
    Status {
        #[arg(long, value_enum, default_value_t = Format::Text)]
        format: Format,
        /// Exit 1 if a server is unguarded, or anything that the system file requires is not in force
        #[arg(long)]
        check: bool,
    },
    /// Show what the proxies flagged or blocked
    Log(log::Options),
    /// Let one server use one file, host or value, or accept a changed tool
    Allow(allow::Options),
    /// Sign in to a remote server, in your browser
    Login {
        /// As `agentsan status` shows it
        name: String,
    },
    /// Forget the sign-in to a remote server
    Logout {
        /// As `agentsan status` shows it
        name: String,
    },
}

impl Command {
    pub fn run(self, given_config: Option<&Path>) -> Result<ExitCode, Failure> {
        let state = State::of_user().map_err(Failure::unable)?;
        let guard = || Guard::of_this_program().map_err(Failure::unable);
        match self {
            Self::Wrap { mode, confine, choice, files } => {
                let required = read_system()?.require;
                let choice = choice.under(&required)?;
                let confine = confine || required.confinement;
                if confine {
                    crate::proxy::confinement::require_machine().map_err(Failure::usage)?;
                }
                // A proxy won't start on a wrong config, so find that out before the clients do.
                let config = read_config(given_config)?;
                let guard = guard()?.with_places(given_config, &config, state.folder());
                let guard = files.with_lasting_program(guard, &state)?;
                files.wrap(choice, confine, &Guard { mode, ..guard }, &config, &state)
            }
            Self::Unwrap(files) => files.unwrap(&guard()?, &state),
            Self::Status { format, check } => {
                let heeded = Heeded::read(given_config, &state)?;
                let configs = (&read_config(given_config)?, &read_system()?);
                status::run(format, check, &Survey::take(&guard()?, configs, &heeded, &state)?)
            }
            Self::Login { name } => {
                login::login(&name, &guard()?, &read_config(given_config)?, &state)
            }
            Self::Logout { name } => {
                login::logout(&name, &guard()?, &read_config(given_config)?, &state)
            }
            Self::Log(options) => options.run(&state),
            Self::Allow(options) => options.run(given_config, &state),
        }
    }
}

fn read_config(given: Option<&Path>) -> Result<Config, Failure> {
    let rules = agentsan_analysis::suppressible_rules();
    Config::of_system(&rules).and_then(|_| Config::for_proxy(given, &rules)).map_err(Failure::usage)
}

fn read_system() -> Result<Config, Failure> {
    Config::of_system(&agentsan_analysis::suppressible_rules()).map_err(Failure::usage)
}
