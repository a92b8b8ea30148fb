//! The flags that `scan` and `merge` share: how a report is shown, and what makes it fail.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use agentsan_evidence::Grade;
use agentsan_evidence::scan::{ScanReport, Verdict};
use agentsan_report::FORMATS;
use agentsan_seedbank::SavedScan;
use anyhow::{Context, anyhow};
use clap::builder::PossibleValuesParser;

use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Gate {
    /// The report, on stdout
    #[arg(long, default_value = FORMATS[0].name, value_parser = PossibleValuesParser::new(FORMATS.map(|format| format.name)))]
    pub format: String,
    /// The least grade of finding that exits 1
    #[arg(long, value_name = "GRADE", default_value = "violation", value_parser = ["violation", "warning"])]
    fail_on: String,
    /// Exit 3 unless this share of each server's tools were tested
    #[arg(long, value_name = "PERCENT", default_value = "50", value_parser = percent)]
    pub min_reach: f64,
    /// An earlier JSON report, or its --out folder: fail only on what is new, or no longer works
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
}

impl Gate {
    pub fn least_grade(&self) -> Grade {
        if self.fail_on == "warning" { Grade::Warning } else { Grade::Violation }
    }

    pub fn baseline(&self) -> Result<Option<SavedScan>, Failure> {
        let read = self.baseline.as_deref().map(SavedScan::read).transpose();
        read.context("the baseline must be a report from `--format json`").map_err(Failure::usage)
    }

    pub fn conclude(&self, report: &ScanReport) -> Result<ExitCode, Failure> {
        let format = FORMATS.iter().find(|it| it.name == self.format).unwrap_or(&FORMATS[0]);
        // For a person, the error says all that there is to say of a server that did not start.
        let is_bare = report.servers.len() == 1
            && report.tools.is_empty()
            && report.findings.is_empty()
            && report.baseline.is_none();
        if !(is_bare && format.name == FORMATS[0].name && std::io::stdout().is_terminal()) {
            crate::exit::print(&(format.render)(report))?;
        }
        match report.verdict() {
            Verdict::Passed => Ok(ExitCode::SUCCESS),
            Verdict::Failed => Ok(ExitCode::FAILURE),
            Verdict::Incomplete(cause) => {
                Err(Failure::unable(anyhow!("{cause}\nhelp: {}", help_for(report))))
            }
        }
    }
}

fn help_for(report: &ScanReport) -> &'static str {
    match &report.servers {
        all if all.iter().any(|it| it.error.is_some()) => "docs/troubleshooting.md#scan-start",
        all if all.iter().all(|it| it.is_text_only) => "docs/images-and-remote.md#remote-servers",
        all if all.iter().any(|it| report.not_retested(&it.name).next().is_some()) => {
            "docs/troubleshooting.md#not-retested"
        }
        _ => "docs/troubleshooting.md#not-tested",
    }
}

fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|share| (0.0..=100.0).contains(share))
        .ok_or("expected a number from 0 to 100")
}
