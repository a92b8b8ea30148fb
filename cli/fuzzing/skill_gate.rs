//! How a report of skills is judged and shown, for `scan` and `merge` alike.

use std::path::Path;
use std::process::ExitCode;

use agentsan_evidence::skill::{REPORT_FILE, SkillReport, VERSION, Verdict};
use agentsan_state::{read_versioned, write_atomically};
use anyhow::{Context, anyhow};

use super::gate::Gate;
use crate::exit::{self, Failure};

/// Judges the report, keeps it in `out`, and shows it.
pub fn conclude(
    mut report: SkillReport,
    gate: &Gate,
    baseline: Option<SkillReport>,
    out: Option<&Path>,
) -> Result<ExitCode, Failure> {
    baseline.inspect(|baseline| report.compare_with(baseline));
    report.conclude(gate.least_grade(), gate.min_reach);
    if let Some(out) = out {
        let json = agentsan_report::skills::render("json", &report);
        write_atomically(&out.join(REPORT_FILE), json.as_bytes()).map_err(Failure::unable)?;
    }
    exit::print(&agentsan_report::skills::render(&gate.format, &report))?;
    match report.verdict {
        Verdict::Passed => Ok(ExitCode::SUCCESS),
        Verdict::Failed => Ok(ExitCode::FAILURE),
        Verdict::NotTested => {
            Err(Failure::unable(anyhow!(Vec::from_iter(report.problems()).join("\n"))))
        }
    }
}

pub fn baseline_of(gate: &Gate) -> Result<Option<SkillReport>, Failure> {
    let Some(path) = &gate.baseline else { return Ok(None) };
    let file = if path.is_dir() { path.join(REPORT_FILE) } else { path.to_owned() };
    let read = read_versioned(&file, VERSION).map_err(anyhow::Error::from);
    read.and_then(|report| report.ok_or_else(|| anyhow!("{} is not there", file.display())))
        .context("the baseline must be a report of skills, from `--format json`")
        .map(Some)
        .map_err(Failure::usage)
}
