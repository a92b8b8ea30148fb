//! `agentsan login` and `agentsan logout`.

use std::process::ExitCode;

use agentsan_clients::{Guard, Listed, Setup};
use agentsan_servers::Config;
use agentsan_state::State;
use anyhow::anyhow;

use super::screen::say;
use crate::exit::Failure;
use crate::proxy::{Account, Preview};

pub fn login(
    name: &str,
    guard: &Guard,
    config: &Config,
    state: &State,
) -> Result<ExitCode, Failure> {
    for Account { server, state, limits } in accounts(name, guard, config, state)? {
        let host = server.url.host_str().unwrap_or_default().to_owned();
        if !server.sign_in(name, &state, limits).map_err(Failure::unable)? {
            return Err(Failure::unable(anyhow!("{name} at {host} offers no sign-in")));
        }
        say(format!("Signed in to {name} at {host}."));
    }
    Ok(ExitCode::SUCCESS)
}

pub fn logout(
    name: &str,
    guard: &Guard,
    config: &Config,
    state: &State,
) -> Result<ExitCode, Failure> {
    for Account { server, state, .. } in accounts(name, guard, config, state)? {
        say(match server.token_file(name, &state).forget().map_err(Failure::unable)? {
            true => format!(
                "Signed out of {name}. A client that is running keeps its token until it restarts."
            ),
            false => format!("You were not signed in to {name}."),
        });
    }
    Ok(ExitCode::SUCCESS)
}

/// One for each URL that goes by this name, in a client's config or in agentsan.toml.
fn accounts(
    name: &str,
    guard: &Guard,
    config: &Config,
    state: &State,
) -> Result<Vec<Account>, Failure> {
    let setup = Setup::read(&[], state.client_files().record().map_err(Failure::unable)?);
    let steps = setup.wrap(guard).into_iter().flat_map(|plan| plan.steps);
    let entries = steps
        .map(|step| if step.before.proxy.is_some() { step.before } else { step.outcome().clone() });
    let entries = entries.filter(|entry| entry.proxy.as_ref().is_some_and(|proxy| proxy.is_remote));
    let mut previews = Vec::from_iter(entries.filter_map(|entry| Preview::of(&entry, config).ok()));
    previews.retain(|preview| preview.name == name);
    if let Some(url) = config.server(name).url.as_ref().filter(|_| previews.is_empty()) {
        let words =
            ["agentsan", "proxy", &format!("--name={name}"), "--url", url].map(String::from);
        previews
            .push(Preview::of_words(&words, Default::default(), config).map_err(Failure::usage)?);
    }
    let mut accounts: Vec<Account> = Vec::new();
    for preview in previews {
        let account = preview.account(state).map_err(Failure::usage)?;
        if accounts.iter().all(|known| known.server.url != account.server.url) {
            accounts.push(account);
        }
    }
    match accounts.is_empty() {
        true => Err(Failure::usage(anyhow!(
            "there is no remote server {name}; `agentsan status` lists them"
        ))),
        false => Ok(accounts),
    }
}

/// Whether a guarded remote entry has neither a credential of its own nor a sign-in.
pub fn may_need_login(entry: &Listed, config: &Config, state: &State) -> bool {
    let Ok(preview) = Preview::of(entry, config) else { return false };
    let name = preview.name.clone();
    preview
        .account(state)
        .is_ok_and(|it| it.lacks_credential() && !it.server.token_file(&name, &it.state).exists())
}
