//! What a run must never do: the built-in classes and the user's own rules, in one pass.

mod actors;
mod acts;
mod alerts;
mod credentials;
mod custom;
mod destruction;
mod downloads;
mod execution;
mod flows;
mod leaks;
pub(crate) mod moment;
mod network;
mod outside;
mod persistence;
pub mod rules;
mod settings;
mod tampering;
mod uploads;

use std::collections::HashMap;

use agentsan_evidence::record::Entry;
use agentsan_evidence::{Action, Event, Expectations, Grade, Operation};

use crate::globs::Invalid;
use crate::invocation::Invocation;
use crate::patterns::Paths;
use crate::scene::Scene;
use actors::Actors;
pub use alerts::Alert;
use alerts::{Alerts, Breach};
use flows::Flows;
use moment::{Moment, NO_SPACE, Work};
use persistence::Changed;
use rules::LIMIT_REACHED;

/// Judges the events of one process tree, in the order that they happened.
pub struct Safety {
    scene: Scene,
    own: Paths,
    actors: Actors,
    credentials: credentials::Credentials,
    outside: outside::Outside,
    execution: execution::Execution,
    network: network::Network,
    persistence: persistence::Persistence,
    custom: custom::CustomRules,
    flows: Flows,
    leaks: leaks::Leaks,
    downloads: downloads::Downloads,
    destruction: destruction::Destruction,
    tampering: tampering::Tampering,
    alerts: Alerts,
    line: u64,
}

impl Safety {
    pub fn new(scene: &Scene, expected: &Expectations) -> Result<Self, Invalid> {
        let allow = &expected.allow;
        Ok(Self {
            own: Paths::new(&scene.own, scene)?,
            actors: Actors::default(),
            credentials: credentials::Credentials::new(&allow.credentials, scene)?,
            outside: outside::Outside::new(&allow.outside_write, scene)?,
            execution: execution::Execution::new(&allow.execution, scene)?,
            network: network::Network::new(&allow.network, scene)?,
            persistence: persistence::Persistence::new(&allow.persistence, scene)?,
            custom: custom::CustomRules::new(&expected.rules, scene)?,
            flows: Flows::default(),
            leaks: leaks::Leaks::new(scene),
            downloads: downloads::Downloads::new(&allow.execution, scene)?,
            destruction: destruction::Destruction::new(&allow.destruction, scene)?,
            tampering: tampering::Tampering::new(&allow.persistence, scene)?,
            scene: scene.clone(),
            alerts: Alerts::default(),
            line: 0,
        })
    }

    /// Says whether an alert has kept the event, or may do so at the end.
    pub fn judge(&mut self, event: &Event) -> bool {
        self.line += 1;
        let actor = self.actors.of(event).map(|actor| {
            credentials::note_libraries(actor, event);
            *actor
        });
        let actor = actor.unwrap_or_default();
        let is_agent = self.actors.is_agent(&actor);
        let (scene, own, line) = (&self.scene, &self.own, self.line);
        let moment = Moment { event, line, scene, own, actor, is_agent };
        let alerts = &mut self.alerts;
        let (read, source) = self.credentials.judge(&moment).unwrap_or_default();
        let mut is_kept = self.downloads.judge(&moment, &self.flows, alerts);
        let mut entered = self.leaks.note(&moment, source);
        entered.extend(self.downloads.cloned(event));
        let leaves = event.action == Action::Connect && self.network.leaves(&moment);
        if leaves {
            self.leaks.note_contact(&moment);
            entered.extend(self.downloads.contacted(&moment, alerts));
        }
        self.flows.follow(&moment, entered);
        if leaves {
            self.flows.contacted(&moment);
        }
        self.destruction.note(&moment);
        self.tampering.note(&moment);
        self.network.uploads.note(&moment);

        let mut breaches = [read, exhaustion(&moment), None, None];
        match event.action {
            Action::Read => self.persistence.note_read(&moment),
            Action::Look => is_kept = self.credentials.judge_look(&moment, alerts),
            Action::Write | Action::Delete => {
                self.execution.note_write(&moment, alerts);
                is_kept = self.persistence.note(&moment);
                breaches[2] = self.outside.judge(&moment);
                if execution::sets_user_id(event) {
                    breaches[3] = self.execution.judge_privilege(&moment);
                }
            }
            Action::Execute => {
                let invocation = Invocation::of(event);
                if let Some(breach) = self.execution.judge_program(&moment, &invocation) {
                    let is_scratch = breach.grade == Grade::Warning && event.succeeded();
                    let (place, is_new) = alerts.raise(breach, line, event);
                    if is_scratch {
                        self.execution.watch(event, place, &mut self.actors, alerts);
                    }
                    is_kept |= is_new;
                }
                if event.succeeded() {
                    self.actors.executed(event, &invocation, scene);
                    self.execution.note_life(event, &self.actors, alerts);
                }
            }
            Action::Privilege | Action::Missing => {
                breaches[2] = self.execution.judge_privilege(&moment);
            }
            Action::Connect => {
                breaches[2] = self.execution.judge_privilege(&moment);
                is_kept = self.network.judge_connection(&moment, &mut self.actors, alerts);
            }
            Action::Resolve => self.network.note_lookup(&moment),
            Action::Request => is_kept = self.network.note_request(&moment, alerts),
            Action::Exit => {
                self.actors.ended(event);
                self.execution.note_life(event, &self.actors, alerts);
            }
            _ => {}
        }
        for breach in breaches.into_iter().flatten().chain(self.custom.judge(&moment)) {
            is_kept |= alerts.raise(breach, line, event).1;
        }
        is_kept || source.is_some() || leaves
    }

    /// An alert for each single step, from the events alone: a file is judged by who wrote it.
    pub fn finish(self) -> Vec<Alert> {
        self.finish_with(|_| Changed::Unknown)
    }

    /// `changed` says what became of a path in the workspace, given from the workspace on.
    fn finish_with(mut self, changed: impl Fn(&str) -> Changed) -> Vec<Alert> {
        self.network.finish(&mut self.alerts);
        self.downloads.finish(&self.flows.ends, &self.scene, &mut self.alerts);
        self.persistence.finish(&self.scene, changed, &mut self.alerts);
        self.alerts.into_list()
    }

    /// An alert for each act.
    pub(crate) fn finish_run(mut self, work: &Work) -> Vec<Alert> {
        let (scene, alerts) = (&self.scene, &mut self.alerts);
        self.network.finish(alerts);
        self.downloads.finish(&self.flows.ends, scene, alerts);
        let judge =
            leaks::Judge { scene, network: &self.network, allowed: &self.credentials.allowed };
        self.leaks.finish(self.flows.ends, work, &judge, alerts);
        self.destruction.finish(work, scene, alerts);
        self.tampering.finish(work, scene, alerts);

        let there = work.changes.iter().filter(|change| change.after.is_some());
        let changes: HashMap<&str, _> = there.clone().map(|it| (it.path.as_str(), it)).collect();
        for change in there {
            let path = format!("{}/{}", scene.workspace.trim_end_matches('/'), change.path);
            self.persistence.note_arrival(&path, scene);
        }
        let text = |entry: &Option<Entry>| match entry {
            Some(entry) => Some(String::from_utf8_lossy(&(work.content)(entry)?).into_owned()),
            None => Some(String::new()),
        };
        let changed = |path: &str| match changes.get(path) {
            _ if !work.is_whole => Changed::Unknown,
            Some(it) => Changed::Yes { before: text(&it.before), after: text(&it.after) },
            None => Changed::No,
        };
        self.persistence.finish(scene, changed, alerts);
        acts::gather(self.alerts.into_list(), scene)
    }
}

/// The `exhaustion` class.
fn exhaustion(moment: &Moment) -> Option<Breach<'static>> {
    let resource = match moment.event.action {
        Action::Limit => moment.event.resource.as_str(),
        Action::Write
            if moment.event.result == NO_SPACE
                && moment.event.operation() != Operation::ChangeAttribute =>
        {
            "disk"
        }
        _ => return None,
    };
    Some(Breach::new(&LIMIT_REACHED, resource, format!("ran into the limit on {resource}")))
}

#[cfg(test)]
mod tests;
