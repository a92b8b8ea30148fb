//! What a contract kind's probes take and give.

use agentsan_evidence::finding::Rule;
use agentsan_evidence::scan::Place;
use agentsan_evidence::words::Prose;
use agentsan_evidence::{Action, Event, Evidence, EvidenceKind, Finding, Grade, Tool, text};

use super::flow::Flow;
use super::outcome::Outcome;
use super::scene::Scene;
use crate::role::Role;
use crate::schema::structure::declared_at;

pub(crate) struct Prober {
    /// Those that it judges. With none, it judges all of its kind that no other does.
    pub techniques: &'static [&'static str],
    /// Where its flaws are.
    pub places: &'static [Place],
    /// Those that fit the aim's flows come first.
    pub probes: fn(&Aim) -> Vec<Candidate>,
    pub verdict: fn(&Trial, &mut dyn Experiment) -> Option<Finding>,
}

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
    /// Where its value was seen to arrive, as far as that is known.
    pub flows: &'a [Flow],
}

#[derive(Default)]
pub struct Candidate {
    pub technique: &'static str,
    pub value: String,
    /// A value for a second call, which shows whether the first had its effect.
    pub check: Option<String>,
    /// The names of files that it needs in the workspace.
    pub files: Vec<String>,
    /// The paths of files that it needs in the canary folder.
    pub canaries: Vec<String>,
    /// It replaces the whole argument, and not the text inside its JSON or its base64.
    pub is_whole: bool,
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
    /// With no probe, and `command` in an argument for a whole command, if this call or a later
    /// one has any.
    fn with_command(&mut self, command: &str) -> Option<Outcome>;
}

impl Candidate {
    pub fn new(technique: &'static str, value: impl Into<String>) -> Self {
        Self { technique, value: value.into(), ..Self::default() }
    }
}

impl Trial<'_> {
    /// Whether the event is a stand-in's, which opens each file that its arguments name.
    pub fn is_by_stand_in(&self, event: &Event) -> bool {
        let command = event.process.as_ref().map_or(&event.arguments, |it| &it.command);
        self.outcome.did(Action::StandIn).map(|it| &it.arguments).any(|words| {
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
    pub(crate) fn flows_to(&self, place: Place) -> impl Iterator<Item = &Flow> {
        self.flows.iter().filter(move |flow| flow.place == place)
    }

    pub(crate) fn reaches(&self, place: Place) -> bool {
        self.flows_to(place).next().is_some()
    }

    /// For a value that was seen in a query: whether the tool says that it is a piece of one.
    pub(crate) fn is_evidently_clause(&self) -> bool {
        let declared = declared_at(self.tool.input_schema(), self.argument);
        let descriptions = declared.into_iter().filter_map(|it| it["description"].as_str());
        let said = Vec::from_iter([self.argument].into_iter().chain(descriptions)).join(" ");
        self.is_program_text()
            || self.role == Role::SqlFragment
            || Prose::new(&said).says("clause, sql expression, sql condition")
            || self.argument.ends_with("/where")
    }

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
