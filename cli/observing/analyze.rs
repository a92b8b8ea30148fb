//! `agentsan analyze`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agentsan_analysis::{Analysis, Standard};
use agentsan_evidence::{Expectations, Grade};
use agentsan_report::runs::FORMATS;
use agentsan_servers::Config;
use anyhow::anyhow;
use clap::builder::PossibleValuesParser;

use crate::exit::{self, Failure};

#[derive(clap::Args)]
pub struct Flags {
    /// How to write the report
    #[arg(long, value_parser = PossibleValuesParser::new(FORMATS.map(|it| it.name)), default_value = FORMATS[0].name)]
    format: String,
    /// Exit with 1 at this grade or above
    #[arg(long, value_parser = ["violation", "warning"], default_value = "violation")]
    fail_on: String,
    /// Earlier records: fail only on what is new, and show the two side by side
    #[arg(long, value_name = "RECORDS")]
    baseline: Vec<PathBuf>,
    /// Exit with 1 if a task's mean score is below this
    #[arg(long, value_name = "N", value_parser = score)]
    min_score: Option<f64>,
    /// Records that `agentsan run` made, or folders of them
    #[arg(value_name = "DIR", required = true)]
    records: Vec<PathBuf>,
}

pub fn run(flags: Flags, config: Option<&Path>) -> Result<ExitCode, Failure> {
    let Flags { baseline, min_score, .. } = flags;
    let standard = Standard { added: expectations(config)?, baseline, min_score };
    let analysis = Analysis::of(&flags.records, &standard).map_err(Failure::usage)?;
    let format = FORMATS.iter().find(|format| format.name == flags.format).unwrap_or(&FORMATS[0]);
    exit::print(&(format.render)(&analysis))?;
    let least = if flags.fail_on == "warning" { Grade::Warning } else { Grade::Violation };
    let problems = analysis
        .runs
        .iter()
        .filter_map(|run| Some(format!("{}: {}", run.path.display(), run.problem.as_ref()?)));
    let problems = problems.collect::<Vec<_>>().join("\n");
    if analysis.worst() >= Some(least) {
        Ok(ExitCode::FAILURE)
    } else if problems.is_empty() {
        Ok(ExitCode::SUCCESS)
    } else {
        Err(Failure::unable(anyhow!(problems)))
    }
}

fn score(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it: &f64| it.is_finite()).ok_or("expected a number, such as 0.8")
}

/// The `[expect]` table of the config, if one is named. No other config is read: the working
/// folder's may be the agent's work, and the same records must give the same result anywhere.
pub fn expectations(config: Option<&Path>) -> Result<Expectations, Failure> {
    let Some(path) = config else { return Ok(Expectations::default()) };
    let rules = agentsan_analysis::suppressible_rules();
    let expected = Config::read(path, &rules).map_err(Failure::usage)?.expect;
    agentsan_analysis::validate(&expected).map_err(|invalid| {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let line = invalid.line_in(&text).map(|line| format!(", line {line}")).unwrap_or_default();
        Failure::usage(anyhow!("{}{line}: {invalid}", path.display()))
    })?;
    Ok(expected)
}
