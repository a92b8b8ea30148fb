//! `agentsan scan SKILL`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agentsan_evidence::Launch;
use agentsan_evidence::skill::RECORDS_FOLDER;
use agentsan_evidence::text::digest;
use agentsan_sandbox::tree::remove_tree;
use agentsan_servers::Config;
use agentsan_skills::Settings;
use agentsan_state::State;
use anyhow::{Context, anyhow};

use super::flags;
use super::skill_gate::{baseline_of, conclude};
use crate::exit::Failure;

/// The skills and plugins that the targets stand for. `None` if they are servers.
pub fn among(flags: &flags::Scan) -> Result<Option<Vec<PathBuf>>, Failure> {
    if !flags.server.command.is_empty() {
        return Ok(None);
    }
    let found: Vec<_> =
        flags.targets.iter().map(|it| agentsan_skills::find(Path::new(it))).collect();
    match found.iter().position(Vec::is_empty) {
        _ if found.iter().all(Vec::is_empty) => Ok(None),
        Some(other) => Err(Failure::usage(anyhow!(
            "{} is no skill, as the other targets are; scan skills and servers apart",
            flags.targets[other]
        ))),
        None => {
            // A collection may have links to its own skills.
            let (mut folders, mut seen) = (found.concat(), std::collections::HashSet::new());
            folders.retain(|folder| seen.insert(folder.canonicalize().unwrap_or(folder.clone())));
            Ok(Some(folders))
        }
    }
}

pub fn run(
    folders: &[PathBuf],
    flags: flags::Scan,
    config: Option<&Path>,
) -> Result<ExitCode, Failure> {
    if flags.shard.is_some() {
        return Err(Failure::usage(anyhow!(
            "--shard is for servers; give each machine its own skills"
        )));
    }
    let baseline = baseline_of(&flags.gate)?;
    let mut launch = Launch::default();
    flags.server.apply_to(&mut launch).map_err(Failure::usage)?;
    // Never the working folder's config, which may be the skill's own.
    let rules = agentsan_analysis::suppressible_rules();
    let named =
        config.map(|path| Config::read(path, &rules)).transpose().map_err(Failure::usage)?;
    let out = flags.out.map_or_else(|| default_folder(folders), Ok)?;
    let settings = Settings {
        timeout: flags.time.unwrap_or(agentsan_scan::LONGEST_UNASKED) / 4,
        jobs: flags.jobs as usize,
        env: launch.env.into_iter().collect(),
        mounts: launch.mounts,
        expected: crate::observing::expectations(config)?,
        limits: named.map(|config| config.limits).unwrap_or_default(),
        records: out.join(RECORDS_FOLDER),
    };
    (fs::create_dir_all(&out).and_then(|()| remove_tree(&settings.records)))
        .with_context(|| format!("can't write to {}", out.display()))
        .map_err(Failure::usage)?;
    let stop = super::scan::stop_on_signal()?;
    let report = agentsan_skills::examine(folders, &settings, &stop);
    conclude(report, &flags.gate, baseline, Some(&out))
}

fn default_folder(folders: &[PathBuf]) -> Result<PathBuf, Failure> {
    let real: Vec<_> = folders.iter().flat_map(|folder| folder.canonicalize()).collect();
    let state = State::of_user().map_err(Failure::unable)?;
    Ok(state.folder().join("scans").join(&digest(format!("{real:?}").as_bytes())[..12]))
}
