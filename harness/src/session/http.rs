//! Streamable HTTP as bytes, for a server whose socket only the sandbox's supervisor can reach.

use std::net::SocketAddr;

use agentsan_evidence::text::clipped;
use agentsan_wire::mirror;
use agentsan_wire::sse::EventParser;
use httparse::Status;
use serde_json::Value;
use url::Position;

use crate::stage::Endpoint;

pub const REFUSED: &str = "the connection was refused or closed";

pub struct Client {
    endpoint: Endpoint,
    session: Option<String>,
    pub revision: Option<String>,
}

impl Client {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, session: None, revision: None }
    }

    pub fn address(&self) -> SocketAddr {
        self.endpoint.address
    }

    pub fn post(&self, message: &Value, input_schema: &Value) -> Vec<u8> {
        let mut headers = mirror::headers(
            message["method"].as_str().unwrap_or_default(),
            &message["params"],
            input_schema,
        );
        headers.extend(
            self.revision.clone().map(|revision| (mirror::VERSION_HEADER.to_owned(), revision)),
        );
        headers.extend(self.session.clone().map(|session| ("mcp-session-id".to_owned(), session)));
        let headers: String =
            headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (url, body) = (&self.endpoint.url, message.to_string());
        format!(
            "POST {} HTTP/1.1\r\nhost: {}\r\naccept: application/json, text/event-stream\r\n\
             content-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n{headers}\r\n{body}",
            &url[Position::BeforePath..Position::AfterQuery],
            &url[Position::BeforeHost..Position::AfterPort],
            body.len(),
        )
        .into_bytes()
    }
}

pub enum Progress {
    Open,
    Finished,
}

struct Head {
    status: u16,
    chunked: bool,
    length: Option<usize>,
    events: Option<EventParser>,
}

pub struct Response {
    limit: usize,
    expects_reply: bool,
    raw: Vec<u8>,
    head: Option<Head>,
    body: Vec<u8>,
}

impl Response {
    pub fn new(limit: usize, expects_reply: bool) -> Self {
        Self { limit, expects_reply, raw: Vec::new(), head: None, body: Vec::new() }
    }

    /// Takes the next bytes, or none at the connection's end, and adds each whole message.
    pub fn push(
        &mut self,
        bytes: &[u8],
        client: &mut Client,
        messages: &mut Vec<Vec<u8>>,
    ) -> Result<Progress, String> {
        let mut ended = bytes.is_empty();
        self.raw.extend(bytes);
        if self.raw.len() + self.body.len() > self.limit {
            return Err(format!("the reply is longer than {} bytes", self.limit));
        }
        if self.head.is_none() {
            self.read_head(client)?;
        }
        let Some(head) = &mut self.head else {
            return if ended { Err(REFUSED.into()) } else { Ok(Progress::Open) };
        };

        if head.chunked {
            while let Status::Complete((start, size)) =
                httparse::parse_chunk_size(&self.raw).map_err(|cause| cause.to_string())?
            {
                ended |= size == 0;
                let end = start.saturating_add(size as usize);
                if self.raw.len() < end.saturating_add(2) {
                    break;
                }
                self.body.extend(&self.raw[start..end]);
                self.raw.drain(..end + 2);
            }
        } else {
            self.body.append(&mut self.raw);
            ended |= head.length.is_some_and(|length| self.body.len() >= length);
        }

        if let Some(events) = &mut head.events {
            events.push(&std::mem::take(&mut self.body));
            while let Some(event) = events.pop().map_err(|cause| cause.to_string())? {
                messages.extend(event.message().map(|message| message.to_vec()));
            }
        } else if ended && self.expects_reply {
            if head.status >= 300 {
                return Err(format!(
                    "HTTP {}: {}",
                    head.status,
                    clipped(&String::from_utf8_lossy(&self.body), 300)
                ));
            }
            messages.push(std::mem::take(&mut self.body));
        }
        Ok(if ended { Progress::Finished } else { Progress::Open })
    }

    fn read_head(&mut self, client: &mut Client) -> Result<(), String> {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        let Status::Complete(length) =
            response.parse(&self.raw).map_err(|cause| format!("not HTTP: {cause}"))?
        else {
            return Ok(());
        };
        let header = |name| {
            let header =
                response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?;
            str::from_utf8(header.value).ok()
        };
        if let Some(session) = header("mcp-session-id") {
            client.session = Some(session.to_owned());
        }
        let is_stream =
            header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"));
        self.head = Some(Head {
            status: response.code.unwrap_or_default(),
            chunked: header("transfer-encoding").is_some(),
            length: header("content-length").and_then(|length| length.parse().ok()),
            events: is_stream.then(|| EventParser::new(self.limit)),
        });
        self.raw.drain(..length);
        Ok(())
    }
}
