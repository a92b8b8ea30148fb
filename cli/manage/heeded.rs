//! Whether an allowance has any effect: a proxy that the system file holds to `block` reads none.

use agentsan_clients::{Guard, Setup};
use agentsan_servers::{Config, Mode};
use agentsan_state::State;

use crate::exit::Failure;
use crate::proxy::Preview;

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Holds,
    Void,
    /// Servers of that name differ, or no client's config says what it starts.
    Unknown,
}

pub struct Heeded {
    system: Config,
    /// Each wrapped server's name, and whether its proxy reads allowances.
    wrapped: Vec<(String, bool)>,
}

impl Effect {
    /// Why an allowance can't be relied on.
    pub fn caveat(self) -> Option<String> {
        let file = Config::system_path();
        let file = file.display();
        match self {
            Self::Holds => None,
            Self::Void => Some(format!("it has no effect, since {file} sets `block`")),
            Self::Unknown => {
                Some(format!("it may have no effect: {file} sets `block` for some servers"))
            }
        }
    }
}

impl Heeded {
    pub fn read(given_config: Option<&std::path::Path>, state: &State) -> Result<Self, Failure> {
        let rules = agentsan_analysis::suppressible_rules();
        let system = Config::of_system(&rules).map_err(Failure::usage)?;
        if system.tables_for_any_name().next().is_none() {
            return Ok(Self { system, wrapped: Vec::new() });
        }
        let config = Config::for_proxy(given_config, &rules).map_err(Failure::usage)?;
        let guard = Guard::of_this_program().map_err(Failure::unable)?;
        let setup = Setup::read(&[], state.client_files().record().map_err(Failure::unable)?);
        let steps = setup.unwrap(&guard).into_iter().flat_map(|plan| plan.steps);
        let previews = steps
            .filter(|step| step.before.proxy.is_some())
            .filter_map(|step| Preview::of(&step.before, &config).ok());
        Ok(Self { system, wrapped: previews.map(|it| (it.name, it.heeds_allowances)).collect() })
    }

    /// `server` is empty where it is not known.
    pub fn effect(&self, server: &str) -> Effect {
        let named = self.wrapped.iter().filter(|(name, _)| name == server);
        let mut heeds = Vec::from_iter(named.map(|(_, heeds)| *heeds));
        if heeds.is_empty() {
            let own = self.system.server(server).mode != Some(Mode::Block);
            let others = match server {
                "" => Vec::from_iter(&self.system.servers),
                // The strictest table holds, so no other lifts this one.
                _ if !own && self.system.servers.contains_key(server) => Vec::new(),
                _ => self.system.tables_for_any_name().collect(),
            };
            heeds.extend(others.iter().map(|(_, table)| table.mode != Some(Mode::Block)));
            heeds.push(own);
        }
        match (heeds.contains(&true), heeds.contains(&false)) {
            (_, false) => Effect::Holds,
            (false, true) => Effect::Void,
            (true, true) => Effect::Unknown,
        }
    }
}
