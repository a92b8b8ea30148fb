//! Puts a server's settings together: `[server."*"]`, its own table, flags and the system file.

use std::path::{Path, PathBuf};

use agentsan_evidence::input::{PROJECT, WORKSPACE};
use agentsan_evidence::policy::Audit;
use agentsan_evidence::{Limits, Mode, Policy};

use super::matching::{Fit, Live};
use super::settings::{Config, Server};
use crate::work_tree::project_of;

/// What binds one live server.
#[derive(Debug)]
pub struct InForce {
    pub mode: Mode,
    pub policy: Policy,
    pub limits: Limits,
    pub audit: Audit,
    /// False when the system file blocks, which no user may lift.
    pub heeds_allowances: bool,
}

impl Server {
    pub(super) fn add(&mut self, every: &Self) {
        self.mode = self.mode.or(every.mode);
        let document = &mut self.oauth.client_metadata_url;
        *document = document.take().or(every.oauth.client_metadata_url.clone());
        self.mounts.extend_from_slice(&every.mounts);
        self.setup.splice(..0, every.setup.iter().cloned());
        self.stand_ins.extend_from_slice(&every.stand_ins);
        for (name, samples) in &every.values {
            self.values.entry(name.clone()).or_default().extend_from_slice(samples);
        }
        self.policy.roots.extend_from_slice(&every.policy.roots);
        add_exceptions(&mut self.policy, &every.policy);
        add_prohibitions(&mut self.policy, &every.policy);
        let allowed = &mut self.policy.tools.allow;
        if !allowed.is_empty() {
            *allowed = vec![allowed.concat()];
        }
    }
}

/// Where there is no project, the root holds nothing.
fn fill_in_project(root: &mut PathBuf, folder: &Path) {
    let Ok(within) = root.strip_prefix(PROJECT) else { return };
    let top = project_of(folder).map_or(Path::new("/").join(PROJECT), Path::to_owned);
    *root = top.join(within).components().collect();
}

fn add_exceptions(own: &mut Policy, wider: &Policy) {
    own.allow_paths.extend_from_slice(&wider.allow_paths);
    own.allow_hosts.extend_from_slice(&wider.allow_hosts);
    own.any_path.extend_from_slice(&wider.any_path);
    // Of two for one argument, the later counts.
    own.overrides.splice(..0, wider.overrides.iter().cloned());
    own.suppressions.extend_from_slice(&wider.suppressions);
}

fn add_prohibitions(own: &mut Policy, wider: &Policy) {
    own.deny_paths.extend_from_slice(&wider.deny_paths);
    own.deny_hosts.extend_from_slice(&wider.deny_hosts);
    own.tools.allow.extend_from_slice(&wider.tools.allow);
    own.tools.deny.extend_from_slice(&wider.tools.deny);
    own.tools.ask.extend_from_slice(&wider.tools.ask);
}

impl Config {
    /// `mode` and `roots` come from the command line. The user can only tighten `system`.
    pub fn in_force(
        &self,
        system: &Self,
        live: Live,
        mode: Option<Mode>,
        roots: &[PathBuf],
    ) -> InForce {
        let (own, floor) = (self.server(live.name), system.floor(live));
        let mut policy = match floor.mode > Some(Mode::Flag) || !floor.policy.ceilings.is_empty() {
            true => {
                let mut strict = Policy::default();
                add_prohibitions(&mut strict, &own.policy);
                strict
            }
            false => own.policy.clone(),
        };
        let roots = [&own.policy.roots, roots].concat();
        policy.roots = roots.into_iter().filter(|root| !root.starts_with(WORKSPACE)).collect();
        policy.roots.iter_mut().for_each(|root| fill_in_project(root, live.folder));
        add_exceptions(&mut policy, &floor.policy);
        add_prohibitions(&mut policy, &floor.policy);
        policy.ceilings = floor.policy.ceilings;
        // The rest of a user's table for a package is written for its scan.
        let mut own_mode = own.mode;
        for (table, _) in self.tables_for(live).into_iter().filter(|(it, _)| *it != own) {
            add_prohibitions(&mut policy, &table.policy);
            own_mode = table.mode.filter(|it| *it > own_mode.unwrap_or_default()).or(own_mode);
        }
        let wanted = mode.or(own_mode).or(floor.mode).unwrap_or_default();
        let mut otlp = [&*system.audit.otlp, &self.audit.otlp].concat();
        otlp.dedup();
        InForce {
            mode: wanted.max(floor.mode.unwrap_or(Mode::Flag)),
            policy,
            limits: limits_within(self.limits, system.limits),
            audit: Audit { calls: self.audit.calls || system.audit.calls, otlp },
            heeds_allowances: floor.mode != Some(Mode::Block),
        }
    }

    /// What an administrator's tables ask of one server, together. Each one's limits hold. Only a
    /// table that is certainly about this server makes exceptions, or takes the place of `"*"`.
    fn floor(&self, live: Live) -> Server {
        let mut tables = self.tables_for(live);
        if tables.iter().all(|(_, fit)| *fit != Fit::Certain) {
            tables.push((&self.every_server, Fit::Certain));
        }
        let mut floor = Server::default();
        for (Server { mode, policy, .. }, fit) in tables {
            floor.mode = floor.mode.max(*mode);
            floor.policy.ceilings.extend(Some(policy.roots.clone()).filter(|it| !it.is_empty()));
            add_prohibitions(&mut floor.policy, policy);
            if fit == Fit::Certain {
                add_exceptions(&mut floor.policy, policy);
            }
        }
        floor.policy.ceilings.dedup();
        floor
    }
}

/// A limit that one file leaves at its default is the other's to set.
fn limits_within(own: Limits, system: Limits) -> Limits {
    fn pick<T: Ord>(own: T, system: T, default: T) -> T {
        match (own == default, system == default) {
            (_, true) => own,
            (true, _) => system,
            _ => own.min(system),
        }
    }
    let default = Limits::default();
    Limits {
        message_bytes: pick(own.message_bytes, system.message_bytes, default.message_bytes),
        json_depth: pick(own.json_depth, system.json_depth, default.json_depth),
        tools: pick(own.tools, system.tools, default.tools),
        list_pages: pick(own.list_pages, system.list_pages, default.list_pages),
        start_seconds: pick(own.start_seconds, system.start_seconds, default.start_seconds),
        answer_seconds: pick(own.answer_seconds, system.answer_seconds, default.answer_seconds),
        ..own
    }
}
