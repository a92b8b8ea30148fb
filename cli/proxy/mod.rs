//! `agentsan proxy`.

#[cfg_attr(not(target_os = "linux"), path = "confinement/unavailable.rs")]
pub mod confinement;
mod flags;
mod held;
mod identity;
mod naming;
mod preview;
mod remote;
mod seeding;

use std::path::Path;
use std::process::ExitCode;

use agentsan_evidence::input::WORKSPACE;
use agentsan_proxy::{Floating, Identified, Listen, Server, Settings};
use agentsan_seedbank::LockFile;
use agentsan_servers::config::Live;
use agentsan_servers::work_tree::project_of;
use agentsan_servers::{Config, package, running};
use agentsan_state::{Log, State};
use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};

pub use held::{Asked, Held};
pub use preview::{Account, Preview};

use crate::exit::Failure;
pub use flags::{Proxy, read_configs};
use remote::holds_a_secret;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Relay a server's traffic, and stop dangerous calls
    Proxy(Box<Proxy>),
    #[cfg(unix)]
    #[command(name = agentsan_proxy::keeper::SUBCOMMAND, hide = true)]
    Keep {
        parent: u32,
        #[arg(last = true, required = true)]
        command: Vec<std::ffi::OsString>,
    },
}

impl Command {
    pub fn run(self, config: Option<&Path>) -> Result<ExitCode, Failure> {
        let code = match self {
            Self::Proxy(proxy) => {
                let settings = proxy.settings(config).map_err(Failure::usage)?;
                agentsan_proxy::run(settings).map_err(|error| match error {
                    agentsan_proxy::Error::Policy(_) | agentsan_proxy::Error::Audit(_) => {
                        Failure::usage(error)
                    }
                    _ => Failure::unable(error),
                })?
            }
            #[cfg(unix)]
            Self::Keep { parent, command } => {
                agentsan_proxy::keeper::keep(parent, &command[0], &command[1..])
                    .map_err(Failure::unable)?
            }
        };
        Ok(code.into())
    }
}

impl Proxy {
    fn words(&self) -> Vec<String> {
        self.command.iter().map(|it| it.to_string_lossy().into()).collect()
    }

    fn settings(self, given_config: Option<&Path>) -> anyhow::Result<Settings> {
        let (config, system) = read_configs(given_config)?;
        let variables = remote::Variables::default();
        let (words, url) = (self.words(), self.remote.url(&variables)?);
        let name = self.name.unwrap_or_else(|| naming::name(&config, &self.command, url.as_ref()));
        let configured = config.server(&name).clone();
        let for_twin = self.fuzz.then(|| configured.clone());
        let mut roots = Vec::new();
        for root in self.roots {
            ensure!(root.is_dir(), "--root {} is not a folder", root.display());
            roots.push(std::path::absolute(root)?);
        }
        let folder = std::env::current_dir().unwrap_or_default();
        let live = Live { name: &name, command: &words, folder: &folder, url: url.as_ref() };
        if let Some(objection) = system.objection_to(live, self.confine) {
            bail!("{name} may not start: {objection}");
        }
        let in_force = config.in_force(&system, live, self.mode, &roots);
        let identity = identity::of(&words, url.as_ref());
        let names_a_variable = self.remote.names_a_variable();
        let server = match url {
            Some(url) => {
                let mut server = self.remote.server(url, &configured, &variables)?;
                // Without a token of its own, a listener would lend the sign-in to any caller.
                server
                    .oauth
                    .take_if(|_| self.listen.is_some() && self.listen_token_from_env.is_none());
                Server::Url(server.into())
            }
            None => {
                let mut words = self.command.into_iter();
                let env = configured.env.into_iter().filter(|(_, text)| !text.contains(WORKSPACE));
                let program = words.next().context("no command was given")?;
                Server::Command { program, arguments: words.collect(), env: env.collect() }
            }
        };
        let state = State::given_or_of_user(self.state)?;
        let token =
            self.listen_token_from_env.as_deref().map(|it| variables.get(it)).transpose()?;
        let token = token.map(|token| token.trim().to_owned());
        ensure!(token.as_deref() != Some(""), "the variable of --listen-token-from-env is empty");
        ensure!(
            self.listen.is_none()
                || token.is_some()
                || !names_a_variable && !has_credential(&server, &name, &state),
            "--listen would lend this server's credential to any caller; give the proxy a token \
             of its own with --listen-token-from-env VARIABLE"
        );
        let log = self.log.map(Log::at);
        log.as_ref().map(Log::create).transpose()?;
        if let Some(lock) = &self.lock {
            let is_there = lock.exists() || self.fuzz;
            ensure!(is_there, "there is no lock file {}; `scan --lock` writes one", lock.display());
        }
        let lock = self.lock.map(LockFile::at);
        lock.as_ref().map(LockFile::read).transpose()?;
        let configs = [config.path, Config::user_path(), Some(Config::system_path())];
        let mut settings = Settings {
            confinement: None,
            name,
            identity,
            server,
            listen: self.listen.map(|address| Listen { address, token }),
            mode: in_force.mode,
            heeds_allowances: in_force.heeds_allowances,
            audit: in_force.audit,
            configs: configs.into_iter().flatten().collect(),
            policy: in_force.policy,
            limits: in_force.limits,
            log: log.unwrap_or_else(|| state.log()),
            lock: lock.unwrap_or_else(|| LockFile::of(&state)),
            package: (!words.is_empty()).then(|| {
                let (known, words, folder) =
                    (package::without_digest(&words, &folder), words.clone(), folder.clone());
                Identified::new(known, move || package::identify(&words, &folder))
            }),
            floating: package::floating(&words).map(|package| {
                let (wanted, words, folder) = (package.clone(), words.clone(), folder.clone());
                let version = Box::new(move || running::version(&wanted, &words, &folder));
                Floating { package, version }
            }),
            project: project_of(&folder).unwrap_or(&folder).to_owned(),
            learning: None,
            state,
        };
        if self.confine {
            confinement::switch_on(&mut settings, &words, self.profile, self.keep_env)?;
        }
        if self.learn || self.fuzz {
            seeding::switch_on(&mut settings, words, for_twin)?;
        }
        Ok(settings)
    }
}

fn has_credential(server: &Server, name: &str, state: &State) -> bool {
    match server {
        Server::Command { arguments, env, .. } => {
            let arguments = Vec::from_iter(arguments.iter().map(|word| word.to_string_lossy()));
            holds_a_secret(json!([arguments, Value::from_iter(env.iter().cloned())]))
        }
        Server::Url(server) => {
            remote::has_credential(server) || server.token_file(name, state).exists()
        }
    }
}
