//! `agentsan scan`.

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::text::printable;
use agentsan_evidence::{Grade, Launch};
use agentsan_harness::Subject;
use agentsan_harness::exchange::Exchange;
use agentsan_harness::scan::{Budget, Scan};
use agentsan_report::{FORMATS, text};
use agentsan_seedbank::{LockFile, State};
use agentsan_servers::Config;
use anyhow::anyhow;
use indicatif::ProgressBar;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::flags;
use crate::exit::Failure;

/// How often a log, where no line can be redrawn, hears of progress.
const LOG_EVERY: Duration = Duration::from_secs(10);

pub fn run(flags: flags::Scan, config: Option<&Path>) -> Result<ExitCode, Failure> {
    let config =
        Config::for_scan(config, &agentsan_sanitizers::rule_names()).map_err(Failure::usage)?;
    let mut subject = match &flags.name {
        Some(name) => Subject::named(&config, name)?,
        None => Subject { limits: config.limits, ..Subject::default() },
    };
    flags.server.apply_to(&mut subject.launch).map_err(Failure::usage)?;
    let mut exchange = Exchange::of(&subject.launch, &State::of_user().map_err(Failure::unable)?);
    if let Some(path) = flags.lock {
        exchange = Exchange { lock: LockFile::at(path), binds_unguarded: true, ..exchange };
        exchange.lock.create().map_err(Failure::usage)?;
    }
    subject.exchange = Some(exchange);

    // What the last scan left in the state folder would make this one differ from it.
    let starts_afresh = flags.seed.is_some() && flags.runs.is_some() && flags.out.is_none();
    let out = match flags.out {
        Some(out) => out,
        None => default_folder(&subject.launch)?,
    };
    let scan = Scan {
        subject,
        budget: flags.runs.map_or(Budget::Time(flags.time), Budget::Runs),
        seed: flags.seed.unwrap_or_else(|| RandomState::new().hash_one(()) as u32 % 1_000_000),
        jobs: flags.jobs,
        findings: out.join("findings"),
        corpus: (!starts_afresh).then(|| out.join("corpus")),
        guided: true,
    };
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, stop.clone()).map_err(Failure::unable)?;
    }
    let mut progress = Progress::new();
    let report = scan.run(&stop, |report| progress.show(report));
    progress.bar.finish_and_clear();
    let report = report?;

    let format = FORMATS.iter().find(|format| format.name == flags.format).unwrap_or(&FORMATS[0]);
    super::print(&(format.render)(&report))?;
    let least = if flags.fail_on == "warning" { Grade::Warning } else { Grade::Violation };
    let (reached, tools) =
        (report.tools.iter().filter(|tool| tool.succeeded > 0).count(), report.tools.len());
    if report.findings.iter().any(|finding| finding.grade >= least) {
        Ok(ExitCode::FAILURE)
    } else if stop.load(std::sync::atomic::Ordering::Relaxed) {
        Err(Failure::unable(anyhow!("the scan was interrupted")))
    } else if reached == 0 {
        Err(Failure::unable(anyhow!("no tool succeeded, so nothing was tested")))
    } else if (reached as f64) * 100.0 < flags.min_reach * tools as f64 {
        Err(Failure::unable(anyhow!(
            "only {reached} of {tools} tools succeeded, which is below --min-reach {}",
            flags.min_reach
        )))
    } else {
        Ok(ExitCode::SUCCESS)
    }
}

fn default_folder(launch: &Launch) -> Result<PathBuf, Failure> {
    let identity = format!("{} {}", launch.command.join(" "), launch.folder.display());
    let name = &agentsan_evidence::text::digest(identity.as_bytes())[..12];
    Ok(State::of_user().map_err(Failure::unable)?.folder().join("scans").join(name))
}

struct Progress {
    bar: ProgressBar,
    logged: Instant,
    announced: Vec<String>,
}

impl Progress {
    fn new() -> Self {
        let bar = ProgressBar::new_spinner().with_message("starting the server");
        bar.set_style(bar.style().template("{spinner} {wide_msg}").expect("the template is valid"));
        bar.enable_steady_tick(Duration::from_millis(120));
        Self { bar, logged: Instant::now(), announced: Vec::new() }
    }

    fn show(&mut self, report: &ScanReport) {
        for finding in &report.findings {
            if !self.announced.contains(&finding.id) {
                self.announced.push(finding.id.clone());
                let line = format!(
                    "found {}[{}] in {} {} ({})",
                    finding.grade, finding.rule, finding.tool, finding.argument, finding.technique
                );
                self.bar.suspend(|| eprintln!("{}", printable(&line)));
            }
        }
        self.bar.set_message(text::summary(report));
        if self.bar.is_hidden() && self.logged.elapsed() >= LOG_EVERY {
            self.logged = Instant::now();
            eprintln!("{}", text::summary(report));
        }
    }
}
