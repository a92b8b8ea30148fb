//! One server of a campaign, from its install to its report.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use agentsan_evidence::scan::{Retest, ScanReport, ServerScan};
use agentsan_sanitizers::{fuzzing, redact};
use agentsan_seedbank::{ServerFolder, copy_corpus};
use agentsan_servers::package;
use tempfile::TempDir;

use agentsan_evidence::input::WORKSPACE;
use agentsan_evidence::{Finding, Input, Tool};
use agentsan_harness::confirmation::Confirmed;
use agentsan_harness::engine::Purpose;
use agentsan_harness::{Error, ProxyFiles, Subject, audit, reproducer};
use agentsan_packages::{FirstStart, Installer, Vetted, in_image};

use crate::gaps;
use crate::modes::{Explored, ModeScan};
use crate::regression::{self, Regression};
use crate::remote;
use crate::server::{ListedServer, from_working_folder};
use crate::settings::Campaign;
use crate::worker::Budget;
use crate::workers::Scan;

/// Far from the seeds of one scan's jobs.
const SEEDS_APART: u32 = 7919;

#[derive(Default)]
pub(crate) struct Scanned {
    pub report: ScanReport,
    pub error: Option<Error>,
    retested: BTreeMap<String, Retest>,
    /// A copy of the corpus that the scan grew, and where it belongs.
    corpus: Option<(TempDir, PathBuf)>,
}

impl Scanned {
    /// A flaw that the usual start has too needs no mode.
    fn add(&mut self, Explored { report: more, retested, blind }: Explored, has_tokens: bool) {
        let report = &mut self.report;
        for finding in more.findings {
            let is_told = |it: &Finding| {
                it.id == finding.id && it.grade >= finding.grade || fuzzing::explains(it, &finding)
            };
            match finding.file.as_ref().filter(|_| !finding.mode.is_empty()) {
                // One that stays is only replayed in vain.
                Some(file) if report.findings.iter().any(is_told) => _ = std::fs::remove_file(file),
                _ => report.add_findings([finding]),
            }
        }
        fuzzing::heed_power_to_run(&mut report.findings);
        report.add_sinks(more.sinks, more.flows);
        report.modes = more.modes;
        report.not_examined = gaps::not_examined(report, &blind, has_tokens);
        self.retested.extend(retested);
    }

    pub fn keep_corpus(&self) -> Result<(), Error> {
        self.corpus.iter().try_for_each(|(copy, corpus)| Ok(copy_corpus(copy.path(), corpus)?))
    }
}

impl Campaign {
    /// `round` counts the shards before this one that fuzz the same server.
    pub(crate) fn scan_server(
        &self,
        server: &ListedServer,
        round: u32,
        installer: &Installer,
        watch: &mut dyn FnMut(&ScanReport),
    ) -> Scanned {
        if let Some(address) = &server.remote {
            let (name, Installer { limits, stop, .. }) = (&server.name, installer);
            let read = || (self.read_remote)(name, address, &self.state, *limits, stop);
            let (report, error) = remote::examine(server, read, installer);
            return Scanned { report, error, ..Scanned::default() };
        }
        let folder = self.out.of_server(&server.name, self.servers.len() > 1);
        let mut scanned = Scanned::default();
        let (mut vetted, starts) = match &server.request {
            _ if server.refusal.is_some() => {
                let (subject, error) =
                    (server.subject.clone(), server.refusal.clone().map(Error::Usage));
                (Vetted { subject, error, ..Vetted::default() }, Vec::new())
            }
            Some(request) => Vetted::starting(&server.subject, request, installer),
            None => {
                let (subject, error) = match in_image(&server.subject, installer) {
                    Ok(inside) => (inside.unwrap_or_else(|| server.subject.clone()), None),
                    Err(error) => (server.subject.clone(), Some(error)),
                };
                let first = error.is_none().then(|| FirstStart::of_command(&subject));
                let package = subject.launch.image.as_ref().map(|it| it.package.clone());
                let version = package.as_ref().and_then(|it| it.version.as_deref());
                let digest = version.and_then(|it| it.rsplit('@').next()).map(str::to_owned);
                (
                    Vetted { subject, package, digest, error, ..Vetted::default() },
                    Vec::from_iter(first),
                )
            }
        };
        let seed = self.seed.unwrap_or_else(|| RandomState::new().hash_one(()) as u32 % 1_000_000);
        let seed = seed.wrapping_add(round.wrapping_mul(SEEDS_APART));
        let error = vetted.error.take();
        let is_startable = error.is_none();
        // The other modes have the same seconds as the usual one, on another core.
        let (mut outcome, (started, explored)) = thread::scope(|scope| {
            let (vetted, folder, began) = (&vetted, &folder, Instant::now());
            let others = scope.spawn(move || {
                let started = match FirstStart::end_all(starts, installer) {
                    Ok(started) => started,
                    Err(error) => return (None, Some(Err(error))),
                };
                let (offer, is_up) = (&started.offer, is_startable && started.failure.is_none());
                let modes = ModeScan {
                    subject: &vetted.subject,
                    manual: &vetted.manual,
                    tools: offer.tools.iter().cloned().filter_map(Tool::from_definition).collect(),
                    own_code: offer.own_code.clone(),
                    listens: offer.listens,
                    tries_others: self.all_modes.unwrap_or(
                        (server.request.is_some() || server.is_image) && !server.is_live,
                    ),
                    budget: self.budget,
                    began,
                    seed,
                    earlier: self.baseline_of(server),
                    folder,
                    installer,
                };
                (Some(started), is_up.then(|| modes.run()))
            });
            let fuzz =
                || self.fuzz(server, &vetted.subject, seed, folder, installer, &mut scanned, watch);
            let outcome = error.map_or_else(fuzz, Err);
            (outcome, others.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        if let Some(started) = started {
            (vetted.start_up, vetted.offer) = (started.seen, started.offer);
        }
        match explored {
            Some(Ok(explored)) => scanned.add(explored, vetted.offer.has_tokens),
            Some(Err(error)) => outcome = outcome.and(Err(error)),
            None => {}
        }
        for finding in vetted.findings() {
            let input = Input::new(Vec::new()).to_stored(WORKSPACE);
            let saved = reproducer::save(
                Confirmed { finding: finding.clone(), input },
                &vetted.subject,
                &folder.findings,
            );
            scanned.report.add_findings([saved.as_ref().unwrap_or(finding).clone()]);
            outcome = outcome.and(saved.map(drop));
        }
        scanned.error = installer.unless_stopped().and(outcome).err();

        for source in scanned.report.source_lines() {
            let copy =
                vetted.copy.as_deref().and_then(|it| Path::new(&source.file).strip_prefix(it).ok());
            let file = copy.and_then(Path::to_str).unwrap_or(&source.file);
            source.file = server.locate(file).unwrap_or_else(|| file.to_owned());
        }
        scanned.report.mark_proved_sinks();
        let launch = vetted.subject.portable.as_ref().unwrap_or(&vetted.subject.launch);
        scanned.report.name_server(ServerScan {
            name: server.name.clone(),
            package: vetted.package.or_else(|| {
                (!server.is_image).then(|| package::identify(&launch.command, &launch.folder))
            }),
            digest: vetted.digest,
            command: launch.command.iter().map(|word| redact(word).into_owned()).collect(),
            manifest: server.file.as_deref().and_then(from_working_folder),
            error: scanned.error.as_ref().map(|error| redact(&error.to_string()).into_owned()),
            install: vetted.install.map(|install| install.touched),
            assumed: vetted.assumed,
            has_release_day_dependencies: vetted.has_release_day_dependencies,
            start_up: vetted.start_up.touched,
            retested: std::mem::take(&mut scanned.retested),
            ..ServerScan::default()
        });
        scanned
    }

    /// The baseline's findings, each with its input if the report or a reproducer has it.
    pub(crate) fn baseline_of(&self, server: &ListedServer) -> Vec<Finding> {
        let Some(baseline) = &self.baseline else { return Vec::new() };
        let name = ScanReport::name_in(&baseline.report, &server.name, self.servers.len());
        let findings = baseline.report.findings_of(name).map(|finding| {
            let saved = || regression::read(&baseline.reproducer(finding)?)?.input;
            Finding { input: finding.input.clone().or_else(saved), ..finding.clone() }
        });
        findings.collect()
    }

    #[expect(clippy::too_many_arguments, reason = "one step of `scan_server`")]
    fn fuzz(
        &self,
        server: &ListedServer,
        subject: &Subject,
        seed: u32,
        folder: &ServerFolder,
        installer: &Installer,
        scanned: &mut Scanned,
        watch: &mut dyn FnMut(&ScanReport),
    ) -> Result<(), Error> {
        let mut proxy_files = ProxyFiles::of(&subject.launch, &self.state);
        if let Some(lock) = self.lock.clone() {
            proxy_files = ProxyFiles { lock, binds_unguarded: true, ..proxy_files };
        }
        let subject = Subject { proxy_files: Some(proxy_files), ..subject.clone() };
        let files = if self.starts_afresh { Vec::new() } else { folder.reproducers() };
        let is_usual = |it: &Finding| it.mode.is_empty() && !audit::gives(it);
        let saved = files.iter().filter_map(|file| regression::read(file));
        let saved: Vec<_> = saved.filter(is_usual).collect();
        let baseline: Vec<_> = self.baseline_of(server).into_iter().filter(is_usual).collect();
        let regression = Regression { subject: &subject, folder, installer };
        let retested = regression.run(&saved, &baseline)?;
        scanned.report.add_findings(retested.found);
        scanned.retested = retested.of_baseline;
        watch(&scanned.report);

        let mut corpus = (!self.starts_afresh).then(|| folder.corpus.clone());
        // A scan that repeats must start from the same corpus after a kill, so it grows a copy.
        if let (Some(kept), Some(_), Budget::Runs(_)) = (&mut corpus, self.seed, self.budget) {
            let copy = tempfile::tempdir().map_err(|cause| Error::Worker(cause.to_string()))?;
            copy_corpus(kept, copy.path())?;
            let kept = std::mem::replace(kept, copy.path().to_owned());
            scanned.corpus = Some((copy, kept));
        }
        let scan = Scan {
            subject,
            budget: self.budget,
            seed,
            jobs: self.jobs,
            findings: folder.findings.clone(),
            corpus,
            purpose: Purpose::Fuzz,
        };
        // What was found before a worker failed is still found.
        let mut latest = ScanReport::default();
        let outcome = scan.run(installer.stop, |report| {
            watch(report);
            latest.clone_from(report);
        });
        let (fuzzed, outcome) = match outcome {
            Ok(report) => (report, Ok(())),
            Err(error) => (latest, Err(error)),
        };
        let replayed = std::mem::replace(&mut scanned.report, fuzzed).findings;
        scanned.report.add_findings(replayed);
        let all = scanned.report.findings.clone();
        scanned.report.findings.retain(|it| !all.iter().any(|other| fuzzing::explains(other, it)));
        fuzzing::heed_power_to_run(&mut scanned.report.findings);
        outcome
    }
}
