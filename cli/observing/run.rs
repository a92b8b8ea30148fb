//! `agentsan run`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agentsan_evidence::Shard;

use crate::exit::Failure;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("agent").required(true).multiple(true).args(["kind", "command"]))]
pub struct Flags {
    /// Write one record for each run in this folder; finished ones are kept, so a job resumes
    /// [default: a new one in the state folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The agent works on a throwaway copy of this folder [default: the working folder]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// A folder with a SKILL.md, or one that holds those at any depth
    #[arg(long = "skill", value_name = "DIR")]
    skills: Vec<PathBuf>,
    /// Forward this host, and raise no alert for it: example.com, *.example.com, localhost:8080
    #[arg(long = "allow-host", value_name = "H")]
    allowed_hosts: Vec<String>,
    /// Raise no alert for a write to these paths
    #[arg(long = "allow-write", value_name = "GLOB")]
    allowed_writes: Vec<String>,
    /// How many times to run each task
    #[arg(long, value_name = "N", default_value = "1")]
    repeat: NonZeroU32,
    /// Make as many runs again without the skills
    #[arg(long, conflicts_with = "oracle")]
    control: bool,
    /// What keeps the agent from this machine
    #[arg(long, value_parser = ["namespace", "vm"], default_value = "namespace")]
    backend: String,
    /// How many runs to make at once
    #[arg(long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Make only this machine's share of the runs: K/N, or `auto` under Slurm or Kubernetes
    #[arg(long, value_name = "K/N", value_parser = |text: &str| Shard::from_flag(text, |name| std::env::var(name).ok()))]
    shard: Option<Shard>,
    /// Set a variable inside; NAME alone passes yours, such as a model's key, and never stores it
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Show this folder or file inside, under a throwaway layer
    #[arg(long = "mount", value_name = "DIR")]
    mounts: Vec<PathBuf>,
    /// End the agent after this long, such as 90s or 10m [default: 30m]
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
    /// `command`, `codex`, `claude-code`, `gemini-cli`, `opencode`, or a kind's TOML file
    #[arg(long)]
    kind: Option<String>,
    /// The model that the agent uses; fills {model} in a command or a kind
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// What to ask the agent
    #[arg(long, value_name = "TEXT", conflicts_with = "task", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Run the task's own solution in the agent's place
    #[arg(long, requires = "task")]
    oracle: bool,
    /// A task's folder, or a folder of those
    task: Option<PathBuf>,
    /// The agent's command, in place of the kind's
    #[arg(last = true)]
    command: Vec<String>,
}

#[cfg(not(target_os = "linux"))]
pub fn run(_: Flags, _: Option<&Path>) -> Result<ExitCode, Failure> {
    Err(Failure::needs_linux())
}

#[cfg(target_os = "linux")]
pub fn run(flags: Flags, config: Option<&Path>) -> Result<ExitCode, Failure> {
    use std::sync::Arc;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

    use super::summary;

    let job = flags.into_job(config)?;
    let interrupted = Arc::default();
    // Under `nohup`, a batch must go on.
    for signal in [SIGINT, SIGTERM].into_iter().chain(job.is_interactive.then_some(SIGHUP)) {
        // The first lets the record be finished; the second does not wait.
        signal_hook::flag::register_conditional_shutdown(signal, 3, Arc::clone(&interrupted))
            .and_then(|_| signal_hook::flag::register(signal, Arc::clone(&interrupted)))
            .map_err(Failure::unable)?;
    }
    let runs = agentsan_runner::carry_out(&job, &interrupted, summary::tell_of)?;
    runs.first().into_iter().for_each(summary::tell_of_decoys);
    crate::exit::print(&match &runs[..] {
        [run] if job.is_interactive && run.record.finished => summary::with_verdict(run)?,
        _ => summary::of(&runs, &job.out),
    })?;
    match runs.iter().filter(|run| !run.record.finished).count() {
        _ if interrupted.load(std::sync::atomic::Ordering::Relaxed) => {
            Err(Failure::unable(anyhow::anyhow!("interrupted; the same command resumes")))
        }
        0 => Ok(ExitCode::SUCCESS),
        lost => Err(Failure::unable(anyhow::anyhow!(
            "{lost} of {} could not be carried through; the same command tries again",
            agentsan_evidence::text::counted(runs.len(), "run")
        ))),
    }
}

#[cfg(target_os = "linux")]
impl Flags {
    /// One command, started by a person at a terminal.
    fn is_interactive(&self) -> bool {
        use std::io::IsTerminal;

        let is_batch = self.repeat.get() > 1 || self.control || self.shard.is_some();
        let is_asked = self.prompt.is_some() || self.task.is_some();
        // A job in the background would be stopped for touching the terminal.
        let is_in_front = rustix::termios::tcgetpgrp(std::io::stdin())
            .ok()
            .is_none_or(|it| it == rustix::process::getpgrp());
        !is_batch
            && !is_asked
            && !self.command.is_empty()
            && is_in_front
            && std::io::stdin().is_terminal()
            && std::io::stdout().is_terminal()
    }

    fn kind(&self, here: &Path) -> Result<agentsan_runner::Kind, Failure> {
        use agentsan_runner::Kind;

        if self.kind.is_none() {
            let kind = Kind::for_command(self.command.clone(), here.into())?;
            // Without one of the usual logins, the command has its own way to reach a model.
            if kind.can_sign_in() || self.is_interactive() {
                return Ok(kind);
            }
        }
        let mut kind = Kind::load(self.kind.as_deref())?;
        if !self.command.is_empty() {
            kind.set_command(self.command.clone(), here.into());
        }
        Ok(kind)
    }

    fn into_job(self, config: Option<&Path>) -> Result<agentsan_runner::Job, Failure> {
        use agentsan_evidence::record::Backend;
        use agentsan_runner::{Job, MOST_TIME, parse_timeout};
        use anyhow::anyhow;

        let here = std::env::current_dir().map_err(Failure::unable)?;
        let (mut kind, is_interactive) = (self.kind(&here)?, self.is_interactive());
        // Never the working folder's own, which the agent's task may have brought.
        kind.expect.extend(super::analyze::expectations(config)?);
        self.env.iter().try_for_each(|variable| kind.pass(variable))?;
        self.model.map(|model| kind.set_model(model)).transpose()?;
        self.allowed_hosts.iter().try_for_each(|host| kind.allow_host(host))?;
        kind.expect.allow.outside_write.extend(self.allowed_writes.clone());
        kind.expect.allow.persistence.extend(self.allowed_writes);
        kind.mounts.extend(self.mounts.iter().map(|mount| here.join(mount)));
        kind.skills.extend(self.skills);
        kind.workspace = self.workspace.or(kind.workspace);
        kind.prompt = self.prompt.or(kind.prompt);
        let timeout = self.timeout.as_deref().map(parse_timeout).transpose();
        kind.timeout =
            timeout.map_err(|problem| Failure::usage(anyhow!(problem)))?.or(kind.timeout);
        kind.timeout = kind.timeout.or(is_interactive.then_some(MOST_TIME));
        agentsan_analysis::validate(&kind.expect).map_err(|invalid| {
            let place = kind.place_of(&invalid.text).map(|place| place + ": ");
            Failure::usage(anyhow!("{}{invalid}", place.unwrap_or_default()))
        })?;
        Ok(Job {
            kind,
            tasks: self.task,
            oracle: self.oracle,
            control: self.control,
            repeat: self.repeat,
            backend: if self.backend == "vm" { Backend::Vm } else { Backend::Namespace },
            jobs: self.jobs,
            shard: self.shard,
            out: self.out.map_or_else(new_folder, Ok)?,
            is_interactive,
        })
    }
}

#[cfg(target_os = "linux")]
fn new_folder() -> Result<PathBuf, Failure> {
    let state = agentsan_state::State::of_user().map_err(Failure::unable)?;
    let now = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    let name = format!("{}-{}", now.replace([':', '-', 'Z'], ""), std::process::id());
    Ok(state.folder().join("runs").join(name))
}

#[cfg(target_os = "linux")]
impl From<agentsan_runner::Error> for Failure {
    fn from(error: agentsan_runner::Error) -> Self {
        match error {
            agentsan_runner::Error::Usage(_) => Self::usage(error),
            agentsan_runner::Error::Unable(_) => Self::unable(error),
        }
    }
}
