//! A server's modes: the settings that choose its transport, its tools or its back end.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::launch::Launch;
use crate::words::of_name;

/// What is added to a server's usual start. Spelled as in a shell: `PORT=80 --transport http`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerMode {
    pub env: BTreeMap<String, String>,
    pub arguments: Vec<String>,
}

impl ServerMode {
    /// `name` is a variable or a flag. An empty one stands for a subcommand.
    pub fn of(name: &str, value: &str) -> Self {
        let words = [name, value].into_iter().filter(|it| !it.is_empty()).map(String::from);
        match name.is_empty() || name.starts_with('-') {
            true => Self { arguments: words.collect(), ..Self::default() },
            false => Self { env: [(name.into(), value.into())].into(), ..Self::default() },
        }
    }

    pub fn named(name: &str) -> Self {
        let mut words = shlex::Shlex::new(name).peekable();
        let variables =
            std::iter::from_fn(|| words.next_if(|it| it.contains('=') && !it.starts_with('-')));
        let env = variables.filter_map(|it| it.split_once('=').map(|(k, v)| (k.into(), v.into())));
        Self { env: env.collect(), arguments: words.collect() }
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.env.extend(other.env.clone());
        self.arguments.extend(other.arguments.iter().cloned());
        self
    }

    pub fn apply_to(&self, launch: &mut Launch) {
        launch.env.extend(self.env.clone());
        // One subcommand takes another's place.
        if self.arguments.first().is_some_and(|it| !it.starts_with('-')) {
            let is_value =
                launch.settings().any(|(name, it)| name.starts_with('-') && it == "stdio");
            launch.command.retain(|word| is_value || word != "stdio");
        }
        launch.command.extend(self.arguments.iter().cloned());
    }
}

impl fmt::Display for ServerMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |word: &String| shlex::try_quote(word).map_or(word.clone(), Into::into);
        let variables = self.env.iter().map(|(name, value)| format!("{name}={}", quoted(value)));
        f.pad(&Vec::from_iter(variables.chain(self.arguments.iter().map(quoted))).join(" "))
    }
}

impl Launch {
    /// The settings that promise that nothing is changed.
    pub fn read_only_settings(&self) -> impl Iterator<Item = (&str, &str)> {
        // What follows a switch may be the server's folder.
        let is_switch = |name: &str, value: &str| {
            name.starts_with('-') && value.contains(['/', '{']) && is_read_only(name, "")
        };
        let settings = self.settings();
        let settings =
            settings.map(move |(name, it)| (name, if is_switch(name, it) { "" } else { it }));
        settings.filter(|(name, value)| is_read_only(name, value))
    }
}

/// Whether this variable or flag, with this value, promises that nothing is changed.
pub fn is_read_only(name: &str, value: &str) -> bool {
    let says = |text: &str| {
        let words = of_name(text);
        words.concat().contains("readonly") && !words.iter().any(|it| it == "no" || it == "disable")
    };
    let is_on = ["", "1", "true", "yes", "on"].contains(&&*value.to_lowercase());
    says(name) && is_on || of_name(value).concat() == "readonly"
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SeenMode {
    /// A [`ServerMode`]; only a variable or a flag if no value is known; empty for the usual start.
    pub name: String,
    pub state: ModeState,
    /// `stdio`, `streamable-http` or `sse`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub transports: Vec<String>,
    /// Why it got no further.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    pub server: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ModeState {
    #[default]
    NotTried,
    DidNotStart,
    /// Its ports and its list of tools were checked.
    Started,
    Fuzzed,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mode_is_read_back_from_its_name() {
        let mode = ServerMode::of("", "serve").and(&ServerMode::of("--tools", "a b"));
        let mode = mode.and(&ServerMode::of("URL", "x?y=z"));
        assert_eq!(ServerMode::named(&mode.to_string()), mode);
    }

    #[test]
    fn a_read_only_setting_promises_only_while_it_is_on() {
        let promising = [("DB_READ_ONLY", "True"), ("--readonly", ""), ("--access", "read-only")];
        assert!(promising.iter().all(|(name, value)| is_read_only(name, value)));
        let others = [("READ_ONLY", "false"), ("--no-readonly", ""), ("READONLY_USER", "guest")];
        assert!(!others.iter().any(|(name, value)| is_read_only(name, value)));
    }
}
