//! What `status` reports: each client's servers, and what the proxies have seen.

use std::collections::BTreeSet;
use std::path::PathBuf;

use agentsan_clients::{EntryPlan, File, Guard, Plan, Setup};
use agentsan_evidence::hooks::HookClient;
use agentsan_seedbank::LockFile;
use agentsan_servers::config::Requirements;
use agentsan_servers::{Config, Mode};
use agentsan_state::{Allowance, Entry, PendingChange, PinnedNames, State, Tally};
use serde::Serialize;

use super::heeded::{Effect, Heeded};
use super::hooks::{self, OwnTools};
use super::screen::{file_title, server_title};
use crate::exit::Failure;
use crate::proxy::{Held, Preview};

#[derive(Default, Serialize)]
pub struct Survey {
    version: u32,
    pub servers: Vec<ServerStatus>,
    pub own_tools: Vec<OwnTools>,
    pub policy: TeamPolicy,
    /// What makes `--check` fail.
    pub unmet: Vec<String>,
    /// What weakens the guard.
    pub problems: Vec<String>,
    /// What this survey could not read.
    pub warnings: Vec<String>,
    pub changes: Vec<Change>,
    pub findings: Vec<FlaggedFinding>,
    /// Those that are in force.
    pub allowances: Vec<Allowance>,
    pub voided_allowances: Vec<Voided>,
}

/// What the system file asks of every server and client.
#[derive(Default, PartialEq, Serialize)]
pub struct TeamPolicy {
    pub require: Requirements,
    pub mode: Option<Mode>,
    pub deny_paths: Vec<String>,
    pub deny_hosts: Vec<String>,
}

#[derive(Default, Serialize)]
pub struct ServerStatus {
    pub name: String,
    pub client: Option<String>,
    pub file: PathBuf,
    pub project: Option<String>,
    pub guarded: bool,
    /// Why it is not.
    pub reason: Option<String>,
    pub mode: Option<Mode>,
    pub roots: Vec<String>,
    /// The administrator's: a path must also lie in a folder of each list.
    pub ceilings: Vec<Vec<PathBuf>>,
    /// How many are pinned.
    pub tools: Option<usize>,
    /// `None` if it is not confined.
    pub confinement: Option<Held>,
    #[serde(skip)]
    pub title: String,
    #[serde(skip)]
    pub file_title: String,
}

#[derive(Serialize)]
pub struct Change {
    pub server: String,
    #[serde(flatten)]
    pub change: PendingChange,
    /// False where the system file lets no allowance accept it.
    pub can_be_accepted: bool,
}

/// An allowance that the system file voids, or may void.
#[derive(Serialize)]
pub struct Voided {
    #[serde(flatten)]
    pub allowance: Allowance,
    pub reason: String,
}

#[derive(Serialize)]
pub struct FlaggedFinding {
    #[serde(flatten)]
    pub latest: Entry,
    pub times: usize,
    pub blocked: usize,
    pub allowed: bool,
}

impl Survey {
    pub fn take(
        guard: &Guard,
        (config, system): (&Config, &Config),
        heeded: &Heeded,
        state: &State,
    ) -> Result<Self, Failure> {
        let mut survey = Self { version: 1, ..Self::default() };
        let pinned = state.pins().names();
        let record = state.client_files().record().map_err(Failure::unable)?;
        let setup = Setup::read(&[], record.clone());
        let plans = setup.wrap(guard);
        for (file, plan) in setup.files.iter().zip(&plans).filter(|(file, _)| file.is_shown) {
            survey.servers.extend(
                plan.steps.iter().map(|step| status_of(step, file, config, state, &pinned)),
            );
            let unsound =
                plan.steps.iter().filter_map(|it| Some((&it.before.name, it.undone_for.as_ref()?)));
            survey.problems.extend(unsound.map(|(name, reason)| {
                format!("{name} should not be wrapped, so run `agentsan wrap` again: {reason}")
            }));
        }
        survey.warnings.extend(setup.unreadable.iter().map(ToString::to_string));
        let clients = survey.servers.iter().filter_map(|server| server.client.as_deref());
        survey.own_tools = hooks::survey(&record, (config, system), clients, &mut survey.warnings);
        let every = &system.every_server;
        survey.policy = TeamPolicy {
            require: system.require.clone(),
            mode: every.mode,
            deny_paths: every.policy.deny_paths.clone(),
            deny_hosts: every.policy.deny_hosts.clone(),
        };
        survey.unmet = survey.find_unmet();
        survey.problems.extend(unmatched_tables(&plans, config, state));
        let unreadable = state.unreadable().into_iter().chain(LockFile::of(state).read().err());
        survey.problems.extend(unreadable.map(|it| it.to_string()));
        let stored = state.allowed().all().unwrap_or_default();
        for allowance in stored.iter().cloned() {
            match heeded.effect(&allowance.server).caveat() {
                None => survey.allowances.push(allowance),
                Some(reason) => survey.voided_allowances.push(Voided { allowance, reason }),
            }
        }
        let is_allowed = |server: &str, id: &str| {
            stored.iter().any(|it| it.id == id) && heeded.effect(server) == Effect::Holds
        };
        for PinnedNames { server, mut pending, .. } in pinned {
            pending.retain(|change| !is_allowed(&server, &change.id));
            let can_be_accepted = heeded.effect(&server) != Effect::Void;
            pending.sort_by(|a, b| a.id.cmp(&b.id));
            survey.changes.extend(pending.into_iter().map(|change| Change {
                server: server.clone(),
                change,
                can_be_accepted,
            }));
        }
        let mut unreadable = None;
        let tallies = state.log().tallies(|problem| unreadable = Some(problem.to_string()));
        for Tally { latest, times, blocked } in tallies.map_err(Failure::unable)? {
            let allowed = is_allowed(&latest.server, &latest.finding.id);
            survey.findings.push(FlaggedFinding { latest, times, blocked, allowed });
        }
        survey.warnings.extend(unreadable);
        Ok(survey)
    }

    /// A client's file that can't be read may hold any server, so the warnings so far count.
    fn find_unmet(&self) -> Vec<String> {
        let servers = self
            .servers
            .iter()
            .filter_map(|it| Some(format!("{}: {}", it.title, it.reason.as_ref()?)));
        let clients =
            self.own_tools.iter().filter(|it| self.policy.require.hooks && it.file.is_some());
        let clients = clients.filter_map(|it| {
            Some(format!("{} lacks the required hooks: {}", it.client, it.reason.as_ref()?))
        });
        servers.chain(clients).chain(self.warnings.iter().cloned()).collect()
    }
}

fn status_of(
    step: &EntryPlan,
    file: &File,
    config: &Config,
    state: &State,
    pinned: &[PinnedNames],
) -> ServerStatus {
    let before = &step.before;
    let status = ServerStatus {
        name: before.name.clone(),
        client: file.found.client.map(Into::into),
        file: file.found.path.clone(),
        project: before.project.clone(),
        title: server_title(before),
        file_title: file_title(&file.found),
        ..ServerStatus::default()
    };
    let reason = match (&before.proxy, &step.after) {
        (Some(proxy), _) if proxy.program_is_gone => {
            "can't start: its agentsan has moved; run `agentsan wrap`".to_owned()
        }
        (Some(_), _) if let Some(sandbox) = &step.sandbox => format!("may not start: {sandbox}"),
        (Some(_), _) if let Some(other) = &step.overridden_by => {
            format!("not guarded in this folder: {} overrides it", other.display())
        }
        (Some(_), _) => {
            match Preview::of(before, config).and_then(|it| Ok((it.held(before, state)?, it))) {
                Ok((_, Preview { objection: Some(objection), .. })) => {
                    format!("can't start: {objection}")
                }
                Ok((confinement, Preview { name, identity, mode, roots, policy, .. })) => {
                    let named = pinned.iter().filter(|pin| pin.server == name);
                    let tools =
                        named.max_by_key(|pin| pin.identity == identity).map(|it| it.tools.len());
                    return ServerStatus {
                        guarded: true,
                        mode: Some(mode),
                        roots,
                        ceilings: policy.ceilings,
                        tools,
                        confinement,
                        ..status
                    };
                }
                Err(cause) => format!("can't start: {cause}"),
            }
        }
        (None, Err(reason)) => format!("not guarded: {reason}"),
        (None, Ok(_)) => match file.objection() {
            Some(objection) => format!("not guarded: {objection}; name it to `agentsan wrap`"),
            None => "not guarded: run `agentsan wrap`".to_owned(),
        },
    };
    ServerStatus { reason: Some(reason), ..status }
}

/// A misspelt `[server.NAME]` binds nothing, and its writer believes that it does.
pub fn unmatched_tables(plans: &[Plan], config: &Config, state: &State) -> Vec<String> {
    let mut names: BTreeSet<String> =
        state.pins().names().into_iter().map(|it| it.server).collect();
    let listed = plans.iter().flat_map(|plan| &plan.steps).map(|step| step.before.clone());
    names.extend(listed.map(|it| it.proxy.and_then(|proxy| proxy.name).unwrap_or(it.name)));
    names.extend(HookClient::ALL.map(|client| client.name().to_owned()));
    let unmatched = config.servers.iter().filter(|(name, server)| {
        // These are for a scan, or are matched by what they start.
        let stands_alone = !server.command.is_empty() || server.url.is_some() || name.contains(':');
        !stands_alone && !names.contains(*name)
    });
    let file = config.path.clone().unwrap_or_default();
    unmatched
        .map(|(name, _)| format!("[server.{name}] in {} matches no server", file.display()))
        .collect()
}
