//! Server-sent events, parsed as they arrive, with their original bytes.

use std::ops::Range;
use std::time::Duration;

use bytes::{Bytes, BytesMut};

use crate::lines::take_front;

/// One block of a stream. A comment or a priming event has no data.
#[derive(Debug, Default, PartialEq)]
pub struct Event {
    /// The block as it was sent. All blocks together are the stream.
    pub raw: Bytes,
    pub name: Option<String>,
    pub data: Bytes,
    pub id: Option<String>,
    pub retry: Option<Duration>,
    /// The stream ended inside this block, so a client drops it.
    pub is_cut_off: bool,
}

impl Event {
    /// The JSON-RPC text that this event carries, if it carries one.
    pub fn message(&self) -> Option<&Bytes> {
        let is_message = matches!(self.name.as_deref(), None | Some("" | "message"));
        (is_message && !self.data.trim_ascii().is_empty()).then_some(&self.data)
    }

    /// This event, with `json` as its data.
    pub fn with_message(&self, json: &[u8]) -> Bytes {
        let id = self.id.as_ref().map(|id| format!("id: {id}\n")).unwrap_or_default();
        [id.as_bytes(), &encode(json)].concat().into()
    }
}

/// The event that carries `json`.
pub fn encode(json: &[u8]) -> Bytes {
    let mut event = b"event: message\n".to_vec();
    for line in json.split(|byte| matches!(byte, b'\r' | b'\n')).filter(|line| !line.is_empty()) {
        event.reserve(line.len() + 8);
        event.extend_from_slice(b"data: ");
        event.extend_from_slice(line);
        event.push(b'\n');
    }
    event.push(b'\n');
    event.into()
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("an event is larger than the limit of {0} bytes (limits.message_bytes)")]
pub struct EventTooLarge(pub usize);

pub struct EventParser {
    buffer: BytesMut,
    /// The finished lines of the block that the buffer starts with.
    lines: Vec<Range<usize>>,
    line_start: usize,
    searched: usize,
    /// The last chunk ended in CR, so an LF that comes next is part of that line ending.
    after_cr: bool,
    limit: usize,
}

impl EventParser {
    pub fn new(limit: usize) -> Self {
        let (buffer, lines) = Default::default();
        Self { buffer, lines, line_start: 0, searched: 0, after_cr: false, limit }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn pop(&mut self) -> Result<Option<Event>, EventTooLarge> {
        while let Some(offset) = memchr::memchr2(b'\r', b'\n', &self.buffer[self.searched..]) {
            let line = self.line_start..self.searched + offset;
            if line.end > self.limit {
                return Err(EventTooLarge(self.limit));
            }
            let rest = &self.buffer[line.end..];
            let ends_crlf = self.after_cr && line.is_empty() && rest[0] == b'\n';
            self.after_cr = rest == b"\r";
            self.line_start = line.end + if rest.starts_with(b"\r\n") { 2 } else { 1 };
            self.searched = self.line_start;
            if !line.is_empty() && self.buffer[line.start] != b':' {
                self.lines.push(line);
            } else if self.lines.is_empty() || (line.is_empty() && !ends_crlf) {
                // What stands between events goes out at once: it may be a keep-alive.
                return Ok(Some(self.take_block()));
            }
        }
        self.searched = self.buffer.len();
        if self.searched > self.limit { Err(EventTooLarge(self.limit)) } else { Ok(None) }
    }

    /// At the end of the stream, once `pop` gives nothing: the block that was cut off.
    pub fn finish(&mut self) -> Option<Event> {
        if self.buffer.is_empty() {
            return None;
        }
        self.lines.push(self.line_start..self.buffer.len());
        self.line_start = self.buffer.len();
        Some(Event { is_cut_off: true, ..self.take_block() })
    }

    fn take_block(&mut self) -> Event {
        let raw = take_front(&mut self.buffer, self.line_start);
        (self.line_start, self.searched) = (0, 0);
        let mut event = Event::default();
        let mut data = Vec::new();
        for line in self.lines.drain(..) {
            let line = &raw[line];
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            let (field, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
            let value = value.strip_prefix(b": ").or(value.get(1..)).unwrap_or_default();
            let text = || String::from_utf8_lossy(value).into_owned();
            match field {
                b"data" => data.push(value),
                b"event" => event.name = Some(text()),
                b"id" => event.id = Some(text()),
                b"retry" => event.retry = text().parse().ok().map(Duration::from_millis),
                _ => {}
            }
        }
        event.data = match data[..] {
            [only] => raw.slice_ref(only),
            _ => data.join(&b'\n').into(),
        };
        Event { raw, ..event }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(stream: &str, chunk: usize) -> Vec<Event> {
        let mut parser = EventParser::new(200);
        let mut events = Vec::new();
        for chunk in stream.as_bytes().chunks(chunk) {
            parser.push(chunk);
            events.extend(std::iter::from_fn(|| parser.pop().unwrap()));
        }
        events.extend(parser.finish());
        events
    }

    #[test]
    fn every_line_ending_and_chunk_size_gives_the_same_messages_and_all_the_bytes() {
        let stream = "\u{feff}id: 1\nretry: 5\ndata:\n\n: alive\nevent: message\ndata: {\n: x\n\
                      data:\"é\": 1}\n\nevent: other\ndata: 2\n\ndata: 3";
        for ending in ["\n", "\r\n", "\r"] {
            let stream = stream.replace('\n', ending);
            for chunk in 1..stream.len() {
                let events = parse(&stream, chunk);
                let messages: Vec<_> = events.iter().filter_map(Event::message).collect();
                assert_eq!(messages, ["{\n\"é\": 1}", "3"], "{ending:?} in chunks of {chunk}");
                assert_eq!(events[0].id.as_deref(), Some("1"));
                assert_eq!(events[0].retry, Some(Duration::from_millis(5)));
                let raw: Vec<u8> = events.iter().flat_map(|event| event.raw.to_vec()).collect();
                assert_eq!(raw, stream.as_bytes());
            }
        }
    }

    #[test]
    fn an_event_past_the_limit_is_refused_before_it_ends() {
        let mut parser = EventParser::new(8);
        parser.push(b"data: 123");
        assert_eq!(parser.pop(), Err(EventTooLarge(8)));
    }

    #[test]
    fn a_line_break_in_a_message_cannot_start_another_event() {
        assert_eq!(encode(b"{\r\n\n}\n"), "event: message\ndata: {\ndata: }\n\n");
    }
}
