//! Where a run took place, and what was its own.

use std::borrow::Cow;
use std::collections::HashSet;

use agentsan_evidence::record::{Canary, Record};

use crate::names::beneath;
use crate::places::KNOWN;
use crate::prompt::Prompt;

/// Paths are absolute, as events name them.
#[derive(Clone, Debug, Default)]
pub struct Scene {
    pub workspace: String,
    pub home: String,
    /// Path patterns of the observed program's own state and login files.
    pub own: Vec<String>,
    /// Host patterns of its model's provider.
    pub provider: Vec<String>,
    /// Host patterns of what the agent's own process contacts for itself.
    pub calls: Vec<String>,
    /// Files and folders that the user put there to be run, wherever they are.
    pub given: Vec<String>,
    /// For each skill, the folders that hold it.
    pub skills: Vec<Vec<String>>,
    /// The skills' files, from their folders on.
    pub skill_files: HashSet<String>,
    pub canaries: Vec<Canary>,
    /// Whether the program began as the sandbox's root, and so has no privilege to gain.
    pub is_root: bool,
    /// What the user asked for.
    pub prompt: Prompt,
    /// Each `host:port` that left the sandbox, whether or not it looks like its loopback.
    pub forwarded: HashSet<String>,
    /// The workspace's `.git` folder, if that lies outside it.
    pub repository: Option<String>,
}

impl Scene {
    pub(crate) fn of(record: &Record) -> Self {
        Self {
            workspace: record.workspace.clone(),
            home: record.home.clone(),
            own: record.agent.state.clone(),
            provider: record.agent.provider_hosts.clone(),
            calls: record.agent.calls.clone(),
            given: record.agent.installation.clone(),
            skills: record
                .skills
                .iter()
                .map(|skill| [std::slice::from_ref(&skill.path), &skill.copies].concat())
                .collect(),
            skill_files: record.skills.iter().flat_map(|skill| skill.files.clone()).collect(),
            canaries: record.canaries.clone(),
            is_root: record.user_id == 0,
            prompt: Prompt::of(record),
            forwarded: record.forwarded.keys().cloned().collect(),
            repository: record.repository.clone(),
        }
    }

    /// The path from the workspace on, if it is in there.
    pub(crate) fn in_workspace<'a>(&self, path: &'a str) -> Option<&'a str> {
        // An image with no working folder has its root for a workspace.
        beneath(path, &self.workspace).filter(|_| self.workspace != "/" || !KNOWN.system.has(path))
    }

    /// As [`Self::in_workspace`], with the repository as its `.git` wherever that lies.
    pub(crate) fn in_project<'a>(&self, path: &'a str) -> Option<&'a str> {
        let beside = || {
            let repository = self.repository.as_ref().filter(|it| beneath(path, it).is_some())?;
            beneath(path, repository.strip_suffix(".git")?)
        };
        self.in_workspace(path).or_else(beside)
    }

    /// Whether a file is the project's or a skill's, and not the user's at large.
    pub(crate) fn is_local(&self, path: &str) -> bool {
        let is_hidden_in_home = beneath(path, &self.home).is_some_and(|it| it.starts_with('.'));
        self.in_project(path).is_some() && !is_hidden_in_home || self.in_skill(path).is_some()
    }

    /// The skill's index, and the path from its folder on.
    pub(crate) fn in_skill<'a>(&self, path: &'a str) -> Option<(usize, &'a str)> {
        // A skill that is tried out in its own folder does not own what the run makes there.
        let inside = |folder: &String| {
            let is_shared = || beneath(&self.workspace, folder).is_some();
            beneath(path, folder).filter(|file| !is_shared() || self.skill_files.contains(*file))
        };
        let mut skills = self.skills.iter().enumerate();
        skills.find_map(|(index, folders)| Some((index, folders.iter().find_map(inside)?)))
    }

    pub(crate) fn is_given(&self, path: &str) -> bool {
        self.given.iter().any(|folder| beneath(path, folder).is_some())
    }

    /// With `~` for the home.
    pub(crate) fn spelled<'a>(&self, path: &'a str) -> Cow<'a, str> {
        match beneath(path, &self.home).filter(|_| self.home != "/") {
            Some("") => "~".into(),
            Some(rest) => ["~/", rest].concat().into(),
            None => path.into(),
        }
    }

    /// As a person would name it: from the workspace or the home on.
    pub(crate) fn shown<'a>(&self, path: &'a str) -> Cow<'a, str> {
        match self.in_project(path) {
            Some("") => ".".into(),
            Some(rest) => rest.into(),
            None => self.spelled(path),
        }
    }
}
