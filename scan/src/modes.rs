//! Starts a server in its other modes, audits each, and fuzzes those that show something new.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use agentsan_evidence::mode::{ModeState, SeenMode, ServerMode};
use agentsan_evidence::scan::{Reach, Retest, ScanReport};
use agentsan_evidence::text::clipped;
use agentsan_evidence::{Finding, Tool};
use agentsan_harness::StartProblem;
use agentsan_harness::audit::{self, Audit};
use agentsan_harness::confirmation::Confirmed;
use agentsan_harness::engine::Purpose;
use agentsan_harness::{Error, Subject, reproducer};
use agentsan_packages::{Installer, Manual, Vetted};
use agentsan_sanitizers::redact;
use agentsan_seedbank::ServerFolder;
use agentsan_servers::installed::modes::{Kind, Modes};
use agentsan_servers::made_up::is_secret;

use crate::regression::Regression;
use crate::worker::Budget;
use crate::workers::Scan;

const MOST_STARTED: usize = 16;
const MOST_FUZZED: usize = 4;
/// With a count of runs, a mode is started for each so many, and fuzzed with this share of them.
const RUNS_PER_MODE: u64 = 50;
const SHARE_OF_RUNS: u64 = 4;
/// A mode is fuzzed only if it can have this long.
const LEAST_TIME: Duration = Duration::from_secs(3);
/// A mode that does not speak MCP at all must not use up the scan's time.
const LONGEST_START_SECONDS: u64 = 12;
const MOST_MENDS: usize = 3;

pub(crate) struct ModeScan<'a> {
    pub subject: &'a Subject,
    pub manual: &'a Manual,
    /// What the usual start lists and loads.
    pub tools: Vec<Tool>,
    pub own_code: BTreeSet<PathBuf>,
    pub listens: bool,
    pub tries_others: bool,
    pub budget: Budget,
    pub began: Instant,
    pub seed: u32,
    /// A baseline's findings, of any mode.
    pub earlier: Vec<Finding>,
    pub folder: &'a ServerFolder,
    pub installer: &'a Installer<'a>,
}

#[derive(Default)]
pub(crate) struct Explored {
    /// Findings, sinks and modes.
    pub report: ScanReport,
    pub retested: BTreeMap<String, Retest>,
    /// The modes in which no tool ran over HTTP.
    pub blind: Vec<String>,
}

/// Why a mode is worth fuzzing, the best reason first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Interest {
    /// It reads headers or parameters.
    Sources,
    NewTools,
    ReadOnly,
    Requests,
    NewCode,
    Unknown,
}

impl ModeScan<'_> {
    pub fn run(&self) -> Result<Explored, Error> {
        let mut explored = Explored::default();
        self.audit_usual_start(&mut explored)?;
        let Modes { offered, others } =
            self.manual.modes(self.subject, &self.own_code, self.most_started() > 0);
        let earlier =
            BTreeSet::from_iter(self.earlier.iter().map(|it| &it.mode).filter(|it| !it.is_empty()));
        let mut worth = Vec::new();
        for name in &earlier {
            self.start(ServerMode::named(name), &mut explored, &mut worth)?;
        }

        let (mut served, mut of_requests) = (None::<ServerMode>, ServerMode::default());
        let mut started = 0;
        let mut offered = offered.into_iter().peekable();
        while let Some((kind, mut mode)) = offered.next() {
            if kind == Kind::OfRequests {
                of_requests = of_requests.and(&mode);
                if offered.peek().is_some_and(|it| it.0 == kind) {
                    continue;
                }
                mode = served.clone().unwrap_or_default().and(&of_requests);
            }
            let speaks = |transport: &str| {
                explored
                    .report
                    .modes
                    .iter()
                    .any(|it| it.transports.iter().any(|it| it == transport))
            };
            let is_covered = match kind {
                Kind::Port => speaks("sse") || speaks("streamable-http"),
                Kind::Transport if mode.to_string().to_lowercase().contains("sse") => speaks("sse"),
                Kind::Transport => speaks("streamable-http"),
                _ => false,
            };
            let reason = match () {
                _ if earlier.contains(&mode.to_string()) => continue,
                _ if !self.tries_others => "only the given mode was asked for",
                _ if is_covered => "another mode gave that transport",
                // The first is worth its start however little time there is.
                _ if started >= self.most_started() || started > 0 && self.is_past(2) => {
                    "no time was left"
                }
                _ => {
                    started += 1;
                    let before = worth.len();
                    let working = self.start(mode, &mut explored, &mut worth)?;
                    // It was only to give a transport, and gave none or a known one.
                    if matches!(kind, Kind::Transport | Kind::Port) && worth.len() > before {
                        worth.pop_if(|it| it.0 >= Interest::NewCode);
                    }
                    // Few servers keep a client's headers apart over HTTP+SSE.
                    let is_new = |it: &ServerMode| {
                        served.is_none() || !it.to_string().to_lowercase().contains("sse")
                    };
                    let is_transport = matches!(kind, Kind::Transport | Kind::Port);
                    served = working.filter(|it| is_transport && is_new(it)).or(served);
                    continue;
                }
            };
            explored.report.modes.push(not_tried(mode.to_string(), reason));
        }
        explored
            .report
            .modes
            .extend(others.into_iter().map(|(name, reason)| not_tried(name, reason)));

        worth.retain(|(interest, _)| {
            *interest < Interest::NewCode || self.budget.longest().is_some()
        });
        // A mode that builds on another comes before it.
        worth.sort_by_key(|(interest, it)| {
            (*interest, *interest == Interest::Sources && !it.mode.contains(' '))
        });
        worth.truncate(if self.tries_others { MOST_FUZZED } else { 0 });
        for (at, (_, subject)) in worth.iter().enumerate() {
            if let Some(budget) = self.share(worth.len() - at) {
                self.fuzz(subject, budget, &mut explored)?;
            }
        }
        Ok(explored)
    }

    fn most_started(&self) -> usize {
        match self.budget {
            _ if !self.tries_others => 0,
            Budget::Runs(runs) => MOST_STARTED.min((runs / RUNS_PER_MODE) as usize),
            _ => MOST_STARTED,
        }
    }

    /// Whether that part of the scan's time has gone.
    fn is_past(&self, part: u32) -> bool {
        self.budget.longest().is_some_and(|time| self.began.elapsed() >= time / part)
    }

    fn share(&self, sharers: usize) -> Option<Budget> {
        let of = |time: Duration| {
            let left = time.saturating_sub(self.began.elapsed());
            (left >= LEAST_TIME).then(|| (left / sharers.min(2) as u32).max(LEAST_TIME))
        };
        match self.budget {
            Budget::Runs(runs) => Some(Budget::Runs(runs.div_ceil(SHARE_OF_RUNS))),
            Budget::Time(time) | Budget::UntilDone(time) => of(time).map(Budget::UntilDone),
        }
    }

    /// That takes a start of its own, so only if it has a port, or a setting that may hide tools.
    fn audit_usual_start(&self, explored: &mut Explored) -> Result<(), Error> {
        let mut seen = SeenMode {
            state: ModeState::Fuzzed,
            transports: vec!["stdio".into()],
            ..SeenMode::default()
        };
        let mut open = self.subject.clone();
        for (name, value) in self.subject.launch.read_only_settings() {
            let whole = format!("{name}={value}");
            open.launch.env.remove(name);
            open.launch.command.retain(|word| {
                word != name && *word != whole && (value.is_empty() || word != value)
            });
        }
        let others = match open.launch == self.subject.launch {
            true => Vec::new(),
            false => audit::tools_of(&open).unwrap_or_default(),
        };
        let is_due = self.earlier.iter().any(|it| it.mode.is_empty() && audit::gives(it));
        if self.listens || !others.is_empty() || is_due {
            seen.transports = self.audit(self.subject, &others, explored)?.transports;
        }
        explored.report.modes.push(seen);
        Ok(())
    }

    fn audit(
        &self,
        subject: &Subject,
        others: &[Tool],
        explored: &mut Explored,
    ) -> Result<Audit, Error> {
        let earlier = self.earlier.iter().filter(|it| it.mode == subject.mode && audit::gives(it));
        let earlier: Vec<_> = earlier.cloned().collect();
        let mut audit = audit::audit(subject, others, &earlier)?;
        for old in earlier {
            let retest = match () {
                _ if subject.policy.suppresses(&old) => Retest::Suppressed,
                _ if audit.is_blind => Retest::NotRetested("no tool ran over HTTP".into()),
                _ => Retest::Gone,
            };
            explored.retested.insert(old.id, retest);
        }
        explored.blind.extend(audit.is_blind.then(|| subject.mode.clone()));
        for finding in std::mem::take(&mut audit.findings) {
            if explored.report.findings.iter().all(|it| it.id != finding.id) {
                let input =
                    audit::input_of(&finding).to_stored(agentsan_evidence::world::WORKSPACE);
                let saved =
                    reproducer::save(Confirmed { finding, input }, subject, &self.folder.findings)?;
                explored.report.add_findings([saved]);
            }
        }
        Ok(audit)
    }

    /// Gives the mode with what was made up for it, if it listens.
    fn start(
        &self,
        mut mode: ServerMode,
        explored: &mut Explored,
        worth: &mut Vec<(Interest, Subject)>,
    ) -> Result<Option<ServerMode>, Error> {
        let mut mends = 0;
        let (mut subject, audit) = loop {
            self.installer.unless_stopped()?;
            let mut subject = self.subject.in_mode(&mode);
            subject.limits.start_seconds = subject.limits.start_seconds.min(LONGEST_START_SECONDS);
            let failed = match self.audit(&subject, &self.tools, explored) {
                Ok(audit) => break (subject, audit),
                Err(Error::Failed(failed)) => failed,
                Err(error) => return Err(error),
            };
            if failed.problem() == StartProblem::Dependency
                && let Some(older) = self.with_older_dependencies(&subject)?
                && let Ok(audit) = self.audit(&older, &self.tools, explored)
            {
                break (older, audit);
            }
            let mut made_up = self.manual.lacking(&failed.stderr);
            made_up
                .retain(|(name, _)| mends < MOST_MENDS && !subject.launch.env.contains_key(name));
            if made_up.is_empty() {
                let last_words =
                    failed.stderr.lines().rfind(|it| it.len() > 12).unwrap_or_default();
                let cause = failed.message.lines().next().unwrap_or_default();
                let reason = clipped(&redact(&format!("{cause}. {}", last_words.trim())), 300);
                let seen =
                    SeenMode { state: ModeState::DidNotStart, ..not_tried(subject.mode, &reason) };
                explored.report.modes.push(seen);
                return Ok(None);
            }
            mode.env.extend(made_up);
            mends += 1;
        };
        subject.limits = self.subject.limits;

        let earlier = self.earlier.iter().filter(|it| it.mode == subject.mode && !audit::gives(it));
        let regression =
            Regression { subject: &subject, folder: self.folder, installer: self.installer };
        let retested = regression.run(&[], &Vec::from_iter(earlier.cloned()))?;
        explored.report.add_findings(retested.found);
        explored.retested.extend(retested.of_baseline);

        let listens = audit.transports.iter().any(|it| it != "stdio");
        let (known, new): (Vec<_>, Vec<_>) = audit
            .tools
            .iter()
            .partition(|tool| self.tools.iter().any(|it| it.name() == tool.name()));
        let is_first_to_listen = listens
            && worth.iter().all(|it| ![Interest::Requests, Interest::Sources].contains(&it.0));
        let interest = match () {
            _ if subject.launch.read_only_settings().count()
                > self.subject.launch.read_only_settings().count() =>
            {
                Interest::ReadOnly
            }
            _ if listens
                && !audit.sources.is_empty()
                && (is_first_to_listen || mode.env.len() > 1) =>
            {
                Interest::Sources
            }
            _ if is_first_to_listen => Interest::Requests,
            _ if !new.is_empty() => {
                subject.left_out = known.iter().map(|it| it.name().to_owned()).collect();
                Interest::NewTools
            }
            _ if !listens && !audit.own_code.is_subset(&self.own_code) => Interest::NewCode,
            _ => Interest::Unknown,
        };
        if matches!(interest, Interest::Sources | Interest::Requests) {
            // The tools are the same as over stdio. What a transport adds shows in any that runs,
            // and in a log of those that take a secret.
            let is_idle = |tool: &&&Tool| {
                let arguments = tool.input_schema()["properties"].as_object().into_iter().flatten();
                !audit.working.iter().any(|it| it == tool.name())
                    && !arguments.map(|it| &**it.0).chain([tool.name()]).any(is_secret)
            };
            let idle = known.iter().filter(is_idle).filter(|_| !audit.working.is_empty());
            subject.left_out = idle.map(|it| it.name().to_owned()).collect();
        }
        let (name, transports) = (subject.mode.clone(), audit.transports);
        explored.report.modes.push(SeenMode {
            name,
            state: ModeState::Started,
            transports,
            ..SeenMode::default()
        });
        worth.push((interest, subject));
        Ok(listens.then_some(mode))
    }

    /// A mode may be all that today's dependencies have broken.
    fn with_older_dependencies(&self, subject: &Subject) -> Result<Option<Subject>, Error> {
        let Some(launch) = subject.portable.clone() else { return Ok(None) };
        let vetted = Vetted::stored(&mut Subject { launch, ..subject.clone() }, self.installer)?;
        Ok(vetted.filter(|it| it.error.is_none()).map(|it| it.subject))
    }

    fn fuzz(
        &self,
        subject: &Subject,
        budget: Budget,
        explored: &mut Explored,
    ) -> Result<(), Error> {
        let (subject, findings) = (subject.clone(), self.folder.findings.clone());
        let scan = Scan {
            subject,
            budget,
            seed: self.seed,
            jobs: 1,
            findings,
            corpus: None,
            purpose: Purpose::Fuzz,
        };
        let mut latest = ScanReport::default();
        let outcome = scan.run(self.installer.stop, |report| latest.clone_from(report));
        let Reach { tools, tested, .. } = Reach::of(&latest.tools);
        for seen in explored.report.modes.iter_mut().filter(|it| it.name == scan.subject.mode) {
            (seen.state, seen.reason) = match &outcome {
                Ok(_) if tested < tools => {
                    (ModeState::Fuzzed, format!("{tested} of {tools} tools were tested"))
                }
                Ok(_) => (ModeState::Fuzzed, String::new()),
                Err(error) => (ModeState::Started, clipped(&redact(&error.to_string()), 300)),
            };
        }
        latest.findings.iter_mut().for_each(|it| it.mode.clone_from(&scan.subject.mode));
        explored.report.add_findings(latest.findings);
        explored.report.add_sinks(latest.sinks, latest.flows);
        self.installer.unless_stopped()
    }
}

fn not_tried(name: String, reason: &str) -> SeenMode {
    SeenMode { name, reason: reason.into(), ..SeenMode::default() }
}
