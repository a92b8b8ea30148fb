//! `--learn` and `--fuzz`.

use agentsan_evidence::Launch;
use agentsan_proxy::{Learning, Server, Settings};
use agentsan_sanitizers::secret::MadeUp;
use agentsan_seedbank::Seeds;
use agentsan_servers::package;

/// With the server's entry in the config, also starts its twin.
pub fn switch_on(
    settings: &mut Settings,
    command: Vec<String>,
    twin: Option<agentsan_servers::Server>,
) -> anyhow::Result<()> {
    let inherited = std::env::vars_os();
    let texts =
        inherited.filter_map(|(name, it)| name.into_string().ok().zip(it.into_string().ok()));
    let (folder, roots) = (std::env::current_dir()?, settings.policy.roots.clone());
    let mut live = Launch { command, folder, env: texts.collect(), roots, ..Launch::default() };
    if let Server::Command { env, .. } = &settings.server {
        live.env.extend(env.iter().cloned());
    }
    let seeds = Seeds::of(&settings.state, &package::name(&live.command, &live.folder));
    let made_up = MadeUp::for_launch(&live.command, &live.env);
    settings.learning = Some(Learning { seeds, made_up });
    twin.map_or(Ok(()), |configured| start_twin(settings, live, configured))
}

#[cfg(target_os = "linux")]
fn start_twin(
    settings: &Settings,
    live: Launch,
    configured: agentsan_servers::Server,
) -> anyhow::Result<()> {
    use agentsan_harness::ProxyFiles;
    use agentsan_harness::Subject;
    use agentsan_scan::twin::Twin;

    let proxy_files =
        ProxyFiles { lock: settings.lock.clone(), ..ProxyFiles::of(&live, &settings.state) };
    let agentsan_servers::Server { command, folder, env, mounts, setup, stand_ins, values, .. } =
        configured;
    let mut launch = Launch { mounts, setup, stand_ins, ..live };
    launch.env.extend(env);
    // The live command may need the network to start, as `npx` does.
    if !command.is_empty() {
        (launch.command, launch.folder) = (command, folder);
    }
    // The twin has made-up folders, and its reproducers must not name the real ones.
    let policy = agentsan_evidence::Policy { ceilings: Vec::new(), ..settings.policy.clone() };
    let limits = settings.limits;
    let twin = Twin {
        name: settings.name.clone(),
        live: Subject { launch, policy, limits, values, ..Subject::default() },
        proxy_files,
        state: std::path::absolute(settings.state.folder())?,
        log: settings.log.path().to_owned(),
    };
    twin.start();
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn start_twin(_: &Settings, _: Launch, _: agentsan_servers::Server) -> anyhow::Result<()> {
    anyhow::bail!("--fuzz needs the sandbox, which needs Linux; --learn and --lock work here")
}
