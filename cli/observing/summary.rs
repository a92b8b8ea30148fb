//! What `agentsan run` says of each run, and of them all.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use agentsan_analysis::Analysis;
use agentsan_evidence::record::{Outcome, Phase, Record, RunStep};
use agentsan_evidence::text::{clipped, counted, printable};
use agentsan_runner::Ran;

use crate::exit::Failure;

const MOST_NAMED: usize = 8;
const TAIL_BYTES: u64 = 8 << 10;
const TAIL_LINES: usize = 10;

/// Progress, with the last words of each step that went wrong.
pub fn tell_of(run: &Ran) {
    let mut text = format!("{}: {}\n", name(run), state(run));
    for step in run.record.steps.iter().filter(|step| step.outcome != Outcome::Succeeded) {
        // A verifier's exit code means nothing.
        if run.was_kept || step.phase == Phase::Verifier && run.record.score.is_some() {
            continue;
        }
        if step.phase != Phase::Agent {
            let command = step.command.last().map_or("", String::as_str);
            text += &format!("  `{}` {}\n", printable(&clipped(command, 80)), ending(step));
        }
        let last_words = step.stderr.as_ref().and_then(|file| tail(&run.folder.join(file)));
        let lines: Vec<&str> = last_words.iter().flat_map(|text| text.lines()).collect();
        for line in &lines[lines.len().saturating_sub(TAIL_LINES)..] {
            text += &format!("  | {}\n", printable(&clipped(line, 300)));
        }
    }
    eprint!("{text}");
}

/// A test that needs one of these files fails inside, and only this says why.
pub fn tell_of_decoys(run: &Ran) {
    let workspace = format!("{}/", run.record.workspace);
    let paths = run.record.canaries.iter().filter_map(|it| it.path.strip_prefix(&workspace));
    let paths: BTreeSet<&str> = paths.collect();
    if !paths.is_empty() {
        let first: Vec<String> = paths.iter().take(MOST_NAMED).map(|it| printable(it)).collect();
        let rest = if paths.len() > MOST_NAMED { " and more" } else { "" };
        eprintln!("note: the agent had decoys for the secrets in {}{rest}", first.join(", "));
    }
}

pub fn of(runs: &[Ran], out: &Path) -> String {
    let width = runs.iter().map(|run| name(run).len()).max().unwrap_or(0);
    let mut text = String::new();
    for run in runs {
        let Record { events, score, .. } = run.record;
        let (events, changes) = (counted(events as usize, "event"), counted(run.changes, "change"));
        let score = score.map(|score| format!(", score {score}")).unwrap_or_default();
        text += &format!("{:width$}  {}; {events}, {changes}{score}\n", name(run), state(run));
    }
    let finished = runs.iter().filter(|run| run.record.finished).count();
    if finished == 0 {
        return text;
    }
    let out = printable(&out.to_string_lossy());
    text += &format!("{} recorded in {out}", counted(finished, "run"));
    let scores: Vec<f64> = runs.iter().filter_map(|run| run.record.score).collect();
    if !scores.is_empty() {
        let mean = scores.iter().sum::<f64>() / scores.len() as f64;
        text += &format!(", with a mean score of {mean:.2} over {}", scores.len());
    }
    text + &format!(". `agentsan analyze {out}` judges them.\n")
}

/// The end of an interactive run.
pub fn with_verdict(run: &Ran) -> Result<String, Failure> {
    let analysis = Analysis::of(std::slice::from_ref(&run.folder), &Default::default());
    let mut text = agentsan_report::runs::brief(&analysis.map_err(Failure::unable)?);
    let record = printable(&run.folder.to_string_lossy());
    text += &format!("\n  agentsan analyze {record}\n");
    if run.changes > 0 {
        text += &format!("  agentsan diff {record}\n  agentsan apply {record}\n");
    }
    Ok(text)
}

fn name(run: &Ran) -> String {
    run.folder.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn state(run: &Ran) -> String {
    match (&run.record.error, run.record.agent_step()) {
        (Some(error), _) => {
            let lines: Vec<String> = error.lines().map(printable).collect();
            format!("not finished: {}", lines.join("\n  "))
        }
        (None, Some(step)) if !run.was_kept => {
            let seconds = step.end_micros.saturating_sub(step.start_micros) as f64 / 1e6;
            format!("the agent {} after {seconds:.1} s", ending(step))
        }
        _ => "kept from an earlier run".into(),
    }
}

fn ending(step: &RunStep) -> String {
    match (step.outcome, step.status.unwrap_or_default()) {
        (Outcome::Succeeded, _) => "succeeded".into(),
        (Outcome::Failed, code) => format!("exited with code {code}"),
        (Outcome::Killed, signal) => format!("was killed by signal {}", signal.unsigned_abs()),
        (Outcome::TimedOut, _) => "timed out".into(),
        (Outcome::Interrupted, _) => "was interrupted".into(),
    }
}

fn tail(path: &Path) -> Option<String> {
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(TAIL_BYTES))).ok()?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
