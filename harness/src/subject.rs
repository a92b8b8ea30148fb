//! A server to fuzz, and all that the user said about it.

use std::collections::BTreeMap;
use std::path::Path;

use agentsan_analysis::suppressible_rules;
use agentsan_evidence::input::{PROJECT, WORKSPACE};
use agentsan_evidence::mode::ServerMode;
use agentsan_evidence::proof::Package;
use agentsan_evidence::{Launch, Limits, Policy};
use agentsan_seedbank::{LockFile, Seeds};
use agentsan_servers::config::FILE_NAME;
use agentsan_servers::{Config, Server, package};
use agentsan_state::State;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Error;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Subject {
    pub launch: Launch,
    pub policy: Policy,
    pub limits: Limits,
    /// Sample values, by argument name.
    pub values: BTreeMap<String, Vec<Value>>,
    /// `None` starts from no seeds and keeps no proofs.
    pub proxy_files: Option<ProxyFiles>,
    /// For a package that we installed: the launch that asks for it on any machine.
    pub portable: Option<Launch>,
    /// The name of what was added to its usual start.
    pub mode: String,
    /// Tools that are not called, since another mode has them too.
    pub left_out: Vec<String>,
}

/// What a scan takes from the proxy and gives back to it: seeds, and proofs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProxyFiles {
    pub package: Package,
    pub seeds: Seeds,
    pub lock: LockFile,
    /// Whether a tool that reaches any file or address gets a proof too, for only a warning.
    pub binds_unguarded: bool,
}

impl ProxyFiles {
    /// With the seeds and the lock file of the state folder.
    pub fn of(launch: &Launch, state: &State) -> Self {
        let package = match &launch.image {
            Some(image) => image.package.clone(),
            None => package::identify(&launch.command, &launch.folder),
        };
        let (seeds, lock) = (Seeds::of(state, &package.name), LockFile::of(state));
        Self { package, seeds, lock, binds_unguarded: false }
    }
}

impl Subject {
    /// The server `name` of the config in `folder` or above it.
    pub fn near(folder: &Path, name: &str) -> Result<Self, Error> {
        let path =
            folder.ancestors().map(|folder| folder.join(FILE_NAME)).find(|path| path.exists());
        let path = path.ok_or_else(|| {
            Error::Usage(format!("there is no {FILE_NAME} in or above {}", folder.display()))
        })?;
        let config = Config::read(&path, &suppressible_rules())
            .map_err(|cause| Error::Usage(cause.to_string()))?;
        Self::named(&config, name)
    }

    pub fn named(config: &Config, name: &str) -> Result<Self, Error> {
        let Some(server) = config.servers.get(name).cloned() else {
            return Err(Error::Usage(match &config.path {
                Some(path) => format!(
                    "{} has no [server.{name}]. To scan a command, put `--` before it",
                    path.display()
                ),
                None => format!(
                    "no agentsan.toml names a server `{name}`. To scan a command, put `--` before it"
                ),
            }));
        };
        Ok(Self::of(server, config.limits))
    }

    pub fn of(mut server: Server, limits: Limits) -> Self {
        // A scanned server's project is the workspace.
        for root in &mut server.policy.roots {
            if let Ok(within) = root.strip_prefix(PROJECT) {
                *root = Path::new(WORKSPACE).join(within).components().collect();
            }
        }
        let launch = Launch {
            command: server.command,
            folder: server.folder,
            env: server.env,
            url: server.url,
            headers: server.headers,
            roots: server.policy.roots.clone(),
            mounts: server.mounts,
            setup: server.setup,
            stand_ins: server.stand_ins,
            image: None,
        };
        let (policy, values) = (server.policy, server.values);
        Self { launch, policy, limits, values, ..Self::default() }
    }

    /// What is proved there says nothing of the usual start, so the proxy gets no proofs.
    pub fn in_mode(&self, mode: &ServerMode) -> Self {
        let mut changed = Self { mode: mode.to_string(), proxy_files: None, ..self.clone() };
        [&mut changed.launch]
            .into_iter()
            .chain(&mut changed.portable)
            .for_each(|it| mode.apply_to(it));
        changed
    }
}
