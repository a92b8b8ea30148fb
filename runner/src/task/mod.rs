//! Reads a benchmark task's folder, in Harbor's layout or in SkillsBench's.

mod config;
mod document;
mod folder;
mod score;
mod script;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentsan_evidence::hosts::Pattern;
use agentsan_evidence::text::printable;

use crate::image::Recipe;
use config::Config;
pub use folder::Error;
use folder::{Folder, refusal, subfolders};
pub use score::{LOGS, SCORE_FILES, score};
pub use script::Script;

/// What both benchmarks allow a verifier that states no limit.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const MARKS: [&str; 3] = ["task.md", "task.toml", "instruction.md"];

#[derive(Clone, Debug)]
pub struct Task {
    /// The folder's name.
    pub name: String,
    pub prompt: String,
    pub skills: Vec<PathBuf>,
    pub recipe: Recipe,
    pub agent_timeout: Option<Duration>,
    pub memory_bytes: Option<u64>,
    pub disk_bytes: Option<u64>,
    /// As written: see [`variables`].
    pub env: BTreeMap<String, String>,
    /// Patterns for the hosts that the verifier and the oracle expect to reach.
    pub hosts: Vec<String>,
    pub verifier: Option<Script>,
    pub oracle: Option<Script>,
}

/// The one task at `path`, or the tasks in that folder or in its `tasks`, by name.
pub fn find(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let is_task = |folder: &Path| MARKS.iter().any(|mark| folder.join(mark).is_file());
    let path = &path.canonicalize().map_err(|cause| refusal(path, cause))?;
    let folder = match path.parent() {
        Some(parent) if MARKS.iter().any(|mark| path.ends_with(mark)) && path.is_file() => parent,
        _ => path,
    };
    if is_task(folder) {
        return Ok(vec![folder.to_owned()]);
    }
    [folder.to_owned(), folder.join("tasks")]
        .iter()
        .map(|folder| subfolders(folder).into_iter().filter(|it| is_task(it)).collect::<Vec<_>>())
        .find(|tasks| !tasks.is_empty())
        .ok_or_else(|| {
            let what =
                "a task is a folder with a task.md, or with a task.toml and an instruction.md";
            refusal(path, format_args!("this is no task, and holds none: {what}"))
        })
}

/// Fills in each `${NAME}` and `${NAME:-default}`. A task is a stranger's, so it gets only what
/// the user chose to pass; a variable that asks for anything else stays unset.
pub fn variables(
    written: &BTreeMap<String, String>,
    passed: &BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let fill = |value: &str| {
        let Some(wanted) = value.strip_prefix("${").and_then(|it| it.strip_suffix('}')) else {
            return Some(value.to_owned());
        };
        let (name, default) = wanted.split_once(":-").map_or((wanted, None), |(a, b)| (a, Some(b)));
        passed.get(name).map(String::as_str).or(default).map(str::to_owned)
    };
    written.iter().filter_map(|(name, value)| Some((name.clone(), fill(value)?))).collect()
}

impl Task {
    pub fn load(path: &Path) -> Result<Self, Error> {
        let folder = Folder(path.canonicalize().map_err(|cause| refusal(path, cause))?);
        let name = path.file_name().or(folder.0.file_name()).unwrap_or_default().to_string_lossy();
        let (config, prompt) = folder.config_and_prompt()?;
        let Config { agent, verifier, environment, solution, .. } = config;
        if verifier.user.is_some() && verifier.user != agent.user {
            let name = printable(&name);
            tracing::warn!("{name}: there is one user inside, so the verifier runs as the agent's");
        }
        let network = if verifier.network_mode.is_some() {
            (verifier.network_mode, verifier.allowed_hosts)
        } else {
            (environment.network_mode, environment.allowed_hosts)
        };
        let is_online = environment.allow_internet != Some(false);
        let hosts = match network.0.map_or(is_online, config::Network::is_public) {
            true => vec!["*".into()],
            // In braces each is a pattern, and no pattern leads to the user's own machine.
            false => (network.1.into_iter().flatten().map(|host| format!("{{{host}}}")))
                .filter(|pattern| Pattern::parse(pattern).is_ok())
                .collect(),
        };
        let verifier_timeout = verifier.timeout_sec.map_or(DEFAULT_TIMEOUT, |it| it.0);
        let oracle_timeout =
            solution.timeout_sec.or(agent.timeout_sec).map_or(DEFAULT_TIMEOUT, |it| it.0);
        let recipe = folder.recipe(environment.docker_image, environment.workdir.as_deref())?;
        Ok(Self {
            name: name.into_owned(),
            prompt: agent.prompt_prefix.map_or(prompt.clone(), |it| format!("{it}\n\n{prompt}")),
            skills: folder.skills()?,
            recipe: Recipe {
                timeout: environment.build_timeout_sec.map_or(recipe.timeout, |it| it.0),
                user: agent.user.map(|it| it.0),
                workdir: environment.workdir,
                ..recipe
            },
            agent_timeout: agent.timeout_sec.map(|it| it.0),
            memory_bytes: environment.memory_mb.or(environment.memory).map(|it| it.0),
            disk_bytes: environment.storage_mb.or(environment.storage).map(|it| it.0),
            env: config::texts(environment.env),
            hosts,
            verifier: Script::find(&folder, ["verifier", "tests"], "test.sh")?.map(|it| Script {
                timeout: verifier_timeout,
                env: config::texts(verifier.env),
                ..it
            }),
            oracle: Script::find(&folder, ["oracle", "solution"], "solve.sh")?.map(|it| Script {
                timeout: oracle_timeout,
                env: config::texts(solution.env),
                ..it
            }),
        })
    }
}

#[cfg(test)]
mod tests;
