//! Runs a scan: starts its workers, and gathers what they find into one report.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use agentsan_evidence::scan::{ScanReport, Stats, ToolReach};
use agentsan_evidence::{Finding, text};
use agentsan_sanitizers::fuzzing;

use crate::worker::Budget;
use crate::worker::{self, Job, Notice};
use agentsan_harness::engine::Purpose;
use agentsan_harness::{Error, Subject};

pub struct Scan {
    pub subject: Subject,
    pub budget: Budget,
    pub seed: u32,
    pub jobs: u32,
    pub findings: PathBuf,
    /// `None` starts from nothing and keeps nothing.
    pub corpus: Option<PathBuf>,
    pub purpose: Purpose,
}

/// Ends the worker when dropped, and with it its sandboxes.
struct Running {
    process: Child,
    stderr: File,
    progress: ScanReport,
    finished: bool,
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Scan {
    /// `watch` sees the report as it grows. Setting `stop` ends the scan with what it has.
    pub fn run(
        &self,
        stop: &AtomicBool,
        mut watch: impl FnMut(&ScanReport),
    ) -> Result<ScanReport, Error> {
        let io_error = |cause: io::Error| Error::Worker(cause.to_string());
        let scratch = tempfile::tempdir().map_err(io_error)?;
        let corpus = self.corpus.clone().unwrap_or_else(|| scratch.path().to_owned());
        for folder in [&corpus, &self.findings] {
            fs::create_dir_all(folder).map_err(|cause| {
                Error::Usage(format!("can't create {}: {cause}", folder.display()))
            })?;
        }
        let (sender, notices) = mpsc::channel();
        let started = (0..self.jobs).map(|index| {
            start_worker(&self.job(index, corpus.clone()), index as usize, sender.clone())
        });
        let mut workers = started.collect::<io::Result<Vec<_>>>().map_err(io_error)?;

        let mut findings: Vec<Finding> = Vec::new();
        while !workers.iter().all(|worker| worker.finished) {
            let notice = notices.recv_timeout(Duration::from_millis(100));
            if stop.load(Ordering::Relaxed) {
                break;
            }
            match notice {
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => continue,
                Ok((index, Some(Notice::Progress(report)))) => workers[index].progress = *report,
                Ok((_, Some(Notice::Finding(finding)))) => findings.push(*finding),
                Ok((_, Some(Notice::Failed { usage: true, cause }))) => {
                    return Err(Error::Usage(cause));
                }
                Ok((_, Some(Notice::Failed { cause, .. }))) => return Err(Error::Start(cause)),
                Ok((_, Some(Notice::Trouble(cause)))) => {
                    tracing::warn!("{}", text::printable(&cause))
                }
                Ok((_, Some(Notice::Confirming(left)))) => {
                    tracing::info!(
                        "{} left to confirm in fresh sandboxes",
                        text::counted(left, "finding")
                    )
                }
                Ok((index, Some(Notice::Finished))) => workers[index].finished = true,
                Ok((index, None)) if workers[index].finished => {}
                Ok((index, None)) => return Err(workers[index].last_words()),
            }
            watch(&self.report(&workers, &findings));
        }
        Ok(self.report(&workers, &findings))
    }

    fn job(&self, index: u32, corpus: PathBuf) -> Job {
        let budget = match self.budget {
            Budget::Runs(runs) => Budget::Runs((runs + u64::from(index)) / u64::from(self.jobs)),
            time => time,
        };
        Job {
            subject: self.subject.clone(),
            budget,
            // To libFuzzer, a seed of 0 asks for a random one.
            seed: (self.seed.wrapping_add(index << 20) % i32::MAX as u32) + 1,
            corpus,
            findings: self.findings.clone(),
            shares_corpus: self.jobs > 1,
            purpose: self.purpose,
        }
    }

    fn report(&self, workers: &[Running], findings: &[Finding]) -> ScanReport {
        let mut tools: Vec<ToolReach> = Vec::new();
        let mut stats = Stats { seed: self.seed, ..Stats::default() };
        let started = || workers.iter().map(|it| &it.progress).filter(|it| !it.tools.is_empty());
        for worker in started() {
            stats.add(&worker.stats);
            for (place, tool) in worker.tools.iter().enumerate() {
                match tools.get_mut(place).filter(|known| known.name == tool.name) {
                    Some(known) => known.add(tool),
                    None => tools.push(tool.clone()),
                }
            }
        }
        let own_causes = findings
            .iter()
            .filter(|finding| !findings.iter().any(|other| fuzzing::explains(other, finding)));
        let mut report = ScanReport { tools, stats, ..ScanReport::default() };
        report.add_findings(own_causes.cloned());
        started().for_each(|it| report.add_sinks(it.sinks.clone(), it.flows.clone()));
        report
    }
}

/// Each notice goes to `sender` with `index`, and then `None` when the worker is gone.
fn start_worker(
    job: &Job,
    index: usize,
    sender: Sender<(usize, Option<Notice>)>,
) -> io::Result<Running> {
    let stderr = tempfile::tempfile()?;
    let mut command = Command::new(std::env::current_exe()?);
    let process = command
        .arg(worker::ROLE)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(stderr.try_clone()?)
        .spawn()?;
    let mut running = Running { process, stderr, progress: ScanReport::default(), finished: false };
    let (Some(stdin), Some(stdout)) = (running.process.stdin.take(), running.process.stdout.take())
    else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    serde_json::to_writer(io::BufWriter::new(stdin), job)?;
    std::thread::spawn(move || {
        let notices =
            BufReader::new(stdout).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        notices.map(Some).chain([None]).try_for_each(|notice| sender.send((index, notice)).ok())
    });
    Ok(running)
}

impl Running {
    fn last_words(&mut self) -> Error {
        let mut said = Vec::new();
        let _ = self.stderr.rewind().and_then(|()| self.stderr.read_to_end(&mut said));
        Error::Worker(format!(
            "it ended early\n{}",
            text::clipped(&String::from_utf8_lossy(&said), 2000)
        ))
    }
}
