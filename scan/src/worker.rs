//! One libFuzzer process of a scan. It reads a [`Job`] on stdin and writes [`Notice`]s to stdout.
//!
//! libFuzzer ends by exiting, which is why it has a process of its own.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use agentsan_evidence::scan::{CoverageSample, ScanReport, Stats};
use agentsan_evidence::{Finding, Grade};
use agentsan_harness::confirmation::Suspect;
use agentsan_harness::driver::Driver;
use agentsan_harness::engine::{Engine, Purpose, Scored};
use agentsan_harness::{Error, Subject, libfuzzer, reproducer};
use agentsan_sanitizers::fuzzing;
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use crate::proofs::ProofWriter;
use crate::triage::TriageQueue;

pub const ROLE: &str = "--internal-fuzz";
const PROGRESS_EVERY: Duration = Duration::from_millis(250);
const CONFIRMING_EVERY: Duration = Duration::from_secs(5);
/// After a timed scan, confirming gets half of its time again, or this.
const LEAST_CONFIRMING: Duration = Duration::from_secs(10);
/// With no budget, a scan takes at most this long.
pub const LONGEST_UNASKED: Duration = Duration::from_secs(60);
const MOST_SAMPLES: usize = 200;
const MOST_PROVERS: usize = 4;
/// A twin works this long, and then rests. Priority alone would not spare the caches, a shared
/// core or the battery.
const TWIN_SPELL: Duration = Duration::from_millis(40);
const TWIN_RESTS_PER_SPELL: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub subject: Subject,
    pub budget: Budget,
    pub seed: u32,
    pub corpus: PathBuf,
    pub findings: PathBuf,
    /// Whether other jobs add to the corpus too.
    pub shares_corpus: bool,
    pub purpose: Purpose,
}

#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// The job's report so far, less its findings.
    Progress(Box<ScanReport>),
    Finding(Box<Finding>),
    /// Fuzzing is over, and this many suspects are left.
    Confirming(usize),
    /// The scan goes on.
    Trouble(String),
    Failed {
        usage: bool,
        cause: String,
    },
    Finished,
}

pub fn main() -> ! {
    let job: Job = serde_json::from_reader(io::stdin().lock())
        .unwrap_or_else(|cause| fail(&Error::Worker(cause.to_string())));
    set_parent_process_death_signal(Some(Signal::KILL))
        .unwrap_or_else(|cause| fail(&Error::Worker(cause.to_string())));
    let mut engine = Engine::start(&job.subject, job.purpose).unwrap_or_else(|error| fail(&error));
    engine.is_timed = job.purpose == Purpose::Fuzz && job.budget.longest().is_some();
    engine
        .description_findings()
        .into_iter()
        .for_each(|finding| announce(&Notice::Finding(finding.into())));

    // libFuzzer's own watchdogs and crash files are for targets that run in its process.
    let flags = format!(
        "-seed={} -reload={} -max_len=65536 -verbosity=0 -timeout=0 -rss_limit_mb=0 -report_slow_units=1000000 \
         -detect_leaks=0 -handle_int=0 -handle_term=0 -handle_abrt=0 -handle_segv=0",
        job.seed,
        u8::from(job.shares_corpus)
    );
    let flags: Vec<_> = flags
        .split(' ')
        .map(Vec::from)
        .chain([job.corpus.clone().into_os_string().into_vec()])
        .collect();
    let proof_writer = job
        .subject
        .proxy_files
        .as_ref()
        .map(|proxy_files| ProofWriter::new(proxy_files, &mut engine.driver));
    let mut worker =
        Worker::new(job, proof_writer.transpose().unwrap_or_else(|error| fail(&error)));
    // The first finding then need not wait for a start. A count of runs may be over before that.
    if engine.is_timed {
        worker.add_prover(Some(engine.driver.fresh()));
    }
    libfuzzer::install(engine, move |engine, given| {
        worker.after_input(engine, given.unwrap_or_else(|error| fail(&error)))
    });
    libfuzzer::drive(flags)
}

struct Worker {
    job: Arc<Job>,
    began: Instant,
    announced: Instant,
    rested: Instant,
    climb: Vec<CoverageSample>,
    proof_writer: Arc<Option<ProofWriter>>,
    /// A fresh sandbox takes a second, so suspects are confirmed on other threads while we go on.
    suspects: Option<Sender<Suspect>>,
    waiting: Arc<Mutex<TriageQueue>>,
    provers: Vec<JoinHandle<()>>,
    confirming: Arc<Confirming>,
}

#[derive(Default)]
struct Confirming {
    /// Set when a timed scan has stopped fuzzing.
    deadline: OnceLock<Instant>,
    /// The rules and techniques that have repeated in a fresh sandbox.
    proven: Mutex<HashSet<(String, String)>>,
    /// The grade of each finding whose reproducer was written, by its id.
    saved: Mutex<HashMap<String, Grade>>,
    left: AtomicUsize,
}

impl Confirming {
    /// False if a graver finding has the same id, and so the same reproducer's file.
    fn is_gravest(&self, finding: &Finding) -> bool {
        let Ok(mut saved) = self.saved.lock() else { return true };
        let known = saved.entry(finding.id.clone()).or_insert(finding.grade);
        *known = finding.grade.max(*known);
        *known == finding.grade
    }
}

impl Worker {
    fn new(job: Job, proof_writer: Option<ProofWriter>) -> Self {
        let (suspects, waiting) = mpsc::channel();
        let now = Instant::now();
        Self {
            job: Arc::new(job),
            began: now,
            announced: now,
            rested: now,
            climb: Vec::new(),
            proof_writer: Arc::new(proof_writer),
            suspects: Some(suspects),
            waiting: Arc::new(Mutex::new(TriageQueue::new(waiting))),
            provers: Vec::new(),
            confirming: Arc::default(),
        }
    }

    fn after_input(&mut self, engine: &mut Engine, given: Scored) {
        given.troubles.into_iter().for_each(|trouble| announce(&Notice::Trouble(trouble)));
        for suspect in given.suspects {
            if self.provers.is_empty() {
                self.add_prover(None);
            }
            if let Some(suspects) = &self.suspects {
                self.confirming.left.fetch_add(1, Ordering::Relaxed);
                // The receiver is ours too, so it is never gone.
                let _ = suspects.send(suspect);
            }
        }
        let is_spent = match self.job.budget {
            Budget::Time(time) => self.began.elapsed() >= time,
            Budget::Runs(runs) => engine.inputs >= runs || engine.is_stuck(),
            Budget::UntilDone(time) => engine.is_done() || self.began.elapsed() >= time,
        };
        if is_spent || self.announced.elapsed() >= PROGRESS_EVERY {
            self.announced = Instant::now();
            let mut report = engine.report();
            report.stats = self.with_times(report.stats);
            announce(&Notice::Progress(report.into()));
        }
        if is_spent {
            self.finish(engine);
        }
        if self.job.purpose == Purpose::Twin && self.rested.elapsed() >= TWIN_SPELL {
            thread::sleep((self.rested.elapsed() * TWIN_RESTS_PER_SPELL).min(LONGEST_REST));
            self.rested = Instant::now();
        }
    }

    fn with_times(&mut self, stats: Stats) -> Stats {
        let seconds = self.began.elapsed().as_secs_f64();
        // Of a level stretch, only its two ends are kept.
        if let [.., before, last] = self.climb[..]
            && before.coverage_points == last.coverage_points
            && last.coverage_points == stats.coverage_points
        {
            self.climb.pop();
        }
        if self.climb.len() >= MOST_SAMPLES {
            self.climb = self.climb.iter().copied().step_by(2).collect();
        }
        let Stats { calls, coverage_points, .. } = stats;
        self.climb.push(CoverageSample { seconds, calls, coverage_points });
        Stats { fuzz_seconds: seconds, coverage_over_time: self.climb.clone(), ..stats }
    }

    fn add_prover(&mut self, spare: Option<Driver>) {
        let (job, waiting) = (self.job.clone(), self.waiting.clone());
        let (proof_writer, confirming) = (self.proof_writer.clone(), self.confirming.clone());
        self.provers.push(thread::spawn(move || {
            let mut spare = spare.and_then(|mut it| it.client().is_ok().then_some(it));
            let next = || waiting.lock().ok()?.take();
            while let Some(suspect) = next() {
                let save = |confirmed| reproducer::save(confirmed, &job.subject, &job.findings);
                let Finding { rule, technique, grade, .. } = &suspect.finding;
                let kind = (rule.clone(), technique.clone());
                let is_time = || confirming.deadline.get().is_none_or(|it| Instant::now() < *it);
                let is_repeat = confirming.proven.lock().is_ok_and(|it| it.contains(&kind));
                // The first violation of a kind decides the verdict, so it is always confirmed.
                let outcome = match is_time() || *grade == Grade::Violation && !is_repeat {
                    true => suspect.confirm(spare.take(), is_time),
                    false if fuzzing::stops_server(&suspect.finding) => Ok(None),
                    false => Ok(Some(suspect.unconfirmed())),
                };
                let saved = outcome.and_then(|confirmed| {
                    confirmed.filter(|it| confirming.is_gravest(&it.finding)).map(save).transpose()
                });
                confirming.left.fetch_sub(1, Ordering::Relaxed);
                if let Some(finding) = saved.unwrap_or_else(|error| fail(&error)) {
                    if let (Ok(mut proven), false) = (confirming.proven.lock(), finding.unconfirmed)
                    {
                        proven.insert(kind);
                    }
                    if let Some(Err(error)) =
                        proof_writer.as_ref().as_ref().map(|it| it.record(&finding))
                    {
                        announce(&Notice::Trouble(format!("a proof was not kept: {error}")));
                    }
                    announce(&Notice::Finding(finding.into()));
                }
            }
        }));
    }

    fn finish(&mut self, engine: &mut Engine) -> ! {
        engine.driver.stop();
        self.suspects = None;
        if let Some(time) = self.job.budget.longest() {
            self.confirming
                .deadline
                .get_or_init(|| Instant::now() + (time / 2).max(LEAST_CONFIRMING));
        }
        while self.provers.len()
            < thread::available_parallelism().map_or(1, usize::from).min(MOST_PROVERS)
        {
            self.add_prover(None);
        }
        let mut announced: Option<Instant> = None;
        while let left @ 1.. = self.confirming.left.load(Ordering::Relaxed)
            && !self.provers.iter().all(JoinHandle::is_finished)
        {
            if announced.is_none_or(|it| it.elapsed() >= CONFIRMING_EVERY) {
                announced = Some(Instant::now());
                announce(&Notice::Confirming(left));
            }
            thread::sleep(Duration::from_millis(10));
        }
        if self.provers.drain(..).any(|prover| prover.join().is_err()) {
            fail(&Error::Worker("a finding could not be confirmed".into()));
        }
        announce(&Notice::Finished);
        libfuzzer::leave(0)
    }
}

fn announce(notice: &Notice) {
    let line = serde_json::to_string(notice).expect("a notice is plain JSON") + "\n";
    if io::stdout().write_all(line.as_bytes()).is_err() {
        libfuzzer::leave(1);
    }
}

fn fail(error: &Error) -> ! {
    announce(&Notice::Failed { usage: matches!(error, Error::Usage(_)), cause: error.to_string() });
    libfuzzer::leave(1)
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Budget {
    Time(Duration),
    /// Inputs, over all jobs.
    Runs(u64),
    /// Until nothing is open and new code has stopped coming, or for this long.
    UntilDone(Duration),
}

impl Budget {
    pub fn of(time: Option<Duration>, runs: Option<u64>) -> Self {
        runs.map(Self::Runs).or(time.map(Self::Time)).unwrap_or(Self::UntilDone(LONGEST_UNASKED))
    }

    pub(crate) fn longest(self) -> Option<Duration> {
        match self {
            Self::Time(time) | Self::UntilDone(time) => Some(time),
            Self::Runs(_) => None,
        }
    }
}
