//! What a sandboxed server finds around it: planted files, and the answers of programs and hosts.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The home folder inside every sandbox.
pub const HOME: &str = "/home/sandbox";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Planted {
    pub path: PathBuf,
    pub node: Node,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Node {
    Folder,
    Text(String),
    Bytes(Vec<u8>),
    Script(String),
    Link(PathBuf),
}

impl Planted {
    pub fn new(path: impl Into<PathBuf>, node: Node) -> Self {
        Self { path: path.into(), node }
    }

    pub fn text(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self::new(path, Node::Text(text.into()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct World {
    pub programs: ProgramAnswer,
    pub hosts: HostAnswer,
    /// Installed programs that get a stand-in all the same, by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<String>,
}

/// What every stand-in does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProgramAnswer {
    pub status: u8,
    /// Goes to stdout on success, and to stderr otherwise.
    pub output: String,
}

/// What the sinkhole answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostAnswer {
    /// An HTTP status; 0 closes the connection with no answer.
    pub status: u16,
    pub body: String,
}

impl Default for HostAnswer {
    fn default() -> Self {
        Self { status: 200, body: "{}".into() }
    }
}
