//! Scans a list of servers, or one shard of it, and goes on where a killed scan ended.

use std::sync::atomic::AtomicBool;

use agentsan_evidence::Shard;
use agentsan_evidence::scan::{Plan, ScanReport};
use agentsan_evidence::text::{digest, printable};
use agentsan_seedbank::Progress;
use serde_json::json;

use agentsan_harness::Error;
use agentsan_packages::Installer;

use crate::server::ListedServer;
use crate::settings::Campaign;

impl Campaign {
    /// `watch` sees one server's name, and its report as it grows. One that can't be scanned has
    /// an error in the report, unless it is the only one and the user is to blame.
    pub fn run(
        &self,
        stop: &AtomicBool,
        mut watch: impl FnMut(&str, Option<&ScanReport>),
    ) -> Result<ScanReport, Error> {
        let usage = |cause: agentsan_state::Error| Error::Usage(cause.to_string());
        let mut earlier = self.out.begin().map_err(usage)?;
        let mut progress = Progress::default();
        let mut whole = ScanReport {
            fail_on: Some(self.fail_on),
            min_reach: Some(self.min_reach),
            ..ScanReport::default()
        };
        let mut is_finished = true;
        for (index, round) in self.out.shard.unwrap_or(Shard::WHOLE).share_of(self.servers.len()) {
            let server = &self.servers[index];
            let installer =
                Installer { limits: server.subject.limits, stop, out: Some(&self.out.path) };
            let key = self.key(server, &installer);
            if let Some(at) = earlier.done.iter().position(|(done, _)| Some(done) == key.as_ref()) {
                tracing::info!("{} is done already", printable(&server.name));
                whole.absorb(progress.done.push_mut(earlier.done.remove(at)).1.clone());
                continue;
            }
            watch(&server.name, None);
            let mut scanned = self
                .scan_server(server, round, &installer, &mut |it| watch(&server.name, Some(it)));
            agentsan_packages::release_all();
            let is_bare = self.servers.len() == 1
                && scanned.report.findings.is_empty()
                && scanned.report.tools.is_empty();
            match scanned.error.take() {
                Some(error @ (Error::Usage(_) | Error::Interrupted)) if is_bare => {
                    return Err(error);
                }
                Some(Error::Interrupted) => is_finished = false,
                // The verdict says it.
                Some(_) if is_bare => {}
                Some(error) => {
                    let cause = agentsan_sanitizers::redact(&error.to_string()).into_owned();
                    tracing::warn!("{}", printable(cause.lines().next().unwrap_or_default()));
                }
                None => {
                    progress.done.extend(key.map(|key| (key, scanned.report.clone())));
                    let done = progress.done.iter().chain(&earlier.done).cloned().collect();
                    self.out.note(&Progress { done })?;
                    scanned.keep_corpus()?;
                }
            }
            whole.absorb(scanned.report);
            if !is_finished {
                break;
            }
        }
        whole.shard = self.out.shard;
        whole.plan = self.out.shard.map(|_| self.plan());
        if let Some(baseline) = &self.baseline {
            whole.compare_with(&baseline.report);
        }
        if is_finished {
            self.out.finish(&whole)?;
        }
        Ok(whole)
    }

    /// The same on every machine, wherever its checkout is.
    fn plan(&self) -> Plan {
        let releases: Vec<_> = self.servers.iter().map(|it| (&it.name, it.release())).collect();
        Plan {
            digest: digest(json!([releases, self.budget]).to_string().as_bytes())[..16].to_owned(),
            servers: self.servers.iter().map(|server| server.name.clone()).collect(),
        }
    }

    /// A result is taken over only if this is the same.
    fn key(&self, server: &ListedServer, installer: &Installer) -> Option<String> {
        let work = (&server.name, &server.subject, &server.request, server.code(installer)?);
        let settings = (
            self.budget,
            self.seed,
            self.jobs,
            self.all_modes,
            self.plan(),
            env!("CARGO_PKG_VERSION"),
        );
        let retested: Vec<_> = self.baseline_of(server).into_iter().map(|it| it.id).collect();
        let key = serde_json::to_vec(&(work, settings)).ok()?;
        Some(digest(&[key, retested.concat().into_bytes()].concat()))
    }
}
