//! A client's config, its entries, and what is planned for them.

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;

use agentsan_evidence::text::decoded;
use agentsan_servers::config::Mode;

use crate::tree::{Node, Syntax};
use crate::variables::filled_in;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{}, {problem}", path.display())]
    Invalid { path: PathBuf, problem: String },
}

pub struct ClientConfig {
    pub(crate) text: String,
    pub(crate) syntax: Syntax,
    pub(crate) root: Node,
    pub(crate) client: Option<&'static str>,
}

/// One entry of a client's config.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub name: String,
    /// Set where one file holds the servers of several projects.
    pub project: Option<String>,
    /// The command line or the URL. Never the environment or the headers.
    pub launch: Vec<String>,
    pub proxy: Option<Proxy>,
    /// The whole entry, secrets included.
    pub settings: serde_json::Value,
}

/// What a guarded entry tells the proxy.
#[derive(Clone, Debug, PartialEq)]
pub struct Proxy {
    pub name: Option<String>,
    pub mode: Option<Mode>,
    pub is_remote: bool,
    pub is_confined: bool,
    /// The entry names an agentsan that is no longer there, so the server can't start.
    pub program_is_gone: bool,
}

pub struct Plan {
    /// The whole new file.
    pub text: String,
    pub steps: Vec<EntryPlan>,
}

pub struct EntryPlan {
    pub before: Listed,
    /// The entry afterwards, or why it is left as it is.
    pub after: Result<Listed, String>,
    /// A file whose unguarded entry of this name is the one that runs in the working folder.
    pub overridden_by: Option<PathBuf>,
    /// Why the proxy is taken out again.
    pub undone_for: Option<String>,
    /// What keeps a proxy in this entry from starting.
    pub sandbox: Option<String>,
    pub(crate) is_settings_only: bool,
}

/// Why an entry may not have the proxy.
#[derive(Clone)]
pub(crate) struct Veto {
    pub(crate) reason: String,
    /// If it has one already, that goes too.
    pub(crate) undoes: bool,
}

impl Veto {
    pub(crate) fn leaving(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), undoes: false }
    }

    pub(crate) fn undoing(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), undoes: true }
    }
}

impl EntryPlan {
    pub fn outcome(&self) -> &Listed {
        self.after.as_ref().unwrap_or(&self.before)
    }

    pub fn is_change(&self) -> bool {
        *self.outcome() != self.before
    }
}

impl Listed {
    /// The variables that the entry sets, filled in as its client would.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let tables =
            ["env", "environment"].into_iter().filter_map(|key| self.settings[key].as_object());
        tables.flatten().filter_map(|(name, it)| {
            let text = it.as_str().map(filled_in);
            Some((
                name.clone(),
                text.or((it.is_number() || it.is_boolean()).then(|| it.to_string()))?,
            ))
        })
    }

    /// The names of all the variables that are meant for its server: those that it sets, has its
    /// client pass on or load from a file, and that a shell in its command would fill in.
    pub fn variable_names(&self) -> BTreeSet<String> {
        let passed = self.settings["env_vars"].as_array().into_iter().flatten();
        let passed = passed.filter_map(|it| it.as_str().or(it["name"].as_str()));
        let folder = self.folder().or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        let file = self.settings["envFile"].as_str().map(|it| {
            folder.join(filled_in(&it.replace("${workspaceFolder}", &folder.to_string_lossy())))
        });
        let loaded = file.and_then(|it| std::fs::read(it).ok()).unwrap_or_default();
        let loaded = decoded(&loaded);
        let loaded = loaded.lines().filter_map(|line| Some(line.split_once('=')?.0.trim()));
        let scripts = self
            .launch
            .windows(2)
            .filter(|pair| pair[0].starts_with('-') && pair[0].ends_with('c'));
        let is_name = |it: char| it.is_ascii_alphanumeric() || it == '_';
        let used = scripts.flat_map(|pair| pair[1].split('$').skip(1));
        let used = used.filter_map(|it| it.trim_start_matches('{').split(|it| !is_name(it)).next());
        let others = passed.chain(loaded.map(|it| it.trim_start_matches("export "))).chain(used);
        let others = others.filter(|it| {
            it.starts_with(|it: char| !it.is_ascii_digit()) && it.chars().all(is_name)
        });
        let own = self.variables().map(|(name, _)| name).filter(|it| !it.starts_with('-'));
        own.chain(others.map(Into::into)).collect()
    }

    /// Where its client starts it, if the entry says.
    pub fn folder(&self) -> Option<PathBuf> {
        let own = self.settings["cwd"].as_str().map(filled_in);
        own.or(self.project.clone()).map(PathBuf::from).filter(|it| it.is_dir())
    }

    pub fn is_turned_off(&self) -> bool {
        self.settings["disabled"] == true || self.settings["enabled"] == false
    }
}
