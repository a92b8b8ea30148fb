//! The `agentsan` command: flags and wiring only.

mod exit;
mod fuzzing;
mod generate;
mod hook;
mod manage;
mod observing;
mod proxy;
mod tool_list;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use exit::Failure;

/// A sanitizer for AI agents and their tools.
#[derive(Parser)]
#[command(name = "agentsan", version)]
struct Cli {
    /// Read this agentsan.toml. `run`, `analyze` and `apply` read none without it
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Proxy(proxy::Command),
    #[command(flatten)]
    Fuzzing(fuzzing::Command),
    #[command(flatten)]
    Observing(observing::Command),
    #[command(flatten)]
    Manage(manage::Command),
    /// Answer one event of a client's hooks, on stdin; `wrap` sets this up
    Hook(hook::Options),
    /// Print shell completions, the man page, or the JSON Schema of agentsan.toml
    Generate { file: generate::File },
}

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    {
        agentsan_confinement::run_helper_if_asked();
        agentsan_scan::run_helper_if_asked();
    }
    #[cfg(target_os = "linux")]
    agentsan_sandbox::apparmor::leave_profile();
    let Cli { config, command } = Cli::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).without_time().init();
    run(command, config).unwrap_or_else(Failure::report)
}

fn run(command: Command, config: Option<PathBuf>) -> Result<ExitCode, Failure> {
    let config = config.as_deref();
    match command {
        Command::Proxy(command) => command.run(config),
        Command::Fuzzing(command) => command.run(config),
        Command::Observing(command) => command.run(config),
        Command::Manage(command) => command.run(config),
        Command::Hook(options) => options.run(config),
        Command::Generate { file } => generate::run(file, Cli::command()),
    }
}
