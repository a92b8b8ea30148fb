use std::path::Path;
use std::process::ExitCode;

use crate::exit::Failure;

#[derive(clap::Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self, _config: Option<&Path>) -> Result<ExitCode, Failure> {
        match self {}
    }
}
