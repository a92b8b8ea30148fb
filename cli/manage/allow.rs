//! `agentsan allow`.

use std::process::ExitCode;

use agentsan_seedbank::{Error, State};

use super::screen::{finding_title, say, warn};
use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Options {
    /// The finding's id, as `agentsan log` shows it
    #[arg(value_parser = finding_id)]
    id: String,
    /// Flag and block it again
    #[arg(long)]
    undo: bool,
}

pub fn finding_id(text: &str) -> Result<String, &'static str> {
    let id = Some(text.to_lowercase()).filter(|id| agentsan_servers::config::is_finding_id(id));
    id.ok_or("an id is 12 of the characters 0-9 a-f; `agentsan log` shows them")
}

impl Options {
    pub fn run(self, state: &State) -> Result<ExitCode, Failure> {
        self.change(state).map(|()| ExitCode::SUCCESS).map_err(Failure::unable)
    }

    fn change(&self, state: &State) -> Result<(), Error> {
        let id = &self.id;
        if self.undo {
            let was_allowed = state.allowed().remove(id)?;
            say(format!("{id} {} allowed.", if was_allowed { "is no longer" } else { "was not" }));
            return Ok(());
        }
        let tallies = state.log().tallies(drop)?;
        state.allowed().add(id)?;
        match tallies.iter().find(|tally| tally.latest.finding.id == *id) {
            Some(tally) => say(format!("Allowed {}", finding_title(&tally.latest))),
            // It may be in a log that `--log` put elsewhere.
            None => warn(format!("allowed {id}, but the log has no such finding; check the id")),
        }
        say(format!("Running proxies follow at once. To take it back: agentsan allow --undo {id}"));
        Ok(())
    }
}
