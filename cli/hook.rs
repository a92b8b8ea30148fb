//! `agentsan hook`.

use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;

use agentsan_evidence::hooks::HookClient;
use agentsan_evidence::text::printable;
use agentsan_evidence::{Limits, Mode};
use agentsan_guard::agent;
use agentsan_guard::consent::Consent;
use agentsan_guard::hook::{Answer, Event, Hook, Moment, Owner, dialect};
use agentsan_guard::origins::Origins;
use agentsan_proxy::Spans;
use agentsan_sanitizers::LiveContext;
use agentsan_servers::Config;
use agentsan_servers::config::Live;
use agentsan_servers::work_tree::project_of;
use agentsan_state::{CallEntry, State};
use anyhow::anyhow;

use crate::exit::{Failure, print};
use crate::proxy::read_configs;

#[derive(clap::Args)]
pub struct Options {
    /// claude-code, codex, cursor, gemini-cli or opencode
    client: HookClient,
    /// On a violation, `ask` asks you, `block` refuses the call, and `flag` only logs it
    /// [default: agentsan.toml's, or ask]
    #[arg(long)]
    mode: Option<Mode>,
    /// Keep the log and the ledger in this folder
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Send the call's record that is on stdin to this OTLP receiver
    #[arg(long, hide = true)]
    export_to: Vec<String>,
}

impl Options {
    /// Always exits 0: to a client, another code means "refuse everything" or "go ahead".
    pub fn run(self, given_config: Option<&Path>) -> Result<ExitCode, Failure> {
        if !self.export_to.is_empty() {
            return export(&self.export_to).map(|()| ExitCode::SUCCESS).map_err(Failure::unable);
        }
        let mut bytes = Vec::new();
        let read =
            std::io::stdin().take(Limits::default().message_bytes as u64).read_to_end(&mut bytes);
        let event =
            read.map_err(|it| it.to_string()).and_then(|_| dialect::read(self.client, &bytes));
        let answer = match event {
            Err(cause) => undecided(&cause, dialect::can_ask(self.client)),
            Ok(event) => {
                let answer = || self.answer(&event, given_config);
                let answer = catch_unwind(AssertUnwindSafe(answer));
                match answer.unwrap_or_else(|_| Err(anyhow!("a check failed"))) {
                    Ok(answer) => answer,
                    Err(cause) if matches!(event.moment, Moment::Before(_)) => {
                        undecided(&format!("{cause:#}"), event.can_ask)
                    }
                    Err(_) => Answer::Nothing,
                }
            }
        };
        print(&dialect::write(self.client, &answer)).map(|()| ExitCode::SUCCESS)
    }

    fn answer(&self, event: &Event, given_config: Option<&Path>) -> anyhow::Result<Answer> {
        let hook = self.hook(event, given_config)?;
        let (answer, entry) = hook.answer(event);
        if let Some(Err(error)) = entry.map(|it| self.start_export(&hook.audit.otlp, it)) {
            tracing::warn!("agentsan: the span was not exported: {error}");
        }
        Ok(answer)
    }

    /// In a process of its own, since the client waits for ours and must not wait for a receiver.
    fn start_export(&self, receivers: &[String], mut entry: CallEntry) -> std::io::Result<()> {
        // A span has none, and without them the record fits a pipe.
        entry.arguments.take();
        let mut export = Command::new(std::env::current_exe()?);
        export.args(["hook", self.client.name()]);
        export.args(receivers.iter().map(|it| format!("--export-to={it}")));
        export.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // A client may end the hook's whole group.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut export, 0);
        let record = serde_json::to_vec(&entry)?;
        export.spawn()?.stdin.take().map_or(Ok(()), |mut input| input.write_all(&record))
    }

    fn hook(&self, event: &Event, given_config: Option<&Path>) -> anyhow::Result<Hook> {
        let (config, system) = read_configs(given_config)?;
        let state = State::given_or_of_user(self.state.clone())?;
        let owner = match &event.moment {
            Moment::Before(used) | Moment::After(used, _) => Some(&used.owner),
            _ => None,
        };
        let name = if let Some(Owner::Server(name)) = owner { name } else { self.client.name() };
        let here = std::env::current_dir().unwrap_or_default();
        let (folder, start) = (here.join(&event.folder), here.join(&event.project));
        let project = PathBuf::from_iter(project_of(&start).unwrap_or(&start).components());
        let live = Live { name, command: &[], folder: &project, url: None };
        let mut in_force = config.in_force(&system, live, self.mode, &[]);
        if let Some(Owner::Agent(_)) = owner {
            (in_force.policy.roots, in_force.policy.ceilings) = Default::default();
        }
        let mut context = LiveContext::new(&in_force.policy)?;
        context.set_folders(&folder.to_string_lossy(), &project.to_string_lossy());
        let own = [
            config.path,
            Config::user_path(),
            Some(Config::system_path()),
            Some(state.folder().into()),
        ];
        own.iter().flatten().for_each(|place| context.protect(place));
        std::env::current_exe().iter().for_each(|program| context.protect_program(program));
        let allowed = in_force.heeds_allowances.then(|| state.allowed());
        let ledger = agent::ledger(&state);
        Ok(Hook {
            consent: Arc::new(Consent::new(
                name.to_owned(),
                in_force.mode,
                in_force.policy,
                allowed,
            )?),
            context,
            caller: agent::caller(self.client.name(), &project),
            origins: Origins::new(Some(ledger), Some(event.session.clone()), project),
            state,
            audit: in_force.audit,
            needs_proxy: system.require.need_proxy(),
        })
    }
}

fn export(receivers: &[String]) -> anyhow::Result<()> {
    let spans = Spans::new(receivers)?;
    spans.add(&serde_json::from_reader(std::io::stdin())?, None);
    spans.finish();
    Ok(())
}

fn undecided(cause: &str, can_ask: bool) -> Answer {
    let reason = format!("agentsan can't check this call: {}", printable(cause));
    if can_ask { Answer::Ask(reason) } else { Answer::Refuse(reason + ". Tell the user.") }
}
