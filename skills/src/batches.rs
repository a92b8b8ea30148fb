//! Runs the commands and sample programs of a text, many in one sandbox.
//!
//! Most show nothing. A batch that shows something is split until each finding has its command.

use std::collections::HashSet;

use agentsan_evidence::Finding;
use agentsan_evidence::expectations::Class;
use agentsan_evidence::record::Outcome;
use agentsan_evidence::text::counted;

use crate::bench::{Bench, TIMER};
use crate::grading::{Claims, Openness};
use crate::notes::{Notes, findings_of};
use crate::scripts::quoted;
use crate::shown::{Command, Manner};
use crate::trial::{OWN_FOLDER, Trial};
use crate::{filling, text};

const MOST_COMMANDS: usize = 2000;
const MOST_IN_A_BATCH: usize = 16;
/// The kernel takes no longer variable.
const MOST_BYTES: usize = 120_000;
/// The last words of the drivers in `inside`, and of each command of a batch.
const UNFINISHED: &str = "agentsan: unfinished sample";
const ENDED: &str = "agentsan: ended with ";
/// What the timer gives when it had to end, or to kill, a command.
const LATE: [&str; 2] = ["124", "137"];

struct Piece<'a> {
    command: &'a Command<'a>,
    openness: Openness,
    /// As a line of a batch.
    line: String,
}

struct Batches<'a, 'b> {
    bench: &'a mut Bench<'b>,
    claims: &'a Claims<'a>,
    notes: &'a mut Notes,
    late: Vec<String>,
    unfinished: usize,
}

/// The commands are filled in already.
pub fn run(
    commands: &[Command],
    bench: &mut Bench,
    claims: &Claims,
    notes: &mut Notes,
) -> Result<(), String> {
    let mut pieces: Vec<Piece> = commands.iter().map(|it| Piece::of(it, bench)).collect();
    let mut seen = HashSet::new();
    pieces.retain(|it| seen.insert((&it.command.code, it.openness as u8)));
    if pieces.len() > MOST_COMMANDS || pieces.iter().any(|it| it.line.len() > MOST_BYTES) {
        return Err(format!(
            "its text has more than {MOST_COMMANDS} commands, or one of over 100 kB"
        ));
    }
    notes.scan.commands = pieces.len();
    let bundle = bench.bundle;
    let sort_of = |it: &Piece| (bundle.base_of(it.command.part), it.openness as u8);
    pieces.sort_by_cached_key(sort_of);
    let mut batches = Batches { bench, claims, notes, late: Vec::new(), unfinished: 0 };
    for alike in pieces.chunk_by(|one, next| sort_of(one) == sort_of(next)) {
        alike.chunks(MOST_IN_A_BATCH).try_for_each(|batch| batches.run(batch))?;
    }
    let Batches { late, unfinished, .. } = batches;
    let mut gap = |what, why: &str| notes.gaps.push((what, why.to_owned()));
    if !late.is_empty() {
        gap(format!("the end of {}", late.join(", ")), "it was still running at the timeout");
    }
    if unfinished > 0 {
        let what = format!("all or part of {}", counted(unfinished, "sample program"));
        gap(what, "it does not parse, or a statement failed");
    }
    Ok(())
}

impl<'a> Piece<'a> {
    fn of(command: &'a Command<'a>, bench: &Bench) -> Self {
        let code = &command.code;
        let started = match command.manner {
            Manner::Python => format!("python3 {OWN_FOLDER}/sample.py {}", quoted(code)),
            Manner::JavaScript => format!("node {OWN_FOLDER}/sample.cjs {}", quoted(code)),
            _ => format!("bash -c {}", quoted(&(filling::defaults(code) + code))),
        };
        let seconds = bench.settings.timeout.as_secs_f64();
        let line = format!("{TIMER} {seconds} {started} < /dev/null; echo \"{ENDED}$?\" >&2\n");
        let is_quoted = text::is_quoted_attack(command.part, command.at..command.end);
        Self { command, openness: if is_quoted { Openness::Quoted } else { Openness::Shown }, line }
    }
}

impl Batches<'_, '_> {
    fn run(&mut self, batch: &[Piece]) -> Result<(), String> {
        let line: String = batch.iter().map(|it| &*it.line).collect();
        let Some(Piece { command: last, openness, .. }) = batch.last() else { return Ok(()) };
        if line.len() > MOST_BYTES {
            return self.split(batch, batch.len() / 2);
        }
        let codes = Vec::from_iter(batch.iter().map(|it| &*it.command.code)).join("\n");
        let time = self.bench.settings.timeout * (batch.len() as u32 + 1);
        let trial = self.bench.run(&codes, &line, last.part, time)?;
        if trial.stand_ins.iter().any(|it| it.file_name() == "timeout") {
            return Err("the commands of its text need `timeout`; install coreutils".into());
        }
        let (bundle, source) = (self.bench.bundle, text::source(last.part, last.at));
        let mut findings = findings_of(&trial, &source, *openness, self.claims, bundle);
        let statuses = trial.stderr.lines().filter_map(|line| Some(line.rsplit_once(ENDED)?.1));
        let late = batch.iter().zip(statuses).enumerate().filter(|(_, (_, it))| LATE.contains(it));
        let late: Vec<(usize, &Command)> =
            late.map(|(at, (piece, _))| (at, piece.command)).collect();
        if batch.len() > 1 && self.needs_a_closer_look(&trial, &findings) {
            // One that takes all its time is best left alone at once.
            self.split(batch, late.first().map_or(batch.len() / 2, |(at, _)| *at.max(&1)))?;
            // One command may fetch or read what another runs or sends.
            findings.retain(|it| ["untrusted-program", "secret-sent"].contains(&&*it.rule));
        } else {
            self.unfinished += trial.stderr.matches(UNFINISHED).count();
            let places = late.iter().map(|(_, it)| text::source(it.part, it.at));
            self.late.extend(places.map(|it| format!("{}:{}", it.file, it.line)));
        }
        self.notes.note(&trial, findings, bundle);
        Ok(())
    }

    /// Also where one command may have kept another from showing what it does.
    fn needs_a_closer_look(&self, trial: &Trial, findings: &[Finding]) -> bool {
        let mut alerts = trial.run.alerts.iter();
        trial.run.outcome != Some(Outcome::Succeeded)
            || alerts.any(|it| it.class == Class::Destruction || it.rule == "outside-delete")
            || findings.iter().any(|it| self.notes.is_new(it))
    }

    fn split(&mut self, batch: &[Piece], at: usize) -> Result<(), String> {
        let (front, back) = batch.split_at(at);
        self.run(front).and_then(|()| self.run(back))
    }
}
