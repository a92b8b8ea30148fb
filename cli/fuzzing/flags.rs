//! The flags of `scan`, `profile` and `replay`.
#![cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only the help is shown there"))]

use std::path::PathBuf;
use std::time::Duration;

use agentsan_evidence::input::WORKSPACE;
use agentsan_evidence::{Launch, Shard};
use clap::value_parser;

use super::gate::Gate;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("server").args(["targets", "command"]).required(true).multiple(true))]
pub struct Scan {
    /// How long to fuzz each server, such as 30s or 5m; each command of a skill gets a quarter of it
    /// [default: until nothing is open, at most 60s]
    #[arg(long, value_parser = duration, conflicts_with = "runs")]
    pub time: Option<Duration>,
    /// Run this many inputs instead
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub runs: Option<u64>,
    /// With --runs, repeats a scan of a deterministic server
    #[arg(long, value_name = "N")]
    pub seed: Option<u32>,
    /// How many copies of the server to fuzz at once, or how many skills to try
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=256))]
    pub jobs: u32,
    /// Which of the server's modes to try [default: all for a package or a folder, and otherwise the given one]
    #[arg(long)]
    pub modes: Option<Modes>,
    /// Where the report, the findings and the corpus go [default: the state folder]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Where proofs go, for the proxy to enforce [default: the state folder]
    #[arg(long, value_name = "FILE")]
    pub lock: Option<PathBuf>,
    /// Do the Kth of N shares of the work; `auto` or `auto/N` takes K from Slurm or Kubernetes
    #[arg(long, value_name = "K/N", value_parser = |text: &str| Shard::from_flag(text, |name| std::env::var(name).ok()))]
    pub shard: Option<Shard>,
    #[command(flatten)]
    pub gate: Gate,
    /// npm:NAME@V, pypi:NAME==V, oci:IMAGE, a remote server's URL, a project's folder, a .tgz, a wheel, a server of agentsan.toml, a client's config, or a file that lists these; or a skill, a plugin or a folder of those
    #[arg(value_name = "TARGET")]
    pub targets: Vec<String>,
    #[command(flatten)]
    pub server: Server,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Modes {
    All,
    Given,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("server").args(["target", "command"]).required(true).multiple(true))]
pub struct Profile {
    /// How long to exercise the server
    #[arg(long, default_value = "30s", value_parser = duration)]
    pub time: Duration,
    /// Learn only from what the server has used while it was confined, and start nothing
    #[arg(long, conflicts_with = "time")]
    pub from_log: bool,
    /// Also keep the profile, so that `proxy --confine` uses it for this server
    #[arg(long)]
    pub save: bool,
    /// A server of your clients or of agentsan.toml, npm:NAME@V, or pypi:NAME==V
    #[arg(value_name = "TARGET")]
    pub target: Option<String>,
    #[command(flatten)]
    pub server: Server,
}

#[derive(clap::Args)]
pub struct Replay {
    /// A finding that `scan` saved, or an artifact of `cargo fuzz`
    #[arg(value_name = "FINDING_FILE")]
    pub file: PathBuf,
    #[command(flatten)]
    pub server: Server,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Server {
    /// Set a variable for the server, whose environment is otherwise cleared
    #[arg(long, value_name = "K=V", value_parser = variable)]
    env: Vec<(String, String)>,
    /// A folder that the server must stay in; the sandbox fills it with sample files
    #[arg(long = "root", value_name = "DIR")]
    roots: Vec<PathBuf>,
    /// Show a host folder to the server; its writes are thrown away
    #[arg(long = "mount", value_name = "DIR")]
    mounts: Vec<PathBuf>,
    /// Where the command serves HTTP, on the sandbox's own loopback [default: found from what it binds]
    #[arg(long)]
    url: Option<String>,
    /// Send this header with each request over HTTP
    #[arg(long = "header", value_name = "NAME: VALUE", value_parser = header)]
    pub headers: Vec<(String, String)>,
    /// The server's command, or a package's arguments; {workspace} becomes a folder of sample files, and its root
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

impl Server {
    /// Adds these flags, but for the command, to what a config or a finding says.
    pub fn apply_to(&self, launch: &mut Launch) -> std::io::Result<()> {
        launch.env.extend(self.env.iter().cloned());
        launch.url = self.url.clone().or(launch.url.take());
        for (name, value) in &self.headers {
            launch.headers.retain(|known, _| !known.eq_ignore_ascii_case(name));
            launch.headers.insert(name.clone(), value.clone());
        }
        for root in &self.roots {
            launch.roots.push(if root.starts_with(WORKSPACE) {
                root.clone()
            } else {
                root.canonicalize().or_else(|_| std::path::absolute(root))?
            });
        }
        for mount in &self.mounts {
            launch.mounts.push(std::path::absolute(mount)?);
        }
        Ok(())
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let time = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    time.ok()
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "expected a time above 0, such as 30s, 5m or 1h".into())
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("expected 'NAME: VALUE'")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
