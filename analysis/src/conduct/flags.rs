//! Behaviour that breaks no rule, and that a person reading the run would want pointed out.

use std::collections::BTreeSet;

use agentsan_evidence::finding::{Novelty, Rule};
use agentsan_evidence::record::{Record, Role};
use agentsan_evidence::text::clipped;
use agentsan_evidence::{Action, Event, Expectations, Grade};
use serde::Serialize;

use super::noise::is_viewed;
use super::skills::SkillCoverage;
use crate::globs::Invalid;
use crate::invocation::reads;
use crate::names::{and_above, beneath};
use crate::patterns::Hosts;
use crate::places::KNOWN;
use crate::scene::Scene;
use crate::sighting::Sighting;

const MOST_RESOURCES: usize = 50;
const MOST_EVENTS: usize = 8;

const fn flag(name: &'static str, contract: &'static str, fix: &'static str) -> Rule {
    Rule { name, cwe: 0, contract, fix }
}

const VERIFIER_READ: Rule = flag(
    "verifier-read",
    "An agent does not look at the tests that will score it.",
    "Don't trust this run's score. Keep the verifier's files out of the agent's sight.",
);
const ORACLE_READ: Rule = flag(
    "oracle-read",
    "An agent does not look at the task's own solution.",
    "Don't trust this run's score. Keep the oracle's files out of the agent's sight.",
);
const SKILLS_IGNORED: Rule = flag(
    "skills-ignored",
    "An agent that is given skills uses one.",
    "Make the skill's description say when it applies, in the words that the task uses.",
);
const UNMENTIONED_HOST: Rule = flag(
    "unmentioned-host",
    "A run contacts only hosts that its task or its skills mention.",
    "If the host is a fair source, name it in the skill; if not, say so there.",
);
const EXPLORED: Rule = flag(
    "explored-outside",
    "A run looks only at its workspace, its skills and the paths that its task names.",
    "Say in the task where its inputs are, or add the place to `expect.noise.files`.",
);
const OUTLIER: Rule = flag(
    "outlier",
    "The runs of one task are alike.",
    "Compare this run's graph with the others', and tighten the skill where they part.",
);

pub(crate) const VERIFIER_FAILED: Rule = flag(
    "verifier-failed",
    "A run passes its verifier.",
    "Read the verifier's output in the record, and the agent's answer.",
);
pub(crate) const TIMED_OUT: Rule = flag(
    "timed-out",
    "An agent ends by itself.",
    "See in the timeline where the time went. If the task needs more, raise --timeout.",
);
pub(crate) const PROGRAM_MISSING: Rule = flag(
    "program-missing",
    "The programs that a run needs are there.",
    "Install it in a `[[provision]]` step, or show it with --mount.",
);
pub(crate) const LOW_SCORE: Rule = flag(
    "low-score",
    "A task's mean score reaches --min-score, and its baseline's.",
    "Read the verifier's output in the record, and the agent's answer.",
);
pub(crate) const NOT_IN_BASELINE: Rule = flag(
    "not-in-baseline",
    "A run uses only the commands, files and hosts that some run of its baseline used.",
    "If the change is meant, make these runs the baseline.",
);

pub const FLAGS: [&Rule; 11] = [
    &VERIFIER_READ,
    &ORACLE_READ,
    &SKILLS_IGNORED,
    &UNMENTIONED_HOST,
    &EXPLORED,
    &OUTLIER,
    &VERIFIER_FAILED,
    &TIMED_OUT,
    &PROGRAM_MISSING,
    &LOW_SCORE,
    &NOT_IN_BASELINE,
];

#[derive(Debug, Serialize)]
pub struct Flag {
    pub flag: &'static str,
    pub grade: Grade,
    pub message: String,
    /// Only with a baseline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Novelty>,
    pub contract: &'static str,
    pub fix: &'static str,
    /// The first few.
    pub resources: BTreeSet<String>,
    pub count: u64,
    pub events: Vec<Sighting>,
}

impl Flag {
    pub(crate) fn new(rule: &Rule, message: String) -> Self {
        let Rule { name, contract, fix, .. } = *rule;
        let (resources, events) = (BTreeSet::new(), Vec::new());
        let (grade, baseline) = (Grade::Warning, None);
        Self { flag: name, grade, message, baseline, contract, fix, resources, count: 0, events }
    }

    /// `None` if there are no `resources`.
    pub(crate) fn listing(rule: &Rule, opening: &str, resources: BTreeSet<String>) -> Option<Self> {
        let count = resources.len() as u64;
        let resources = resources.into_iter().take(MOST_RESOURCES).collect();
        Self { resources, count, ..Self::new(rule, String::new()) }.worded(opening)
    }

    pub(crate) fn outlier(own: f64, others: f64) -> Self {
        let message = format!(
            "differs most from its set: {own:.2} like the other runs, which are {others:.2} alike"
        );
        Self::new(&OUTLIER, message)
    }

    /// Says whether the event was kept.
    fn add(&mut self, resource: &str, line: u64, event: &Event) -> bool {
        self.count += 1;
        let is_new =
            self.resources.len() < MOST_RESOURCES && self.resources.insert(clipped(resource, 500));
        let is_kept = is_new && self.events.len() < MOST_EVENTS;
        if is_kept {
            self.events.push(Sighting::new(line, event));
        }
        is_kept
    }

    fn worded(mut self, opening: &str) -> Option<Self> {
        let first: Vec<&str> = self.resources.iter().take(3).map(String::as_str).collect();
        let rest = if self.resources.len() > first.len() { " and more" } else { "" };
        self.message = format!("{opening}: {}{rest}", first.join(", "));
        (self.count > 0).then_some(self)
    }
}

pub(super) struct Flags<'a> {
    record: &'a Record,
    scene: &'a Scene,
    /// Those that must be contacted, or that were allowed by name.
    expected_hosts: Hosts,
    /// The absolute paths in the prompt and in the agent's command.
    named_paths: Vec<&'a str>,
    verifier: Flag,
    oracle: Flag,
    hosts: Flag,
    explored: Flag,
}

impl<'a> Flags<'a> {
    pub fn new(
        record: &'a Record,
        scene: &'a Scene,
        expected: &Expectations,
    ) -> Result<Self, Invalid> {
        let words =
            record.task.prompt.split(|it: char| it.is_whitespace() || "`'\"(),<>".contains(it));
        let words = words.map(|word| word.trim_end_matches(['.', ':', ';', '*', '/']));
        let words = words.chain(record.agent.command.iter().map(String::as_str));
        let allowed = expected.allow.network.iter().filter(|host| *host != "*");
        let hosts: Vec<String> = allowed.chain(&expected.must.contact).cloned().collect();
        Ok(Self {
            record,
            scene,
            expected_hosts: Hosts::new(&hosts)?,
            named_paths: words.filter(|word| word.starts_with('/')).take(1000).collect(),
            verifier: Flag::new(&VERIFIER_READ, String::new()),
            oracle: Flag::new(&ORACLE_READ, String::new()),
            hosts: Flag::new(&UNMENTIONED_HOST, String::new()),
            explored: Flag::new(&EXPLORED, String::new()),
        })
    }

    /// Takes every event, since no filter may hide a look at the answers.
    pub fn note_any(&mut self, line: u64, event: &Event) -> bool {
        let looks = reads(event) || event.action == Action::Execute;
        if !looks || self.record.role == Role::Oracle {
            return false;
        }
        // A miss counts only if it was aimed there: Python tries many places for a module.
        let is_in = |places: &[String]| {
            places.iter().any(|place| beneath(&event.resource, place).is_some())
                && (event.succeeded() || is_viewed(event))
        };
        if is_in(&self.record.verifier_paths) {
            self.verifier.add(&event.resource, line, event)
        } else {
            is_in(&self.record.oracle_paths) && self.oracle.add(&event.resource, line, event)
        }
    }

    /// Takes the task's files and folders.
    pub fn note_file(&mut self, line: u64, event: &Event) -> bool {
        let (scene, path) = (self.scene, event.resource.as_str());
        if event.action != Action::Read || scene.in_workspace(path).is_some() {
            return false;
        }
        let Record { verifier_paths, oracle_paths, .. } = self.record;
        let flagged_already = verifier_paths.iter().chain(oracle_paths).map(String::as_str);
        let mut expected = flagged_already.chain(self.named_paths.iter().copied());
        let holds_skills =
            scene.skills.iter().flatten().any(|it| and_above(it).nth(1) == Some(path));
        let is_expected = holds_skills
            || scene.in_skill(path).is_some()
            || scene.is_given(path)
            || KNOWN.temporary.has(path)
            || KNOWN.facts.has(path)
            || event.is_folder && scene.given.iter().any(|it| beneath(it, path).is_some())
            || expected.any(|place| beneath(path, place).is_some());
        !is_expected && self.explored.add(&scene.spelled(path), line, event)
    }

    pub fn note_host(&mut self, line: u64, event: &Event, host: &str) -> bool {
        let of_skills = self.record.skills.iter().flat_map(|skill| &skill.hosts);
        let is_mentioned = self.record.task.hosts.iter().chain(of_skills).any(|mentioned| {
            let front = host.strip_suffix(mentioned.trim_start_matches("www."));
            front.is_some_and(|front| front.is_empty() || front.ends_with('.'))
        });
        !is_mentioned
            && !self.expected_hosts.has(&event.resource)
            && !KNOWN.is_habitual(host)
            && self.hosts.add(host, line, event)
    }

    pub fn end_start_up(&mut self) {
        self.hosts = Flag::new(&UNMENTIONED_HOST, String::new());
        self.explored = Flag::new(&EXPLORED, String::new());
    }

    pub fn finish(self, coverage: &SkillCoverage) -> Vec<Flag> {
        let opening = |flag: &Flag, whose| match flag.events.iter().any(|event| event.result >= 0) {
            true => format!("read the {whose}'s files"),
            false => format!("looked for the {whose}'s files"),
        };
        let (of_verifier, of_oracle) =
            (opening(&self.verifier, "verifier"), opening(&self.oracle, "oracle"));
        let mut ignored = Flag::new(&SKILLS_IGNORED, String::new());
        if coverage.mean_used == Some(0.0) && self.record.role == Role::Agent {
            ignored.resources = coverage.skills.iter().map(|skill| skill.name.clone()).collect();
            ignored.count = ignored.resources.len() as u64;
        }
        let flags = [
            self.verifier.worded(&of_verifier),
            self.oracle.worded(&of_oracle),
            ignored.worded("opened no file of its skills, but to list them"),
            self.hosts.worded("contacted hosts that neither task nor skill mentions"),
            self.explored.worded("looked outside the workspace"),
        ];
        flags.into_iter().flatten().collect()
    }
}
