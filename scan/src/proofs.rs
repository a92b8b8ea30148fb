//! Writes confirmed findings to the lock file, for the proxy to enforce, and notes the releases that
//! no longer have them.

use std::collections::HashMap;

use agentsan_evidence::input::KEY_PATTERN;
use agentsan_evidence::proof::{Clearance, Proof};
use agentsan_evidence::{Finding, Grade, Tool};
use agentsan_harness::driver::Driver;
use agentsan_harness::{Error, ProxyFiles};
use agentsan_sanitizers::{proven, redact, redact_value};

pub(crate) struct ProofWriter {
    proxy_files: ProxyFiles,
    /// Digests, by tool.
    definitions: HashMap<String, String>,
}

impl ProofWriter {
    pub fn new(proxy_files: &ProxyFiles, driver: &mut Driver) -> Result<Self, Error> {
        // As a proxy would see them, with no schema that we inferred.
        let limits = driver.launcher.limits;
        let listed = driver.client()?.list("tools", "tools/list", "tools", &limits)?;
        let tools = listed
            .map_err(|cause| driver.failure(&cause))?
            .into_iter()
            .filter_map(Tool::from_definition);
        let folders = [driver.launcher.scene.workspace(), driver.launcher.scene.root()];
        let digests =
            tools.map(|it| (it.name().to_owned(), proven::definition_digest(&it, &folders)));
        Ok(Self { proxy_files: proxy_files.clone(), definitions: digests.collect() })
    }

    /// The lock file's proofs about any release of the package.
    pub fn of_package(ProxyFiles { package, lock, .. }: &ProxyFiles) -> Vec<Proof> {
        let proofs = lock.read().unwrap_or_default().into_iter();
        proofs.filter(|proof| proof.package.name == package.name).collect()
    }

    /// Whether this is another release than the proof's, and has its tool. In the proof's own
    /// release, a flaw that does not show is only hidden by some setting.
    pub fn is_open(&self, proof: &Proof) -> bool {
        let definition = self.definitions.get(&proof.finding.tool);
        definition
            .is_some_and(|it| *it != proof.definition || self.proxy_files.package != proof.package)
    }

    pub fn clear(&self, proof: &Proof) -> Result<(), Error> {
        let Some(definition) = self.definitions.get(&proof.finding.tool).cloned() else {
            return Ok(());
        };
        let ProxyFiles { package, lock, .. } = &self.proxy_files;
        let finding = proof.finding.id.clone();
        Ok(lock.clear(Clearance { package: package.clone(), definition, finding })?)
    }

    pub fn record(&self, finding: &Finding) -> Result<(), Error> {
        let ProxyFiles { package, lock, binds_unguarded, .. } = &self.proxy_files;
        let binds = finding.grade == Grade::Violation
            || *binds_unguarded && proven::shows_no_guard(finding);
        // The proxy checks values, and no keys.
        let can_hold = !finding.unconfirmed && !finding.argument.ends_with(KEY_PATTERN);
        let kind = proven::kind_proven_by(finding).filter(|_| binds && can_hold);
        let Some((kind, definition)) = kind.zip(self.definitions.get(&finding.tool).cloned())
        else {
            return Ok(());
        };
        let message = redact(&finding.message).into_owned();
        let mut finding = Finding { message, file: None, ..finding.clone() };
        finding.calls.iter_mut().for_each(|call| redact_value(&mut call.params));
        finding.input.iter_mut().for_each(|input| redact_value(input));
        Ok(lock.add(Proof { package: package.clone(), definition, kind, finding })?)
    }
}
