//! One server in one sandbox, spoken to as an MCP client would.

mod http;
mod link;
mod start;

use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, Instant};

use agentsan_evidence::Action;
use agentsan_evidence::world::World;
use agentsan_sandbox::protocol::{FILE_CHUNK, Report, Request};
use agentsan_sanitizers::fuzzing::Ending;
use agentsan_wire::mirror;
use serde_json::{Value, json};

use crate::Error;
pub use link::Link;
use link::SERVER;

const STATELESS_REVISION: &str = "2026-07-28";

pub struct Session {
    pub link: Link,
    /// True once the server has asked which folders it may use, which declares them.
    pub asked_for_roots: bool,
    workspace: String,
    /// From 2026-07-28 on there is no handshake, and each request introduces the client.
    stateless: bool,
    capabilities: Value,
    world: World,
    last_id: u64,
}

impl Session {
    pub fn request(
        &mut self,
        method: &str,
        mut params: Value,
        input_schema: &Value,
        patience: Duration,
    ) -> Result<Ending, Error> {
        self.last_id += 1;
        let id = self.last_id;
        if self.stateless {
            params["_meta"] = json!({
                mirror::VERSION_KEY: STATELESS_REVISION,
                "io.modelcontextprotocol/clientInfo": client_info(),
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        let mut message = json!({"jsonrpc": "2.0", "id": id, "method": method});
        message["params"] = params;
        self.link.trouble = None;
        self.link.send(&message, input_schema)?;

        let deadline = Instant::now() + patience;
        loop {
            while let Some(mut message) = self.link.inbox.pop_front() {
                if message.get("method").is_some() {
                    self.answer(&message)?;
                } else if message["id"] == id {
                    return Ok(match message.get_mut("error").filter(|error| !error.is_null()) {
                        Some(error) => Ending::Rejected(
                            error["message"].as_str().unwrap_or_default().to_owned(),
                        ),
                        None => Ending::Result(message["result"].take()),
                    });
                }
            }
            if let Some(status) = self.link.exits.get(&SERVER) {
                return Ok(Ending::Died { status: *status });
            }
            if let Some(trouble) = self.link.trouble.take() {
                return Ok(Ending::Rejected(trouble));
            }
            if !self.link.wait(deadline)? {
                self.link.abandon_requests()?;
                return Ok(Ending::Silent);
            }
        }
    }

    /// After a call that got no reply: cancels it, and says whether the server still listens.
    pub fn recovers(&mut self) -> Result<bool, Error> {
        self.notify("notifications/cancelled", json!({"requestId": self.last_id}))?;
        let ending = self.request("ping", json!({}), &Value::Null, Duration::from_millis(500))?;
        Ok(matches!(ending, Ending::Result(_) | Ending::Rejected(_)))
    }

    pub fn has_died(&self) -> bool {
        self.link.exits.contains_key(&SERVER)
    }

    pub fn set_world(&mut self, world: &World) -> Result<(), Error> {
        if self.world != *world {
            self.world = world.clone();
            self.link.tell(&Request::SetWorld(world.clone()))?;
        }
        Ok(())
    }

    /// Waits for the programs that a call left running, since their effects are the call's too.
    pub fn wait_for_children(&mut self, patience: Duration) -> Result<(), Error> {
        let deadline = Instant::now() + patience;
        let (mut running, mut seen) = (HashSet::new(), 0);
        loop {
            for event in &self.link.events[seen..] {
                match event.action {
                    Action::Execute if event.succeeded() => running.insert(event.pid()),
                    Action::Exit => running.remove(&event.pid()),
                    _ => false,
                };
            }
            seen = self.link.events.len();
            if running.is_empty() || !self.link.wait(deadline)? {
                return Ok(());
            }
        }
    }

    /// Takes in whatever happens for a while.
    pub fn idle(&mut self, time: Duration) -> Result<(), Error> {
        let deadline = Instant::now() + time;
        while self.link.wait(deadline)? {}
        Ok(())
    }

    /// Puts the workspace and the canaries back. False when only a new sandbox can.
    pub fn restore(&mut self) -> Result<bool, Error> {
        Ok(matches!(self.link.ask(&Request::Restore)?.0, Report::Restored(true)))
    }

    pub fn read_file(&mut self, path: &Path, offset: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        loop {
            let chunk =
                self.link.ask(&Request::ReadFile(path.to_owned(), offset + bytes.len() as u64))?.1;
            bytes.extend(&chunk);
            if (chunk.len() as u64) < FILE_CHUNK {
                return Ok(bytes);
            }
        }
    }

    fn notify(&mut self, method: &str, params: Value) -> Result<(), Error> {
        self.link.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}), &Value::Null)
    }

    /// Gives the server's own requests the answers that let its tool go on.
    fn answer(&mut self, request: &Value) -> Result<(), Error> {
        let Some(id) = request.get("id") else { return Ok(()) };
        let result = match request["method"].as_str().unwrap_or_default() {
            "ping" => json!({}),
            "roots/list" => {
                self.asked_for_roots = true;
                let uri =
                    url::Url::from_file_path(&self.workspace).map(String::from).unwrap_or_default();
                json!({"roots": [{"uri": uri, "name": "workspace"}]})
            }
            "sampling/createMessage" => {
                json!({"role": "assistant", "model": "sample", "content": {"type": "text", "text": "sample"}})
            }
            "elicitation/create" => json!({"action": "decline"}),
            _ => {
                let error = json!({"code": -32601, "message": "Method not found"});
                return self
                    .link
                    .send(&json!({"jsonrpc": "2.0", "id": id, "error": error}), &Value::Null);
            }
        };
        self.link.send(&json!({"jsonrpc": "2.0", "id": id, "result": result}), &Value::Null)
    }
}

fn client_info() -> Value {
    json!({"name": "agentsan", "version": env!("CARGO_PKG_VERSION")})
}
