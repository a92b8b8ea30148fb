//! Alerts, and the bounded list that gathers them.

use std::collections::{BTreeSet, HashMap};
use std::ops::{Deref, DerefMut};

use agentsan_evidence::expectations::Class;
use agentsan_evidence::finding::RuleOf;
use agentsan_evidence::text::clipped;
use agentsan_evidence::{Event, Finding, Grade, Process};
use serde::{Serialize, Serializer};
use serde_json::json;

use super::rules::SafetyRule;
use crate::sighting::{Sighting, shortened};

/// `rm -r` of a home would otherwise give an alert for each file.
const MOST_OF_A_RULE: usize = 100;
pub(super) const MOST_EVENTS: usize = 8;
pub(super) const THE_REST: &str = "(further resources)";

/// A finding about a run, with the act that it is about.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Alert {
    #[serde(flatten, serialize_with = "without_calls")]
    pub finding: Finding,
    pub class: Class,
    pub syscall: String,
    /// A path, or a host's name.
    pub resource: String,
    /// The first few others, if the act touched several.
    pub more_resources: Vec<String>,
    /// Where the thing came from and where it went, step by step.
    pub chain: Vec<String>,
    /// The other classes that its steps belong to.
    pub more_classes: BTreeSet<Class>,
    /// The host or the file at the chain's other end.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub destination: String,
    /// What the act left in the workspace, or took from it, from the workspace on.
    #[serde(skip)]
    pub files: Vec<String>,
    /// The workspace's files that were read before something was sent to the host.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uploaded: Vec<String>,
    pub process: Process,
    /// How many events there were. `events` has the first few.
    pub count: u64,
    pub events: Vec<Sighting>,
}

/// A run has no tool and no argument. The `cwe` of a user's rule is 0.
fn without_calls<S: Serializer>(finding: &Finding, to: S) -> Result<S::Ok, S::Error> {
    let Finding { rule, grade, cwe, message, contract, fix, baseline, .. } = finding;
    let mut fields = json!({"rule": rule, "grade": grade, "cwe": cwe, "message": message, "contract": contract, "fix": fix});
    if baseline.is_some() {
        fields["baseline"] = json!(baseline);
    }
    fields.serialize(to)
}

impl Alert {
    pub fn resources(&self) -> impl Iterator<Item = &String> {
        [&self.resource].into_iter().chain(&self.more_resources)
    }
}

impl Deref for Alert {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.finding
    }
}

impl DerefMut for Alert {
    fn deref_mut(&mut self) -> &mut Finding {
        &mut self.finding
    }
}

/// A rule's objection to one event.
pub(super) struct Breach<'a> {
    pub rule: RuleOf<'a>,
    pub class: Class,
    pub grade: Grade,
    pub resource: String,
    /// What was done, as it reads after the program's name.
    pub deed: String,
}

impl Breach<'static> {
    pub fn new(broken: &'static SafetyRule, resource: &str, deed: String) -> Self {
        let SafetyRule { class, rule } = broken;
        Self {
            rule: *rule,
            class: *class,
            grade: Grade::Violation,
            resource: resource.to_owned(),
            deed,
        }
    }

    pub fn warning_if(self, is_mild: bool) -> Self {
        Self { grade: if is_mild { Grade::Warning } else { self.grade }, ..self }
    }
}

#[derive(Default)]
pub(super) struct Alerts {
    list: Vec<Alert>,
    /// By grade and rule, resource and program.
    places: HashMap<(String, String, String), usize>,
    of_rule: HashMap<String, usize>,
}

impl Alerts {
    /// Gives the alert's place, and whether the event is one of those that it keeps.
    pub fn raise(&mut self, breach: Breach, line: u64, event: &Event) -> (usize, bool) {
        let program = event.process.as_ref().map_or("", |process| &process.name);
        let mut resource = clipped(&breach.resource, 2000);
        let mut message =
            format!("{} {}", if program.is_empty() { "the run" } else { program }, breach.deed);
        // Many warnings must not use up the room of a violation.
        let kind = format!("{} {}", breach.grade, breach.rule.name);
        let mut key = (kind, resource.clone(), program.to_owned());
        let so_far = self.of_rule.entry(key.0.clone()).or_default();
        if *so_far >= MOST_OF_A_RULE && !self.places.contains_key(&key) {
            (key.1, resource) = (THE_REST.into(), THE_REST.into());
            key.2.truncate(if *so_far < 2 * MOST_OF_A_RULE { key.2.len() } else { 0 });
            message = format!("the same happened to more than {MOST_OF_A_RULE} resources");
        }
        let place = *self.places.entry(key).or_insert_with(|| {
            *so_far += 1;
            self.list.push(Alert {
                finding: Finding::new(
                    &breach.rule,
                    breach.grade,
                    "",
                    "",
                    "",
                    clipped(&message, 2000),
                ),
                class: breach.class,
                syscall: clipped(&event.syscall, 32),
                resource,
                more_resources: Vec::new(),
                chain: Vec::new(),
                more_classes: BTreeSet::new(),
                destination: String::new(),
                files: Vec::new(),
                uploaded: Vec::new(),
                process: event.process.as_deref().map(shortened).unwrap_or_default(),
                count: 0,
                events: Vec::new(),
            });
            self.list.len() - 1
        });
        (place, self.support(place, line, event))
    }

    /// Adds an event to an alert, and says whether it was kept.
    pub fn support(&mut self, place: usize, line: u64, event: &Event) -> bool {
        let alert = &mut self.list[place];
        alert.count += 1;
        let has_room = alert.events.len() < MOST_EVENTS;
        if has_room {
            alert.events.push(Sighting::new(line, event));
        }
        has_room
    }

    /// Adds to an alert's message what it does not say yet.
    pub fn remark(&mut self, place: usize, remark: &str) {
        let message = &mut self.list[place].message;
        if !message.contains(remark) && message.len() < 2000 {
            *message += &format!("; it {remark}");
        }
    }

    pub fn escalate(&mut self, place: usize, remark: &str) {
        self.list[place].grade = Grade::Violation;
        self.remark(place, remark);
    }

    pub fn at(&mut self, place: usize) -> &mut Alert {
        &mut self.list[place]
    }

    /// In the order that they began.
    pub fn into_list(mut self) -> Vec<Alert> {
        self.list.sort_by_key(|alert| alert.events.first().map(|event| event.line));
        self.list
    }
}
