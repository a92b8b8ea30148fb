//! `agentsan scan`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use agentsan_evidence::text::{digest, printable};
use agentsan_scan::server::ListedServer;
use agentsan_scan::targets::Targets;
use agentsan_scan::{Budget, Campaign};
use agentsan_seedbank::{LockFile, ScanFolder};
use agentsan_servers::Config;
use agentsan_state::State;
use anyhow::anyhow;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::flags;
use super::progress::Progress;
use crate::exit::Failure;

pub fn run(flags: flags::Scan, config: Option<&Path>) -> Result<ExitCode, Failure> {
    let servers = servers(&flags, config)?;
    let state = State::of_user().map_err(Failure::unable)?;
    let lock = flags.lock.map(LockFile::at);
    lock.iter().try_for_each(LockFile::create).map_err(Failure::usage)?;
    let campaign = Campaign {
        budget: Budget::of(flags.time, flags.runs),
        seed: flags.seed,
        jobs: flags.jobs,
        all_modes: flags.modes.map(|it| it == flags::Modes::All),
        // What the last scan left in the state folder would make this one differ from it.
        starts_afresh: flags.seed.is_some() && flags.runs.is_some() && flags.out.is_none(),
        out: ScanFolder {
            path: flags.out.unwrap_or_else(|| default_folder(&servers, &state)),
            shard: flags.shard,
        },
        baseline: flags.gate.baseline()?,
        fail_on: flags.gate.least_grade(),
        min_reach: flags.gate.min_reach,
        servers,
        state,
        lock,
        read_remote: super::remote::read,
    };
    let stop = stop_on_signal()?;
    let mut progress = Progress::new(campaign.servers.len() > 1);
    let report = campaign.run(&stop, |server, report| progress.show(server, report));
    drop(progress);
    flags.gate.conclude(&report?)
}

fn servers(flags: &flags::Scan, config: Option<&Path>) -> Result<Vec<ListedServer>, Failure> {
    let usage = |cause: String| Failure::usage(anyhow!(cause));
    let rules = agentsan_analysis::suppressible_rules();
    let config = Config::for_scan(config, &rules).map_err(Failure::usage)?;
    let here = std::env::current_dir().map_err(Failure::usage)?;
    let command = &flags.server.command;
    let mut targets = Targets::new(&config, &rules);
    match &flags.targets[..] {
        [] => targets.add_command(command, &here),
        [_, _, ..] if !command.is_empty() => Err(
            "what follows `--` is for one target. For several, write a list with one on each line"
                .into(),
        ),
        named => named.iter().try_for_each(|text| targets.add(text, command, &here)),
    }
    .map_err(usage)?;
    for name in &targets.left_out {
        tracing::warn!("{} is left out: it has neither a command nor a URL", printable(name));
    }
    let servers = targets.finish().into_iter().map(|target| {
        let mut server = ListedServer::of(target, config.limits);
        flags.server.apply_to(&mut server.subject.launch).map(|()| server)
    });
    let servers = servers.collect::<Result<Vec<_>, _>>().map_err(Failure::usage)?;
    if !flags.server.headers.is_empty() && servers.iter().any(|it| it.remote.is_some()) {
        tracing::warn!(
            "no --header is sent to a remote server, only a token from `agentsan login`"
        );
    }
    Ok(servers)
}

fn default_folder(servers: &[ListedServer], state: &State) -> PathBuf {
    let launches = servers.iter().map(|server| &server.subject.launch);
    let identities: Vec<_> =
        launches.map(|it| format!("{} {}", it.command.join(" "), it.folder.display())).collect();
    state.folder().join("scans").join(&digest(identities.join("\n").as_bytes())[..12])
}

pub(super) fn stop_on_signal() -> Result<Arc<AtomicBool>, Failure> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, stop.clone()).map_err(Failure::unable)?;
    }
    Ok(stop)
}
