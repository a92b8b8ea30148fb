//! Tries earlier findings before any fuzzing: those that a scan saved, a baseline's, and the proofs
//! about other releases. A flaw that is back is found for certain, and only a tested one is gone.

use std::collections::BTreeMap;
use std::path::Path;

use agentsan_evidence::scan::Retest;
use agentsan_evidence::text::printable;
use agentsan_evidence::{Finding, Input};
use agentsan_harness::confirmation::Confirmed;
use agentsan_harness::driver::Driver;
use agentsan_harness::exercise::HonestFuzzer;
use agentsan_harness::launch::Options;
use agentsan_harness::retest::{Retester, Untried};
use agentsan_harness::{Error, Subject, discovery, judge, reproducer};
use agentsan_packages::Installer;
use agentsan_seedbank::{Reproducer, ServerFolder};

use crate::proofs::ProofWriter;

pub struct Regression<'a> {
    pub subject: &'a Subject,
    pub folder: &'a ServerFolder,
    pub installer: &'a Installer<'a>,
}

#[derive(Default)]
pub struct Retested {
    pub found: Vec<Finding>,
    /// By the ids of the baseline's findings.
    pub of_baseline: BTreeMap<String, Retest>,
}

/// A reproducer's finding, with its input. One that can't be read is told, and left out.
pub fn read(file: &Path) -> Option<Finding> {
    let warn = |cause: &_| tracing::warn!("not replayed: {}", printable(&format!("{cause}")));
    let Reproducer { finding, input, .. } = Reproducer::read(file).inspect_err(warn).ok()??;
    Some(Finding { input: Some(input.into()), ..finding? })
}

impl Regression<'_> {
    /// Tries them on this subject, whatever server they name.
    pub fn run(&self, saved: &[Finding], baseline: &[Finding]) -> Result<Retested, Error> {
        let Subject { policy, proxy_files, .. } = self.subject;
        let mut done = Retested::default();
        let suppressed = baseline.iter().filter(|it| policy.suppresses(it));
        done.of_baseline.extend(suppressed.map(|it| (it.id.clone(), Retest::Suppressed)));
        let is_due = |it: &&Finding| !it.calls.is_empty() && !policy.suppresses(it);
        let [saved, baseline] =
            [saved, baseline].map(|all| Vec::from_iter(all.iter().filter(is_due)));
        let proofs = proxy_files.as_ref().map(ProofWriter::of_package).unwrap_or_default();
        if saved.is_empty() && baseline.is_empty() && proofs.is_empty() {
            return Ok(done);
        }
        // Each was confirmed in a fresh sandbox when it was found, so here they share one.
        let mut fuzzer = None;
        let mut driver = discovery::connect(self.subject, Options::AS_SHIPPED)?;
        let writer =
            proxy_files.as_ref().map(|it| ProofWriter::new(it, &mut driver)).transpose()?;
        for earlier in &saved {
            self.retest((&mut driver, &mut fuzzer), earlier, false, &mut done.found)?;
        }
        for earlier in &baseline {
            let retest = self.retest((&mut driver, &mut fuzzer), earlier, true, &mut done.found)?;
            done.of_baseline.insert(earlier.id.clone(), retest);
        }
        let mut ids: Vec<_> = saved.iter().chain(&baseline).map(|it| &it.id).collect();
        ids.sort();
        ids.dedup();
        if !ids.is_empty() {
            tracing::info!("{} of {} saved findings still reproduce", done.found.len(), ids.len());
        }
        let Some(writer) = writer else { return Ok(done) };
        for proof in proofs.iter().filter(|it| writer.is_open(it) && is_due(&&it.finding)) {
            let Finding { id, grade, rule, tool, .. } = &proof.finding;
            let retest =
                self.retest((&mut driver, &mut fuzzer), &proof.finding, true, &mut done.found)?;
            let is_milder = done.found.iter().any(|it| it.id == *id && it.grade < *grade);
            let about = printable(&format!("the proof of {rule} in {tool}"));
            match retest {
                Retest::NotRetested(reason) => {
                    tracing::warn!("{about} stays: {}", printable(&reason))
                }
                Retest::Reproduces if !is_milder => {}
                _ => match writer.clear(proof) {
                    Ok(()) => tracing::info!("this release is cleared of {about}"),
                    Err(error) => tracing::warn!("{about} stays: {error}"),
                },
            }
        }
        if let Err(error) = done.found.iter().try_for_each(|it| writer.record(it)) {
            tracing::warn!("a proof was not kept: {error}");
        }
        Ok(done)
    }

    /// Adds it to `found` if it shows. Only a thorough try can say that it is gone.
    fn retest(
        &self,
        (driver, fuzzer): (&mut Driver, &mut Option<HonestFuzzer>),
        earlier: &Finding,
        is_thorough: bool,
        found: &mut Vec<Finding>,
    ) -> Result<Retest, Error> {
        if found.iter().any(|it| it.id == earlier.id) {
            return Ok(Retest::Reproduces);
        }
        let mut retester =
            Retester { driver, subject: self.subject, finding: Some(earlier), fuzzer };
        let input = match &earlier.input {
            Some(stored) => retester.driver.read(stored.to_string())?,
            None => match retester.input_of_calls(earlier)? {
                Ok(input) => input,
                Err(untried) => return Ok(Retest::NotRetested(untried.reason())),
            },
        };
        let mut shows = |driver: &mut Driver, input: &Input| -> Result<bool, Error> {
            self.installer.unless_stopped()?;
            let again = judge::examine(driver, input)?.into_iter().find(|it| it.id == earlier.id);
            let Some(again) = again else { return Ok(false) };
            // A shared sandbox confirms nothing that a fresh one did not.
            let grade =
                if earlier.unconfirmed { again.grade.min(earlier.grade) } else { again.grade };
            let finding = Finding { grade, source: earlier.source.clone(), ..again };
            let input = input.to_stored(driver.launcher.scene.workspace());
            found.push(reproducer::save(
                Confirmed { finding, input },
                self.subject,
                &self.folder.findings,
            )?);
            Ok(true)
        };
        if shows(retester.driver, &input)? {
            return Ok(Retest::Reproduces);
        }
        if !is_thorough {
            return Ok(Retest::NotRetested("only its own input was tried".into()));
        }
        let honest = match retester.honest_form(&input)? {
            Ok(honest) => honest,
            Err(Untried::Removed(_)) => return Ok(Retest::Gone),
            Err(untried) => return Ok(Retest::NotRetested(untried.reason())),
        };
        for variant in retester.variants(&input, &honest)? {
            if shows(retester.driver, &variant)? {
                return Ok(Retest::Reproduces);
            }
        }
        Ok(Retest::Gone)
    }
}
