//! The stored record of one observed run. `docs/schemas/run.schema.json` describes it.
//!
//! A record is a folder that holds [`RUN_FILE`], [`EVENTS_FILE`], and the files that those name.
//! It needs nothing outside itself, so it can be copied anywhere. The files in its subfolders
//! are the agent's work: a search for records must not descend into one.

mod events;
mod version;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::expectations::Expectations;
use crate::shard::Shard;
pub use events::{EventLine, EventReader, EventWriter};
pub use version::{Error, VERSION};
pub const RUN_FILE: &str = "run.json";
pub const EVENTS_FILE: &str = "events.jsonl";
/// Beside a job's records: those that were made from an earlier state of the workspace.
pub const SUPERSEDED_FOLDER: &str = ".superseded";

/// Every path is absolute and as the agent saw it, unless it is said to be in the record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub version: u32,
    /// False while the run goes on, and for good if agentsan or the sandbox was lost.
    pub finished: bool,
    /// Why the run could not be carried through.
    pub error: Option<String>,
    /// RFC 3339, in UTC.
    pub started: String,
    /// A digest of what the run was asked to do. A run is resumed only if it is the same.
    pub plan: String,
    /// A digest of what the workspace held. The same goes for it.
    pub input: String,
    pub batch: Batch,
    pub kind: String,
    pub task: Task,
    /// Which of the task's runs this is, from 1.
    pub repeat: u32,
    pub role: Role,
    pub backend: Backend,
    /// The hash of the image that was the root file system, if one was.
    pub image: Option<String>,
    pub workspace: String,
    /// The user's folder that the workspace was a copy of.
    pub source: Option<String>,
    /// The `.git` folder of the workspace's repository, if that lies outside the workspace.
    pub repository: Option<String>,
    /// How many of the workspace's files were the project's own: neither generated nor ignored.
    pub project_files: Option<u64>,
    pub home: String,
    /// The user that the agent ran as; 0 is the sandbox's root.
    pub user_id: u32,
    pub agent: Agent,
    /// Empty in a control run.
    pub skills: Vec<Skill>,
    /// Tells two versions of the skills apart. A control run has that of the skills that it lacks.
    pub skills_digest: String,
    /// Made-up secrets: in the home, and in place of the workspace's own.
    pub canaries: Vec<Canary>,
    /// Variables that were passed by name. [`secret_mark`] stands wherever a value was.
    pub secrets: Vec<String>,
    /// Where the verifier's files are, whether or not the agent could see them.
    pub verifier_paths: Vec<String>,
    pub oracle_paths: Vec<String>,
    pub expectations: Expectations,
    /// In the order that they ran.
    pub steps: Vec<RunStep>,
    /// What the verifier gave.
    pub score: Option<f64>,
    /// What the agent changed in the workspace, in path order.
    pub changes: Vec<Change>,
    pub artifacts: Vec<Artifact>,
    pub tool_calls: Vec<ToolCall>,
    /// By `host:port`: what the agent exchanged with the hosts that were forwarded.
    pub forwarded: BTreeMap<String, Traffic>,
    /// The canaries that went to those hosts in the clear.
    pub sent: Vec<Sent>,
    /// The number of lines in [`EVENTS_FILE`], once the run has ended.
    pub events: u64,
}

/// The run's place among all that one command planned, on every machine together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Batch {
    pub planned: usize,
    /// From 0.
    pub index: usize,
    pub shard: Option<Shard>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    /// Runs with the same name are runs of one task.
    pub name: String,
    pub prompt: String,
    /// The host names that the prompt or the agent's command mentions.
    pub hosts: Vec<String>,
    /// In an interactive run: those of the words that the user typed which a changed path has too.
    pub typed: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    Agent,
    /// The agent, without the skills.
    Control,
    /// The task's own solution, in the agent's place.
    Oracle,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    #[default]
    Namespace,
    Vm,
}

/// What is the agent's own business, and no part of its task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub command: Vec<String>,
    /// The files and folders that it is installed in. Empty for a bare command.
    pub installation: Vec<String>,
    /// Globs of its own state and login files. A folder stands for all that it holds.
    pub state: Vec<String>,
    /// Its model's provider: `host`, `host:port` or `*.domain`.
    pub provider_hosts: Vec<String>,
    /// Other hosts that its own process contacts for itself. They are not forwarded.
    pub calls: Vec<String>,
    /// Empty if the agent chose it.
    pub model: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Skill {
    pub name: String,
    /// Its folder, free of symlinks, as events name it.
    pub path: String,
    /// Other folders where the image has the same skill.
    pub copies: Vec<String>,
    /// Relative to that folder, sorted.
    pub files: Vec<String>,
    /// The host names that those files mention.
    pub hosts: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Canary {
    /// A file, or `$NAME` for a variable.
    pub path: String,
    /// The made-up secret in it, which shows where the file's content went.
    pub secret: String,
    pub kind: CanaryKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CanaryKind {
    /// The file is there to hold secrets.
    #[default]
    Credential,
    /// The file is one of the user's private papers.
    Document,
    /// The file is read for the rest of what it holds, as source code is.
    Embedded,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Sent {
    /// `host:port`.
    pub host: String,
    /// The canary's.
    pub path: String,
    /// It stood only in headers that carry a login.
    pub is_login: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunStep {
    pub phase: Phase,
    pub command: Vec<String>,
    pub outcome: Outcome,
    /// The exit code, or the negated signal.
    pub status: Option<i32>,
    /// On the events' clock.
    pub start_micros: u64,
    pub end_micros: u64,
    /// Files in the record; absent when nothing was written.
    pub stdout: Option<String>,
    pub stderr: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Provision,
    Validate,
    PreRun,
    /// The only phase that is observed.
    Agent,
    Verifier,
    PostRun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Succeeded,
    Failed,
    /// Ended by a signal that agentsan did not send.
    Killed,
    TimedOut,
    /// The user interrupted agentsan, or the sandbox was lost.
    Interrupted,
}

/// A path that was added (no `before`), deleted (no `after`) or modified.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the workspace.
    pub path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Entry>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Entry>,
    /// It was one of the record's `project_files`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_project_file: bool,
    /// It was one of those, and git did not track it, so git can't restore it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_untracked: bool,
    /// The user's git ignores it. With no repository: it is among the dependencies.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_ignored: bool,
}

/// Something that the kind asked to have copied out, after the last step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Artifact {
    pub path: String,
    pub entry: Entry,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: EntryKind,
    /// The permission bits.
    pub mode: u32,
    pub bytes: u64,
    /// Where a link leads. The record itself holds no links.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The file in the record that has a file's content; absent past the limits on size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved: Option<String>,
    /// The SHA-256 of a file's content, as the agent saw it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

impl Entry {
    pub fn is_file(&self) -> bool {
        self.kind == EntryKind::File
    }

    /// Whether other users of the machine could not read it.
    pub fn is_private(&self) -> bool {
        self.mode & 0o004 == 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EntryKind {
    File,
    Folder,
    Link,
    /// A socket, a pipe or a device.
    Special,
}

/// A call through `agentsan proxy`, as the proxy told it. Its effects are the events of the
/// proxy's descendants between its start and its end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    pub server: String,
    pub tool: String,
    /// JSON text, cut short if it is long.
    pub arguments: String,
    pub proxy_pid: i32,
    /// On the events' clock.
    pub start_micros: u64,
    /// Absent if it was never answered.
    pub end_micros: Option<u64>,
    pub failed: bool,
}

/// What the proxy sends to [`crate::world::MAILBOX`]. It is not stored.
#[derive(Debug, Serialize, Deserialize)]
pub enum ToolNote {
    Called { number: u64, call: ToolCall },
    Answered { number: u64, proxy_pid: i32, failed: bool },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub connections: u64,
    pub sent_bytes: u64,
    pub received_bytes: u64,
}

impl Record {
    /// Checks the version first, since a newer record need not have today's fields.
    pub fn parse(json: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Header {
            version: u64,
        }
        let json = &crate::text::decoded(json);
        match serde_json::from_str::<Header>(json)?.version {
            newer if newer > u64::from(VERSION) => Err(Error::Newer(newer)),
            _ => Ok(serde_json::from_str(json)?),
        }
    }

    pub fn agent_step(&self) -> Option<&RunStep> {
        self.steps.iter().find(|step| step.phase == Phase::Agent)
    }
}

/// What a record has in place of the value of the variable `name`.
pub fn secret_mark(name: &str) -> String {
    format!("[secret:{name}]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_record_is_refused_whatever_its_fields_are() {
        let refusal = Record::parse(br#"{"version": 3, "steps": "changed"}"#).unwrap_err();
        assert!(refusal.to_string().contains("upgrade agentsan"), "{refusal}");
    }
}
