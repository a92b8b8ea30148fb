//! The flags of `scan` and `replay`.
#![cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only the help is shown there"))]

use std::path::PathBuf;
use std::time::Duration;

use agentsan_evidence::Launch;
use agentsan_evidence::input::WORKSPACE;
use agentsan_report::FORMATS;
use clap::builder::PossibleValuesParser;
use clap::value_parser;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("server").args(["name", "command"]).required(true).multiple(true))]
pub struct Scan {
    /// How long to fuzz, such as 30s or 5m
    #[arg(long, default_value = "60s", value_parser = duration, conflicts_with = "runs")]
    pub time: Duration,
    /// Run this many inputs instead
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub runs: Option<u64>,
    /// With --runs, repeats a scan of a deterministic server
    #[arg(long, value_name = "N")]
    pub seed: Option<u32>,
    /// How many copies of the server to fuzz at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=256))]
    pub jobs: u32,
    /// Where findings and the corpus go [default: the state folder]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Where proofs go, for the proxy to enforce [default: the state folder]
    #[arg(long, value_name = "FILE")]
    pub lock: Option<PathBuf>,
    #[arg(long, default_value = FORMATS[0].name, value_parser = PossibleValuesParser::new(FORMATS.map(|format| format.name)))]
    pub format: String,
    /// The least grade of finding that exits 1
    #[arg(long, value_name = "GRADE", default_value = "violation", value_parser = ["violation", "warning"])]
    pub fail_on: String,
    /// Exit 3 unless this share of the tools succeeded
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percent)]
    pub min_reach: f64,
    /// A server of agentsan.toml
    pub name: Option<String>,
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
    /// Where the command serves Streamable HTTP, on the sandbox's own loopback
    #[arg(long)]
    url: Option<String>,
    /// The server's command; {workspace} becomes a folder of sample files, and its root
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<String>,
}

impl Server {
    /// Adds these flags to what a config or a finding says.
    pub fn apply_to(self, launch: &mut Launch) -> std::io::Result<()> {
        if !self.command.is_empty() {
            (launch.command, launch.folder) = (self.command, std::env::current_dir()?);
        }
        launch.env.extend(self.env);
        launch.url = self.url.or(launch.url.take());
        for root in self.roots {
            launch.roots.push(if root.starts_with(WORKSPACE) {
                root
            } else {
                root.canonicalize().or_else(|_| std::path::absolute(root))?
            });
        }
        for mount in self.mounts {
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

fn percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%')
        .parse()
        .ok()
        .filter(|share| (0.0..=100.0).contains(share))
        .ok_or("expected a number from 0 to 100")
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
