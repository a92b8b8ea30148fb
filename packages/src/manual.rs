//! All that says how a server may be started: its code, its README and its usage text.

use std::collections::BTreeSet;
use std::path::PathBuf;

use agentsan_harness::launch::usage_text;
use agentsan_harness::{StartProblem, Subject};
use agentsan_servers::installed::hints::{Hints, texts_of};
use agentsan_servers::installed::modes::{Modes, is_guard};
use agentsan_servers::installed::settings::settings;
use agentsan_servers::installed::{Installed, is_test};
use agentsan_servers::made_up::{fitting, is_secret};
use agentsan_servers::server_json::SEARCH_PATHS;

/// Empty for a plain command.
#[derive(Default)]
pub struct Manual {
    name: String,
    about: String,
    readme: String,
    sources: Vec<PathBuf>,
    programs: Vec<(String, Vec<String>)>,
}

impl Manual {
    pub(crate) fn of(
        Installed { name, description, readme, sources, programs, .. }: &Installed,
    ) -> Self {
        let sources = sources.iter().filter(|it| !is_test(it)).cloned().collect();
        Self {
            name: name.clone(),
            about: format!("{name} {description}"),
            readme: readme.clone(),
            sources,
            programs: programs.clone().into_iter().collect(),
        }
    }

    /// `loaded` is the code of its own that it was seen to load.
    pub fn modes(
        &self,
        subject: &Subject,
        loaded: &BTreeSet<PathBuf>,
        asks_for_usage: bool,
    ) -> Modes {
        // A package may hold other programs, with flags of their own.
        let unloaded = self.sources.iter().filter(|_| loaded.is_empty());
        let code = || texts_of(loaded.iter().chain(unloaded.clone()));
        // A server that reads no flag would only wait for its client.
        let reads_flags = || {
            loaded.is_empty()
                || code().any(|it| {
                    ["argv", "argparse", "click", "typer", "commander", "parseArgs"]
                        .iter()
                        .any(|word| it.contains(word))
                })
        };
        let usage =
            if asks_for_usage && reads_flags() { usage_text(subject) } else { String::new() };
        let mut settings = settings(code(), &self.readme, &usage);
        settings.retain(|name, _| !SEARCH_PATHS.contains(&name.as_str()));
        let mut modes = Modes::of(&settings, &format!("{}\n{usage}", self.readme), &subject.launch);
        let others = self
            .programs
            .iter()
            .filter(|(_, command)| !subject.launch.command.starts_with(command));
        modes.others.splice(
            0..0,
            others.map(|(name, _)| (name.clone(), "it is another program: name it after `--`")),
        );
        modes
    }

    /// The variables that a mode which `said` this turns out to need, each with a value.
    pub fn lacking(&self, said: &str) -> Vec<(String, String)> {
        let mut names = match StartProblem::of(said) {
            StartProblem::Variable(names) => names,
            _ => Vec::new(),
        };
        // It may list the ways to guard a port, one on each line.
        let words = said.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        names.extend(
            words
                .filter(|it| it.contains('_') && *it == it.to_uppercase() && is_secret(it))
                .take(1)
                .map(String::from),
        );
        names.retain(|name| !SEARCH_PATHS.contains(&name.as_str()) && !is_guard(name));
        let hints = Hints::of_readme(&self.readme, &self.name);
        let value = |name: &str| {
            let named = said.split_once(&format!("{name}=")).and_then(|(_, rest)| {
                rest.split(|it: char| !it.is_alphanumeric()).next().filter(|it| !it.is_empty())
            });
            fitting(name, named.unwrap_or(hints.sample_of(name)), &self.about)
        };
        names.into_iter().map(|name| (name.clone(), value(&name))).collect()
    }
}
