//! `agentsan status`.

use std::process::ExitCode;

use agentsan_seedbank::{PinnedNames, State, Tally};
use agentsan_servers::Config;
use agentsan_servers::clients::{self, ClientConfig, Guard, Proxy, Step};

use super::read_config;
use super::screen::{counted, file_title, finding_title, say, server_title, time, warn};
use crate::exit::Failure;

const MOST_FINDINGS_SHOWN: usize = 20;

pub fn run(guard: &Guard, config: &Config, state: &State) -> Result<ExitCode, Failure> {
    let pinned = state.pins().names();
    let (mut guarded, mut servers) = (0, 0);
    for file in clients::find(state.client_files().wrapped().map_err(Failure::unable)?) {
        let steps = match ClientConfig::read(&file.path) {
            Ok(client) => client.wrap(guard).steps,
            Err(problem) => {
                warn(problem);
                continue;
            }
        };
        if !steps.is_empty() {
            say(file_title(&file));
        }
        for Step { before, after } in &steps {
            let standing = match (&before.proxy, after) {
                (Some(proxy), _) => match describe(proxy, config, &pinned) {
                    Ok(detail) => {
                        guarded += 1;
                        format!("guarded ({detail})")
                    }
                    Err(cause) => format!("can't start: {cause}"),
                },
                (None, Err(reason)) => format!("not guarded: {reason}"),
                (None, Ok(_)) => match clients::git_objection(&file.path) {
                    Some(objection) => {
                        format!("not guarded: {objection}; name it to `agentsan wrap`")
                    }
                    None => "not guarded: run `agentsan wrap`".to_owned(),
                },
            };
            say(format!("  {}: {standing}", server_title(before)));
        }
        servers += steps.len();
    }
    say(format!("Guarded: {guarded} of {}.", counted(servers, "server")));
    show_findings(state).map_err(Failure::unable)?;
    Ok(ExitCode::SUCCESS)
}

fn describe(proxy: &Proxy, default: &Config, pinned: &[PinnedNames]) -> Result<String, String> {
    if proxy.program_is_gone {
        return Err("its agentsan has moved; run `agentsan wrap`".into());
    }
    let own = proxy.config.as_deref().map(|path| {
        read_config(Some(path))
            .map_err(|_| format!("see `agentsan --config {} status`", path.display()))
    });
    let own = own.transpose()?;
    let name = proxy.name.as_deref().unwrap_or_default();
    let configured =
        own.as_ref().unwrap_or(default).servers.get(name).and_then(|server| server.mode);
    let mode = proxy.mode.or(configured).unwrap_or_default();
    Ok(match pinned.iter().find(|pin| pin.server == name) {
        Some(pin) => format!("{mode} mode, {}", counted(pin.tools.len(), "tool")),
        None => format!("{mode} mode, no tools seen yet"),
    })
}

fn show_findings(state: &State) -> Result<(), agentsan_seedbank::Error> {
    let mut unreadable = None;
    let tallies = state.log().tallies(|problem| unreadable = Some(problem))?;
    unreadable.into_iter().for_each(warn);
    let allowed = state.allowed().ids()?;
    say("");
    if tallies.is_empty() {
        say("Nothing has been flagged.");
    } else {
        say(format!(
            "Flagged: {}. `agentsan log` has the details.",
            counted(tallies.len(), "finding")
        ));
    }
    for Tally { latest, times, blocked } in tallies.iter().take(MOST_FINDINGS_SHOWN) {
        let mut facts = vec![counted(*times, "time"), format!("last {}", time(latest))];
        facts.extend((*blocked > 0).then(|| format!("{blocked} blocked")));
        facts.extend(allowed.contains(&latest.finding.id).then(|| "now allowed".to_owned()));
        say(format!("  {} ({})", finding_title(latest), facts.join(", ")));
    }
    if tallies.len() > MOST_FINDINGS_SHOWN {
        say(format!("  and {} more", tallies.len() - MOST_FINDINGS_SHOWN));
    }
    if !allowed.is_empty() {
        say(format!("Allowed: {}", Vec::from_iter(allowed).join(" ")));
    }
    Ok(())
}
