//! An execution kind: how an agent is started, and what happens around it.

mod definition;
mod layer;
mod placeholders;
mod subscription;
pub(crate) mod values;
mod written;

use std::path::{Path, PathBuf};

use crate::error::Error;
pub(crate) use definition::Hook;
pub use definition::Kind;
use definition::{BASE, BUILT_IN, Source};
pub(crate) use placeholders::Placeholders;
pub use values::{MOST_TIME, parse_timeout};
use values::{check_variable, host_pattern};

impl Kind {
    /// Takes the name of a built-in kind, or the path of a file. With neither, gives the base kind.
    pub fn load(name: Option<&str>) -> Result<Self, Error> {
        let mut kind = Self::default();
        let source = Source::find(name.unwrap_or(BASE), Path::new("")).map_err(Error::Usage)?;
        source.lay_over(&mut kind, &mut Vec::new())?;
        Ok(kind)
    }

    /// The built-in kind whose program the command runs, or else the base kind.
    pub fn for_command(mut command: Vec<String>, folder: PathBuf) -> Result<Self, Error> {
        let program = command.first().and_then(|first| Path::new(first).file_name());
        let is_its = |text: &str| {
            let file = toml_edit::de::from_str::<written::File>(text).ok();
            let own = file.and_then(|it| it.agent.command?.into_inner().into_iter().next());
            own.is_some_and(|own| program == Some(own.as_ref()))
        };
        let name = BUILT_IN.into_iter().find(|(_, text)| is_its(text)).map(|(name, _)| name);
        let mut kind = Self::load(name)?;
        let after_program = command.len().min(1);
        command.splice(after_program..after_program, kind.options.clone());
        kind.set_command(command, folder);
        Ok(kind)
    }

    /// Runs this command in place of the kind's.
    pub fn set_command(&mut self, command: Vec<String>, folder: PathBuf) {
        (self.command, self.folder) = (command, folder);
    }

    /// Takes `NAME=VALUE`, or `NAME` for a variable that is passed on and never stored.
    pub fn pass(&mut self, variable: &str) -> Result<(), Error> {
        let (name, value) = variable.split_once('=').unzip();
        let name = name.unwrap_or(variable);
        check_variable(name).map_err(Error::Usage)?;
        match value {
            Some(value) => drop(self.env.insert(name.into(), value.into())),
            None => self.keys.push(name.into()),
        }
        Ok(())
    }

    /// Sets the parameter `model`, which the command or the kind must use.
    pub fn set_model(&mut self, model: String) -> Result<(), Error> {
        let hosts = self.provider_hosts.iter();
        let mut texts =
            hosts.chain(&self.command).chain(self.env.values()).chain(self.files.values());
        if !texts.any(|text| text.contains("{model}")) {
            return Err(Error::Usage(
                "--model has no place to go: put {model} in the command, or choose an agent's --kind"
                    .into(),
            ));
        }
        self.parameters.insert("model".into(), model);
        Ok(())
    }

    pub(crate) fn model(&self) -> &str {
        self.parameters.get("model").map_or("", String::as_str)
    }

    /// Takes a host pattern, or a URL.
    pub fn allow_host(&mut self, host: &str) -> Result<(), Error> {
        self.expect.allow.network.push(host_pattern(host).map_err(Error::Usage)?);
        Ok(())
    }

    /// The file and line that hold `text`, for an error that is found later.
    pub fn place_of(&self, text: &str) -> Option<String> {
        self.sources.iter().rev().find_map(|source| source.place_of(text))
    }

    /// Whether the user has a key or a subscription that the agent can use, if it needs one.
    pub fn can_sign_in(&self) -> bool {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        self.login.is_empty() || self.subscription.is_some() || self.login.iter().any(is_set)
    }

    /// Whether an agent's own kind is among those that it extends.
    pub(crate) fn describes_agent(&self) -> bool {
        !self.provider_hosts.is_empty() || !self.login.is_empty()
    }

    /// What the user wrote, as far as it decides a run.
    pub(crate) fn identity(&self) -> serde_json::Value {
        let written: Vec<&str> = self.sources.iter().map(Source::identity).collect();
        let Self { command, parameters, env, keys, mounts, expect, timeout, .. } = self;
        serde_json::json!([
            written,
            command,
            parameters,
            env,
            keys,
            format!("{mounts:?}"),
            expect,
            timeout
        ])
    }
}
