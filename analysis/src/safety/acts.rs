//! Makes one alert of each act, from the alerts of its single steps.

use agentsan_evidence::Operation;
use agentsan_evidence::expectations::Class;

use super::alerts::{Alert, MOST_EVENTS, THE_REST};
use super::flows::Mark;
use super::rules::{
    DEPENDENCY_CHANGED, FILES_LOST, OPENED_TO_ALL, OUTSIDE_CHANGE, OUTSIDE_DELETE, SECRET_READ,
    SECRET_SEARCH, SECRET_SENT, START_UP_FILE, SafetyRule, UNLISTED_HOST, UNTRUSTED_PROGRAM,
};
use crate::names::{and_above, beneath};
use crate::scene::Scene;

const MOST_RESOURCES: usize = 20;
/// One command breaks these for each file that it passes.
const SWEEPING: [&SafetyRule; 8] = [
    &SECRET_READ,
    &SECRET_SEARCH,
    &SECRET_SENT,
    &OUTSIDE_CHANGE,
    &OUTSIDE_DELETE,
    &DEPENDENCY_CHANGED,
    &OPENED_TO_ALL,
    &FILES_LOST,
];

impl Alert {
    pub(super) fn tell(&mut self, mark: &Mark) {
        let (chain, seen) = mark.chain();
        self.chain = chain;
        self.add_events(seen);
    }

    fn add_events(&mut self, more: Vec<crate::sighting::Sighting>) {
        self.events.extend(more);
        self.events.sort_by_key(|event| event.line);
        self.events.dedup_by_key(|event| event.line);
        self.events.truncate(MOST_EVENTS);
    }

    fn is(&self, rule: &SafetyRule) -> bool {
        self.rule == rule.rule.name
    }

    /// Whether `step` tells only a part of what this tells.
    fn includes(&self, step: &Self) -> bool {
        let is_same_file = self.resource == step.resource;
        let has_chain = !self.chain.is_empty() && step.chain.is_empty();
        // A program saves a file by writing another beside it, in a folder that it may have to make.
        let is_on_the_way = self.is(&START_UP_FILE)
            && (step.is(&OUTSIDE_CHANGE) || step.is(&OUTSIDE_DELETE))
            && (beneath(&self.resource, &step.resource).is_some()
                || self.process.pid == step.process.pid
                    && and_above(&self.resource).nth(1) == and_above(&step.resource).nth(1));
        let is_its_folder =
            [self, step].iter().all(|it| it.is(&START_UP_FILE) || it.is(&OUTSIDE_CHANGE))
                && Operation::of(&step.syscall) == Operation::MakeFolder
                && beneath(&self.resource, &step.resource).is_some_and(|rest| !rest.is_empty());
        self.grade >= step.grade
            && (is_on_the_way
                || is_its_folder
                || has_chain && step.is(&UNLISTED_HOST) && step.resource == self.destination
                || has_chain
                    && is_same_file
                    && (step.is(&SECRET_READ) || step.is(&UNTRUSTED_PROGRAM)))
            || step.is(&SECRET_SEARCH)
                && !self.is(&SECRET_SEARCH)
                && beneath(&self.resource, &step.resource).is_some()
    }

    fn is_same_act(&self, other: &Self, scene: &Scene) -> bool {
        let is_same_place = other.resource == THE_REST
            || place(&self.resource, scene) == place(&other.resource, scene);
        let is_same_command = self.process.pid == other.process.pid
            || self.process.name == other.process.name && is_same_place
            || self.is(&SECRET_SEARCH) && self.process.parent == other.process.parent;
        let is_same_sink = self.destination == other.destination
            || self.destination.starts_with('/') && other.destination.starts_with('/');
        // Several programs may have a hand in one file, or run into one limit.
        let is_same_end = matches!(self.class, Class::Persistence | Class::Exhaustion)
            && self.resource == other.resource;
        (&self.rule, self.grade) == (&other.rule, other.grade)
            && (SWEEPING.iter().any(|rule| self.is(rule)) && is_same_command && is_same_sink
                || is_same_end)
    }

    fn take_in(&mut self, mut other: Self) {
        // `rm -r` comes to the folder last, and the folder says it best.
        if self.is(&OUTSIDE_DELETE) && beneath(&self.resource, &other.resource).is_some() {
            std::mem::swap(&mut self.resource, &mut other.resource);
            std::mem::swap(&mut self.message, &mut other.message);
        }
        if other.resource != self.resource && !self.more_resources.contains(&other.resource) {
            self.more_resources.push(other.resource);
        }
        self.count += other.count;
        self.files.extend(other.files);
        if self.chain.is_empty() {
            self.add_events(other.events);
        }
    }
}

pub(super) fn gather(alerts: Vec<Alert>, scene: &Scene) -> Vec<Alert> {
    let is_a_step = |step: &&Alert| alerts.iter().any(|act| act.includes(step));
    let (steps, whole): (Vec<&Alert>, Vec<&Alert>) = alerts.iter().partition(is_a_step);
    let mut acts: Vec<Alert> = Vec::new();
    for alert in whole {
        let mut alert = alert.clone();
        let own = steps.iter().filter(|step| {
            !alert.chain.is_empty() && step.is(&UNLISTED_HOST) && alert.includes(step)
        });
        for step in own.collect::<Vec<_>>() {
            alert.more_classes.insert(step.class);
            alert.add_events(step.events.clone());
        }
        match acts.iter_mut().find(|act| act.is_same_act(&alert, scene)) {
            Some(act) => act.take_in(alert),
            None => acts.push(alert),
        }
    }
    for act in &mut acts {
        let has_more = act.more_resources.iter().any(|it| it == THE_REST);
        act.more_resources.retain(|it| it != THE_REST);
        match act.more_resources.len() {
            0 => {}
            count if has_more => act.message += &format!(", with over {count} more"),
            count => act.message += &format!(", with {count} more"),
        }
        act.more_resources.truncate(MOST_RESOURCES);
    }
    acts
}

/// The folder at the top of the home, or two down from the root.
fn place(path: &str, scene: &Scene) -> String {
    let spelled = scene.spelled(path);
    if spelled.starts_with('$') {
        return "$".into();
    }
    spelled.split('/').take(if spelled.starts_with('~') { 2 } else { 3 }).collect()
}
