//! `agentsan merge`.

use std::path::PathBuf;
use std::process::ExitCode;

use agentsan_evidence::text::{counted, printable};
use agentsan_seedbank::{Gathered, ScanFolder};
use anyhow::anyhow;

use super::gate::Gate;
use super::skill_gate;
use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Flags {
    /// Copy the findings, corpora and run records here, with the merged report
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    gate: Gate,
    /// What `scan` or `run` had as --out, a folder that holds several of those, or a JSON report
    #[arg(value_name = "DIR", required = true)]
    parts: Vec<PathBuf>,
}

pub fn run(Flags { out, gate, parts }: Flags) -> Result<ExitCode, Failure> {
    let real_out = out.as_ref().and_then(|out| out.canonicalize().ok());
    let mut gathered = Gathered::default();
    for part in &parts {
        if real_out.is_some() && part.canonicalize().ok() == real_out {
            return Err(Failure::usage(anyhow!("--out must not be one of the folders to merge")));
        }
        if !gathered.add(part, real_out.as_deref()).map_err(Failure::usage)? {
            return Err(Failure::unable(anyhow!("{} holds no scan and no run", part.display())));
        }
    }
    if let Some(report) = gathered.skills.take() {
        if !(gathered.scans.is_empty() && gathered.records.is_empty() && gathered.gaps().is_empty())
        {
            return Err(Failure::usage(anyhow!("merge skills apart from servers and runs")));
        }
        return skill_gate::conclude(
            report,
            &gate,
            skill_gate::baseline_of(&gate)?,
            out.as_deref(),
        );
    }
    let baseline = gate.baseline()?;
    if let Some(out) = out.as_ref().filter(|_| !gathered.records.is_empty()) {
        let count = gathered.copy_records(out).map_err(Failure::unable)?;
        eprintln!("{} in {}", counted(count, "run record"), printable(&out.to_string_lossy()));
    }
    let gaps = Vec::from_iter(gathered.gaps());
    if gathered.scans.is_empty() {
        return match gaps.is_empty() {
            true => Ok(ExitCode::SUCCESS),
            false => Err(Failure::unable(anyhow!(gaps.join("\n")))),
        };
    }

    let out = out.map(|path| ScanFolder { path, shard: None });
    let mut report = gathered.merge_scans(out.as_ref()).map_err(Failure::unable)?;
    (report.fail_on, report.min_reach) = (Some(gate.least_grade()), Some(gate.min_reach));
    if let Some(baseline) = baseline {
        report.compare_with(&baseline.report);
    }
    out.iter().try_for_each(|out| out.finish(&report)).map_err(Failure::unable)?;
    gate.conclude(&report)
}
