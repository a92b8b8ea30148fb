//! Reads one kind's file, and lays it over those that it extends.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentsan_evidence::record::Phase;
use agentsan_evidence::text::{line_at, read_written};
use serde_spanned::Spanned;

use super::definition::{BASE, BUILT_IN, Hook, Kind, Source};
use super::subscription::Subscription;
use super::values::{check_variable, host_pattern};
use super::written::{self, Parameter, Text};
use crate::error::Error;

const VERSION: i64 = 1;
const HOOK_TIME: Duration = Duration::from_secs(300);
const MOST_LAYERS: usize = 32;

impl Source {
    pub fn find(name: &str, folder: &Path) -> Result<Self, String> {
        if let Some((name, text)) = BUILT_IN.into_iter().find(|(known, _)| *known == name) {
            return Ok(Self { name: name.into(), path: None, text: text.into() });
        }
        let path = folder.join(name);
        if !path.exists() {
            let known = BUILT_IN.map(|(name, _)| name).join(", ");
            return Err(format!(
                "`{}` is neither a file nor a built-in kind ({known})",
                path.display()
            ));
        }
        let text = (std::fs::File::open(&path).and_then(read_written))
            .map_err(|cause| format!("can't read {}: {cause}", path.display()))?;
        // A shell or a script would take the end of a line that Windows wrote for part of a word.
        let text = text.replace("\r\n", "\n");
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, path: Some(path), text })
    }

    pub fn identity(&self) -> &str {
        if self.path.is_some() { &self.text } else { &self.name }
    }

    pub fn place_of(&self, text: &str) -> Option<String> {
        let quoted = ['"', '\''].map(|quote| format!("{quote}{text}{quote}"));
        Some(self.place(quoted.iter().find_map(|quoted| self.text.find(quoted))?))
    }

    /// `extending` holds the files that led here.
    pub fn lay_over(self, kind: &mut Kind, extending: &mut Vec<PathBuf>) -> Result<(), Error> {
        let file = self.parse()?;
        extending.extend(self.path.as_ref().and_then(|path| path.canonicalize().ok()));
        match &file.extends {
            Some(name) => {
                let folder = self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
                let parent = self.checked(name, |name| Self::find(name, folder))?;
                let real = parent.path.as_ref().and_then(|path| path.canonicalize().ok());
                if real.is_some_and(|real| extending.contains(&real)) {
                    return Err(
                        self.mistake(Some(name.span()), "the kinds extend each other in a circle")
                    );
                }
                if extending.len() > MOST_LAYERS {
                    return Err(
                        self.mistake(Some(name.span()), "more than 32 kinds extend each other")
                    );
                }
                parent.lay_over(kind, extending)?;
            }
            None if self.path.is_none() && self.name == BASE => {}
            None => *kind = Kind::load(None)?,
        }
        self.apply(file, kind)?;
        kind.name.clone_from(&self.name);
        kind.sources.push(self);
        Ok(())
    }

    fn parse(&self) -> Result<written::File, Error> {
        let document = toml_edit::Document::parse(self.text.clone())
            .map_err(|cause| self.mistake(cause.span(), cause.message()))?;
        // First, because a newer file may have keys that we would call unknown.
        if let Some(version) = document.get("version").filter(|it| it.as_integer() != Some(VERSION))
        {
            let problem = match version.as_integer() {
                Some(newer) if newer > VERSION => format!(
                    "this kind has version {newer}, and this agentsan reads up to {VERSION}; upgrade agentsan"
                ),
                _ => format!("`version` must be the number {VERSION}"),
            };
            return Err(self.mistake(version.span(), problem));
        }
        toml_edit::de::from_document(document)
            .map_err(|cause| self.mistake(cause.span(), cause.message()))
    }

    fn apply(&self, file: written::File, kind: &mut Kind) -> Result<(), Error> {
        self.apply_agent(file.agent, kind)?;
        self.apply_task(file.task, kind)?;
        let mut parameters = file.parameters;
        if let Some(subscription) = file.subscription {
            self.apply_subscription(&subscription, kind)?;
            parameters.extend(
                subscription.parameters.into_iter().filter(|_| kind.subscription.is_some()),
            );
        }
        for (name, parameter) in parameters {
            let value = match parameter {
                Parameter::Text(text) => text,
                Parameter::Variable { env, default } => {
                    std::env::var(env).ok().filter(|value| !value.is_empty()).unwrap_or(default)
                }
            };
            kind.parameters.insert(name, value);
        }
        for (name, value) in file.env {
            kind.env.insert(self.variable(&name)?, value);
        }
        for (path, text) in file.files {
            kind.files.insert(self.inside_path(&path)?, text);
        }
        for mount in &file.mounts {
            kind.mounts.push(self.host_path(mount)?);
        }
        kind.image.extend(file.image, &self.folder());
        kind.forwarded.extend(self.each(&file.network.forward, Self::host)?);
        kind.forwarded_for_setup.extend(self.each(&file.network.setup, Self::host)?);
        kind.limits = written::Limits {
            memory_bytes: file.limits.memory_bytes.or(kind.limits.memory_bytes),
            disk_bytes: file.limits.disk_bytes.or(kind.limits.disk_bytes),
            processes: file.limits.processes.or(kind.limits.processes),
        };
        for (phase, hooks) in [
            (Phase::Provision, file.provision),
            (Phase::Validate, file.validate),
            (Phase::PreRun, file.pre_run),
            (Phase::Verifier, file.verify),
            (Phase::PostRun, file.post_run),
        ] {
            for written::Hook { run, timeout } in hooks {
                if run.as_ref().trim().is_empty() {
                    return Err(self.mistake(Some(run.span()), "`run` is empty"));
                }
                let timeout = timeout.map_or(HOOK_TIME, |seconds| seconds.0);
                kind.hooks.push(Hook { phase, run: run.into_inner(), timeout });
            }
        }
        kind.expect.extend(file.expect);
        Ok(())
    }

    fn apply_agent(&self, agent: written::Agent, kind: &mut Kind) -> Result<(), Error> {
        if let Some(command) = agent.command {
            if command.as_ref().first().is_none_or(String::is_empty) {
                return Err(self.mistake(Some(command.span()), "`command` names no program"));
            }
            kind.set_command(command.into_inner(), self.folder());
        }
        kind.options = agent.options.unwrap_or(std::mem::take(&mut kind.options));
        kind.transcripts.extend(self.each(&agent.transcripts, Self::inside_path)?);
        match agent.timeout {
            Some(seconds) if self.path.is_none() => kind.default_timeout = seconds.0,
            Some(seconds) => kind.timeout = Some(seconds.0),
            None => {}
        }
        if let Some(login) = agent.login {
            kind.login = self.each(&login, Self::variable)?;
            (kind.subscription, kind.takes_subscription) = (None, false);
        }
        kind.keys.extend(self.each(&agent.keys, Self::variable)?);
        if let Some(hosts) = agent.hosts {
            kind.provider_hosts = hosts;
        }
        kind.calls.extend(agent.calls);
        kind.state.extend(self.each(&agent.state, Self::inside_path)?);
        if let Some(folder) = agent.skills {
            kind.skills_folder = self.inside_path(&folder)?;
        }
        kind.leave_running = agent.leave_running.unwrap_or(kind.leave_running);
        Ok(())
    }

    /// A key, if one is set, comes first.
    fn apply_subscription(
        &self,
        written: &written::Subscription,
        kind: &mut Kind,
    ) -> Result<(), Error> {
        let inside = self.inside_path(&written.file)?;
        let Some(from_home) = inside.strip_prefix("~/").map(PathBuf::from) else {
            return Err(self.mistake(Some(written.file.span()), "a login file starts with `~/`"));
        };
        let set = |name: &String| std::env::var_os(name).filter(|value| !value.is_empty());
        kind.takes_subscription = true;
        if kind.login.iter().any(|name| set(name).is_some()) {
            return Ok(());
        }
        let file = match written.folder_env.as_ref().and_then(set) {
            Some(folder) => Path::new(&folder).join(from_home.file_name().unwrap_or_default()),
            None => std::env::home_dir().unwrap_or_default().join(from_home),
        };
        kind.subscription = Subscription::read(&file, inside).map_err(Error::Usage)?;
        kind.provider_hosts
            .extend(written.hosts.iter().filter(|_| kind.subscription.is_some()).cloned());
        Ok(())
    }

    fn apply_task(&self, task: written::Task, kind: &mut Kind) -> Result<(), Error> {
        kind.task_name = task.name.or(kind.task_name.take());
        kind.prompt = task.prompt.or(kind.prompt.take());
        if let Some(workspace) = &task.workspace {
            kind.workspace = Some(self.host_path(workspace)?);
        }
        for skill in &task.skills {
            kind.skills.push(self.host_path(skill)?);
        }
        kind.artifacts.extend(self.each(&task.artifacts, Self::inside_path)?);
        kind.expose_verifier = task.expose_verifier.unwrap_or(kind.expose_verifier);
        Ok(())
    }

    fn folder(&self) -> PathBuf {
        let file = std::path::absolute(self.path.as_deref().unwrap_or(Path::new(&self.name)));
        file.unwrap_or_default().parent().map(Path::to_owned).unwrap_or_default()
    }

    fn host_path(&self, written: &Spanned<PathBuf>) -> Result<PathBuf, Error> {
        let path = match (written.as_ref().strip_prefix("~"), std::env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.folder().join(written.as_ref()),
        };
        path.canonicalize().map_err(|cause| {
            self.mistake(Some(written.span()), format!("can't open {}: {cause}", path.display()))
        })
    }

    fn inside_path(&self, written: &Text) -> Result<String, Error> {
        self.checked(written, |path| match path.split('/').next() {
            _ if path.is_empty() => Err("the path is empty".into()),
            _ if path.split('/').any(|part| part == "..") => {
                Err(format!("`{path}` has `..` in it"))
            }
            Some(first) if first.starts_with('$') => {
                Err(format!("`{first}` is not expanded; `~` is the home"))
            }
            _ => Ok(path.to_owned()),
        })
    }

    fn variable(&self, written: &Text) -> Result<String, Error> {
        self.checked(written, |name| check_variable(name).map(|()| name.to_owned()))
    }

    fn host(&self, written: &Text) -> Result<String, Error> {
        self.checked(written, host_pattern)
    }

    fn each(
        &self,
        list: &[Text],
        read: fn(&Self, &Text) -> Result<String, Error>,
    ) -> Result<Vec<String>, Error> {
        list.iter().map(|written| read(self, written)).collect()
    }

    fn checked<T>(
        &self,
        written: &Text,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<T, Error> {
        read(written.as_ref()).map_err(|problem| self.mistake(Some(written.span()), problem))
    }

    fn mistake(&self, span: Option<Range<usize>>, problem: impl Display) -> Error {
        Error::Usage(format!("{}: {problem}", self.place(span.map_or(0, |span| span.start))))
    }

    fn place(&self, offset: usize) -> String {
        let file = self.path.as_deref().unwrap_or(Path::new(&self.name));
        format!("{}, line {}", file.display(), line_at(self.text.as_bytes(), offset))
    }
}
