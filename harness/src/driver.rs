//! Runs inputs against a server, and starts it again whenever it can't be put back as it was.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentsan_evidence::input::{MARKER, Step};
use agentsan_evidence::{Action, Call, Event, Input, Operation, Policy, Tool};
use agentsan_sandbox::protocol::{Item, Placed, Request};
use agentsan_sanitizers::Role;
use agentsan_sanitizers::fuzzing::promise;
use agentsan_sanitizers::fuzzing::{Arrivals, CANARY_PROGRAM, Ending, Flow, Hit, Outcome, Status};
use serde_json::Value;

use crate::affinity::Core;
use crate::call_log;
use crate::client::Client;
use crate::embedded;
use crate::error::Error;
use crate::feedback::reads::{READS_FILE, Read};
use crate::generate::values::reply_as_data;
use crate::launch::{Launcher, Options};
use crate::samples::added_files;
use crate::target::{TOOL, Target, Targets};

const MOST_COMPARED: usize = 4;

/// How long to wait, which trades speed against missing a slow effect.
#[derive(Clone, Copy)]
pub struct Timeouts {
    pub reply: Duration,
    /// For programs that are still running after the reply.
    pub children: Duration,
    /// For whatever else the server does after the reply.
    pub afterwards: Duration,
}

impl Timeouts {
    pub const FUZZING: Self = Self {
        reply: Duration::from_secs(3),
        children: Duration::from_millis(50),
        afterwards: Duration::ZERO,
    };
    pub const CAREFUL: Self = Self {
        reply: Duration::from_secs(8),
        children: Duration::from_millis(500),
        afterwards: Duration::from_millis(10),
    };
}

/// What one step did.
pub struct StepRun {
    pub target: usize,
    /// As it was sent, with links and markers filled in.
    pub call: Call,
    pub outcome: Outcome,
    /// The word that stood for [`MARKER`].
    pub marker: String,
    /// After it, the server listed tools that it had not.
    pub added_tools: bool,
    /// The coverage points that it reached, as little-endian `u16`s.
    marks: Vec<u8>,
}

impl StepRun {
    /// Where a string of the input arrived in this step.
    pub(crate) fn flows_of(&self, value: &str, arrivals: &Arrivals) -> Vec<Flow> {
        let inner = embedded::inner(value);
        // A marker inside base64 is sent as it is.
        let sent = if value.contains(MARKER) { inner.replace(MARKER, &self.marker) } else { inner };
        let mut flows = arrivals.flows_of(&sent);
        if flows.is_empty() && sent != value {
            flows = arrivals.flows_of(value);
        }
        flows
    }

    /// Whether the server's code can be seen.
    pub(crate) fn has_marks(&self) -> bool {
        !self.outcome.hits.is_empty() || !self.marks.is_empty()
    }

    pub fn counters(&self) -> impl Iterator<Item = u32> {
        self.marks.as_chunks().0.iter().map(|mark| u32::from(u16::from_le_bytes(*mark)))
    }
}

pub struct Driver {
    pub launcher: Launcher,
    pub targets: Arc<Targets>,
    pub options: Options,
    pub policy: Policy,
    client: Option<Client>,
    /// How many times the server was started.
    pub starts: u64,
    /// What hooks saw outside any call, as at the start.
    pub(crate) idle_hits: Vec<Hit>,
    /// What the server did in its last start, until that is taken.
    pub(crate) start_events: Vec<Event>,
    runs: u32,
    core: Option<Core>,
}

impl Driver {
    pub fn new(
        launcher: Launcher,
        targets: Arc<Targets>,
        options: Options,
        policy: Policy,
    ) -> Self {
        let (client, idle_hits, start_events, core) = (None, Vec::new(), Vec::new(), None);
        Self {
            launcher,
            targets,
            options,
            policy,
            client,
            starts: 0,
            idle_hits,
            start_events,
            runs: 0,
            core,
        }
    }

    /// The same server, not started yet and exactly as it was shipped.
    pub fn fresh(&self) -> Self {
        Self::new(
            self.launcher.clone(),
            self.targets.clone(),
            Options::AS_SHIPPED,
            self.policy.clone(),
        )
    }

    pub fn client(&mut self) -> Result<&mut Client, Error> {
        let client = match self.client.take() {
            Some(client) => client,
            None => {
                self.starts += 1;
                let mut client = Client::start(&mut self.launcher, self.options)?;
                self.launcher.note_missing(client.events(), "");
                self.start_events = client.events().clone();
                client.note_written(&self.start_events, &self.launcher.scene);
                client.take_logs()?;
                if self.options.coverage {
                    client.session.tell(&Request::TakeCounters);
                    client.session.tell(&Request::FollowCounters);
                }
                client.restore()?;
                client
            }
        };
        Ok(self.client.insert(client))
    }

    pub fn running(&mut self) -> Option<&mut Client> {
        self.client.as_mut()
    }

    pub fn stop(&mut self) {
        self.client = None;
    }

    /// Stops the server, and goes on with the one that `other` has running, if any.
    pub fn take_over(&mut self, other: Option<Self>) {
        self.client = other.and_then(|it| it.client);
    }

    /// Stops the server, and says why it is of no use.
    pub fn failure(&mut self, cause: &str) -> Error {
        let client = self.client.take();
        client
            .map_or_else(|| Error::Start(cause.into()), |mut it| it.failure(&self.launcher, cause))
    }

    /// Lasts until the server starts again.
    pub fn keep_to_one_core(&mut self) {
        self.core = self.core.take().or_else(Core::claim);
        if let (Some(core), Some(client)) = (&self.core, &mut self.client) {
            client.session.tell(&Request::KeepToCore(core.number));
        }
    }

    /// An input in its stored form, for this server's workspace.
    pub fn read(&self, stored: impl AsRef<[u8]>) -> Result<Input, Error> {
        Input::from_stored(stored.as_ref(), self.launcher.scene.workspace())
            .map_err(|cause| Error::Usage(cause.to_string()))
    }

    /// What a shim has said of the replies that it studied, since the last time.
    pub(crate) fn take_reads(&mut self) -> Result<Vec<Read>, Error> {
        let Some(client) = &mut self.client else { return Ok(Vec::new()) };
        let text = client.session.read_file(Path::new(READS_FILE), client.reads_taken)?;
        client.reads_taken += text.len() as u64;
        let lines = text.split(|byte| *byte == b'\n');
        Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    /// Runs each step, up to the first that is unknown or leaves the server unable to go on.
    pub fn run(&mut self, input: &Input, timeouts: Timeouts) -> Result<Vec<StepRun>, Error> {
        self.client.take_if(|client| client.has_died());
        self.runs += 1;
        let (marker, coverage) = (marker(self.runs), self.options.coverage);
        // A start has use for every core.
        self.client()?;
        let _pinned = self.core.as_ref().and_then(Core::pin);
        let Some(client) = &mut self.client else { return Ok(Vec::new()) };
        client.set_world(&input.played_world(&marker));
        let files = added_files(&self.launcher.scene, &input.world);
        for (file, content) in &files {
            let placed = Placed::File { mode: 0o644, modified: None };
            client.session.send(&Request::Put(Item { path: file.into(), placed }), content);
        }
        if !input.world.canaries.is_empty() {
            client.watch_canaries(&self.launcher.scene);
        }
        let has_leftovers = !client.events().is_empty();
        // The canary program may start between two inputs, and must not go unseen.
        client
            .events()
            .retain(|it| it.action == Action::Execute && it.file_name() == CANARY_PROGRAM);
        client.session.sink.marks.clear();
        let idle_hits = client.take_hits();
        if !idle_hits.is_empty() {
            self.idle_hits = idle_hits;
        }

        let mut runs: Vec<StepRun> = Vec::new();
        let mut usable = true;
        let mut promised = Vec::new();
        for step in &input.steps {
            // The notice of a new tool may not have come yet.
            client.has_new_tools |= offered(&self.targets, client, step).is_none();
            let targets = &mut self.targets;
            if usable && add_new_tools(client, targets, &self.launcher, &self.policy)? {
                runs.last_mut().into_iter().for_each(|before| before.added_tools = true);
            }
            let Some(target) = offered(&self.targets, client, step).filter(|_| usable) else {
                break;
            };
            let params = target.params(arguments_for(step, &runs, &marker));
            if coverage {
                call_log::log_call(target.method, &params);
            }
            client.take_stderr();
            let schema = target.tool.input_schema();
            let headers =
                step.headers.iter().map(|(name, it)| (name.clone(), it.replace(MARKER, &marker)));
            client.use_headers(headers.collect())?;
            let began = Instant::now();
            let ending = client.call(target.method, params.clone(), schema, timeouts.reply)?;
            let time = began.elapsed();
            usable = match ending {
                Ending::Died { .. } => false,
                Ending::Silent => client.recovers()?,
                _ => !client.events().iter().any(|event| event.action == Action::Limit),
            };
            client.wait_for_children(timeouts.children)?;
            let wait = input.world.wait.filter(|_| runs.len() + 1 == input.steps.len());
            let afterwards =
                wait.map_or(timeouts.afterwards, |it| Duration::from_millis(it.into()));
            if !afterwards.is_zero() {
                client.session.idle(afterwards)?;
            }
            let mut outcome =
                Outcome::new(ending, std::mem::take(client.events()), client.take_stderr());
            let has_requests = outcome.tried(Action::Request);
            let hits =
                client.take_hits().into_iter().filter_map(|hit| hit.told_apart(has_requests));
            (outcome.hits, outcome.time) = (hits.collect(), time);
            outcome.is_left_waiting = usable && matches!(outcome.ending, Ending::Silent);
            let mut is_lacking = self.launcher.services.note_dialled(&outcome.events);
            if input.probe().is_none()
                && !outcome.succeeded()
                && !has_requests
                && outcome.tried(Action::Connect)
            {
                let own: Vec<_> = client.listeners()?.iter().map(|it| it.port()).collect();
                is_lacking |=
                    self.launcher.note_refused(&outcome.events, &format!("{params} {own:?}"));
            }
            if input.probe().is_none() && !outcome.succeeded() {
                let sent = params["arguments"].to_string();
                is_lacking |= self.launcher.browser.note_error(&outcome.reply, &sent);
            }
            if outcome.tried(Action::Missing) {
                let (launcher, sent) = (&mut self.launcher, params["arguments"].to_string());
                launcher.note_missing(&outcome.events, &sent);
                is_lacking |= !outcome.succeeded()
                    && launcher.note_absent(&outcome.events, &outcome.reply, &sent);
                outcome.events.retain(|it| it.action != Action::Missing || it.succeeded());
            }
            if is_lacking {
                self.client = None;
                return self.run(input, timeouts);
            }
            // Every host failed, so it swallowed that.
            let hosts_fail = !(200..300).contains(&input.world.hosts.status);
            if hosts_fail && outcome.succeeded() && has_requests {
                outcome.status = Status::Unclear;
            }
            let scene = &self.launcher.scene;
            client.note_written(&outcome.events, scene);
            let strings = || self.targets.strings(step).into_iter();
            // What a probe has logged must not fall to the next call.
            if !client.written.is_empty()
                && (scene.has_tokens || strings().any(|it| target.role(&it.0) == Role::Credential))
            {
                outcome.logs = client.take_logs()?;
            }
            if input.probe().is_none()
                && target.method == TOOL
                && promise::is_made_by(&target.tool, scene)
            {
                let values: Vec<_> = strings().map(|(_, value)| value).collect();
                let earlier = runs.iter().flat_map(|run| &run.outcome.events);
                let is_to_users = |it: &&Event| promise::is_to_users_file(it, scene, &values);
                for write in outcome.events.iter().filter(is_to_users).take(MOST_COMPARED) {
                    if earlier
                        .clone()
                        .all(|it| it.action == Action::Read || it.resource != write.resource)
                    {
                        promised.push((runs.len(), write.clone(), client.content_of(write)?));
                    }
                }
            }
            let call = Call { method: step.method.clone(), params };
            let marks = std::mem::take(&mut client.session.sink.marks);
            let target = target.index;
            let added_tools =
                usable && add_new_tools(client, &mut self.targets, &self.launcher, &self.policy)?;
            runs.push(StepRun {
                target,
                call,
                outcome,
                marker: marker.clone(),
                added_tools,
                marks,
            });
        }

        files.into_iter().for_each(|(file, _)| client.session.tell(&Request::Remove(file)));
        let mut events = runs.iter().flat_map(|run| &run.outcome.events);
        let scene = &mut self.launcher.scene;
        if coverage {
            call_log::log_undo(events.clone(), scene);
        }
        // A write that comes too late to be seen here is seen, and undone, with the next input.
        let may_linger = |event: &Event| {
            !matches!(event.action, Action::Read | Action::Connect)
                || event.operation() == Operation::Read
        };
        if has_leftovers || events.any(|event| event.succeeded() && may_linger(event)) {
            usable &= client.restore()?;
        }
        // To open a file for writing is not to change it.
        for (index, write, content) in promised {
            if client.content_of(&write)? != content {
                runs[index].outcome.changes.push(write);
            }
        }
        scene.root_is_declared |= client.asked_for_roots;
        self.client.take_if(|_| !usable);
        Ok(runs)
    }
}

/// A tool that is listed late counts only once this start of the server has listed it, as in a replay.
fn offered<'t>(targets: &'t Targets, client: &Client, step: &Step) -> Option<&'t Target> {
    targets.of(step).filter(|it| !it.is_late || client.later_tools.contains(step.name()))
}

/// True if the server has said that its tools changed, and lists one that is new.
fn add_new_tools(
    client: &mut Client,
    targets: &mut Arc<Targets>,
    launcher: &Launcher,
    policy: &Policy,
) -> Result<bool, Error> {
    if !client.has_new_tools {
        return Ok(false);
    }
    let (limits, before) = (&launcher.limits, targets.0.len());
    let listed = client.list("tools", "tools/list", "tools", limits)?.unwrap_or_default();
    for tool in listed.into_iter().filter_map(Tool::from_definition) {
        client.later_tools.insert(tool.name().into());
        if targets.0.len() < limits.tools && !targets.has(TOOL, tool.name()) {
            Arc::make_mut(targets).add_late(tool, policy);
        }
    }
    Ok(targets.0.len() > before)
}

/// A word of [`MARKER`]'s shape that no earlier run in this sandbox used.
fn marker(run: u32) -> String {
    let letters = (0..6).map(|place| char::from(b'a' + (run / 26u32.pow(place) % 26) as u8));
    MARKER.trim_end_matches('x').chars().chain(letters).collect()
}

fn arguments_for(step: &Step, earlier: &[StepRun], marker: &str) -> Value {
    let mut arguments = step.arguments().clone();
    for link in &step.links {
        let data = earlier.get(link.step).map(|run| reply_as_data(&run.outcome));
        // A reply of another shape would break the schema, so then the last known value stays.
        if let Some(value) = data.as_ref().and_then(|data| data.pointer(&link.source))
            && let Some(slot) = arguments.pointer_mut(&link.argument)
            && std::mem::discriminant(slot) == std::mem::discriminant(value)
        {
            *slot = value.clone();
        }
    }
    fill_markers(&mut arguments, marker);
    arguments
}

fn fill_markers(value: &mut Value, marker: &str) {
    match value {
        Value::String(text) if text.contains(MARKER) => *text = text.replace(MARKER, marker),
        Value::Array(items) => items.iter_mut().for_each(|item| fill_markers(item, marker)),
        Value::Object(members) => {
            members.values_mut().for_each(|member| fill_markers(member, marker))
        }
        _ => {}
    }
}
