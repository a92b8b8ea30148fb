//! Reads a server's JSON-RPC messages out of what its sandbox reports.

use std::collections::{HashMap, VecDeque};

use agentsan_evidence::{Action, Event};
use agentsan_sandbox::protocol::{Report, Stream};
use agentsan_sandbox::session::{Frame, Sink, Transcript};
use agentsan_wire::json::without_lone_surrogates;
use agentsan_wire::lines::{Line, LineSplitter};
use serde_json::Value;

use super::http::{Http, Response};
use crate::error::Error;

pub const SERVER: Stream = 0;
const MOST_MARK_BYTES: usize = 1 << 20;

pub struct Transport {
    pub transcript: Transcript,
    pub inbox: VecDeque<Value>,
    /// Coverage marks, as little-endian `u16`s.
    pub marks: Vec<u8>,
    /// A line for each call that a hook saw.
    pub hits: Vec<u8>,
    pub native_coverage: bool,
    /// Why the last message can get no reply: a refused connection, or a reply past the limit.
    pub trouble: Option<String>,
    pub(super) http: Option<Http>,
    pub(super) responses: HashMap<Stream, Response>,
    /// Connections that have served their purpose.
    pub(super) finished: Vec<Stream>,
    pub(super) message_bytes: usize,
    lines: LineSplitter,
}

impl Transport {
    pub(super) fn new(http: Option<Http>, message_bytes: usize) -> Self {
        Self {
            transcript: Transcript::default(),
            inbox: VecDeque::new(),
            marks: Vec::new(),
            hits: Vec::new(),
            native_coverage: false,
            trouble: None,
            http,
            responses: HashMap::new(),
            finished: Vec::new(),
            message_bytes,
            lines: LineSplitter::new(message_bytes),
        }
    }

    fn take_lines(&mut self, bytes: &[u8]) {
        self.lines.push(bytes);
        while let Some(line) = self.lines.pop() {
            match line {
                Line::Whole(line) => self.take_message(&line),
                Line::Oversized { .. } => {
                    self.transcript.events.push(Event::new(Action::Limit, "message-size"));
                    self.trouble =
                        Some(format!("the reply is longer than {} bytes", self.message_bytes))
                }
            }
        }
    }

    fn take_message(&mut self, text: &[u8]) {
        let line = String::from_utf8_lossy(text);
        let mended = |_| serde_json::from_str(&without_lone_surrogates(&line));
        match serde_json::from_str(&line).or_else(mended) {
            Ok(Value::Array(batch)) => self.inbox.extend(batch),
            Ok(message) => self.inbox.push_back(message),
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
        let (Some(response), Some(http)) = (self.responses.get_mut(&stream), &mut self.http) else {
            return;
        };
        let mut messages = Vec::new();
        let is_open = response.push(bytes, http, &mut messages).unwrap_or_else(|trouble| {
            self.trouble = Some(trouble);
            false
        });
        if !is_open {
            self.responses.remove(&stream);
            self.finished.push(stream);
        }
        messages.iter().for_each(|message| self.take_message(message));
    }
}

impl Sink for Transport {
    type Error = Error;

    fn take(&mut self, (report, bytes): Frame) -> Result<Option<Frame>, Error> {
        match report {
            Report::Output(SERVER) if self.http.is_none() => self.take_lines(&bytes),
            Report::Output(stream) | Report::Closed(stream)
                if self.responses.contains_key(&stream) =>
            {
                self.take_response(stream, &bytes)
            }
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
