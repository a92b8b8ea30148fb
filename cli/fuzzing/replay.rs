//! `agentsan replay`.

use std::path::Path;
use std::process::ExitCode;

use agentsan_evidence::text::printable;
use agentsan_report::text;
use agentsan_scan::{copy, replay};
use agentsan_seedbank::Reproducer;
use agentsan_servers::Config;
use anyhow::anyhow;

use super::flags;
use crate::exit::Failure;

pub fn run(flags: flags::Replay, config: Option<&Path>) -> Result<ExitCode, Failure> {
    let config = Config::for_scan(config, &agentsan_analysis::suppressible_rules())
        .map_err(Failure::usage)?;
    let saved = Reproducer::read(&flags.file).map_err(Failure::usage)?;
    let mut saved = saved.ok_or_else(|| {
        Failure::usage(anyhow!(
            "{} does not exist; give the file on a finding's `replay:` line",
            flags.file.display()
        ))
    })?;
    let here = std::env::current_dir().map_err(Failure::usage)?;
    if flags.server.command.is_empty()
        && let Some(copy) = copy::follow(&mut saved, &flags.file, &here)?
    {
        eprintln!(
            "replaying in {}, a copy of the project that was scanned",
            printable(&copy.to_string_lossy())
        );
    }
    let mut subject = replay::subject_of(&saved, &flags.file, &config);
    if !flags.server.command.is_empty() {
        subject.launch.command.clone_from(&flags.server.command);
        subject.launch.folder = here;
    }
    flags.server.apply_to(&mut subject.launch).map_err(Failure::usage)?;
    if subject.launch.command.is_empty() {
        return Err(Failure::usage(anyhow!(
            "{} does not say which server it is for: give its command after `--`",
            flags.file.display()
        )));
    }

    let findings = replay::replay(&saved, &subject)?;
    if findings.is_empty() {
        crate::exit::print("the finding does not reproduce\n")?;
        return Ok(ExitCode::SUCCESS);
    }
    crate::exit::print(
        &(findings.iter().map(|finding| text::finding(finding) + "\n").collect::<String>()
            + "the finding still reproduces\n"),
    )?;
    Ok(ExitCode::FAILURE)
}
