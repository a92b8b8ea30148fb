//! What a proxy's command line would put in force, without starting it.

use std::path::PathBuf;

use agentsan_clients::{Listed, filled_in};
use agentsan_evidence::{Launch, Limits, Policy};
use agentsan_proxy::RemoteServer;
use agentsan_sanitizers::LiveContext;
use agentsan_servers::config::Live;
use agentsan_servers::{Config, Mode};
use agentsan_state::State;
use anyhow::{Context, anyhow};
use clap::Parser;

use super::flags::{Proxy, read_configs};
use super::held::{Asked, Held};
use super::remote::{Variables, has_credential};
use super::{confinement, identity, naming};

pub struct Preview {
    pub name: String,
    pub identity: String,
    pub mode: Mode,
    pub roots: Vec<String>,
    pub heeds_allowances: bool,
    pub policy: Policy,
    /// Why the system file does not let it start.
    pub objection: Option<String>,
    proxy: Proxy,
    variables: Variables,
    config: Config,
}

/// A remote server, and where its sign-in is kept.
pub struct Account {
    pub server: RemoteServer,
    pub state: State,
    pub limits: Limits,
}

#[derive(Parser)]
struct Line {
    #[arg(long)]
    config: Option<PathBuf>,
    #[command(flatten)]
    proxy: Proxy,
}

impl Preview {
    /// `usual` is the config of a proxy that names none.
    pub fn of(entry: &Listed, usual: &Config) -> anyhow::Result<Self> {
        let words = Vec::from_iter(entry.launch.iter().map(|word| filled_in(word)));
        Self::started_in(entry.folder(), &words, Variables(entry.variables().collect()), usual)
    }

    pub fn of_words(
        words: &[String],
        variables: Variables,
        usual: &Config,
    ) -> anyhow::Result<Self> {
        Self::started_in(None, words, variables, usual)
    }

    fn started_in(
        folder: Option<PathBuf>,
        words: &[String],
        variables: Variables,
        usual: &Config,
    ) -> anyhow::Result<Self> {
        let start = words.iter().position(|word| word == "proxy").unwrap_or(0);
        // The global flag may also stand before the subcommand.
        let early = words[..start].iter().skip_while(|word| !word.starts_with("--config"));
        let line =
            Line::try_parse_from(words.iter().take(1).chain(early).chain(&words[start + 1..]));
        let Line { config, proxy } = line.map_err(|cause| anyhow!("{}", cause.kind()))?;
        let (config, system) = match config {
            Some(path) => read_configs(Some(&path))
                .map_err(|_| anyhow!("see `agentsan --config {} status`", path.display()))?,
            None => (usual.clone(), Config::of_system(&agentsan_analysis::suppressible_rules())?),
        };
        // The client may have a variable to fill in first.
        let url = proxy.remote.url(&variables).ok().flatten();
        let name = proxy
            .name
            .clone()
            .unwrap_or_else(|| naming::name(&config, &proxy.command, url.as_ref()));
        let folder = folder.or_else(|| std::env::current_dir().ok()).unwrap_or_default();
        let live =
            Live { name: &name, command: &proxy.words(), folder: &folder, url: url.as_ref() };
        let in_force = config.in_force(&system, live, proxy.mode, &proxy.roots);
        let objection = system.objection_to(live, proxy.confine);
        let mut context = LiveContext::new(&in_force.policy)?;
        context.set_command(&proxy.command);
        let (identity, roots) = (identity::of(&proxy.words(), url.as_ref()), context.root_names());
        Ok(Self {
            name,
            identity,
            mode: in_force.mode,
            roots,
            heeds_allowances: in_force.heeds_allowances,
            policy: in_force.policy,
            objection,
            proxy,
            variables,
            config,
        })
    }

    /// `None` for a proxy that does not confine. `usual` is the state of one that names none.
    pub fn held(&self, entry: &Listed, usual: &State) -> anyhow::Result<Option<Held>> {
        if !self.proxy.confine {
            return Ok(None);
        }
        confinement::preview(self.asked(entry, usual)?).map(Some)
    }

    /// What `--confine` is, or would be, asked for this entry.
    pub fn asked(&self, entry: &Listed, usual: &State) -> anyhow::Result<Asked<'_>> {
        let folder = entry.folder().map_or_else(std::env::current_dir, Ok)?;
        let configured = &self.config.server(&self.name).env;
        let env = entry.variables().chain(configured.clone()).collect();
        Ok(Asked {
            name: &self.name,
            launch: Launch { command: self.proxy.words(), folder, env, ..Launch::default() },
            kept: self.proxy.keep_env.iter().chain(configured.keys()).cloned().collect(),
            policy: &self.policy,
            state: self.proxy.state.clone().map_or_else(|| usual.clone(), State::at),
            profile: self.proxy.profile.clone(),
            heeds_allowances: self.heeds_allowances,
        })
    }

    /// `usual` is the state of a proxy that names none.
    pub fn account(self, usual: &State) -> anyhow::Result<Account> {
        let url = self.proxy.remote.url(&self.variables)?.context("it is no remote server")?;
        let server =
            self.proxy.remote.server(url, self.config.server(&self.name), &self.variables)?;
        let state = self.proxy.state.map_or_else(|| usual.clone(), State::at);
        Ok(Account { server, state, limits: self.config.limits })
    }
}

impl Account {
    pub fn lacks_credential(&self) -> bool {
        self.server
            .oauth
            .as_ref()
            .is_some_and(|client| client.id.is_some() || !has_credential(&self.server))
    }
}
