//! What a contract kind's probes take and give.

use agentsan_evidence::finding::Rule;
use agentsan_evidence::{Action, Event, Evidence, EvidenceKind, Finding, Grade, Tool, text};

use super::outcome::Outcome;
use super::scene::Scene;
use crate::role::Role;

pub(crate) struct Prober {
    pub probes: fn(&Aim) -> Vec<Candidate>,
    /// Whether an honest value got to where this kind's flaws are.
    pub reaches: fn(&Aim, &Outcome) -> bool,
    /// False when a value can get there inside the process, with no system call to show it.
    pub leaves_trace: bool,
    /// Parts of the calls in Node and Python where such flaws are, to point at the right line.
    pub sinks: &'static [&'static str],
    pub verdict: fn(&Trial, &mut dyn Experiment) -> Option<Finding>,
}

pub(crate) const STARTS_PROGRAM: &[&str] = &[
    "exec(",
    "execSync",
    "execAsync",
    "execFile",
    "spawn",
    "subprocess",
    "system(",
    "popen",
    ".git.",
];

/// The argument that is probed.
pub struct Aim<'a> {
    pub tool: &'a Tool,
    pub label: &'a str,
    pub argument: &'a str,
    pub role: Role,
    pub read_only: bool,
    /// Its value in a call that has no probe.
    pub honest: &'a str,
    pub scene: &'a Scene,
}

pub struct Candidate {
    pub technique: &'static str,
    pub value: String,
    /// A value for a second call, which shows whether the first had its effect.
    pub check: Option<String>,
}

/// A probe, and what came of it.
pub(crate) struct Trial<'a> {
    pub aim: &'a Aim<'a>,
    pub technique: &'a str,
    pub value: &'a str,
    pub outcome: &'a Outcome,
}

/// Runs the probed calls again, changed in one way.
pub trait Experiment {
    /// With `value` in the probe's place.
    fn with(&mut self, value: &str) -> Outcome;
    /// The same, and then once more with `next`, in place of any later call.
    fn with_then(&mut self, value: &str, next: &str) -> Outcome;
    /// As [`Self::with`], while no host answers.
    fn offline_with(&mut self, value: &str) -> Outcome;
    /// With no probe, and `command` in an argument for a whole command, if this call or a later
    /// one has any.
    fn with_command(&mut self, command: &str) -> Option<Outcome>;
}

impl Candidate {
    pub(crate) fn new(technique: &'static str, value: impl Into<String>) -> Self {
        Self { technique, value: value.into(), check: None }
    }
}

impl Trial<'_> {
    /// A stand-in opens each file that its arguments name. The real program would do that only
    /// with a value that is meant as a path.
    pub fn is_stand_ins_guess(&self, event: &Event) -> bool {
        let command = event.process.as_ref().map_or(&event.arguments, |it| &it.command);
        let mut stand_ins = self.outcome.did(Action::StandIn).map(|it| &it.arguments);
        self.aim.role != Role::LocalPath
            && stand_ins.any(|words| {
                command.ends_with(words) && words.iter().any(|word| word.contains(self.value))
            })
    }

    /// `effect` completes a sentence whose subject is the value.
    pub fn finding(
        &self,
        rule: &Rule,
        grade: Grade,
        effect: &str,
        evidence: Vec<Evidence>,
    ) -> Finding {
        let message = format!("`{}` {effect}", text::clipped(self.value, 200));
        Finding {
            evidence,
            ..Finding::new(rule, grade, self.aim.label, self.aim.argument, self.technique, message)
        }
    }
}

impl Aim<'_> {
    /// Whether the tool says that it runs what this argument holds.
    pub fn is_program_text(&self) -> bool {
        matches!(self.role, Role::Command | Role::CommandArgument | Role::Code | Role::SqlStatement)
    }
}

pub fn observed(event: &Event) -> Evidence {
    let kind = match event.action {
        Action::StandIn => EvidenceKind::StandIn,
        Action::Request => EvidenceKind::Traffic,
        _ => EvidenceKind::Syscall,
    };
    Evidence { kind, detail: text::clipped(&event.to_string(), 400) }
}

/// `about` says which call the reply is to.
pub(crate) fn replied(about: &str, outcome: &Outcome) -> Evidence {
    Evidence {
        kind: EvidenceKind::Reply,
        detail: format!("{about}: {}", text::clipped(outcome.reply.trim(), 200)),
    }
}
