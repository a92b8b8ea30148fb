//! What a scan takes from the proxy and gives back to it: seeds, and proofs.

use std::collections::{HashMap, HashSet};

use agentsan_evidence::proof::{Package, Proof};
use agentsan_evidence::{Finding, Grade, Launch};
use agentsan_sanitizers::{proven, redact, redact_value};
use agentsan_seedbank::{LockFile, Seeds, Stamp, State};
use agentsan_servers::package;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::engine::Engine;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Exchange {
    pub package: Package,
    pub seeds: Seeds,
    pub lock: LockFile,
    /// Whether a tool that reaches any file or address gets a proof too, for only a warning.
    pub binds_unguarded: bool,
    /// Whether the scan runs beside live traffic, and for its sake.
    pub is_twin: bool,
}

impl Exchange {
    /// With the seeds and the lock file of the state folder.
    pub fn of(launch: &Launch, state: &State) -> Self {
        let package = package::identify(&launch.command, &launch.folder);
        let (seeds, lock) = (state.seeds(&package.name), state.lock_file());
        Self { package, seeds, lock, binds_unguarded: false, is_twin: false }
    }
}

/// Follows the seedbank as it grows.
#[derive(Default)]
pub(crate) struct Sower {
    stamp: Stamp,
    planted: HashSet<String>,
}

impl Sower {
    pub fn plant_new(&mut self, seeds: &Seeds, engine: &mut Engine) -> Result<(), Error> {
        if self.stamp.has_changed(seeds.path()) {
            let mut new = seeds.read()?;
            new.retain(|seed| self.planted.insert(seed.input.to_stored("/nowhere")));
            // What is planted last runs first: the newest, and a call alone before its sequences.
            new.sort_by_key(|seed| seed.input.steps.len() == 1);
            new.iter().for_each(|seed| engine.plant(seed));
        }
        Ok(())
    }
}

/// Writes confirmed findings to the lock file.
pub(crate) struct Notary {
    exchange: Exchange,
    /// Digests, by tool.
    definitions: HashMap<String, String>,
}

impl Notary {
    pub fn new(exchange: &Exchange, engine: &mut Engine) -> Result<Self, Error> {
        let tools = engine.listed_tools()?;
        let folders = [engine.stage.scene.workspace(), engine.stage.scene.root()];
        let digests =
            tools.iter().map(|it| (it.name().to_owned(), proven::definition_digest(it, &folders)));
        Ok(Self { exchange: exchange.clone(), definitions: digests.collect() })
    }

    pub fn record(&self, finding: &Finding) -> Result<(), Error> {
        let Exchange { package, lock, binds_unguarded, .. } = &self.exchange;
        let binds = finding.grade == Grade::Violation
            || *binds_unguarded && proven::shows_no_guard(finding);
        let kind = proven::kind_proven_by(finding).filter(|_| binds);
        let Some((kind, definition)) = kind.zip(self.definitions.get(&finding.tool).cloned())
        else {
            return Ok(());
        };
        let message = redact(&finding.message).into_owned();
        let mut finding = Finding { message, file: None, ..finding.clone() };
        finding.calls.iter_mut().for_each(|call| redact_value(&mut call.params));
        Ok(lock.add(Proof { package: package.clone(), definition, kind, finding })?)
    }
}
