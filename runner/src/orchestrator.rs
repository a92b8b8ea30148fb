//! Plans a job's runs, and makes those that are this machine's and not made yet.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use agentsan_evidence::record::{self, Backend, Batch, RUN_FILE, Record, Role, SUPERSEDED_FOLDER};
use agentsan_evidence::text::digest;
use agentsan_sandbox::vm::Machine;
use serde_json::json;

use crate::assignment::Assignment;
use crate::error::{Error, cannot};
use crate::job::Job;
use crate::manager::manage;
use crate::plan::RunPlan;
use crate::plan::tree::Tree;
use crate::recorder::{Recorder, Redactor};

const MOST_RUNS: usize = 1_000_000;
const MOST_DIGESTED_BYTES: u64 = 1 << 20;

/// One run of the job.
pub struct Ran {
    pub folder: PathBuf,
    /// Without its changes and tool calls, which may be many.
    pub record: Record,
    pub changes: usize,
    /// An earlier command made it.
    pub was_kept: bool,
}

/// Of all that decides an assignment's runs.
struct Digests {
    plan: String,
    input: String,
    skills: String,
}

struct Planned<'a> {
    assignment: &'a Assignment,
    digests: &'a Digests,
    role: Role,
    repeat: u32,
    batch: Batch,
}

struct Orchestrator<'a> {
    job: &'a Job,
    keys: BTreeMap<String, String>,
    redactor: Redactor,
    interrupted: &'a AtomicBool,
}

/// Tells `progress` of each run as it ends, and gives them all in their planned order.
pub fn carry_out(
    job: &Job,
    interrupted: &AtomicBool,
    progress: impl Fn(&Ran) + Sync,
) -> Result<Vec<Ran>, Error> {
    let assignments = Assignment::all_of(job)?;
    let digests = assignments.iter().map(|assignment| {
        let workspace = assignment.workspace.as_ref().filter(|_| !job.is_interactive);
        let input = workspace.map(|it| crate::input::digest_of(it, &job.out)).unwrap_or_default();
        let skills = assignment.skills.iter().map(|skill| &skill.folder);
        let skills = match assignment.skills.is_empty() {
            true => String::new(),
            false => digest(files_in(job, skills).concat().as_bytes())[..12].to_owned(),
        };
        Digests { plan: plan_digest(job, assignment), input, skills }
    });
    let digests: Vec<Digests> = digests.collect();
    let planned = plan(job, &assignments, &digests)?;
    let keys = job.keys()?;
    // Said once, and not in every run's record.
    (job.backend == Backend::Vm).then(Machine::find).transpose()?;
    let refuse = |cause| Error::Usage(format!("can't write to {}: {cause}", job.out.display()));
    fs::create_dir_all(&job.out).map_err(refuse)?;
    let of_login = job.kind.subscription.iter().flat_map(|login| login.secrets.clone());
    let redactor = Redactor::new(&keys.clone().into_iter().chain(of_login).collect());
    let orchestrator = Orchestrator { job, redactor, keys, interrupted };

    let workers = job.jobs.get().min(planned.len());
    let (waiting, outcomes) = (Mutex::new(planned.iter()), Mutex::new(BTreeMap::new()));
    let has_failed = AtomicBool::new(false);
    let work = || {
        while !interrupted.load(Ordering::Relaxed)
            && !has_failed.load(Ordering::Relaxed)
            && let Some(run) = { waiting.lock().ok().and_then(|mut waiting| waiting.next()) }
        {
            let outcome = orchestrator.make(run).inspect(&progress);
            has_failed.fetch_or(outcome.is_err(), Ordering::Relaxed);
            outcomes.lock().expect("no holder panics").insert(run.batch.index, outcome);
        }
    };
    std::thread::scope(|scope| (0..workers).for_each(|_| drop(scope.spawn(work))));
    outcomes.into_inner().expect("no holder panics").into_values().collect()
}

fn plan<'a>(
    job: &Job,
    assignments: &'a [Assignment],
    digests: &'a [Digests],
) -> Result<Vec<Planned<'a>>, Error> {
    if job.control && assignments.iter().all(|assignment| assignment.skills.is_empty()) {
        return Err(Error::Usage("--control runs without the skills, and there are none".into()));
    }
    if assignments.len().saturating_mul(job.repeat.get() as usize) > MOST_RUNS {
        return Err(Error::Usage("that is more than the limit of a million runs".into()));
    }
    let mut planned = Vec::new();
    for (assignment, digests) in assignments.iter().zip(digests) {
        let control = (job.control && !assignment.skills.is_empty()).then_some(Role::Control);
        for role in [if job.oracle { Role::Oracle } else { Role::Agent }].into_iter().chain(control)
        {
            for repeat in 1..=job.repeat.get() {
                let batch = Batch { planned: 0, index: planned.len(), shard: job.shard };
                planned.push(Planned { assignment, digests, role, repeat, batch });
            }
        }
    }
    let count = planned.len();
    planned.iter_mut().for_each(|run| run.batch.planned = count);
    planned.retain(|run| job.shard.is_none_or(|shard| shard.takes(run.batch.index)));
    match planned.is_empty() {
        true => {
            Err(Error::Unable(format!("this shard has none of the {count} runs; use fewer shards")))
        }
        false => Ok(planned),
    }
}

fn of_file(path: PathBuf) -> Option<String> {
    let is_small = path.metadata().is_ok_and(|it| it.is_file() && it.len() <= MOST_DIGESTED_BYTES);
    is_small.then(|| fs::read(path).ok().map(|bytes| digest(&bytes))).flatten()
}

/// The digest of each.
fn files_in<'a>(job: &Job, folders: impl Iterator<Item = &'a PathBuf>) -> Vec<String> {
    let out = job.out.canonicalize().unwrap_or_default();
    let mut files = Vec::new();
    for tree in folders.flat_map(|folder| Tree::read(folder, folder, &[&out])) {
        files.extend(tree.files().filter_map(|name| of_file(tree.source.join(name))));
    }
    files
}

fn plan_digest(job: &Job, assignment: &Assignment) -> String {
    let scripts = assignment.verifier.iter().chain(&assignment.oracle).map(|it| &it.folder);
    let folders = assignment.skills.iter().map(|skill| &skill.folder).chain(scripts);
    let mut files = files_in(job, folders);
    for folder in assignment.workspace.iter().chain([&job.kind.folder]) {
        files.extend(job.kind.command.iter().filter_map(|word| of_file(folder.join(word))));
    }
    files.extend(assignment.root.iter().map(|root| root.plan.hash.clone()));
    let Assignment { name, prompt, workspace, .. } = assignment;
    digest(
        json!([job.kind.identity(), job.backend, name, prompt, workspace, files])
            .to_string()
            .as_bytes(),
    )
}

impl Orchestrator<'_> {
    /// A run that goes wrong still gives a record. An error means that no other would do better.
    fn make(&self, run: &Planned) -> Result<Ran, Error> {
        let (folder, earlier) = self.folder_for(run)?;
        match earlier.filter(|record| record.finished) {
            Some(record) if record.input == run.digests.input => {
                return Ok(Ran::new(folder, record, true));
            }
            Some(_) => supersede(&folder, &self.job.out)?,
            None => {}
        }
        let plan =
            match RunPlan::new(self.job, run.assignment, run.role, &self.keys, self.interrupted) {
                Err(usage @ Error::Usage(_)) => return Err(usage),
                plan => plan,
            };
        let _lock = claim(&folder)?;
        let known = plan.as_ref().map_or_else(|_| self.outline(run), |plan| plan.record.clone());
        let record = Record {
            started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            plan: run.digests.plan.clone(),
            input: run.digests.input.clone(),
            skills_digest: run.digests.skills.clone(),
            batch: run.batch.clone(),
            repeat: run.repeat,
            ..known
        };
        let mut recorder =
            Recorder::begin(&folder, record, &self.redactor).map_err(cannot("write", &folder))?;
        let outcome =
            plan.and_then(|plan| manage(&plan, run.repeat, &mut recorder, self.interrupted));
        let record = recorder.finish(outcome.err().map(|error| error.to_string()));
        let record = record.map_err(cannot("write", &folder))?;
        Ok(Ran::new(folder, record, false))
    }

    /// For a run that could not be staged.
    fn outline(&self, run: &Planned) -> Record {
        let Assignment { name, prompt, .. } = run.assignment;
        Record {
            version: record::VERSION,
            kind: self.job.kind.name.clone(),
            task: record::Task {
                name: name.clone(),
                prompt: prompt.clone(),
                ..record::Task::default()
            },
            role: run.role,
            backend: self.job.backend,
            ..Record::default()
        }
    }

    /// The run's folder, and the record that is in it. One that another plan made is left alone.
    fn folder_for(&self, run: &Planned) -> Result<(PathBuf, Option<Record>), Error> {
        let name = plain(&run.assignment.title(self.job));
        let role = match run.role {
            Role::Agent => "",
            Role::Control => "-control",
            Role::Oracle => "-oracle",
        };
        let at = |name: &str| self.job.out.join(format!("{name}{role}-{}", run.repeat));
        if self.job.is_interactive {
            // No two conversations are the same run.
            let mut folders = (1..).map(|number| self.job.out.join(format!("{name}-{number}")));
            return Ok((folders.find(|folder| !folder.exists()).unwrap_or_default(), None));
        }
        let (usual, plan) = (at(&name), &run.digests.plan);
        // A folder's name says nothing of whether it holds this run: the plan does.
        let bare = at(&plain(&run.assignment.name));
        if let Ok(Some(same)) = earlier_record(&bare).map(|it| it.filter(|it| it.plan == *plan)) {
            return Ok((bare, Some(same)));
        }
        let folder = match earlier_record(&usual)? {
            Some(other) if other.plan != *plan => at(&format!("{name}-{}", &plan[..8])),
            earlier => return Ok((usual, earlier)),
        };
        earlier_record(&folder).map(|earlier| (folder, earlier))
    }
}

impl Ran {
    fn new(folder: PathBuf, record: Record, was_kept: bool) -> Self {
        let changes = record.changes.len();
        let record = Record { changes: Vec::new(), tool_calls: Vec::new(), ..record };
        Self { folder, record, changes, was_kept }
    }
}

fn plain(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() || "-_".contains(c) { c } else { '_' };
    name.chars().take(100).map(plain).collect()
}

fn earlier_record(folder: &Path) -> Result<Option<Record>, Error> {
    let refuse =
        |cause: String| Error::Usage(format!("{} is in the way: {cause}", folder.display()));
    match fs::read(folder.join(RUN_FILE)) {
        Ok(json) => Record::parse(&json).map(Some).map_err(|cause| refuse(cause.to_string())),
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let mut names = fs::read_dir(folder).into_iter().flatten().flatten();
            match names.all(|entry| entry.path().with_extension("json").ends_with(RUN_FILE)) {
                true => Ok(None),
                false => Err(refuse("it is no record".into())),
            }
        }
        Err(cause) => Err(refuse(cause.to_string())),
    }
}

/// Puts a record where it no longer counts toward the verdict.
fn supersede(folder: &Path, out: &Path) -> Result<(), Error> {
    let (shelf, name) = (out.join(SUPERSEDED_FOLDER), folder.file_name().unwrap_or_default());
    let mut places = (1..).map(|number| shelf.join(format!("{}.{number}", name.display())));
    let place = places.find(|place| !place.exists()).unwrap_or_default();
    (fs::create_dir_all(&shelf).and_then(|()| fs::rename(folder, &place)))
        .map_err(cannot("move", folder))?;
    tracing::info!("the workspace has changed, so the earlier record is now {}", place.display());
    Ok(())
}

/// Empties the folder of an unfinished run, and keeps it for as long as the result is held.
fn claim(folder: &Path) -> Result<File, Error> {
    let claim = || {
        fs::create_dir_all(folder)?;
        // Any of the user's files may be in the agent's output. Some file systems have no modes.
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
        let lock = File::open(folder)?;
        // Some network file systems have no locks, and shards never want the same folder.
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            return Err(std::io::Error::other("another agentsan is making this run"));
        }
        // The record itself stays until it is replaced, to mark the folder as ours.
        for entry in fs::read_dir(folder)?.flatten().filter(|entry| entry.file_name() != RUN_FILE) {
            match entry.file_type()?.is_dir() {
                true => fs::remove_dir_all(entry.path())?,
                false => fs::remove_file(entry.path())?,
            }
        }
        Ok(lock)
    };
    claim().map_err(cannot("write", folder))
}
