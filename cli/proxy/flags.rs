//! The flags of `proxy`, and the configs that they name.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use agentsan_servers::{Config, Mode};

use super::remote;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("server").required(true).args(["url", "url_from_env", "command"]))]
pub struct Proxy {
    /// On a violation, `ask` holds the call and asks you, `block` refuses it, and `flag` only logs
    /// it [default: ask]
    #[arg(long)]
    pub(super) mode: Option<Mode>,
    /// A folder that path arguments must stay in
    #[arg(long = "root", value_name = "DIR")]
    pub(super) roots: Vec<PathBuf>,
    /// The server's name in the log, the pins and agentsan.toml
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) name: Option<String>,
    /// Log findings to this file, as JSON Lines
    #[arg(long, value_name = "FILE", overrides_with = "log")]
    pub(super) log: Option<PathBuf>,
    /// Enforce the proofs in this file, which `scan --lock` writes [default: in the state folder]
    #[arg(long, value_name = "FILE")]
    pub(super) lock: Option<PathBuf>,
    /// Keep calls that succeeded, without their secrets, for `scan` to start from
    #[arg(long, conflicts_with_all = ["url", "url_from_env"])]
    pub(super) learn: bool,
    /// As --learn, and fuzz those calls on a sandboxed copy of the server; never a remote one
    #[arg(long, conflicts_with_all = ["url", "url_from_env"])]
    pub(super) fuzz: bool,
    /// Let the server use only its roots, its own install and the public network (Linux)
    #[arg(long, conflicts_with_all = ["url", "url_from_env"])]
    pub(super) confine: bool,
    /// Confine it to this profile [default: the one that `profile --save` kept]
    #[arg(long, value_name = "FILE", requires = "confine")]
    pub(super) profile: Option<PathBuf>,
    /// Give the confined server this variable too, and what its value names
    #[arg(long, value_name = "NAME", requires = "confine")]
    pub(super) keep_env: Vec<String>,
    /// Keep pins, tokens and the log in this folder
    #[arg(long, value_name = "DIR")]
    pub(super) state: Option<PathBuf>,
    /// Serve Streamable HTTP at /mcp instead of stdio; a port alone means 127.0.0.1
    #[arg(long, value_name = "ADDR", value_parser = listen_address)]
    pub(super) listen: Option<SocketAddr>,
    /// Serve only callers that send `Authorization: Bearer` with the token in this variable
    #[arg(long, value_name = "VARIABLE", requires = "listen")]
    pub(super) listen_token_from_env: Option<String>,
    #[command(flatten)]
    pub(super) remote: remote::Flags,
    /// How `wrap` found this entry, for `unwrap`
    #[arg(long, hide = true, allow_hyphen_values = true)]
    was: Option<String>,
    /// The command that starts a stdio server
    #[arg(last = true)]
    pub(super) command: Vec<OsString>,
}

/// The user's, and the system's.
pub fn read_configs(given: Option<&Path>) -> anyhow::Result<(Config, Config)> {
    let rules = agentsan_analysis::suppressible_rules();
    Ok((Config::for_proxy(given, &rules)?, Config::of_system(&rules)?))
}

pub(super) fn listen_address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").or(text.strip_prefix(':')).unwrap_or(text);
    let local = port.parse::<u16>().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    local.or(text.parse()).map_err(|_| "expected a port, or an IP address and a port")
}
