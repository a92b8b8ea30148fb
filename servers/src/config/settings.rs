//! What a config says, once it is checked.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agentsan_evidence::policy::Audit;
use agentsan_evidence::{Expectations, Limits, Mode, Policy};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    /// `None` when there was no file to read.
    pub path: Option<PathBuf>,
    pub limits: Limits,
    /// For `run` and `analyze`, which check its patterns.
    pub expect: Expectations,
    pub audit: Audit,
    /// Only in the system file.
    pub require: Requirements,
    /// Each already has what `every_server` says.
    pub servers: BTreeMap<String, Server>,
    /// `[server."*"]`, and the top-level `mode`.
    pub every_server: Server,
}

/// `[require]`: what an administrator asks of every user.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Requirements {
    /// Of every local server.
    pub confinement: bool,
    pub hooks: bool,
    /// The packages and URLs that may run. `None` permits all.
    pub servers: Option<Vec<String>>,
}

impl Requirements {
    /// Whether a server that has no proxy breaks them.
    pub fn need_proxy(&self) -> bool {
        self.confinement || self.servers.is_some()
    }
}

/// One `[server.NAME]`. Its paths are absolute, but for those that start with `{workspace}`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Server {
    /// The config file's folder: where `command` and `setup` run, so that their paths hold.
    pub folder: PathBuf,
    /// Empty when not given.
    pub command: Vec<String>,
    pub url: Option<String>,
    pub env: BTreeMap<String, String>,
    pub headers: BTreeMap<String, String>,
    pub oauth: OAuth,
    pub mode: Option<Mode>,
    pub mounts: Vec<PathBuf>,
    /// Shell command lines that the sandbox runs before the server starts.
    pub setup: Vec<String>,
    /// Samples for the fuzzer, by argument name.
    pub values: BTreeMap<String, Vec<Value>>,
    pub stand_ins: Vec<String>,
    /// Holds `roots` too.
    pub policy: Policy,
}

/// `[server.NAME.oauth]`: who the proxy is to a remote server's sign-in.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub scopes: Vec<String>,
    pub redirect_uri: Option<String>,
}
