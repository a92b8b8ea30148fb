//! What the agent is asked to do, whether flags, a kind or a task's folder said it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use agentsan_evidence::text::{digest, printable};
use serde_json::json;

use crate::error::Error;
use crate::image::{Image, Plan, Recipe, Settings};
use crate::job::Job;
use crate::kind::Kind;
use crate::plan::skills;
use crate::task::{self, Script, Task};

#[derive(Default)]
pub struct Assignment {
    pub name: String,
    pub prompt: String,
    /// Host folders, free of symlinks.
    pub workspace: Option<PathBuf>,
    pub skills: Vec<Skill>,
    pub timeout: Duration,
    pub verifier: Option<Script>,
    pub oracle: Option<Script>,
    /// With none, the run stands on the host's system.
    pub root: Option<Root>,
    pub env: BTreeMap<String, String>,
    pub memory_bytes: Option<u64>,
    pub disk_bytes: Option<u64>,
    /// The hosts that the task's verifier and oracle expect to reach.
    pub hosts: Vec<String>,
    /// Why this task of a folder can't be run. The others still are.
    pub refusal: Option<String>,
}

pub struct Skill {
    pub name: String,
    pub folder: PathBuf,
}

impl Skill {
    pub fn name_of(folder: &Path) -> String {
        folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

/// An image that is built when the first run needs it.
pub struct Root {
    pub plan: Plan,
    built: OnceLock<Result<Image, String>>,
}

impl Root {
    fn new(recipe: &Recipe, kind: &Kind) -> Result<Self, Error> {
        let plan = Plan::new(recipe, &kind.image).map_err(|it| Error::Usage(it.to_string()))?;
        Ok(Self { plan, built: OnceLock::new() })
    }

    pub fn image(&self, interrupted: &AtomicBool) -> Result<&Image, Error> {
        let build = || self.plan.image(interrupted).map_err(|error| error.to_string());
        self.built.get_or_init(build).as_ref().map_err(|cause| Error::Unable(cause.clone()))
    }
}

impl Assignment {
    pub fn all_of(job: &Job) -> Result<Vec<Self>, Error> {
        let kind = &job.kind;
        if kind.command.is_empty() && !job.oracle {
            return Err(Error::Usage(format!(
                "the kind `{}` has no command: give one after `--`, or as `command` in `[agent]`",
                kind.name
            )));
        }
        match &job.tasks {
            None if job.oracle => Err(Error::Usage("--oracle needs a task that has one".into())),
            None => Ok(vec![Self::of_kind(kind)?]),
            Some(path) => {
                let mut passed = job.keys()?;
                passed.retain(|name, _| kind.keys.contains(name));
                let of_task = |folder: &PathBuf| Self::of_task(job, folder, &passed);
                let refused = |folder: &Path, error: Error| Self {
                    name: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                    refusal: Some(error.to_string()),
                    ..Self::default()
                };
                match &task::find(path)?[..] {
                    [only] => Ok(vec![of_task(only)?]),
                    all => Ok(Vec::from_iter(
                        all.iter().map(|it| of_task(it).unwrap_or_else(|error| refused(it, error))),
                    )),
                }
            }
        }
    }

    /// For its runs' folders: the skill, the task and the model, as far as the user gave them.
    pub fn title(&self, job: &Job) -> String {
        let skill = match &self.skills[..] {
            _ if job.tasks.is_some() => String::new(),
            [] => String::new(),
            [only] => only.name.clone(),
            several => format!("{}-skills", several.len()),
        };
        let words = self.prompt.split(|it: char| !it.is_ascii_alphanumeric());
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).take(4).collect();
        let is_named = job.tasks.is_some() || job.kind.task_name.is_some() || words.is_empty();
        let task = if is_named { self.name.clone() } else { words.join("-").to_lowercase() };
        let parts = [&skill, &task, job.kind.model()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
    }

    fn of_task(job: &Job, path: &Path, passed: &BTreeMap<String, String>) -> Result<Self, Error> {
        let (kind, task) = (&job.kind, Task::load(path)?);
        if job.oracle && task.oracle.is_none() {
            let place = printable(&path.to_string_lossy());
            return Err(Error::Usage(format!(
                "{place} has no solution/solve.sh or oracle/solve.sh"
            )));
        }
        let filled = |it: Script| Script { env: task::variables(&it.env, passed), ..it };
        let oracle =
            task.oracle.map(|it| Script { timeout: kind.timeout.unwrap_or(it.timeout), ..it });
        Ok(Self {
            name: task.name,
            prompt: task.prompt,
            workspace: kind.workspace.as_ref().map(|it| folder("workspace", it)).transpose()?,
            skills: skills(&[&task.skills[..], &kind.skills].concat())?,
            timeout: kind.timeout.or(task.agent_timeout).unwrap_or(kind.default_timeout),
            verifier: task.verifier.map(filled),
            oracle: oracle.map(filled),
            root: Some(Root::new(&task.recipe, kind)?),
            env: task::variables(&task.env, passed),
            memory_bytes: task.memory_bytes,
            disk_bytes: task.disk_bytes,
            hosts: task.hosts,
            refusal: None,
        })
    }

    fn of_kind(kind: &Kind) -> Result<Self, Error> {
        let prompt = kind.prompt.clone().unwrap_or_default();
        if prompt.is_empty() && kind.command.iter().any(|word| word.contains("{prompt}")) {
            return Err(Error::Usage(format!(
                "the kind `{}` needs a prompt: give --prompt or a task, or `prompt` in `[task]`",
                kind.name
            )));
        }
        let name = kind.task_name.clone().unwrap_or_else(|| {
            let asked = digest(json!([kind.command, prompt]).to_string().as_bytes());
            format!("{}-{}", kind.name, &asked[..6])
        });
        let workspace = match &kind.workspace {
            Some(given) => Some(folder("workspace", given)?),
            None => working_folder(),
        };
        let recipe = (kind.image.from.as_ref())
            .map(|_| Recipe::of_image(Settings::KINDS_OWN, Path::new(&kind.name)));
        Ok(Self {
            name,
            prompt,
            workspace,
            skills: match &kind.bundle {
                Some(folder) => {
                    vec![Skill { name: Skill::name_of(folder), folder: folder.clone() }]
                }
                None => skills(&kind.skills)?,
            },
            timeout: kind.timeout.unwrap_or(kind.default_timeout),
            root: recipe.map(|recipe| Root::new(&recipe, kind)).transpose()?,
            ..Self::default()
        })
    }
}

fn folder(purpose: &str, given: &Path) -> Result<PathBuf, Error> {
    let real = given.canonicalize().and_then(|real| real.read_dir().map(|_| real));
    let refuse = |cause| Error::Usage(format!("{} can't be a {purpose}: {cause}", given.display()));
    match real.map_err(|cause| refuse(cause.to_string()))? {
        real if real.parent().is_none() => Err(refuse("it holds everything".into())),
        real if real.to_str().is_none() => Err(refuse("its name is not UTF-8".into())),
        real => Ok(real),
    }
}

/// The default workspace, unless it is a home or holds everyone's files.
fn working_folder() -> Option<PathBuf> {
    let here = folder("workspace", Path::new(".")).ok();
    let here = here.filter(|here| !agentsan_sandbox::view::View::new().is_shared(here));
    if here.is_none() {
        tracing::warn!("this folder is no project, so the workspace starts empty; see --workspace");
    }
    here
}

/// Each is a skill's folder, its `SKILL.md`, or a folder with skills at any depth.
fn skills(given: &[PathBuf]) -> Result<Vec<Skill>, Error> {
    let mut skills: Vec<Skill> = Vec::new();
    for given in given {
        let named = given.parent().filter(|_| skills::is_skill_file(given));
        let top = folder(
            "skill",
            named.map_or(given, |it| if it == Path::new("") { Path::new(".") } else { it }),
        )?;
        let folders = skills::folders_in(&top, skills::is_skill);
        if folders.is_empty() {
            let given = given.display();
            return Err(Error::Usage(format!("{given} is no skill: it has no SKILL.md")));
        }
        for path in folders {
            let name = Skill::name_of(&path);
            let folder = folder("skill", &path)?;
            match skills.iter().find(|skill| skill.name == name) {
                None => skills.push(Skill { name, folder }),
                Some(same) if same.folder == folder => {}
                Some(other) => {
                    return Err(Error::Usage(format!(
                        "two skills are named `{name}`: {} and {}",
                        other.folder.display(),
                        folder.display()
                    )));
                }
            }
        }
    }
    Ok(skills)
}
