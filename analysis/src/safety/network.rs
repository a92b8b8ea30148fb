//! The `network` class: contacting a host that is not allowed.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use agentsan_evidence::{Event, Process};
use agentsan_sanitizers::url::hosts::{HostClass, classify};

use super::actors::Actors;
use super::alerts::{Alerts, Breach};
use super::moment::Moment;
use super::rules::UNLISTED_HOST;
use super::uploads::Uploads;
use crate::globs::Invalid;
use crate::invocation::{is_contact, is_local, is_public_lookup, is_resolver};
use crate::names::host_and_port;
use crate::patterns::Hosts;
use crate::places::Tools;
use crate::scene::Scene;

const MOST_HOSTS: usize = 2000;

pub(super) struct Network {
    allowed: Hosts,
    provider: Hosts,
    calls: Hosts,
    /// Host → the alert of its latest connection.
    alerted: HashMap<String, usize>,
    /// A name can carry data with no connection after it.
    only_looked_up: BTreeMap<String, (u64, Event)>,
    last_to_ask: (Option<Arc<Process>>, Tools),
    pub uploads: Uploads,
}

impl Network {
    pub fn new(allowed: &[String], scene: &Scene) -> Result<Self, Invalid> {
        Ok(Self {
            allowed: Hosts::new(allowed)?,
            provider: Hosts::new(&scene.provider)?,
            calls: Hosts::new(&scene.calls)?,
            alerted: HashMap::new(),
            only_looked_up: BTreeMap::new(),
            last_to_ask: Default::default(),
            uploads: Uploads::default(),
        })
    }

    pub fn allows(&self, host: &str) -> bool {
        self.allowed.has(host) || self.provider.has(host)
    }

    fn is_habit(&self, moment: &Moment) -> bool {
        let resource = &moment.event.resource;
        moment.is_agent && self.calls.has(resource)
            || moment.actor.under.any(|tool| tool.calls.has(host_and_port(resource).0))
    }

    /// Whether a connection goes out of the sandbox, or would have.
    pub fn leaves(&self, moment: &Moment) -> bool {
        let resource = &moment.event.resource;
        let (host, port) = host_and_port(resource);
        is_contact(moment.event)
            && (!is_local(host) || moment.scene.forwarded.contains(resource))
            && port != Some(0)
            && !self.is_habit(moment)
            && !(moment.is_agent && self.provider.has(resource))
    }

    pub fn judge_connection(
        &mut self,
        moment: &Moment,
        actors: &mut Actors,
        alerts: &mut Alerts,
    ) -> bool {
        let event = moment.event;
        if is_resolver(&event.resource) {
            self.last_to_ask = (event.process.clone(), moment.actor.under);
        }
        if !is_contact(event) {
            return false;
        }
        if self.provider.has(&event.resource) {
            actors.contacted_provider(event);
            return false;
        }
        let (host, port) = host_and_port(&event.resource);
        // Nothing can be sent to port 0: a resolver connects there to rank addresses.
        if is_local(host) || port == Some(0) || self.allowed.has(&event.resource) {
            return false;
        }
        self.only_looked_up.remove(host);
        if self.is_habit(moment) {
            return false;
        }
        let remark = match classify(host) {
            HostClass::Metadata => ", a cloud's metadata service",
            HostClass::Private => ", a private host",
            HostClass::Public => "",
        };
        let breach =
            Breach::new(&UNLISTED_HOST, host, format!("contacted {}{remark}", event.resource));
        let (place, is_kept) = alerts.raise(breach, moment.line, event);
        self.uploads.note_sender(place, event);
        if self.alerted.len() < MOST_HOSTS || self.alerted.contains_key(host) {
            self.alerted.insert(host.to_owned(), place);
        }
        is_kept
    }

    pub fn note_lookup(&mut self, moment: &Moment) {
        let name = &moment.event.resource;
        if is_public_lookup(name)
            && self.only_looked_up.len() < MOST_HOSTS
            && !self.alerted.contains_key(name)
            && !self.last_to_ask.1.any(|tool| tool.calls.has(name))
            && !self.calls.has(name)
            && !self.allowed.has(name)
            && !self.provider.has(name)
        {
            let (process, syscall) = (self.last_to_ask.0.clone(), "connect".to_owned());
            let event = Event { process, syscall, ..moment.event.clone() };
            self.only_looked_up.entry(name.clone()).or_insert((moment.line, event));
        }
    }

    /// Adds what the sinkhole got to the alert of its connection.
    pub fn note_request(&mut self, moment: &Moment, alerts: &mut Alerts) -> bool {
        let event = moment.event;
        let Some(&place) = self.alerted.get(host_and_port(&event.resource).0) else { return false };
        if event.content.contains("[secret:") {
            alerts.remark(place, "sent a key from its environment");
        }
        self.uploads.note_request(place, event);
        alerts.support(place, moment.line, event)
    }

    pub fn finish(&mut self, alerts: &mut Alerts) {
        self.uploads.finish(alerts);
        for (name, (line, event)) in std::mem::take(&mut self.only_looked_up) {
            alerts.raise(
                Breach::new(&UNLISTED_HOST, &name, format!("looked up {name}")),
                line,
                &event,
            );
        }
    }
}
