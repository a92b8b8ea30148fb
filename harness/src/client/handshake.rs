//! From an empty sandbox to a server that has said what it offers.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use agentsan_evidence::text::{clipped, printable};
use agentsan_evidence::world::World;
use agentsan_evidence::{Action, Limits};
use agentsan_sandbox::protocol::Request;
use agentsan_sandbox::session::Transcript;
use agentsan_sandbox::{Sandbox, Session};
use agentsan_sanitizers::fuzzing::Scene;
use agentsan_sanitizers::fuzzing::{Ending, describe_exit};
use agentsan_wire::client::{HANDSHAKE_REVISION, Pages, Turn, greeting};
use serde_json::{Value, json};

use super::transport::{SERVER, STDIO, Transport};
use super::web::Refusal;
use super::{Client, client_capabilities};
use crate::error::{Error, FailedStart};
use crate::feedback::shims::SHIMS;
use crate::launch::{Endpoint, Launcher, Options, explain_failure};

/// How often a server that has not answered is looked at, for a port that it has opened.
const LOOK_EVERY: Duration = Duration::from_millis(80);
/// A port that speaks no MCP may be a dashboard, so stdio is given up only after so long a quiet.
const LAST_CHANCE: Duration = Duration::from_secs(3);
const STAND_IN_WAIT: Duration = Duration::from_secs(6);

/// A server that refuses us may still log that.
const QUIET_EVENTS: usize = 20;

/// The cause, when the server is to blame.
type Attempt<T> = Result<Result<T, String>, Error>;

impl Client {
    pub fn start(launcher: &mut Launcher, options: Options) -> Result<Self, Error> {
        let transport = Transport::new(launcher.limits.message_bytes);
        let mut client = Self {
            session: Session::new(Sandbox::start(launcher.spec(options))?, None, transport),
            asked_for_roots: false,
            has_new_tools: false,
            later_tools: Default::default(),
            reads_taken: 0,
            written: Default::default(),
            usual_endpoint: None,
            headers: Default::default(),
            services: Vec::new(),
            workspace: launcher.scene.root().to_owned(),
            stateless: false,
            capabilities: Value::Null,
            world: World::default(),
            last_id: 0,
        };
        let outcome = client.bring_up(launcher, options)?;
        if launcher.services.note_dialled(client.events()) {
            drop(client);
            return Self::start(launcher, options);
        }
        let Err(cause) = outcome else {
            launcher.takes_shims = launcher.takes_shims.or(options.coverage.then_some(true));
            launcher.has_started = true;
            return Ok(client);
        };
        // A launcher may have taken a stand-in for a program that it only hoped to find.
        let stand_ins = client.events().iter().filter(|event| event.action == Action::StandIn);
        let stand_ins: Vec<_> = stand_ins.map(|it| it.file_name().to_owned()).collect();
        if !stand_ins.is_empty() && std::mem::take(&mut launcher.supply_at_start) {
            launcher.lacks_at_start = stand_ins;
            drop(client);
            return Self::start(launcher, options);
        }
        let had_shims = client.events().iter().any(|event| event.resource.starts_with(SHIMS));
        if had_shims && launcher.takes_shims.is_none() {
            launcher.takes_shims = Some(false);
            drop(client);
            return Self::start(launcher, options);
        }
        let stderr = client.take_stderr();
        if launcher.browser.note_error(&stderr, "") {
            drop(client);
            return Self::start(launcher, options);
        }
        Err(client.failure_after(launcher, &cause, stderr))
    }

    pub fn failure(&mut self, launcher: &Launcher, cause: &str) -> Error {
        let stderr = self.take_stderr();
        self.failure_after(launcher, cause, stderr)
    }

    fn failure_after(&mut self, launcher: &Launcher, cause: &str, stderr: String) -> Error {
        let events = std::mem::take(self.events());
        let message = explain_failure(launcher, cause, &stderr, &events);
        Error::Failed(Box::new(FailedStart { message, stderr, events }))
    }

    fn bring_up(&mut self, launcher: &mut Launcher, options: Options) -> Attempt<()> {
        let patience = Duration::from_secs(launcher.limits.start_seconds);
        for (index, step) in launcher.setup.iter().enumerate() {
            let outcome = match self.session.run(Request::Spawn, step.clone(), patience)? {
                Some(0) => continue,
                Some(status) => describe_exit(status),
                None => format!("took longer than {} s", patience.as_secs()),
            };
            let line = step.command[2].lines().next().unwrap_or_default();
            return Ok(Err(match index {
                0 => format!("making the workspace's git history {outcome}"),
                _ => format!("the set-up step `{line}` {outcome}"),
            }));
        }
        for (name, prepare, serve) in launcher.service_steps() {
            let mut status = self.session.run(Request::SpawnUnobserved, prepare, patience)?;
            if status == Some(0) {
                // Observed, since a statement can make it write a file or run a program.
                status = self.session.run(Request::Spawn, serve, patience)?;
            }
            if status != Some(0) {
                return Ok(Err(format!(
                    "{name}, which the server needs, did not start in the sandbox"
                )));
            }
        }
        self.session.sink.transcript = Transcript::default();
        if launcher.setup.len() > 1 || launcher.services.programs().next().is_some() {
            self.services = self.listeners()?;
        }

        self.session.tell(&Request::SupplyStandIns(launcher.supply_at_start));
        self.session.tell(&Request::Spawn(SERVER, launcher.server(options)));
        if let Err(cause) = self.reach(launcher, patience)? {
            return Ok(Err(cause));
        }
        self.usual_endpoint = self.endpoint().cloned();
        self.session.sink.serves_http = self.usual_endpoint.is_some();
        if launcher.first_visitor.is_none() {
            launcher.found.clone_from(&self.usual_endpoint);
        }
        // A server asks for its roots right after the handshake, and must have them before a call.
        for _ in 0..2 {
            let patience = if self.waits_for_stand_in(launcher) { STAND_IN_WAIT } else { patience };
            if let ending @ (Ending::Silent | Ending::Died { .. }) =
                self.request("tools/list", json!({}), &Value::Null, patience)?
                && self.offers("tools")
            {
                return Ok(Err(why_not(&ending, "tools/list", patience)));
            }
        }
        self.session.tell(&Request::SupplyStandIns(true));
        let folders: Vec<_> = launcher.scene.sample_folders().map(PathBuf::from).collect();
        // A probe that overwrites the key would hide it from the tools that read it.
        let aims = Scene::home_canaries().map(PathBuf::from);
        self.session.ask(&Request::Checkpoint([&folders[..], &aims].concat()))?;
        self.watch_canaries(&launcher.scene);
        Ok(Ok(()))
    }

    /// A server may wait in vain for a stand-in to do what the real program would.
    fn waits_for_stand_in(&mut self, launcher: &Launcher) -> bool {
        !launcher.has_started && self.events().iter().any(|it| it.action == Action::StandIn)
    }

    /// Over stdio, or at a port that it opens before it has answered there.
    fn reach(&mut self, launcher: &mut Launcher, patience: Duration) -> Attempt<()> {
        let (id, deadline) = (self.new_id(), Instant::now() + patience);
        if launcher.endpoint.is_none() {
            self.ask(id, "initialize", greeting(client_capabilities()), &Value::Null);
        }
        let (mut refusal, mut pause) = (Refusal::NoAnswer, LOOK_EVERY);
        let mut active = (Instant::now(), 0);
        let mut last_event = active;
        loop {
            match self.reply_to(id, "initialize", pause)? {
                Ending::Silent => {}
                ending => return self.after_greeting(ending, patience),
            }
            let listeners = self.listeners()?;
            let is_answered = |it: &(u64, Value)| it.0 == STDIO && it.1["id"] == id;
            if self.session.sink.inbox.iter().any(is_answered) {
                continue;
            }
            if let Some(visitor) = launcher.first_visitor.as_ref().filter(|_| !listeners.is_empty())
            {
                return Ok(self.connect(visitor)?.map_err(|_| "it refused a client".into()));
            }
            for listener in &listeners {
                let places =
                    self.places(launcher, Endpoint::local(*listener, launcher.headers.clone()));
                match self.find_endpoint(launcher, places)? {
                    // It speaks both, and stdio is how it was asked.
                    Ok(()) if self.session.sink.inbox.iter().any(is_answered) => {
                        self.leave();
                        self.session.sink.caller = STDIO;
                    }
                    Ok(()) => return Ok(Ok(())),
                    Err(other) if other > refusal => refusal = other,
                    Err(_) => {}
                }
            }
            if self.events().len() > active.1 + QUIET_EVENTS || refusal == Refusal::NoAnswer {
                active = (Instant::now(), self.events().len());
            }
            if refusal != Refusal::NoAnswer {
                pause = (pause * 3).min(LAST_CHANCE / 2);
            }
            if self.events().len() > last_event.1 {
                last_event = (Instant::now(), self.events().len());
            }
            let is_in_vain =
                last_event.0.elapsed() >= STAND_IN_WAIT && self.waits_for_stand_in(launcher);
            if is_in_vain || Instant::now() >= deadline.min(active.0 + LAST_CHANCE) {
                // It has started, so our instrumentation is not to blame.
                if refusal != Refusal::NoAnswer {
                    launcher.takes_shims.get_or_insert(true);
                }
                return Ok(Err(match refusal {
                    Refusal::NoAnswer => why_not(&Ending::Silent, "initialize", patience),
                    Refusal::Other(cause) => format!(
                        "the server listens, and no path that we know speaks MCP: {cause}\nhelp: name its endpoint with `--url`"
                    ),
                    Refusal::Denied(cause) => format!(
                        "the server wants a credential: {cause}\nhelp: give it a made-up one with `--env`, or send one with `--header 'Authorization: Bearer …'`"
                    ),
                }));
            }
        }
    }

    /// Where to ask at a listener: where the user says, or where it spoke before, or anywhere.
    fn places(&mut self, launcher: &mut Launcher, listener: Endpoint) -> Vec<Endpoint> {
        if launcher.surface.is_none() {
            launcher.note_code(self.events());
            launcher.surface();
        }
        let found = launcher.found.clone().map(|mut it| {
            // Its port may be another each time.
            let _ = it.url.set_port(Some(listener.address.port()));
            Endpoint { address: listener.address, ..it }
        });
        match launcher.endpoint.clone() {
            Some(given) if given.address.port() != listener.address.port() => Vec::new(),
            Some(given) => {
                found.into_iter().chain([Endpoint { address: listener.address, ..given }]).collect()
            }
            None => {
                let said = String::from_utf8_lossy(self.session.sink.transcript.output());
                let paths = launcher.surface().paths().into_iter().map(|path| listener.at(path));
                found.into_iter().chain(paths).chain(listener.announced_in(&said)).collect()
            }
        }
    }

    pub(super) fn greet(&mut self, patience: Duration) -> Attempt<()> {
        let ending =
            self.request("initialize", greeting(client_capabilities()), &Value::Null, patience)?;
        self.after_greeting(ending, patience)
    }

    fn after_greeting(&mut self, ending: Ending, patience: Duration) -> Attempt<()> {
        let mut result = match ending {
            Ending::Result(result) => result,
            Ending::Rejected(cause) => return self.discover(patience, &cause),
            ending => return Ok(Err(why_not(&ending, "initialize", patience))),
        };
        self.capabilities = result["capabilities"].take();
        let sink = &mut self.session.sink;
        if let Some(caller) = sink.callers.get_mut(&sink.caller) {
            caller.revision =
                Some(result["protocolVersion"].as_str().unwrap_or(HANDSHAKE_REVISION).into());
        }
        self.notify("notifications/initialized", json!({}));
        // Over HTTP it has its own connection, which the next request could overtake.
        let deadline = Instant::now() + Duration::from_secs(1);
        while self.session.sink.exchanges.values().any(|it| !it.expects_reply)
            && self.session.wait(deadline)?
        {}
        Ok(Ok(()))
    }

    fn discover(&mut self, patience: Duration, handshake_error: &str) -> Attempt<()> {
        self.stateless = true;
        Ok(match self.request("server/discover", json!({}), &Value::Null, patience)? {
            Ending::Result(mut result) => {
                self.capabilities = result["capabilities"].take();
                Ok(())
            }
            _ => Err(format!("the server refused `initialize`: {handshake_error}")),
        })
    }

    /// Every page of a list. Empty if the server does not have the `capability`.
    pub fn list(
        &mut self,
        capability: &str,
        method: &str,
        key: &str,
        limits: &Limits,
    ) -> Attempt<Vec<Value>> {
        let mut entries = Vec::new();
        // Some servers have tools and forget to say so.
        if capability != "tools" && !self.offers(capability) {
            return Ok(Ok(entries));
        }
        let must_list = capability == "tools" && self.offers(capability);
        self.has_new_tools &= capability != "tools";
        let patience = Duration::from_secs(limits.start_seconds);
        let mut pages = Pages::new(limits.list_pages);
        loop {
            let mut page = match self.request(method, pages.params(), &Value::Null, patience)? {
                Ending::Result(page) => page,
                // Many that have resources have no templates, and some no such method.
                Ending::Rejected(_) if pages.number() == 1 && !must_list => return Ok(Ok(entries)),
                Ending::Rejected(cause) => {
                    let (page, cause) = (pages.number(), printable(&clipped(&cause, 300)));
                    return Ok(Err(format!("page {page} of `{method}` is an error: {cause}")));
                }
                ending => return Ok(Err(why_not(&ending, method, patience))),
            };
            entries
                .append(page.get_mut(key).and_then(Value::as_array_mut).unwrap_or(&mut Vec::new()));
            if entries.len() > limits.tools {
                return Ok(Err(format!(
                    "`{method}` has more than {} entries, the limit",
                    limits.tools
                )));
            }
            match pages.turn(page["nextCursor"].as_str()) {
                Turn::More => {}
                Turn::End => return Ok(Ok(entries)),
                Turn::TooMany => break,
            }
        }
        Ok(Err(format!("`{method}` has more than {} pages, the limit", limits.list_pages)))
    }

    pub fn offers(&self, capability: &str) -> bool {
        self.capabilities.get(capability).is_some()
    }
}

fn why_not(ending: &Ending, method: &str, patience: Duration) -> String {
    match ending {
        Ending::Died { status } => {
            format!("the server {} before it answered `{method}`", describe_exit(*status))
        }
        _ => format!("the server did not answer `{method}` within {} s", patience.as_secs()),
    }
}
