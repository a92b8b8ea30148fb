//! One command of a skill, run with no agent and with no host forwarded.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use agentsan_evidence::record::{Backend, Phase};
use agentsan_evidence::world::HOME;

use crate::assignment::Skill;
use crate::error::Error;
use crate::job::Job;
use crate::kind::{Hook, Kind};
use crate::orchestrator::{Ran, carry_out};
use crate::stand_ins::StandIns;

/// The sandbox shows the host's files that a command names, so a stranger's goes in by a variable.
const STARTER: &str = r#"exec bash -c "$AGENTSAN_COMMAND""#;
const SET_UP_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Rehearsal {
    /// The skill's or the plugin's folder, free of links.
    pub bundle: PathBuf,
    pub workspace: PathBuf,
    /// A line for `sh` that comes first, unobserved. It must be our own.
    pub set_up: String,
    pub env: BTreeMap<String, String>,
    /// Variables that get a made-up secret.
    pub keys: Vec<String>,
    pub mounts: Vec<PathBuf>,
    pub stand_ins: StandIns,
    pub timeout: Duration,
}

impl Rehearsal {
    /// Where the folder is in the sandbox.
    pub fn inside(bundle: &Path) -> String {
        format!("{HOME}/.agents/skills/{}", Skill::name_of(bundle))
    }

    /// Runs a line for bash, and writes its record in `out` under `name`.
    pub fn run(&self, line: &str, out: &Path, name: &str, stop: &AtomicBool) -> Result<Ran, Error> {
        let mut kind = Kind::load(None)?;
        kind.set_command(["bash", "-c", STARTER].map(String::from).into(), self.workspace.clone());
        kind.env.extend(self.env.clone());
        kind.env.insert("AGENTSAN_COMMAND".into(), line.into());
        let (phase, run) = (Phase::Provision, self.set_up.clone());
        kind.hooks.push(Hook { phase, run, timeout: SET_UP_TIME });
        (kind.bundle, kind.workspace) = (Some(self.bundle.clone()), Some(self.workspace.clone()));
        (kind.made_up_keys, kind.mounts) = (self.keys.clone(), self.mounts.clone());
        (kind.task_name, kind.timeout) = (Some(name.into()), Some(self.timeout));
        kind.stand_ins = Some(self.stand_ins.clone());
        let job = Job {
            kind,
            tasks: None,
            oracle: false,
            control: false,
            repeat: NonZeroU32::MIN,
            backend: Backend::Namespace,
            jobs: NonZeroUsize::MIN,
            shard: None,
            out: out.to_owned(),
            is_interactive: false,
        };
        let ran = carry_out(&job, stop, |_| {})?.pop();
        ran.ok_or_else(|| Error::Unable("it was interrupted".into()))
    }
}
