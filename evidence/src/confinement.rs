//! What a confined server may do, and what it was denied.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// In a profile's `programs`, any that it can see. In its `hosts`, any public one.
pub const ANY: &str = "*";
/// Before the path of a Unix socket, where a host may stand.
pub const SOCKET: &str = "unix:";

/// How a server's grant differs from the default one.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// The release that it was learned from.
    pub package: Option<String>,
    pub writes_roots: bool,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub programs: Vec<String>,
    pub hosts: Vec<String>,
}

impl Default for Profile {
    fn default() -> Self {
        let (programs, hosts) = (vec![ANY.to_owned()], vec![ANY.to_owned()]);
        Self { package: None, writes_roots: true, read: vec![], write: vec![], programs, hosts }
    }
}

impl Profile {
    /// Each thing that it grants, in words.
    pub fn grants(&self) -> Vec<String> {
        let needs = (self.read.iter().cloned().map(Need::Read))
            .chain(self.write.iter().cloned().map(Need::Write))
            .chain(self.programs.iter().cloned().map(Need::Run))
            .chain(self.hosts.iter().cloned().map(Need::Connect));
        let roots = self.writes_roots.then(|| "write its roots".to_owned());
        roots.into_iter().chain(needs.map(|need| need.to_string())).collect()
    }
}

/// What `wrap --confine` decided for a server, besides what its entry names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Decided {
    /// It gets the project that it is started in, and the client's roots.
    pub works_on_files: bool,
    /// Its own settings and data.
    pub read: BTreeSet<PathBuf>,
    pub write: BTreeSet<PathBuf>,
    /// It may learn that these are there. Using one is then a question, where it would do without.
    pub seen: BTreeSet<PathBuf>,
    /// Each is a `host:port`.
    pub services: BTreeSet<String>,
}

/// What a confined server has used in real calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    /// Those that it listed, and whether a call of each has succeeded.
    pub tools: BTreeMap<String, bool>,
    /// Each [`Need`] in words, with the tools that had it.
    pub needs: BTreeMap<String, BTreeSet<String>>,
}

impl Usage {
    pub fn add(&mut self, other: Self) {
        for (tool, has_succeeded) in other.tools {
            *self.tools.entry(tool).or_default() |= has_succeeded;
        }
        for (need, tools) in other.needs {
            self.needs.entry(need).or_default().extend(tools);
        }
    }
}

/// The one thing that would have let a denied call go on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Need {
    Read(PathBuf),
    Write(PathBuf),
    Run(String),
    /// A name, `host:port`, or a Unix socket.
    Connect(String),
    /// A datagram, which nothing grants.
    Send(String),
}

impl Need {
    /// Reads what [`fmt::Display`] wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let (verb, what) = text.split_once(' ')?;
        Some(match verb {
            "read" => Self::Read(what.into()),
            "write" => Self::Write(what.into()),
            "run" => Self::Run(what.into()),
            "connect" => Self::Connect(what.into()),
            _ => return None,
        })
    }

    pub fn verb(&self) -> &'static str {
        match self {
            Self::Read(_) => "read",
            Self::Write(_) => "write",
            Self::Run(_) => "run",
            Self::Connect(_) => "connect",
            Self::Send(_) => "send",
        }
    }

    pub fn subject(&self) -> String {
        match self {
            Self::Read(path) | Self::Write(path) => path.display().to_string(),
            Self::Run(name) | Self::Connect(name) | Self::Send(name) => name.clone(),
        }
    }

    /// The list of a profile that it would go in.
    pub fn profile_key(&self) -> Option<&'static str> {
        match self {
            Self::Read(_) | Self::Write(_) => Some(self.verb()),
            Self::Run(_) => Some("programs"),
            Self::Connect(_) => Some("hosts"),
            Self::Send(_) => None,
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb(), self.subject())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Denial {
    pub need: Need,
    /// What was asked for, where the need is wider: a file in a folder, or the address of a name.
    pub asked: Option<String>,
    pub kind: DenialKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DenialKind {
    /// A launcher looked for something, as they do at every start.
    Launcher,
    /// Programs often try, and do without.
    Ordinary,
    /// A private host, or what a profile leaves out.
    Grave,
    /// A credential or a protected place.
    Sensitive,
}
