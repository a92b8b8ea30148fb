//! `--confine`, `--profile` and `--keep-env`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub use agentsan_confinement::Habits;
use agentsan_confinement::{
    FirstStart, Grant, Terms, Tier, Unfit, is_plain, project_of, takes_paths,
};
use agentsan_evidence::confinement::{Decided, Need, SOCKET};
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::{Launch, Tool};
use agentsan_proxy::{Confinement, Server, Settings, Url};
use agentsan_sanitizers::LiveContext;
use agentsan_servers::config::profile;
use agentsan_servers::{Config, package};
use agentsan_state::State;
use anyhow::{bail, ensure};

use super::held::{Asked, Held};

pub fn switch_on(
    settings: &mut Settings,
    command: &[String],
    profile: Option<PathBuf>,
    mut kept: Vec<String>,
) -> anyhow::Result<()> {
    let mut launch =
        Launch { command: command.into(), folder: std::env::current_dir()?, ..Launch::default() };
    if let Server::Command { env, .. } = &settings.server {
        launch.env.extend(env.iter().cloned());
    }
    kept.extend(launch.env.keys().cloned());
    let Settings { name, policy, state, log, lock, configs, heeds_allowances, .. } = &*settings;
    let (state, heeds_allowances) = (state.clone(), *heeds_allowances);
    let (mut confinement, _) =
        read(Asked { name, launch, kept, policy, state, profile, heeds_allowances })?;
    confinement.terms.own_places.extend(configs.iter().cloned().chain([log.path().to_owned()]));
    confinement.terms.guarded.push(lock.path().to_owned());
    settings.confinement = Some(confinement);
    Ok(())
}

pub fn preview(asked: Asked) -> anyhow::Result<Held> {
    let is_withheld = |name: &&String| !asked.kept.contains(name) && !is_plain(name);
    let withheld = asked.launch.env.keys().filter(is_withheld).cloned().collect();
    let (tier, (terms, profile)) = (tier()?, read_for_preview(asked)?);
    let grant = Grant::of(&terms);
    if let Some((reason, _)) = grant.refusal() {
        bail!(reason);
    }
    let allowed =
        |is_wanted: fn(&&Need) -> bool| terms.allowed.iter().filter(is_wanted).map(Need::subject);
    let sockets = grant.sockets.iter().map(|it| format!("{SOCKET}{}", it.display()));
    let hosts = grant.hosts.iter().chain(&grant.services).cloned().chain(sockets);
    let programs = grant.programs.iter().cloned().chain(allowed(|it| matches!(it, Need::Run(_))));
    let web_proxy = terms.has_web_proxy().then_some("hosts that it asks your web proxy for");
    Ok(Held {
        tier: tier.name().into(),
        profile,
        works_on_files: terms.decided.as_ref().map(|it| it.works_on_files),
        writes: grant.writes().into_iter().map(Into::into).collect(),
        reads: grant.reads().into_iter().map(Into::into).collect(),
        programs: programs.collect(),
        hosts: hosts.chain(allowed(|it| matches!(it, Need::Connect(_)))).collect(),
        variables: terms.named.iter().cloned().collect(),
        withheld,
        not_held: tier.gaps().into_iter().chain(web_proxy).map(Into::into).collect(),
    })
}

/// An unconfined start, from which a server's grant is decided.
pub struct Watched(FirstStart);

impl Watched {
    pub fn start(proxy: &mut Command) -> anyhow::Result<Self> {
        Ok(Self(FirstStart::watch(proxy)?))
    }

    /// Stores the grant.
    pub fn decide(self, asked: Asked, tools: &[Tool]) -> anyhow::Result<Habits> {
        let store = asked.state.store(asked.name, &package_of(&asked.launch));
        let (mut terms, _) = read_for_preview(Asked { profile: None, ..asked })?;
        terms.decided = None;
        let habits = self.0.conclude(&terms, tools);
        store.decide(habits.decided.clone())?;
        Ok(habits)
    }
}

/// For a server that is confined already, and so must not be started unconfined.
pub fn decide_by_tools(asked: Asked, tools: &[Tool]) -> anyhow::Result<Decided> {
    let decided = Decided { works_on_files: tools.iter().any(takes_paths), ..Decided::default() };
    asked.state.store(asked.name, &package_of(&asked.launch)).decide(decided.clone())?;
    Ok(decided)
}

pub fn require_machine() -> anyhow::Result<()> {
    tier().map(drop)
}

pub fn tier() -> anyhow::Result<Tier> {
    static TIER: OnceLock<Result<Tier, Unfit>> = OnceLock::new();
    Ok(TIER.get_or_init(Tier::of_machine).clone()?)
}

fn package_of(launch: &Launch) -> String {
    package::lasting_name(&launch.command, &launch.folder)
}

fn read_for_preview(asked: Asked) -> anyhow::Result<(Terms, Option<PathBuf>)> {
    let stored = asked.heeds_allowances.then(|| asked.state.allowed().all().ok()).flatten();
    let allowed = Confinement::granted_by(stored.unwrap_or_default(), asked.name);
    let (confinement, profile) = read(asked)?;
    Ok((Terms { is_preview: true, allowed, ..confinement.terms }, profile))
}

/// Also gives the profile's file, if there is one.
fn read(asked: Asked) -> anyhow::Result<(Confinement, Option<PathBuf>)> {
    let Asked { name, mut launch, kept, policy, state, profile, .. } = asked;
    let program = launch
        .command
        .first()
        .and_then(|it| Path::new(it).file_name()?.to_str())
        .unwrap_or_default();
    ensure!(
        !PRODUCTS.launch_elsewhere.has(program),
        "`{program}` starts the server in a container or on another machine, where --confine does not reach"
    );
    for (name, value) in std::env::vars_os() {
        launch.env.entry(name.to_string_lossy().into()).or_insert(value.to_string_lossy().into());
    }
    let package = package_of(&launch);
    let store = state.store(name, &package);
    let decided = store.decided()?;
    let mut context = LiveContext::new(policy)?;
    context.set_command(&launch.command);
    let has_project =
        decided.as_ref().is_some_and(|it| it.works_on_files) && context.root_names().is_empty();
    // As the client's root would be, so that an administrator's roots bound it.
    let project = has_project.then(|| project_of(&launch)).flatten();
    context.set_client_roots(&Vec::from_iter(project.and_then(|it| Url::from_file_path(it).ok())));
    launch.roots = context.root_names().into_iter().map(Into::into).collect();

    let saved =
        || [name, &package].map(|key| state.profile(key)).into_iter().find(|it| it.exists());
    let file = profile.or_else(saved);
    let config_folders = [Config::user_path(), Some(Config::system_path())].into_iter().flatten();
    let config_folders = config_folders.filter_map(|it| it.parent().map(Path::to_owned));
    // Other proxies use the usual folders, also when this one has `--state`.
    let usual = [State::of_user().map(|it| it.folder().to_owned()), State::cache_of_user()];
    let terms = Terms {
        profile: file.as_deref().map(profile::read).transpose()?.unwrap_or_default(),
        allow_hosts: policy.allow_hosts.clone(),
        own_places: config_folders
            .chain([state.folder().to_owned()])
            .chain(usual.into_iter().flatten())
            .collect(),
        guarded: Vec::from_iter(file.clone()),
        store: store.folder().to_owned(),
        named: kept.into_iter().collect(),
        launch,
        decided,
        ..Terms::default()
    };
    Ok((Confinement { terms, store }, file))
}
