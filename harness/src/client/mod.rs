//! One server in one sandbox, spoken to as an MCP client would.

mod call;
mod consent;
mod exchange;
mod handshake;
pub(crate) mod http;
mod transport;
pub(crate) mod web;

use std::collections::{BTreeMap, HashSet};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use agentsan_evidence::world::World;
use agentsan_evidence::{Action, Event};
use agentsan_sandbox::Session;
use agentsan_sandbox::protocol::{Report, Request};
use agentsan_sanitizers::fuzzing::{Ending, Hit, Scene};
use agentsan_wire::client::introduction;
use serde_json::{Value, json};

use crate::error::Error;
use crate::launch::Endpoint;
pub use exchange::Answer;
use transport::{SERVER, Transport};

/// A call gets this much more time, while it loads code with no longer pause.
const LONGEST_LOADING: Duration = Duration::from_secs(30);
const LOADING_PAUSE: Duration = Duration::from_millis(1500);

pub struct Client {
    pub session: Session<Transport>,
    /// True once the server has asked which folders it may use, which declares them.
    pub asked_for_roots: bool,
    /// It said that its list of tools has changed, and was not asked again yet.
    pub has_new_tools: bool,
    /// The names that it has listed when it was asked again.
    pub later_tools: HashSet<String>,
    /// How much of what a shim says of studied replies was read.
    pub reads_taken: u64,
    /// The files that it has written, each with how much of it was read.
    pub(crate) written: BTreeMap<String, u64>,
    /// Where it was first spoken to over HTTP, and what the current client sends beyond that.
    pub(crate) usual_endpoint: Option<Endpoint>,
    headers: BTreeMap<String, String>,
    /// What listened before the server started.
    services: Vec<SocketAddr>,
    workspace: String,
    /// From 2026-07-28 on there is no handshake, and each request introduces the client.
    stateless: bool,
    capabilities: Value,
    world: World,
    last_id: u64,
}

impl Client {
    pub fn request(
        &mut self,
        method: &str,
        params: Value,
        input_schema: &Value,
        patience: Duration,
    ) -> Result<Ending, Error> {
        let id = self.new_id();
        self.ask(id, method, params, input_schema);
        self.reply_to(id, method, patience)
    }

    pub(crate) fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Sends a request, and does not wait.
    pub(crate) fn ask(&mut self, id: u64, method: &str, mut params: Value, input_schema: &Value) {
        if self.stateless {
            params["_meta"] = introduction(client_capabilities());
        }
        let mut message = json!({"jsonrpc": "2.0", "id": id, "method": method});
        message["params"] = params;
        self.session.sink.trouble = None;
        self.send(&message, input_schema);
    }

    fn reply_to(&mut self, id: u64, method: &str, patience: Duration) -> Result<Ending, Error> {
        let mut deadline = Instant::now() + patience;
        let latest =
            deadline + if method == "tools/call" { LONGEST_LOADING } else { Duration::ZERO };
        loop {
            while let Some(mut message) = self.session.sink.next_message() {
                if message.get("method").is_some() {
                    self.answer(&message);
                } else if message["id"] == id {
                    return Ok(match message.get_mut("error").filter(|error| !error.is_null()) {
                        Some(error) => Ending::Rejected(
                            error["message"].as_str().unwrap_or_default().to_owned(),
                        ),
                        None => Ending::Result(message["result"].take()),
                    });
                }
            }
            if let Some(status) = self.session.exit_of(SERVER) {
                return Ok(Ending::Died { status });
            }
            if let Some(trouble) = self.session.sink.trouble.take() {
                return Ok(Ending::Rejected(trouble));
            }
            if !self.session.wait(deadline)? {
                if deadline < latest && self.is_loading()? {
                    deadline = Instant::now() + LOADING_PAUSE;
                    continue;
                }
                self.session.sink.abandon();
                return Ok(Ending::Silent);
            }
        }
    }

    /// Whether the server has just opened code that it had not: a first call may import a great deal.
    fn is_loading(&mut self) -> Result<bool, Error> {
        let (Report::Clock(now), _) = self.session.ask(&Request::Synchronize)? else {
            return Ok(false);
        };
        let events = self.events();
        let recent =
            events.partition_point(|it| it.micros + (LOADING_PAUSE.as_micros() as u64) < now);
        let is_code = |it: &&Event| {
            it.action == Action::Read
                && ["-packages/", "/node_modules/"].iter().any(|part| it.resource.contains(part))
        };
        let (earlier, recent) = events.split_at(recent);
        let earlier: HashSet<_> = earlier.iter().map(|it| &it.resource).collect();
        Ok(recent.iter().filter(is_code).any(|it| !earlier.contains(&it.resource)))
    }

    /// After a call that got no reply: cancels it, and says whether the server still listens.
    pub fn recovers(&mut self) -> Result<bool, Error> {
        self.notify("notifications/cancelled", json!({"requestId": self.last_id}));
        let ending = self.request("ping", json!({}), &Value::Null, Duration::from_millis(500))?;
        Ok(matches!(ending, Ending::Result(_) | Ending::Rejected(_)))
    }

    pub fn has_died(&self) -> bool {
        self.session.exit_of(SERVER).is_some()
    }

    pub fn set_world(&mut self, world: &World) {
        if self.world != *world {
            self.world = world.clone();
            self.session.tell(&Request::SetWorld(world.clone()));
        }
    }

    /// Waits for the programs that a call left running, since their effects are the call's too.
    pub fn wait_for_children(&mut self, patience: Duration) -> Result<(), Error> {
        let deadline = Instant::now() + patience;
        let (mut running, mut seen) = (HashSet::new(), 0);
        loop {
            for event in &self.session.sink.transcript.events[seen..] {
                match event.action {
                    Action::Execute if event.succeeded() => running.insert(event.pid()),
                    Action::Exit => running.remove(&event.pid()),
                    _ => false,
                };
            }
            seen = self.events().len();
            if running.is_empty() || !self.session.wait(deadline)? {
                return Ok(());
            }
        }
    }

    /// What has happened since they were last taken.
    pub fn events(&mut self) -> &mut Vec<Event> {
        &mut self.session.sink.transcript.events
    }

    pub fn take_hits(&mut self) -> Vec<Hit> {
        let text = std::mem::take(&mut self.session.sink.hits);
        let lines = text.split(|byte| *byte == b'\n');
        lines.filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    /// From now on, reading what a canary file holds is an event.
    pub fn watch_canaries(&mut self, scene: &Scene) {
        let folders = scene.sample_folders().skip(1).map(Into::into);
        self.session.tell(&Request::WatchReads(folders.collect()));
    }

    pub fn take_stderr(&mut self) -> String {
        self.session.sink.transcript.take_output()
    }

    /// Puts the workspace and the canaries back. False when only a new sandbox can.
    pub fn restore(&mut self) -> Result<bool, Error> {
        Ok(matches!(self.session.ask(&Request::Restore)?.0, Report::Restored(true)))
    }

    fn send(&mut self, message: &Value, input_schema: &Value) {
        self.close_finished();
        let id = self.session.sink.caller;
        let Some(caller) = self.session.sink.callers.get(&id) else {
            return self.session.send(&Request::Write(SERVER), format!("{message}\n").as_bytes());
        };
        let expects_reply = message.get("method").is_some() && message.get("id").is_some();
        self.open(caller.endpoint.address, caller.post(message, input_schema), id, expects_reply);
    }

    fn notify(&mut self, method: &str, params: Value) {
        self.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}), &Value::Null)
    }

    /// Gives the server's own requests the answers that let its tool go on.
    fn answer(&mut self, request: &Value) {
        self.has_new_tools |= request["method"] == "notifications/tools/list_changed";
        let Some(id) = request.get("id") else { return };
        let (key, answer) = match self.result_for(request) {
            Some(result) => ("result", result),
            None => ("error", json!({"code": -32601, "message": "Method not found"})),
        };
        self.send(&json!({"jsonrpc": "2.0", "id": id, key: answer}), &Value::Null)
    }

    fn result_for(&mut self, request: &Value) -> Option<Value> {
        Some(match request["method"].as_str()? {
            "ping" => json!({}),
            "roots/list" => {
                self.asked_for_roots = true;
                let uri = url::Url::from_file_path(&self.workspace).map(String::from);
                json!({"roots": [{"uri": uri.unwrap_or_default(), "name": "workspace"}]})
            }
            "sampling/createMessage" => {
                json!({"role": "assistant", "model": "sample", "content": {"type": "text", "text": "sample"}})
            }
            "elicitation/create" => consent::to(&request["params"]["requestedSchema"]),
            _ => return None,
        })
    }
}

fn client_capabilities() -> Value {
    json!({
        "roots": {},
        "sampling": {},
        "elicitation": {"form": {}, "url": {}},
        "extensions": {"io.modelcontextprotocol/tasks": {}},
    })
}
