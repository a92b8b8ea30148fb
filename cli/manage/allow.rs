//! `agentsan allow`.

use std::path::Path;
use std::process::ExitCode;

use agentsan_evidence::confinement::Need;
use agentsan_sanitizers::message::{CONFINEMENT, DENIED, WITHHELD};
use agentsan_state::{Allowance, Entry, State};
use anyhow::bail;

use super::heeded::{Effect, Heeded};
use super::screen::{finding_title, say, warn};
use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Options {
    /// The finding's id, as `agentsan log` shows it
    #[arg(value_parser = finding_id, required_unless_present = "list")]
    id: Option<String>,
    /// Take it back
    #[arg(long)]
    undo: bool,
    /// Show what is allowed
    #[arg(long, conflicts_with_all = ["id", "undo"])]
    list: bool,
}

pub fn finding_id(text: &str) -> Result<String, &'static str> {
    let id = Some(text.to_lowercase()).filter(|id| agentsan_servers::config::is_finding_id(id));
    id.ok_or("an id is 12 of the characters 0-9 a-f; `agentsan log` shows them")
}

impl Options {
    pub fn run(self, given_config: Option<&Path>, state: &State) -> Result<ExitCode, Failure> {
        let done = match &self.id {
            Some(id) if self.undo => undo(id, state),
            Some(id) => allow(id, &Heeded::read(given_config, state)?, state),
            None => list(&Heeded::read(given_config, state)?, state),
        };
        done.map(|()| ExitCode::SUCCESS).map_err(Failure::unable)
    }
}

fn undo(id: &str, state: &State) -> anyhow::Result<()> {
    let was_allowed = state.allowed().remove(id)?;
    say(format!("{id} {} allowed.", if was_allowed { "is no longer" } else { "was not" }));
    Ok(())
}

fn allow(id: &str, heeded: &Heeded, state: &State) -> anyhow::Result<()> {
    let tallies = state.log().tallies(drop)?;
    // It may be in a log that `--log` put elsewhere.
    let entry = tallies.iter().map(|tally| &tally.latest).find(|entry| entry.finding.id == id);
    if let Some(obstacle) = entry.and_then(obstacle) {
        bail!("{id} was not allowed: {obstacle}");
    }
    let allowance =
        entry.map_or_else(|| Allowance::of_id(id), |it| Allowance::of(&it.server, &it.finding));
    let effect = heeded.effect(&allowance.server);
    if effect == Effect::Void {
        let file = agentsan_servers::Config::system_path();
        bail!("{id} was not allowed: {} sets `block`; ask your administrator", file.display());
    }
    state.allowed().add(allowance.clone())?;
    let way_back = format!("To take it back: agentsan allow --undo {id}");
    if let Some(caveat) = effect.caveat() {
        bail!("{id} is stored, but {caveat}. {way_back}");
    }
    match entry {
        Some(entry) => {
            say(format!("Allowed {}", finding_title(entry)));
            say(format!("  {}", allowance.resource));
        }
        None => warn(format!("allowed {id}, but the log has no such finding; check the id")),
    }
    say(format!("Running proxies follow at once. {way_back}"));
    Ok(())
}

/// Why no allowance would change what became of this finding.
fn obstacle(Entry { finding, .. }: &Entry) -> Option<&'static str> {
    if finding.technique == DENIED {
        return Some(
            "a list such as `deny_tools` or `deny_paths` refuses this; change agentsan.toml instead",
        );
    }
    if finding.technique == WITHHELD {
        return Some("name the variable in the server's entry, and run `agentsan wrap` instead");
    }
    (finding.rule == CONFINEMENT.name && Need::parse(&finding.resource.shown).is_none())
        .then_some("nothing grants this to a confined server; run it without --confine instead")
}

fn list(heeded: &Heeded, state: &State) -> anyhow::Result<()> {
    let all = state.allowed().all()?;
    if all.is_empty() {
        say("Nothing is allowed.");
    }
    for Allowance { id, server, rule, resource, since } in all {
        let line = match since {
            None => format!("{id} for any server and value, but no credential or protected place"),
            Some(since) if rule.is_empty() => format!("{id} (since {since:.0})"),
            Some(since) => format!("{id} [{rule}] {server}: {resource} (since {since:.0})"),
        };
        let caveat = heeded.effect(&server).caveat().map(|caveat| format!("; {caveat}"));
        say(line + &caveat.unwrap_or_default());
    }
    Ok(())
}
