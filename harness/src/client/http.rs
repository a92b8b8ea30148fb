//! Streamable HTTP as bytes, for a server whose socket only the sandbox's supervisor can reach.

use agentsan_evidence::text::clipped;
use agentsan_wire::mirror;
use agentsan_wire::sse::EventParser;
use serde_json::Value;
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvResponseResult, SendRequestResult};
use ureq_proto::http;

use crate::launch::Endpoint;

pub const REFUSED: &str = "the connection was refused or closed";
type Failure = Box<dyn std::error::Error>;

pub struct Http {
    pub endpoint: Endpoint,
    pub session: Option<String>,
    pub revision: Option<String>,
}

pub struct Response {
    head: Option<Call<RecvResponse>>,
    rest: Option<Call<RecvBody>>,
    limit: usize,
    expects_reply: bool,
    status: u16,
    events: Option<EventParser>,
    raw: Vec<u8>,
    body: Vec<u8>,
}

impl Http {
    /// The request's bytes, and what reads the answer.
    pub fn post(
        &self,
        message: &Value,
        input_schema: &Value,
        limit: usize,
    ) -> Result<(Vec<u8>, Response), Failure> {
        let (method, body) = (message["method"].as_str(), message.to_string());
        let mut request = http::Request::post(self.endpoint.url.as_str())
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json")
            .header("content-length", body.len())
            .header("connection", "close");
        let mirrored =
            mirror::headers(method.unwrap_or_default(), &message["params"], input_schema);
        let own = [(mirror::VERSION_HEADER, &self.revision), ("mcp-session-id", &self.session)];
        let own = own.into_iter().filter_map(|(name, it)| Some((name.to_owned(), it.clone()?)));
        for (name, value) in mirrored
            .into_iter()
            .filter(|it| self.revision.is_none() || it.0 != mirror::VERSION_HEADER)
            .chain(own)
        {
            request = request.header(name, value);
        }
        let given = &self.endpoint.headers;
        if let Some(headers) = request.headers_mut() {
            headers.extend(given.clone());
        }
        let given_bytes: usize =
            given.iter().map(|(name, it)| name.as_str().len() + it.len() + 4).sum();
        let mut bytes = vec![0; 4096 + given_bytes + 2 * body.len()];
        let mut call = Call::new(request.body(())?)?.proceed();
        let length = call.write(&mut bytes)?;
        let Some(SendRequestResult::SendBody(mut call)) = call.proceed()? else {
            return Err("the headers are too long".into());
        };
        call.consume_direct_write(body.len())?;
        let expects_reply = method.is_some() && message.get("id").is_some();
        let (head, raw, kept) = (call.proceed(), Vec::new(), Vec::new());
        let response = Response {
            head,
            rest: None,
            limit,
            expects_reply,
            status: 0,
            events: None,
            raw,
            body: kept,
        };
        Ok(([&bytes[..length], body.as_bytes()].concat(), response))
    }
}

impl Response {
    /// Takes the next bytes, or none at the connection's end, and adds each whole message. False
    /// when no more will come.
    pub fn push(
        &mut self,
        bytes: &[u8],
        http: &mut Http,
        messages: &mut Vec<Vec<u8>>,
    ) -> Result<bool, String> {
        self.raw.extend(bytes);
        if self.raw.len() + self.body.len() > self.limit {
            return Err(format!("the reply is longer than {} bytes", self.limit));
        }
        self.read(http).map_err(|cause| format!("not HTTP: {cause}"))?;
        if self.head.is_some() {
            return if bytes.is_empty() { Err(REFUSED.into()) } else { Ok(true) };
        }
        let is_whole = |rest: &Call<RecvBody>| {
            rest.can_proceed() && rest.body_mode() != ureq_proto::BodyMode::CloseDelimited
        };
        let has_ended = bytes.is_empty() || self.rest.as_ref().is_none_or(is_whole);
        if let Some(events) = &mut self.events {
            events.push(&std::mem::take(&mut self.body));
            while let Some(event) = events.pop().map_err(|cause| cause.to_string())? {
                messages.extend(event.message().map(|message| message.to_vec()));
            }
        } else if has_ended && self.expects_reply && self.status >= 300 {
            let body = String::from_utf8_lossy(&self.body);
            return Err(format!("HTTP {}: {}", self.status, clipped(&body, 300)));
        } else if has_ended && self.expects_reply {
            messages.push(std::mem::take(&mut self.body));
        }
        Ok(!has_ended)
    }

    fn read(&mut self, http: &mut Http) -> Result<(), Failure> {
        if let Some(call) = &mut self.head {
            let (length, head) = call.try_response(&self.raw, false)?;
            self.raw.drain(..length);
            let Some(head) = head else { return Ok(()) };
            let header = |name| head.headers().get(name)?.to_str().ok();
            http.session = header("mcp-session-id").map(str::to_owned).or(http.session.take());
            let is_stream =
                header("content-type").is_some_and(|it| it.starts_with("text/event-stream"));
            (self.status, self.events) =
                (head.status().into(), is_stream.then(|| EventParser::new(self.limit)));
            if let Some(RecvResponseResult::RecvBody(rest)) =
                self.head.take().and_then(Call::<RecvResponse>::proceed)
            {
                self.rest = Some(rest);
            }
        }
        if let Some(rest) = &mut self.rest {
            let mut decoded = vec![0; self.raw.len()];
            let (taken, given) = rest.read(&self.raw, &mut decoded)?;
            self.raw.drain(..taken);
            self.body.extend(&decoded[..given]);
        }
        Ok(())
    }
}
