//! The part of `wrap`, `unwrap` and `status` that is about clients' own tools.

use std::path::PathBuf;
use std::process::ExitCode;

use agentsan_clients::{Guard, HookFile};
use agentsan_evidence::wrapping::WrapRecord;
use agentsan_servers::config::Live;
use agentsan_servers::{Config, Mode};
use agentsan_state::State;
use serde::Serialize;

use super::screen::say;
use crate::exit::Failure;

#[derive(Serialize)]
pub struct OwnTools {
    pub client: String,
    /// `None` for a client that agentsan has no hooks for.
    pub file: Option<PathBuf>,
    pub guarded: bool,
    /// Why they are not.
    pub reason: Option<String>,
    pub mode: Option<Mode>,
}

/// Gives every client the hooks of `guard`, or with `None` takes them out.
pub fn change(
    guard: Option<&Guard>,
    record: &WrapRecord,
    state: &State,
    dry_run: bool,
) -> Option<ExitCode> {
    let change = |file: Result<HookFile, _>| {
        let mut file = file.map_err(Failure::usage)?;
        let is_wanted = guard.is_some();
        let guard = guard.filter(|_| file.sandbox().is_none());
        let new = guard.map_or_else(|| file.without_hooks(), |it| file.with_hooks(it).map(Some));
        let new = new.map_err(Failure::usage)?;
        let is_change = new != file.text;
        if is_change && !dry_run {
            let (files, old) = (state.client_files(), file.text.as_deref());
            files
                .replace_hooks(&file.path, old, new.as_deref(), guard.is_some())
                .map_err(Failure::unable)?;
        }
        if is_change {
            let verb = match (guard.is_some(), dry_run) {
                (true, false) => "Added hooks for",
                (true, true) => "Would add hooks for",
                (false, false) => "Removed the hooks for",
                (false, true) => "Would remove the hooks for",
            };
            say(format!("{verb} {}'s own tools: {}", file.title(), file.path.display()));
        }
        file.text = new;
        if let Some(reason) = file.in_force().err().filter(|_| is_wanted && !dry_run) {
            say(format!("{}'s own tools are not guarded yet: {reason}", file.title()));
        }
        Ok(())
    };
    let failures = HookFile::all(record).into_iter().filter_map(|file| change(file).err());
    failures.map(Failure::report).fold(None, |_, last| Some(last))
}

/// `others` are the clients that have servers.
pub fn survey<'a>(
    record: &WrapRecord,
    (config, system): (&Config, &Config),
    others: impl Iterator<Item = &'a str>,
    unreadable: &mut Vec<String>,
) -> Vec<OwnTools> {
    let mut all = Vec::new();
    for file in HookFile::all(record) {
        let Ok(file) = file.inspect_err(|error| unreadable.push(error.to_string())) else {
            continue;
        };
        let live = Live { name: file.client.name(), command: &[], folder: &file.path, url: None };
        let mode = file.in_force().map(|mode| config.in_force(system, live, mode, &[]).mode);
        let declined = "`wrap --no-hooks` left them out; `wrap --all` takes that back";
        let reason =
            mode.clone().err().map(|it| if record.no_hooks { declined.into() } else { it });
        let (client, guarded) = (file.title().into(), mode.is_ok());
        all.push(OwnTools { client, file: Some(file.path), guarded, reason, mode: mode.ok() });
    }
    for client in others {
        if all.iter().all(|known| known.client != client) {
            let reason = Some("agentsan has added no hooks to this client".into());
            all.push(OwnTools {
                client: client.into(),
                file: None,
                guarded: false,
                reason,
                mode: None,
            });
        }
    }
    all
}
