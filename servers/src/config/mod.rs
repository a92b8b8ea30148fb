//! `agentsan.toml`: optional launch details and decisions for each server.

mod document;
mod launch;
mod layers;
mod matching;
mod mistake;
mod paths;
pub mod profile;
mod rules;
mod settings;
mod written;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

pub use agentsan_evidence::Mode;
use agentsan_evidence::input::WORKSPACE;
use agentsan_evidence::policy::Audit;
use etcetera::BaseStrategy;
use serde_spanned::Spanned;

pub use document::Error;
use document::{read_with, versioned};
pub use launch::is_header_name;
pub use layers::InForce;
pub use matching::Live;
use mistake::{Mistake, require};
pub use rules::is_finding_id;
pub use settings::{Config, OAuth, Requirements, Server};

pub const FILE_NAME: &str = "agentsan.toml";
const VERSION: i64 = 1;

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    User,
    Administrator,
}

impl Config {
    /// In `$XDG_CONFIG_HOME/agentsan`, by default under `~/.config`; `%APPDATA%` on Windows.
    pub fn user_path() -> Option<PathBuf> {
        Some(etcetera::choose_base_strategy().ok()?.config_dir().join("agentsan").join(FILE_NAME))
    }

    /// Reads `given`, or else the user's file. Never the working folder's, which may be a
    /// stranger's repository. `rules` are the names that a suppression may use.
    pub fn for_proxy(given: Option<&Path>, rules: &[&str]) -> Result<Self, Error> {
        if let Some(path) = given {
            return Self::read(path, rules);
        }
        Self::user_path()
            .map_or(Ok(Self::default()), |path| Self::or_none(Self::read(&path, rules)))
    }

    pub fn system_path() -> PathBuf {
        let folder = match std::env::consts::OS {
            "macos" => "/Library/Application Support/agentsan",
            "windows" => r"C:\ProgramData\agentsan",
            _ => "/etc/agentsan",
        };
        Path::new(folder).join(FILE_NAME)
    }

    /// What an administrator set for every user. No flag or variable moves it.
    pub fn of_system(rules: &[&str]) -> Result<Self, Error> {
        let parse = |text: &str, path| Self::parse(text, path, rules, Owner::Administrator);
        Self::or_none(read_with(&Self::system_path(), parse))
    }

    pub fn server(&self, name: &str) -> &Server {
        self.servers.get(name).unwrap_or(&self.every_server)
    }

    fn or_none(read: Result<Self, Error>) -> Result<Self, Error> {
        match read {
            Err(Error::Unreadable { cause, .. })
                if matches!(
                    cause.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
                ) =>
            {
                Ok(Self::default())
            }
            outcome => outcome,
        }
    }

    /// Reads `given`, or else the working folder's file, or else the user's.
    pub fn for_scan(given: Option<&Path>, rules: &[&str]) -> Result<Self, Error> {
        Self::for_proxy(given.or(Some(Path::new(FILE_NAME)).filter(|path| path.exists())), rules)
    }

    pub fn read(path: &Path, rules: &[&str]) -> Result<Self, Error> {
        read_with(path, |text, absolute| Self::parse(text, absolute, rules, Owner::User))
    }

    fn parse(text: &str, path: PathBuf, rules: &[&str], owner: Owner) -> Result<Self, Mistake> {
        let document = versioned(text, VERSION)?;
        let limits = document.get("limits").and_then(|limits| limits.as_table_like());
        for (name, limit) in limits.iter().flat_map(|limits| limits.iter()) {
            if limit.as_integer() == Some(0) {
                return Err(Mistake::within(limit.span(), format!("`{name}` must be above 0")));
            }
        }
        let file: written::File = toml_edit::de::from_document(document)
            .map_err(|cause| Mistake::within(cause.span(), cause.message()))?;
        let folder = path.parent().unwrap_or(&path);
        let mut servers = BTreeMap::new();
        for (name, server) in file.server {
            let is_every = name.as_ref() == "*";
            let plain = !name.as_ref().trim().is_empty() && !name.as_ref().contains('*');
            let problem = "a server is named in full, or as \"*\": no patterns, no empty name";
            require(plain || is_every, &name, problem)?;
            // A header or a variable for one service must not go to all the others.
            let starts_one = server.command.is_some()
                || server.url.is_some()
                || !server.headers.is_empty()
                || server.oauth.client_id.is_some()
                || server.oauth.client_secret.is_some()
                || !server.env.is_empty();
            let problem = "`command`, `url`, `env`, `headers` and `client_id` belong to one server, not to \"*\"";
            require(!is_every || !starts_one, &name, problem)?;
            for root in server.roots.iter().filter(|_| owner == Owner::Administrator) {
                let problem = "`{workspace}` is a scan's folder, so it would bind no live server";
                require(!root.as_ref().starts_with(WORKSPACE), root, problem)?;
                let problem =
                    "`{project}` is whatever folder a user starts in, so it would bind nobody";
                require(
                    !root.as_ref().starts_with(agentsan_evidence::input::PROJECT),
                    root,
                    problem,
                )?;
            }
            let policy = rules::policy(&server, folder, rules)?;
            servers.insert(name.into_inner(), launch::server(server, folder, policy)?);
        }
        let mut every_server = servers.remove("*").unwrap_or_default();
        every_server.mode = every_server.mode.or(file.mode);
        servers.values_mut().for_each(|server| server.add(&every_server));
        let written::Audit { calls, otlp } = file.audit;
        otlp.iter().try_for_each(|address| launch::require_web(address, "otlp"))?;
        let audit = Audit { calls, otlp: Vec::from_iter(otlp.map(Spanned::into_inner)) };
        let (limits, expect) = (file.limits, file.expect);
        let require =
            file.require.map(|it| requirements(it, owner)).transpose()?.unwrap_or_default();
        Ok(Self { path: Some(path), limits, expect, audit, require, servers, every_server })
    }
}

fn requirements(table: Spanned<written::Require>, owner: Owner) -> Result<Requirements, Mistake> {
    if owner != Owner::Administrator {
        let problem = format!("[require] belongs in {}", Config::system_path().display());
        return Err(Mistake::within(Some(table.span()), problem));
    }
    let written::Require { confinement, hooks, servers } = table.into_inner();
    for server in servers.iter().flatten() {
        let problem =
            "write a URL, or a package as `npm:NAME`, `pypi:NAME`, `oci:NAME` or `file:PATH`";
        let kind = server
            .as_ref()
            .split_once(':')
            .filter(|(_, name)| !name.is_empty() && !name.contains('*'));
        let is_known = |(kind, _)| ["http", "https", "npm", "pypi", "oci", "file"].contains(&kind);
        require(kind.is_some_and(is_known), server, problem)?;
    }
    let servers = servers.map(|all| all.into_iter().map(Spanned::into_inner).collect());
    Ok(Requirements { confinement, hooks, servers })
}
