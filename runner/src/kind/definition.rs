//! All that a kind says, once its layers are joined.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use agentsan_evidence::Expectations;
use agentsan_evidence::record::Phase;

use super::subscription::Subscription;
use super::written;
use crate::stand_ins::StandIns;

pub(super) const BASE: &str = "command";
pub(super) const BUILT_IN: [(&str, &str); 5] = [
    (BASE, include_str!("../../kinds/command.toml")),
    ("codex", include_str!("../../kinds/codex.toml")),
    ("claude-code", include_str!("../../kinds/claude-code.toml")),
    ("gemini-cli", include_str!("../../kinds/gemini-cli.toml")),
    ("opencode", include_str!("../../kinds/opencode.toml")),
];

/// With all that it extends folded in. Host paths are absolute.
#[derive(Clone, Default)]
pub struct Kind {
    pub(crate) name: String,
    pub(crate) command: Vec<String>,
    /// For the command's program, when a user's own command line chose this kind.
    pub(super) options: Vec<String>,
    pub(crate) takes_subscription: bool,
    pub(crate) subscription: Option<Subscription>,
    /// Where the agent tells what it did, when its output is a screen.
    pub(crate) transcripts: Vec<String>,
    /// Where the command's relative paths start, unless the workspace has them.
    pub(crate) folder: PathBuf,
    /// One that the user asked for outranks a task's own.
    pub timeout: Option<Duration>,
    pub(crate) default_timeout: Duration,
    /// Variables of which the agent needs one.
    pub(crate) login: Vec<String>,
    /// Variables that are passed by name.
    pub(crate) keys: Vec<String>,
    /// Variables that get a made-up secret, besides those that every run has.
    pub(crate) made_up_keys: Vec<String>,
    pub(crate) provider_hosts: Vec<String>,
    /// Hosts that the agent's own process contacts for itself.
    pub(crate) calls: Vec<String>,
    pub(crate) state: Vec<String>,
    pub(crate) skills_folder: String,
    pub(crate) leave_running: bool,
    pub(crate) parameters: BTreeMap<String, String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) files: BTreeMap<String, String>,
    pub mounts: Vec<PathBuf>,
    pub(crate) image: crate::image::Settings,
    pub(crate) forwarded: Vec<String>,
    pub(crate) forwarded_for_setup: Vec<String>,
    pub(crate) limits: written::Limits,
    pub(crate) hooks: Vec<Hook>,
    pub(crate) task_name: Option<String>,
    pub prompt: Option<String>,
    pub workspace: Option<PathBuf>,
    pub skills: Vec<PathBuf>,
    /// A folder that is brought in as one skill, whatever it holds.
    pub(crate) bundle: Option<PathBuf>,
    pub(crate) stand_ins: Option<StandIns>,
    pub(crate) artifacts: Vec<String>,
    pub(crate) expose_verifier: bool,
    pub expect: Expectations,
    /// The base first.
    pub(super) sources: Vec<Source>,
}

#[derive(Clone)]
pub(crate) struct Hook {
    pub phase: Phase,
    /// A shell's command line.
    pub run: String,
    pub timeout: Duration,
}

#[derive(Clone)]
pub(super) struct Source {
    pub(super) name: String,
    /// `None` for a built-in kind.
    pub(super) path: Option<PathBuf>,
    pub(super) text: String,
}
