//! Starts a wrapped entry as its client would, and tells what came of it.

use std::fs::File;
use std::process::Command;

use agentsan_clients::{Guard, Listed, filled_in};
use agentsan_evidence::Tool;
use agentsan_evidence::text::clipped;
use agentsan_sanitizers::message::{CONFINEMENT, WITHHELD};
use agentsan_sanitizers::redact;
use agentsan_state::{Log, State};

use crate::tool_list;

const MOST_SHOWN: usize = 8;

pub struct Start {
    pub tools: Result<Vec<Tool>, String>,
    /// Each denial, with the way to lift it.
    pub needs: Vec<String>,
    pub last_words: Vec<String>,
}

impl Start {
    /// `prepare` gets the proxy's command before it runs.
    pub fn of<T>(
        entry: &Listed,
        guard: &Guard,
        flags: &[&str],
        prepare: impl FnOnce(&mut Command) -> anyhow::Result<T>,
    ) -> anyhow::Result<(Self, T)> {
        let scratch = tempfile::tempdir()?;
        let (log, errors) =
            (Log::at(scratch.path().join("log.jsonl")), scratch.path().join("stderr"));
        let words: Vec<_> = entry.launch.iter().map(|word| filled_in(word)).collect();
        let (own, server) =
            words.split_at(words.iter().position(|it| it == "--").unwrap_or(words.len()));
        let mut proxy = Command::new(&guard.program);
        proxy.args(&own[1..]).args(flags).arg("--log").arg(log.path()).args(server);
        proxy.envs(entry.variables()).env("AGENTSAN_NOTIFY", "off").stderr(File::create(&errors)?);
        entry.folder().map(|folder| proxy.current_dir(folder));
        let prepared = prepare(&mut proxy)?;
        let tools = tool_list::of(&mut proxy);

        let logged = Vec::from_iter(log.tallies(drop)?.into_iter().map(|tally| tally.latest));
        let denials = Vec::from_iter(
            logged.iter().filter(|it| it.finding.rule == CONFINEMENT.name).take(MOST_SHOWN),
        );
        // `agentsan allow` finds a denial in the user's own log.
        let state = State::given_or_of_user(guard.state.clone())?;
        if !denials.is_empty() {
            state.log().create()?;
        }
        denials.iter().try_for_each(|entry| state.log().append(*entry))?;
        let needs = denials.iter().map(|it| {
            format!(
                "it may not {}. If it must: agentsan allow {}",
                it.finding.resource.shown, it.finding.id
            )
        });
        let errors = String::from_utf8_lossy(&std::fs::read(errors)?).into_owned();
        let lines = || {
            errors
                .lines()
                .filter(|line| !line.trim().is_empty() && !line.contains("WARN agentsan "))
        };
        let said =
            lines().rfind(|line| line.to_lowercase().contains("error")).or(lines().next_back());
        let said = said.map(|line| format!("it said: {}", clipped(&redact(line.trim()), 400)));
        let withheld = logged.iter().filter(|it| it.finding.technique == WITHHELD);
        let last_words =
            said.into_iter().chain(withheld.map(|it| it.finding.message.clone())).collect();
        Ok((Self { tools, needs: needs.collect(), last_words }, prepared))
    }
}
