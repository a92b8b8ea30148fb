//! Reads a server's JSON-RPC messages out of what its sandbox reports.

use std::collections::{HashMap, VecDeque};

use agentsan_evidence::text::clipped;
use agentsan_evidence::{Action, Event};
use agentsan_sandbox::protocol::{Report, Stream};
use agentsan_sandbox::session::{Frame, Sink, Transcript};
use agentsan_wire::json::without_lone_surrogates;
use agentsan_wire::lines::{Line, LineSplitter};
use serde_json::Value;

use super::exchange::Exchange;
use super::http::Caller;
use crate::error::Error;

pub const SERVER: Stream = 0;
/// The caller that has the server's stdin. Its exchanges are no MCP.
pub const STDIO: u64 = 0;
const MOST_MARK_BYTES: usize = 1 << 20;

pub(super) struct Open {
    pub exchange: Exchange,
    pub caller: u64,
    pub expects_reply: bool,
}

pub struct Transport {
    pub transcript: Transcript,
    /// Each message with the caller that got it.
    pub inbox: VecDeque<(u64, Value)>,
    /// Whose calls are made now.
    pub caller: u64,
    /// Coverage marks, as little-endian `u16`s.
    pub marks: Vec<u8>,
    /// A line for each call that a hook saw.
    pub hits: Vec<u8>,
    pub native_coverage: bool,
    /// Why the last message can get no reply: a refused connection, or a reply past the limit.
    pub trouble: Option<String>,
    /// Its stdout is then a log.
    pub(super) serves_http: bool,
    pub(super) callers: HashMap<u64, Caller>,
    /// The exchange whose reply is waited for.
    pub(super) latest: Stream,
    pub(super) exchanges: HashMap<Stream, Open>,
    /// Connections that have served their purpose.
    pub(super) finished: Vec<Stream>,
    pub(super) message_bytes: usize,
    lines: LineSplitter,
}

impl Transport {
    pub(super) fn new(message_bytes: usize) -> Self {
        Self {
            transcript: Transcript::default(),
            inbox: VecDeque::new(),
            marks: Vec::new(),
            hits: Vec::new(),
            native_coverage: false,
            trouble: None,
            caller: STDIO,
            serves_http: false,
            callers: HashMap::new(),
            latest: SERVER,
            exchanges: HashMap::new(),
            finished: Vec::new(),
            message_bytes,
            lines: LineSplitter::new(message_bytes),
        }
    }

    fn take_lines(&mut self, bytes: &[u8]) {
        self.lines.push(bytes);
        while let Some(line) = self.lines.pop() {
            match line {
                Line::Whole(line) => self.take_message(STDIO, &line),
                Line::Oversized { .. } => {
                    self.transcript.events.push(Event::new(Action::Limit, "message-size"));
                    self.trouble =
                        Some(format!("the reply is longer than {} bytes", self.message_bytes))
                }
            }
        }
    }

    fn take_message(&mut self, caller: u64, text: &[u8]) {
        let line = String::from_utf8_lossy(text);
        let mended = |_| serde_json::from_str(&without_lone_surrogates(&line));
        match serde_json::from_str(&line).or_else(mended) {
            Ok(Value::Array(batch)) => self.inbox.extend(batch.into_iter().map(|it| (caller, it))),
            // A log may be JSON too.
            Ok(Value::Object(line))
                if !line.contains_key("id") && !line.contains_key("jsonrpc") =>
            {
                self.transcript.add_output(&[text, b"\n"].concat())
            }
            Ok(message) => self.inbox.push_back((caller, message)),
            // It can't be read, so it is taken for the reply that we wait for.
            Err(error) if error.to_string().starts_with("recursion limit") => {
                self.trouble = Some("the reply is nested too deeply".into())
            }
            // A banner or a log line, which may explain a failed start.
            Err(_) => self.transcript.add_output(&[text, b"\n"].concat()),
        }
    }

    /// No bytes means that the connection has ended.
    fn take_response(&mut self, stream: Stream, bytes: &[u8]) {
        let Some(open) = self.exchanges.get_mut(&stream).filter(|it| !it.exchange.is_over) else {
            return;
        };
        let (id, exchange) = (open.caller, &mut open.exchange);
        let pushed = exchange.push(bytes);
        if id == STDIO {
            return;
        }
        let (mut messages, mut trouble) = (Vec::new(), pushed.as_ref().err().cloned());
        if let Some(caller) = self.callers.get_mut(&id) {
            for event in pushed.iter().flatten() {
                messages.extend(event.message().map(|message| message.to_vec()));
                if event.name.as_deref() == Some("endpoint") {
                    let named = String::from_utf8_lossy(&event.data);
                    caller.post_to = caller.endpoint.url.join(named.trim()).ok();
                }
            }
            let is_whole = exchange.is_over && open.expects_reply && !exchange.is_stream();
            let body =
                if is_whole { std::mem::take(&mut exchange.answer.body) } else { Vec::new() };
            let (status, is_posted) = (exchange.answer.status, caller.post_to.is_some());
            if is_whole && status < 300 && !caller.endpoint.is_sse {
                messages.push(body.clone());
            }
            // A reply among the messages comes first.
            if exchange.is_over && open.expects_reply && (status >= 300 || !is_posted) {
                let body = String::from_utf8_lossy(&body);
                trouble =
                    trouble.or_else(|| Some(format!("HTTP {status}: {}", clipped(&body, 300))));
            }
            let session = exchange.answer.header("mcp-session-id").map(str::to_owned);
            caller.session = session.or(caller.session.take());
            if open.expects_reply {
                caller.answer.clone_from(&exchange.answer);
            }
        }
        // The stream of an earlier request may end well after its reply.
        if stream == self.latest {
            self.trouble = trouble.or(self.trouble.take());
        }
        if exchange.is_over {
            self.exchanges.remove(&stream);
            self.finished.push(stream);
        }
        messages.iter().for_each(|message| self.take_message(id, message));
    }

    /// The next over the current caller's transport.
    pub(super) fn next_message(&mut self) -> Option<Value> {
        let is_stdio = self.caller == STDIO;
        let at = self.inbox.iter().position(|(caller, _)| (*caller == STDIO) == is_stdio)?;
        Some(self.inbox.remove(at)?.1)
    }

    /// Gives up on each answer but the streams of HTTP+SSE.
    pub(super) fn abandon(&mut self) {
        let is_lasting = |it: &Open| {
            it.exchange.is_stream()
                && self.callers.get(&it.caller).is_some_and(|it| it.endpoint.is_sse)
        };
        self.finished.extend(self.exchanges.extract_if(|_, it| !is_lasting(it)).map(|it| it.0));
    }
}

impl Sink for Transport {
    type Error = Error;

    fn take(&mut self, (report, bytes): Frame) -> Result<Option<Frame>, Error> {
        match report {
            Report::Output(SERVER) if !self.serves_http => self.take_lines(&bytes),
            Report::Output(stream) | Report::Closed(stream)
                if self.exchanges.contains_key(&stream) =>
            {
                self.take_response(stream, &bytes)
            }
            // The rest of an answer that nobody waits for.
            Report::Output(stream) if stream != SERVER && !self.callers.is_empty() => {}
            // A file that can't be planted only leaves its probe without an effect.
            Report::Closed(_) | Report::Refused(_) => {}
            Report::Hits if self.hits.len() < MOST_MARK_BYTES => self.hits.extend(bytes),
            Report::Hits => {}
            Report::Counters { native } => {
                self.native_coverage = native;
                // A server that never stops talking would otherwise fill our memory with repeats.
                if self.marks.len() < MOST_MARK_BYTES {
                    self.marks.extend(bytes);
                }
            }
            other => return Ok(self.transcript.take((other, bytes))?),
        }
        Ok(None)
    }
}
