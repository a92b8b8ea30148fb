//! What a proxy is told at its start.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

use agentsan_evidence::{Limits, Mode, Policy, policy};
use agentsan_sanitizers::reply::Cleaner;
use agentsan_seedbank::LockFile;
use agentsan_state::{Log, State};

use crate::confinement::Confinement;
use crate::identified::Identified;
use crate::learning::Learning;
use crate::remote::RemoteServer;
use crate::update::Floating;

pub struct Settings {
    /// The server's name in the log and for its pins.
    pub name: String,
    /// Tells two servers of one name apart, for their pins.
    pub identity: String,
    pub server: Server,
    /// Only for a command.
    pub confinement: Option<Confinement>,
    /// Where to serve HTTP, in place of stdio.
    pub listen: Option<Listen>,
    pub mode: Mode,
    pub heeds_allowances: bool,
    pub audit: policy::Audit,
    /// The files that these settings come from or could come from, which no call may touch.
    pub configs: Vec<PathBuf>,
    pub policy: Policy,
    pub limits: Limits,
    pub state: State,
    pub log: Log,
    pub lock: LockFile,
    /// Where the client works.
    pub project: PathBuf,
    /// `None` for a remote server.
    pub package: Option<Identified>,
    pub floating: Option<Floating>,
    /// `None` keeps no seeds.
    pub learning: Option<Learning>,
}

pub struct Listen {
    pub address: SocketAddr,
    /// What a caller must bear.
    pub token: Option<String>,
}

pub enum Server {
    Command { program: OsString, arguments: Vec<OsString>, env: Vec<(String, String)> },
    Url(Box<RemoteServer>),
}

impl Server {
    /// Knows the credentials that the server is given.
    pub(crate) fn cleaner(&self) -> Cleaner {
        let text = |it: &std::ffi::OsStr| it.to_string_lossy().into_owned();
        match self {
            Self::Command { program, arguments, env } => {
                let command =
                    Vec::from_iter([program].into_iter().chain(arguments).map(|it| text(it)));
                let inherited =
                    std::env::vars_os().map(|(name, value)| (text(&name), text(&value)));
                Cleaner::new(&command, &Vec::from_iter(env.iter().cloned().chain(inherited)))
            }
            Self::Url(remote) => {
                let headers = remote.headers.iter().filter_map(|(name, value)| {
                    Some((name.to_string(), value.to_str().ok()?.to_owned()))
                });
                let query = remote.url.query_pairs().into_owned();
                let mut cleaner = Cleaner::new(&[], &Vec::from_iter(headers.chain(query)));
                let secret = remote.oauth.as_ref().and_then(|client| client.secret.as_ref());
                secret.inspect(|secret| cleaner.add("client_secret", secret));
                cleaner
            }
        }
    }
}
