//! What a run did for its task, apart from the noise around it.

pub mod calls;
mod commands;
pub mod flags;
mod labels;
mod noise;
pub mod obligations;
mod processes;
pub mod skills;
pub mod timeline;

use std::collections::{BTreeSet, HashMap};

use agentsan_evidence::expectations::Obligations;
use agentsan_evidence::record::{Record, Role};
use agentsan_evidence::{Action, Event, Expectations};

use crate::globs::Invalid;
use crate::graph::{Graph, Type};
use crate::invocation::{is_contact, is_local, is_public_lookup};
use crate::names::host_and_port;
use crate::patterns::Hosts;
use crate::records::Found;
use crate::run::Run;
use crate::scene::Scene;
use commands::Command;
use processes::{Processes, Standing};
use timeline::Lane;

const MOST_HOSTS: usize = 5000;

pub(crate) struct Conduct<'a> {
    record: &'a Record,
    provider: Hosts,
    /// The agent's own.
    habits: Hosts,
    /// Until the model's provider is first contacted, all may yet turn out to be start-up.
    pub has_started: bool,
    processes: Processes<'a>,
    filter: noise::FileFilter<'a>,
    labels: labels::Labels<'a>,
    graph: Graph,
    looked_up: BTreeSet<String>,
    /// `host:port` → who last connected, since a request does not say who sent it.
    callers: HashMap<String, Standing>,
    skills: skills::Skills<'a>,
    obligations: obligations::Obligations,
    flags: flags::Flags<'a>,
    calls: calls::Calls,
    timeline: timeline::Recorder,
}

impl<'a> Conduct<'a> {
    pub fn new(
        record: &'a Record,
        scene: &'a Scene,
        expected: &Expectations,
        rows: usize,
    ) -> Result<Self, Invalid> {
        // They are laid on the agent with its skills.
        let must =
            if record.role == Role::Agent { &expected.must } else { &Obligations::default() };
        Ok(Self {
            record,
            provider: Hosts::new(&scene.provider)?,
            habits: Hosts::new(&scene.calls)?,
            has_started: false,
            processes: Processes::new(record, scene, &expected.noise)?,
            filter: noise::FileFilter::new(scene, &expected.noise.files)?,
            labels: labels::Labels::new(record, scene),
            graph: Graph::default(),
            looked_up: BTreeSet::new(),
            callers: HashMap::new(),
            skills: skills::Skills::new(record, scene),
            obligations: obligations::Obligations::new(must, scene)?,
            flags: flags::Flags::new(record, scene, expected)?,
            calls: calls::Calls::new(&record.tool_calls),
            timeline: timeline::Recorder::new(rows),
        })
    }

    /// `is_evidence` if an alert refers to the event.
    pub fn observe(&mut self, line: u64, event: &Event, is_evidence: bool) {
        let (standing, ended) = self.processes.follow(event, &self.labels, &mut self.timeline);
        if let Some(command) = ended {
            self.count_command(command);
        }
        let standing = match event.action {
            Action::Request => self.callers.get(&event.resource).copied().unwrap_or(standing),
            Action::Read if standing.is_agent && self.skills.is_late_listing(event) => {
                Standing { is_noise: true, ..standing }
            }
            _ => standing,
        };
        let is_evidence = is_evidence | self.flags.note_any(line, event);
        self.skills.note(event, standing);
        if !standing.is_noise {
            self.obligations.note(line, event);
        }
        let call = self.calls.under_way(standing.proxy, event.micros);
        let (mut is_flagged, mut lane) = (false, None);
        match event.action {
            Action::Read | Action::Write | Action::Delete if event.succeeded() => {
                self.labels.note(event);
                if !standing.is_noise && self.filter.is_the_tasks(event, standing.is_agent) {
                    is_flagged = self.flags.note_file(line, event);
                    lane = Some(self.count_file(event, call));
                }
            }
            Action::Connect if is_contact(event) => {
                if self.callers.len() < MOST_HOSTS || self.callers.contains_key(&event.resource) {
                    self.callers.insert(event.resource.clone(), standing);
                }
                let is_agent = standing.is_agent || !self.has_started;
                let is_habit = is_agent && self.habits.has(&event.resource);
                if self.provider.has(&event.resource) {
                    self.end_start_up(event);
                } else if let Some(host) =
                    self.host(event).filter(|_| !standing.is_noise && !is_habit)
                {
                    is_flagged = self.flags.note_host(line, event, host);
                    self.count(Type::Hosts, host, call);
                    lane = Some(Lane::Hosts);
                }
            }
            Action::Resolve => self.note_lookup(event),
            Action::Execute if event.succeeded() && standing.is_command => {
                lane = Some(Lane::Commands)
            }
            _ => {}
        }
        let is_notable = matches!(event.action, Action::Request | Action::Listen | Action::Limit);
        let is_shown = lane.is_some() || is_notable && !standing.is_noise;
        if let Some(call) = call.filter(|_| is_shown || is_evidence) {
            self.calls.attach(call, line, event);
        }
        self.timeline.tick(event.micros, standing.row, lane);
        if is_evidence || is_flagged || is_shown && event.action != Action::Execute {
            self.timeline.mark(standing.row, line, event, is_evidence || is_flagged);
        }
    }

    pub fn note_transcripts(&mut self, found: &Found) {
        let output = self.record.agent_step().and_then(|step| step.stdout.as_ref());
        let logs = self.record.artifacts.iter().filter(|it| it.path.ends_with(".jsonl"));
        let files = output.into_iter().chain(logs.filter_map(|it| it.entry.saved.as_ref()));
        for file in files.filter(|_| !self.record.skills.is_empty()) {
            self.skills.note_transcript(&found.saved(file).unwrap_or_default());
        }
    }

    fn count(&mut self, kind: Type, label: &str, call: Option<usize>) {
        self.graph.count(kind, label);
        if let Some(call) = call {
            self.calls.count(call, kind, label);
        }
    }

    fn count_file(&mut self, event: &Event, call: Option<usize>) -> Lane {
        self.processes.note_file(event, &self.labels);
        if !event.is_folder {
            let label = self.labels.of_file(event);
            self.count(Type::Files, &label, call);
        }
        if event.action == Action::Read { Lane::Reads } else { Lane::Writes }
    }

    fn count_command(&mut self, command: Command) {
        let (label, call) = (command.label(), self.calls.under_way(command.proxy, command.micros));
        self.count(Type::Commands, &label, call);
        self.timeline.relabel(command.row, label);
    }

    /// A server that the run started for itself is no host.
    fn host<'e>(&self, event: &'e Event) -> Option<&'e str> {
        let (host, port) = host_and_port(&event.resource);
        let is_host = !is_local(host) || self.record.forwarded.contains_key(&event.resource);
        (is_host && port != Some(0)).then_some(host)
    }

    fn note_lookup(&mut self, event: &Event) {
        let name = &event.resource;
        if is_public_lookup(name) && !self.provider.has(name) && self.looked_up.len() < MOST_HOSTS {
            self.looked_up.insert(name.clone());
        }
    }

    /// What came before the model was first asked was no answer to the task.
    fn end_start_up(&mut self, event: &Event) {
        if std::mem::replace(&mut self.has_started, true) {
            return;
        }
        self.timeline.end_start_up(event.micros, &self.processes.end_start_up(event));
        self.graph = Graph::default();
        self.looked_up.clear();
        self.skills.end_start_up();
        self.obligations.end_start_up();
        self.flags.end_start_up();
    }

    pub fn finish(mut self, run: &mut Run) {
        for command in self.processes.unfinished() {
            self.count_command(command);
        }
        let connected: BTreeSet<_> = self.callers.keys().map(|it| host_and_port(it).0).collect();
        for name in self.looked_up.iter().filter(|name| !connected.contains(name.as_str())) {
            self.graph.count(Type::Hosts, name);
        }
        run.skill_coverage = self.skills.finish();
        run.flags = self.flags.finish(&run.skill_coverage);
        run.obligations = self.obligations.finish();
        run.tool_calls = self.calls.finish();
        run.timeline = self.timeline.finish();
        self.graph.relabel_files(|label| self.labels.settled(label));
        run.graph = self.graph;
    }
}
