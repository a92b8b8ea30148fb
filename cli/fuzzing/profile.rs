//! `agentsan profile`.

use std::path::Path;
use std::process::ExitCode;

use agentsan_clients::Setup;
use agentsan_evidence::confinement::Profile;
use agentsan_evidence::text::{counted, printable};
use agentsan_scan::server::ListedServer;
use agentsan_scan::targets::{Target, Targets};
use agentsan_servers::config::profile;
use agentsan_servers::{Config, package};
use agentsan_state::{State, write_atomically};
use anyhow::anyhow;

use super::flags;
use crate::exit::{Failure, print};

pub fn run(flags: flags::Profile, config: Option<&Path>) -> Result<ExitCode, Failure> {
    let rules = agentsan_analysis::suppressible_rules();
    let config = Config::for_scan(config, &rules).map_err(Failure::usage)?;
    let state = State::of_user().map_err(Failure::unable)?;
    let (target, key) =
        target(&flags, Targets::new(&config, &rules), &config, &state).map_err(Failure::usage)?;
    let mut server = ListedServer::of(target, config.limits);
    flags.server.apply_to(&mut server.subject.launch).map_err(Failure::usage)?;
    let usage = state.usage(&key).map_err(Failure::unable)?;
    let outcome = if flags.from_log {
        if usage.tools.is_empty() {
            let name = printable(&server.name);
            return Err(Failure::unable(anyhow!(
                "{name} has had no call yet under `proxy --confine`"
            )));
        }
        agentsan_scan::profile::learn_from_use(&server, usage)
    } else {
        let (name, time) = (printable(&server.name), humantime::format_duration(flags.time));
        eprintln!("Exercising {name} in the sandbox for {time}.");
        agentsan_scan::profile::learn(&server, flags.time, usage, &state)?
    };
    let text = &outcome.text;
    print(text)?;
    let learned = profile::of_text(text)
        .map_err(|it| Failure::unable(anyhow!("this profile can't be used: {it}")))?;
    if !outcome.is_telling() {
        let shortfall = format!(
            "only {} of {} succeeded, so the server may well need more than this. Use it for a while \
             under `--confine`, and learn again",
            outcome.succeeded,
            counted(outcome.tools, "tool")
        );
        if flags.save {
            return Err(Failure::unable(anyhow!("the profile was not saved: {shortfall}")));
        }
        tracing::warn!("{shortfall}");
    }

    let file = state.profile(&key);
    let has_changed = file.exists() && show_difference(&file, &learned);
    if flags.save {
        write_atomically(&file, text.as_bytes()).map_err(Failure::unable)?;
        eprintln!(
            "Saved as {}. A proxy with --confine uses it from its next start.",
            file.display()
        );
    } else if has_changed {
        eprintln!("The saved profile stays in force. To replace it, run this again with --save.");
    }
    Ok(ExitCode::SUCCESS)
}

/// Also gives what its profile is saved under.
fn target(
    flags: &flags::Profile,
    mut targets: Targets,
    config: &Config,
    state: &State,
) -> anyhow::Result<(Target, String)> {
    let (here, command) = (std::env::current_dir()?, &flags.server.command);
    let mut is_named = false;
    match &flags.target {
        None => targets.add_command(command, &here),
        Some(text) => {
            let is_configured = config.servers.get(text).is_some_and(|it| !it.command.is_empty());
            let clients = Setup::read(&[], state.client_files().record()?).files;
            let is_clients = !is_configured
                && command.is_empty()
                && targets.add_of_clients(text, &clients).map_err(|it| anyhow!(it))?;
            is_named = is_clients || config.servers.contains_key(text) && !text.contains(':');
            if is_clients { Ok(()) } else { targets.add(text, command, &here) }
        }
    }
    .map_err(|cause| anyhow!(cause))?;
    let [target]: [Target; 1] =
        targets.finish().try_into().map_err(|found: Vec<_>| match found.len() {
            0 => anyhow!("it has no command"),
            count => anyhow!("a profile is for one server, and this names {count}"),
        })?;
    anyhow::ensure!(
        target.remote.is_none(),
        "it is a remote server, and only a local one can be confined"
    );
    anyhow::ensure!(target.container.is_none(), "it runs in a container, which can't be confined");
    let key = match &target.request {
        _ if is_named => target.name.clone(),
        Some(request) => request.source.label(),
        None => package::lasting_name(&target.server.command, &target.server.folder),
    };
    Ok((target, key))
}

/// Gives whether there is any.
fn show_difference(saved: &Path, learned: &Profile) -> bool {
    let old = match profile::read(saved) {
        Ok(old) => old,
        Err(cause) => {
            eprintln!("The saved profile can't be compared: {}", printable(&cause.to_string()));
            return true;
        }
    };
    let (before, now) = (old.grants(), learned.grants());
    let more = now.iter().filter(|it| !before.contains(it)).map(|it| format!("  + {it}"));
    let less = before.iter().filter(|it| !now.contains(it)).map(|it| format!("  - {it}"));
    let lines: Vec<_> = more.chain(less).collect();
    let release = old.package.map(|it| format!(", of {}", printable(&it))).unwrap_or_default();
    match lines.is_empty() {
        true => eprintln!("It needs the same as in the saved profile{release}."),
        false => eprintln!("Against the saved profile{release}:"),
    }
    lines.iter().for_each(|line| eprintln!("{}", printable(line)));
    !lines.is_empty()
}
