//! A client that only asks a server what it offers.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use agentsan_evidence::text::clipped;
use agentsan_evidence::{Limits, Tool};
use agentsan_wire::client::{Pages, Turn, greeting, introduction};
use serde_json::{Value, json};

/// A launcher may have to download the server first.
const PATIENCE: Duration = Duration::from_secs(120);
const EXIT_TIME: Duration = Duration::from_secs(3);
const LOOK_FOR_STOP_EVERY: Duration = Duration::from_millis(100);

pub struct Client<'a> {
    /// Dropped first, so that whoever fills it does not wait for room.
    from_server: Receiver<Value>,
    to_server: Box<dyn Write>,
    limits: Limits,
    stop: &'a AtomicBool,
    patience: Duration,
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
    let never = AtomicBool::new(false);
    let mut client = Client::new(to_server, from_server, PATIENCE, Limits::default(), &never);
    let tools = client.greet().and_then(|_| client.list("tools/list", "tools"));
    drop(client);
    let deadline = Instant::now() + EXIT_TIME;
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    let _ = child.kill().and_then(|()| child.wait());
    Ok(tools?.into_iter().filter_map(Tool::from_definition).collect())
}

impl<'a> Client<'a> {
    /// `patience` is for all its questions together.
    pub fn new(
        to_server: impl Write + 'static,
        from_server: Receiver<Value>,
        patience: Duration,
        limits: Limits,
        stop: &'a AtomicBool,
    ) -> Self {
        let (to_server, deadline) = (Box::new(to_server), Instant::now() + patience);
        let (introduction, last_id) = (None, 0);
        Self { from_server, to_server, limits, stop, patience, deadline, introduction, last_id }
    }

    /// Gives what the server says of itself, such as its `capabilities` and `instructions`.
    pub fn greet(&mut self) -> Result<Value, String> {
        if let Some(result) = self.ask("initialize", greeting(json!({})))?.get("result") {
            self.send(json!({"method": "notifications/initialized"}));
            return Ok(result.clone());
        }
        self.introduction = Some(introduction(json!({})));
        Ok(self.ask("server/discover", json!({}))?["result"].clone())
    }

    /// The entries under `key`, from all pages. None if the server does not know the method.
    pub fn list(&mut self, method: &str, key: &str) -> Result<Vec<Value>, String> {
        let (mut all, mut pages) = (Vec::new(), Pages::new(self.limits.list_pages));
        while all.len() <= self.limits.tools {
            let reply = self.ask(method, pages.params())?;
            if let Some(error) =
                reply["error"]["message"].as_str().filter(|_| reply["error"]["code"] != -32601)
            {
                return Err(match error.strip_prefix("agentsan: ") {
                    Some(ours) => format!("could not be asked: {}", clipped(ours, 400)),
                    None => format!("answered `{method}` with the error: {}", clipped(error, 200)),
                });
            }
            all.extend(reply["result"][key].as_array().into_iter().flatten().cloned());
            match pages.turn(reply["result"]["nextCursor"].as_str()) {
                Turn::End if all.len() <= self.limits.tools => return Ok(all),
                Turn::TooMany => break,
                _ => {}
            }
        }
        Err(format!("has more in `{method}` than the limits allow (`tools` and `list_pages`)"))
    }

    fn ask(&mut self, method: &str, mut params: Value) -> Result<Value, String> {
        self.last_id += 1;
        if let Some(introduction) = &self.introduction {
            params["_meta"] = introduction.clone();
        }
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        loop {
            if self.stop.load(Ordering::Relaxed) || Instant::now() >= self.deadline {
                return Err(format!(
                    "did not answer `{method}` within {} s",
                    self.patience.as_secs()
                ));
            }
            let message = match self.from_server.recv_timeout(LOOK_FOR_STOP_EVERY) {
                Ok(message) => message,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(format!("ended before it answered `{method}`"));
                }
            };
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
