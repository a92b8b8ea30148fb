//! One HTTP request and its answer as bytes: only the sandbox's supervisor can reach the socket.

use agentsan_wire::sse::{Event, EventParser};
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvResponseResult, SendRequestResult};
use ureq_proto::http::{self, HeaderMap};

pub const REFUSED: &str = "the connection was refused or closed";
pub type Failure = Box<dyn std::error::Error>;

#[derive(Clone, Default)]
pub struct Answer {
    /// 0 until the head has come.
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

pub struct Exchange {
    pub answer: Answer,
    pub is_over: bool,
    head: Option<Call<RecvResponse>>,
    rest: Option<Call<RecvBody>>,
    limit: usize,
    events: Option<EventParser>,
    raw: Vec<u8>,
}

impl Exchange {
    /// The request's bytes, and what reads the answer.
    pub fn begin(request: http::Request<String>, limit: usize) -> Result<(Vec<u8>, Self), Failure> {
        let (mut head, body) = request.into_parts();
        head.headers.insert("connection", "close".parse()?);
        if !body.is_empty() {
            head.headers.insert("content-length", body.len().into());
        }
        let sizes = head.headers.iter().map(|(name, it)| name.as_str().len() + it.len() + 4);
        let mut bytes = vec![0; 1024 + 2 * head.uri.to_string().len() + sizes.sum::<usize>()];
        let mut call = Call::new(http::Request::from_parts(head, ()))?.proceed();
        let length = call.write(&mut bytes)?;
        let head = match call.proceed()? {
            Some(SendRequestResult::SendBody(mut call)) => {
                call.consume_direct_write(body.len())?;
                call.proceed()
            }
            Some(SendRequestResult::RecvResponse(call)) => Some(call),
            _ => None,
        };
        let head = Some(head.ok_or("the request is not whole")?);
        let (answer, raw) = Default::default();
        let exchange = Self { answer, is_over: false, head, rest: None, limit, events: None, raw };
        Ok(([&bytes[..length], body.as_bytes()].concat(), exchange))
    }

    /// Takes the next bytes, or none at the connection's end. A stream's body comes as events.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Event>, String> {
        self.is_over = true;
        self.raw.extend(bytes);
        if self.raw.len() + self.answer.body.len() > self.limit {
            return Err(format!("the reply is longer than {} bytes", self.limit));
        }
        self.read().map_err(|cause| format!("not HTTP: {cause}"))?;
        if self.head.is_some() && bytes.is_empty() {
            return Err(REFUSED.into());
        }
        let mut taken = Vec::new();
        if let Some(events) = &mut self.events {
            events.push(&std::mem::take(&mut self.answer.body));
            while let Some(event) = events.pop().map_err(|cause| cause.to_string())? {
                taken.push(event);
            }
        }
        let is_whole = |rest: &Call<RecvBody>| {
            rest.can_proceed() && rest.body_mode() != ureq_proto::BodyMode::CloseDelimited
        };
        self.is_over =
            bytes.is_empty() || self.head.is_none() && self.rest.as_ref().is_none_or(is_whole);
        Ok(taken)
    }

    pub fn is_stream(&self) -> bool {
        self.events.is_some()
    }

    fn read(&mut self) -> Result<(), Failure> {
        if let Some(call) = &mut self.head {
            let (length, head) = call.try_response(&self.raw, false)?;
            self.raw.drain(..length);
            let Some((head, ())) = head.map(http::Response::into_parts) else { return Ok(()) };
            (self.answer.status, self.answer.headers) = (head.status.into(), head.headers);
            let media_type = self.answer.header("content-type").unwrap_or_default();
            let is_stream = media_type.starts_with("text/event-stream");
            self.events = is_stream.then(|| EventParser::new(self.limit));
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
            self.answer.body.extend(&decoded[..given]);
        }
        Ok(())
    }
}
