//! Starts a stdio server, and asks for its tools.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use agentsan_evidence::text::clipped;
use agentsan_evidence::{Limits, Tool};
use serde_json::{Value, json};

/// A launcher may have to download the server first.
const PATIENCE: Duration = Duration::from_secs(120);
const EXIT_TIME: Duration = Duration::from_secs(3);

struct Client {
    to_server: ChildStdin,
    from_server: Receiver<Value>,
    deadline: Instant,
    /// From revision 2026-07-28 on there is no handshake, and each request has this.
    introduction: Option<Value>,
    last_id: u64,
}

/// `proxy` must end its server when it is killed. An error says what the server did instead.
pub fn of(proxy: &mut Command) -> Result<Vec<Tool>, String> {
    let mut child = (proxy.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn())
        .map_err(|cause| format!("could not be started: {cause}"))?;
    let (to_server, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let (sender, from_server) = mpsc::sync_channel(16);
    std::thread::spawn(move || {
        let (mut output, mut line) = (BufReader::new(output), Vec::new());
        while let Ok(1..) =
            (&mut output).take(Limits::default().message_bytes as u64).read_until(b'\n', &mut line)
        {
            let message = serde_json::from_slice(&std::mem::take(&mut line));
            if message.is_ok_and(|message| sender.send(message).is_err()) {
                break;
            }
        }
    });
    let deadline = Instant::now() + PATIENCE;
    let tools = Client { to_server, from_server, deadline, introduction: None, last_id: 0 }.list();
    let deadline = Instant::now() + EXIT_TIME;
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    let _ = child.kill().and_then(|()| child.wait());
    tools
}

impl Client {
    fn list(mut self) -> Result<Vec<Tool>, String> {
        let client = json!({"name": "agentsan", "version": env!("CARGO_PKG_VERSION")});
        let greeting =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        if self.ask("initialize", greeting)?.get("result").is_some() {
            self.send(json!({"method": "notifications/initialized"}));
        } else {
            self.introduction = Some(json!({
                "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                "io.modelcontextprotocol/clientInfo": client,
                "io.modelcontextprotocol/clientCapabilities": {},
            }));
        }
        let (mut all, mut params) = (Vec::new(), json!({}));
        for _ in 0..Limits::default().list_pages {
            let reply = self.ask("tools/list", params)?;
            if let Some(error) =
                reply["error"]["message"].as_str().filter(|_| reply["error"]["code"] != -32601)
            {
                return Err(format!(
                    "answered `tools/list` with the error: {}",
                    clipped(error, 200)
                ));
            }
            let tools = reply["result"]["tools"].as_array().into_iter().flatten();
            all.extend(tools.cloned().filter_map(Tool::from_definition));
            match reply["result"]["nextCursor"].as_str() {
                Some(cursor) => params = json!({"cursor": cursor}),
                None => break,
            }
        }
        Ok(all)
    }

    fn ask(&mut self, method: &str, mut params: Value) -> Result<Value, String> {
        self.last_id += 1;
        if let Some(introduction) = &self.introduction {
            params["_meta"] = introduction.clone();
        }
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        loop {
            let left = self
                .deadline
                .checked_duration_since(Instant::now())
                .ok_or(RecvTimeoutError::Timeout);
            let message =
                left.and_then(|left| self.from_server.recv_timeout(left)).map_err(|cause| {
                    match cause {
                        RecvTimeoutError::Timeout => {
                            format!("did not answer `{method}` within {} s", PATIENCE.as_secs())
                        }
                        RecvTimeoutError::Disconnected => {
                            format!("ended before it answered `{method}`")
                        }
                    }
                })?;
            match (message.get("method"), message.get("id")) {
                (None, Some(id)) if *id == self.last_id => return Ok(message),
                (Some(_), Some(id)) => self.send(
                    json!({"id": id, "error": {"code": -32601, "message": "Method not found"}}),
                ),
                _ => {}
            }
        }
    }

    /// A server that has stopped reading shows in the answer that never comes.
    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let _: io::Result<()> = self.to_server.write_all(format!("{message}\n").as_bytes());
    }
}
