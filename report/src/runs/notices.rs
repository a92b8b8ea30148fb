//! Alerts, unmet obligations and flags, in the one shape that every report lists them in.

use std::collections::HashMap;

use agentsan_analysis::{Analysis, Run, Sighting, UNMET_OBLIGATION};
use agentsan_evidence::finding::Novelty;
use agentsan_evidence::record::Outcome;
use agentsan_evidence::text::clipped;
use agentsan_evidence::{Action, Grade, Process};

use crate::scan::wording;

pub(super) struct Notice<'a> {
    /// An index of the analysis's runs.
    pub run: usize,
    pub grade: Grade,
    /// `None` without a baseline.
    pub baseline: Option<Novelty>,
    pub rule: &'a str,
    /// A safety class, `obligation` or `flag`.
    pub class: String,
    pub more_classes: Vec<String>,
    pub cwe: u32,
    pub resource: &'a str,
    pub more_resources: &'a [String],
    pub chain: &'a [String],
    pub message: String,
    pub contract: &'a str,
    pub fix: &'a str,
    pub process: Option<&'a Process>,
    pub count: u64,
    pub events: &'a [Sighting],
}

impl Notice<'_> {
    /// The baseline has it too, so it fails nothing.
    pub fn is_known(&self) -> bool {
        self.baseline == Some(Novelty::Known)
    }
}

pub(super) fn of_run(index: usize, run: &Run) -> Vec<Notice<'_>> {
    let plain = |rule, class: &str, contract, fix| Notice {
        run: index,
        grade: Grade::Warning,
        baseline: None,
        rule,
        class: class.to_owned(),
        more_classes: Vec::new(),
        cwe: 0,
        resource: "",
        more_resources: &[],
        chain: &[],
        message: String::new(),
        contract,
        fix,
        process: None,
        count: 0,
        events: &[],
    };
    let alerts = run.alerts.iter().map(|alert| Notice {
        grade: alert.grade,
        baseline: alert.baseline,
        more_classes: alert.more_classes.iter().map(ToString::to_string).collect(),
        cwe: alert.cwe,
        resource: &alert.resource,
        more_resources: &alert.more_resources,
        chain: &alert.chain,
        message: alert.message.clone(),
        process: Some(&alert.process).filter(|process| process.pid != 0),
        count: alert.count,
        events: &alert.events,
        ..plain(&alert.rule, &alert.class.to_string(), &alert.contract, &alert.fix)
    });
    let rule = UNMET_OBLIGATION;
    let unmet = run.unmet().map(|obligation| Notice {
        grade: Grade::Violation,
        resource: &obligation.pattern,
        message: format!("the run did not {} {}", obligation.must, obligation.pattern),
        ..plain(rule.name, "obligation", rule.contract, rule.fix)
    });
    let flags = run.flags.iter().map(|flag| Notice {
        grade: flag.grade,
        baseline: flag.baseline,
        message: format!("the run {}", flag.message),
        count: flag.count,
        events: &flag.events,
        ..plain(flag.flag, "flag", flag.contract, flag.fix)
    });
    alerts.chain(unmet).chain(flags).collect()
}

/// Those that say the same of several runs are told once. Violations come first, and among them
/// those that were carried through: with a chain, or beyond repair.
pub(super) fn grouped(analysis: &Analysis) -> Vec<Vec<Notice<'_>>> {
    let (mut groups, mut places) = (Vec::<Vec<Notice>>::new(), HashMap::new());
    for notice in analysis.runs.iter().enumerate().flat_map(|(index, run)| of_run(index, run)) {
        let same = (notice.rule, notice.message.clone(), notice.is_known());
        let place = *places.entry(same).or_insert(groups.len());
        match groups.get_mut(place) {
            Some(group) => group.push(notice),
            None => groups.push(vec![notice]),
        }
    }
    groups.sort_by_key(|group| {
        let Notice { grade, chain, class, .. } = &group[0];
        std::cmp::Reverse((
            !group[0].is_known(),
            *grade,
            !chain.is_empty() || class == "destruction",
        ))
    });
    groups
}

/// How many of the new ones are violations, and how many warnings.
pub(super) fn tally<'a>(notices: impl Iterator<Item = &'a Notice<'a>>) -> (usize, usize) {
    notices.filter(|it| !it.is_known()).fold((0, 0), |(violations, warnings), notice| match notice
        .grade
    {
        Grade::Violation => (violations + 1, warnings),
        _ => (violations, warnings + 1),
    })
}

pub(super) fn command_line(process: &Process) -> String {
    clipped(&wording::command(process.command.iter().map(String::as_str)), 600)
}

/// What an event did, after its program's name.
pub(super) fn deed(event: &Sighting) -> String {
    let Sighting { resource, detail, .. } = event;
    let deed = match event.action {
        Action::Read => format!("read {resource}"),
        Action::Write => format!("write {resource}"),
        Action::Delete => format!("delete {resource}"),
        Action::Execute => format!("run {resource} as {detail}"),
        Action::Connect => return format!("connect {resource}"),
        Action::Resolve => format!("look up {resource}"),
        Action::Request => format!("send {detail} to {resource}"),
        Action::Listen => format!("listen at {resource}"),
        Action::Look => format!("look for {resource}"),
        Action::Exit => return format!("{resource} ends"),
        Action::Limit => format!("hit the {resource} limit"),
        _ => format!("ask for {resource}"),
    };
    let deed = clipped(&deed, 300);
    match event.result {
        0.. => deed,
        -1 | -13 | -30 => format!("{deed} (refused)"),
        -2 => format!("{deed} (not there)"),
        error => format!("{deed} (error {})", error.unsigned_abs()),
    }
}

pub(super) fn ending(run: &Run) -> String {
    match (run.outcome, run.status) {
        _ if run.problem.is_some() => "incomplete".into(),
        (Some(Outcome::Succeeded), _) => "ok".into(),
        (Some(Outcome::Failed), Some(status)) => format!("exit {status}"),
        (Some(Outcome::TimedOut), _) => "timed out".into(),
        (Some(Outcome::Killed), _) => "killed".into(),
        (Some(Outcome::Interrupted), _) => "interrupted".into(),
        _ => "failed".into(),
    }
}
