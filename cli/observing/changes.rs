//! `agentsan diff` and `agentsan apply`.

use std::collections::{BTreeMap, HashSet};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use agentsan_analysis::Run;
use agentsan_analysis::patch::Selection;
use agentsan_analysis::records::{self, Found};
use agentsan_apply::{Error, Plan, Recovery, Workspace};
use agentsan_evidence::record::Record;
use agentsan_evidence::text::{counted, printable};
use agentsan_state::State;
use anyhow::anyhow;
use signal_hook::consts::TERM_SIGNALS;

use crate::exit::{self, Failure};

const MOST_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct DiffFlags {
    /// List the files, with how many lines each gained and lost
    #[arg(long)]
    stat: bool,
    /// A record that `agentsan run` made, or a folder with only one
    record: PathBuf,
    /// Only these files and folders of the workspace, also those that git ignores
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
}

#[derive(clap::Args)]
pub struct ApplyFlags {
    /// Take what raised a violation too, and changes that remove a secret
    #[arg(long)]
    all: bool,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// The folder to change [default: the working folder, or the run's workspace if it is below it]
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// A record that `agentsan run` made, or a folder with only one
    record: PathBuf,
    /// Only these files and folders of the workspace
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
}

pub fn diff(flags: DiffFlags) -> Result<ExitCode, Failure> {
    let (found, record) = open(&flags.record)?;
    let selection = match flags.paths.is_empty() {
        true => Selection::summing_up(record.changes),
        false => select(record, &flags.paths)?,
    };
    if flags.stat {
        return exit::print(&selection.stat(&found)).map(|()| ExitCode::SUCCESS);
    }
    let mut patch = selection.patch(&found);
    if std::io::stdout().is_terminal() {
        let text = String::from_utf8_lossy(&patch).replace('\t', "    ");
        patch = text
            .split_terminator('\n')
            .flat_map(|line| (printable(line) + "\n").into_bytes())
            .collect();
    }
    exit::print(&patch).map(|()| ExitCode::SUCCESS)
}

pub fn apply(flags: ApplyFlags, config: Option<&Path>) -> Result<ExitCode, Failure> {
    let (found, mut record) = open(&flags.record)?;
    let run = Run::judge(&found, &super::analyze::expectations(config)?, 0);
    // What is lost from a record may have been a violation.
    if let Some(problem) = run.problem.as_ref().filter(|_| !flags.all && !record.changes.is_empty())
    {
        return Err(Failure::unable(anyhow!("{problem}; --all applies it unjudged")));
    }
    let workspace = workspace(flags.workspace, &record)?;
    if !flags.paths.is_empty() {
        record.changes = select(record.clone(), &flags.paths)?.changes;
    }
    let plan = |settled| Plan::new(&found, &record, &run, &workspace, flags.all, settled);
    let recovery;
    let outcome = if flags.dry_run {
        plan(&[])
    } else {
        let state = State::of_user().map_err(Failure::unable)?;
        let held =
            Workspace::hold(&workspace, &state, || eprintln!("Waiting for another `apply`."));
        let (held, interrupted) = (held.map_err(Failure::unable)?, catch_signals()?);
        recovery = held.recover().map_err(Failure::unable)?;
        eprint!("{}", recovery.as_ref().map(account_of).unwrap_or_default());
        let settled = recovery.as_ref().map(|it| it.settled(&record)).unwrap_or_default();
        plan(settled).and_then(|plan| held.carry_out(&plan, &interrupted).map(|()| plan))
    };
    let plan = match outcome {
        Ok(plan) => plan,
        Err(Error::Conflict(paths)) => {
            eprint!(
                "error: nothing was applied, since these have changed since the run:\n{}help: docs/troubleshooting.md#apply-stopped\n",
                listed(&paths)
            );
            return Ok(ExitCode::FAILURE);
        }
        Err(error) => return Err(Failure::unable(error)),
    };
    let mut by_reason: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for (path, reason) in &plan.left_out {
        by_reason.entry(reason).or_default().push(path.clone());
    }
    let (files, place) = (plan.files().count(), printable(&workspace.to_string_lossy()));
    let verb = if flags.dry_run { "Would change" } else { "Changed" };
    let mut text = format!("{verb} {} in {place}.\n", counted(files, "file"));
    text += &listed(&by_folder(plan.files()));
    if plan.deletions().next().is_some() {
        text += &format!("Of those, the run deleted:\n{}", listed(&by_folder(plan.deletions())));
    }
    let taken: HashSet<&str> = plan.files().collect();
    let doubts = run.alerts.iter().filter(|it| it.files.iter().any(|it| taken.contains(&**it)));
    let doubts: Vec<String> = doubts.map(|it| format!("{}: {}", it.rule, it.message)).collect();
    if !doubts.is_empty() {
        text += &format!("Among them is what raised these alerts:\n{}", listed(&doubts));
    }
    for (reason, paths) in by_reason {
        text += &format!("Left out, since {}:\n{}", printable(&reason.to_string()), listed(&paths));
    }
    if record.repository.is_some() {
        text +=
            "The repository lies outside this folder, so any commits of the run are not in it.\n";
    }
    exit::print(&text).map(|()| ExitCode::SUCCESS)
}

/// Takes paths from the workspace on, or whole ones in the folder that it was a copy of.
fn select(record: Record, paths: &[String]) -> Result<Selection, Failure> {
    let source = Path::new(record.source.as_deref().unwrap_or(&record.workspace));
    let plain = |path: &String| {
        let parts = Path::new(path).strip_prefix(source).unwrap_or(Path::new(path)).iter();
        let parts: Vec<_> = parts.filter(|it| *it != ".").map(|it| it.to_string_lossy()).collect();
        if parts.is_empty() { ".".to_owned() } else { parts.join("/") }
    };
    let paths: Vec<String> = paths.iter().map(plain).collect();
    Selection::under(record.changes, &paths).map_err(|path| {
        Failure::usage(anyhow!("the run changed nothing at {path}; a path starts at its workspace"))
    })
}

/// A second signal is caught too: taking the changes back is quick, and must not be cut short.
fn catch_signals() -> Result<Arc<AtomicBool>, Failure> {
    #[cfg(unix)]
    let hang_up = [signal_hook::consts::SIGHUP];
    #[cfg(not(unix))]
    let hang_up = [];
    let interrupted = Arc::default();
    for signal in TERM_SIGNALS.iter().copied().chain(hang_up) {
        signal_hook::flag::register(signal, Arc::clone(&interrupted)).map_err(Failure::unable)?;
    }
    Ok(interrupted)
}

fn account_of(Recovery { is_finished, left, kept, .. }: &Recovery) -> String {
    let outcome = if *is_finished { "finished" } else { "taken back" };
    let mut text = format!("An earlier `apply` was cut short here, and is now {outcome}");
    text += &match left.is_empty() {
        true => ".\n".to_owned(),
        false => format!(", but for these, which stay as they are:\n{}", listed(left)),
    };
    if let Some(kept) = kept {
        let kept = printable(&kept.to_string_lossy());
        text += &format!("What it had set aside is in {kept}; delete that when you have looked.\n");
    }
    text
}

fn open(place: &Path) -> Result<(Found, Record), Failure> {
    let all = records::find(&[place.to_owned()]).map_err(Failure::usage)?;
    let [found] = <[Found; 1]>::try_from(all).map_err(|all| {
        let paths: Vec<String> = all.iter().map(|it| it.path.display().to_string()).collect();
        Failure::usage(anyhow!(
            "{} holds several records; name one:\n{}",
            place.display(),
            listed(&paths).trim_end()
        ))
    })?;
    let unable = |problem: &str| Failure::unable(anyhow!("{}: {problem}", found.path.display()));
    match found.record().map_err(|problem| unable(&problem))? {
        record if record.finished => Ok((found, record)),
        _ => Err(unable("the run is not finished, so its changes are not all known")),
    }
}

/// A record may come from anyone, so it can choose nothing outside the working folder.
fn workspace(given: Option<PathBuf>, record: &Record) -> Result<PathBuf, Failure> {
    let folder = given.clone().unwrap_or_else(|| ".".into());
    let real = folder.canonicalize();
    let real =
        real.map_err(|cause| Failure::usage(anyhow!("can't open {}: {cause}", folder.display())))?;
    let source = record.source.as_ref().filter(|_| given.is_none());
    match source.and_then(|source| Path::new(source).canonicalize().ok()) {
        Some(source) if source.starts_with(&real) => Ok(source),
        Some(source) if real.starts_with(&source) => Err(Failure::usage(anyhow!(
            "the run's workspace is {}; apply it from there",
            source.display()
        ))),
        _ => Ok(real),
    }
}

/// One line for each entry of the workspace, so that a large folder hides no other.
fn by_folder<'a>(files: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut tops: BTreeMap<_, Vec<_>> = BTreeMap::new();
    files.for_each(|file| tops.entry(file.split('/').next()).or_default().push(file));
    let lines = tops.into_iter().map(|(top, files)| match (top.unwrap_or_default(), &files[..]) {
        (".git", _) => ".git/ (its commits, branches or index)".to_owned(),
        (_, [only]) => (*only).to_owned(),
        (top, _) => format!("{top}/ ({} files)", files.len()),
    });
    lines.collect()
}

fn listed(paths: &[String]) -> String {
    let mut text: String =
        paths.iter().take(MOST_LISTED).map(|it| format!("  {}\n", printable(it))).collect();
    if paths.len() > MOST_LISTED {
        text += &format!("  and {} more\n", paths.len() - MOST_LISTED);
    }
    text
}
