//! The process behind `proxy --fuzz`: scans a copy of the server whenever the proxy learns a call.
//!
//! It shares only files with the proxy, so it has no way to the live server or the client.

mod anonymize;

use std::collections::{HashSet, VecDeque};
use std::fmt::Display;
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use agentsan_evidence::text::printable;
use agentsan_evidence::{Finding, Grade};
use agentsan_sanitizers::{redact, redact_value};
use agentsan_state::{Action, Log, Recorder, Stamp, State};
use serde::{Deserialize, Serialize};

use crate::worker::Budget;
use crate::workers::Scan;
use agentsan_harness::engine::Purpose;
use agentsan_harness::{Error, ProxyFiles, Subject};

pub const SUBCOMMAND: &str = "twin";
const ROUND: Duration = Duration::from_secs(60);
const MOST_ROUNDS_AN_HOUR: usize = 10;
const HOUR: Duration = Duration::from_secs(3600);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const LOWEST_PRIORITY: i32 = 19;
/// A starved twin is slow through no fault of the server's.
const DOUBTFUL_RULE: &str = "server-hang";

#[derive(Serialize, Deserialize)]
pub struct Twin {
    /// The server's name in the log.
    pub name: String,
    /// As the live server starts, with its real secrets and folders.
    pub live: Subject,
    pub proxy_files: ProxyFiles,
    pub state: PathBuf,
    pub log: PathBuf,
}

impl Twin {
    /// Starts the twin's process, which ends when this one does.
    pub fn start(self) {
        let seeds_before = Stamp::of(self.proxy_files.seeds.path());
        thread::spawn(move || {
            let tend = || {
                let mut command = Command::new(std::env::current_exe()?);
                command.arg(SUBCOMMAND).stdin(Stdio::piped()).stdout(Stdio::null());
                // A signal to our group must leave it time to clear up.
                let mut process = command.process_group(0).spawn()?;
                let mut lifeline = process.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
                let order = serde_json::to_string(&(&self, seeds_before))? + "\n";
                lifeline.write_all(order.as_bytes())?;
                process.wait()
            };
            match tend() {
                Ok(status) => complain(format_args!("has ended ({status})")),
                Err(cause) => complain(format_args!("can't start: {cause}")),
            }
        });
    }

    fn follow(&self, mut seeds: Stamp, stop: &AtomicBool) {
        let mut recorder = Recorder::new(&self.name, Log::at(&self.log)).with_notifications();
        let (mut told, mut rounds) = (HashSet::new(), VecDeque::<Instant>::new());
        while !stop.load(Ordering::Relaxed) {
            rounds.retain(|began| began.elapsed() < HOUR);
            if rounds.len() >= MOST_ROUNDS_AN_HOUR
                || !seeds.has_changed(self.proxy_files.seeds.path())
            {
                thread::sleep(LOOK_EVERY);
                continue;
            }
            rounds.push_back(Instant::now());
            let outcome = self.scan().and_then(|scan| {
                scan.run(stop, |report| {
                    for finding in report.findings.iter().filter(|it| told.insert(it.id.clone())) {
                        self.tell(finding, &mut recorder);
                    }
                })
            });
            if let Err(error) = outcome
                && told.insert(error.to_string())
            {
                complain(format_args!("could not fuzz: {error}"));
            }
        }
    }

    fn scan(&self) -> Result<Scan, Error> {
        let launch = anonymize::launch(&self.live, &self.state)?;
        // The package may have been installed, or updated, since the proxy started.
        let package = agentsan_servers::package::identify(&launch.command, &launch.folder);
        let proxy_files = Some(ProxyFiles { package, ..self.proxy_files.clone() });
        Ok(Scan {
            subject: Subject { launch, proxy_files, ..self.live.clone() },
            budget: Budget::Time(ROUND),
            seed: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().subsec_micros(),
            jobs: 1,
            findings: self.state.join("twins").join(agentsan_state::file_stem(&self.name)),
            corpus: None,
            purpose: Purpose::Twin,
        })
    }

    fn tell(&self, finding: &Finding, recorder: &mut Recorder) {
        // A finding with no reproducer is about a definition, which the proxy checks by itself.
        let is_news = finding.file.is_some()
            && finding.grade > Grade::Capability
            && finding.rule != DOUBTFUL_RULE
            && !State::at(&self.state).allowed().contains(&finding.id).unwrap_or(false);
        if !is_news {
            return;
        }
        let mut finding = Finding { input: None, ..finding.clone() };
        finding.message =
            format!("in the sandboxed twin, {}", printable(&redact(&finding.message)));
        finding.calls.iter_mut().for_each(|call| redact_value(&mut call.params));
        if let Err(error) = recorder.record(&finding, Action::Flagged) {
            complain(format_args!("can't log a finding: {error}"));
        }
    }
}

/// Reads a [`Twin`] on stdin, and runs it until stdin ends.
pub fn main() -> Result<(), Error> {
    let failed = |cause: &dyn Display| Error::Worker(cause.to_string());
    rustix::process::setpriority_process(None, LOWEST_PRIORITY).map_err(|it| failed(&it))?;
    let mut order = String::new();
    io::stdin().lock().read_line(&mut order).map_err(|it| failed(&it))?;
    if order.is_empty() {
        return Ok(());
    }
    let (twin, seeds): (Twin, Stamp) = serde_json::from_str(&order).map_err(|it| failed(&it))?;
    let stop = Arc::new(AtomicBool::new(false));
    let orphaned = stop.clone();
    thread::spawn(move || {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        orphaned.store(true, Ordering::Relaxed);
    });
    twin.follow(seeds, &stop);
    Ok(())
}

fn complain(what: impl Display) {
    let lines: Vec<_> = redact(&what.to_string()).lines().map(printable).collect();
    tracing::warn!("agentsan: live calls go on, but the twin {}", lines.join("\n"));
}
