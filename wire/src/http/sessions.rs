//! Serves a stdio server over Streamable HTTP.
//!
//! A stdio server knows one client, so each session gets a connection of its own. Requests of
//! revision 2026-07-28 have no session, and share one.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{ACCEPT, ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use tokio::time::timeout;

use super::body::Body;
use super::headers::{EVENT_STREAM, SESSION_HEADER, Schemas, header_text, mirrored, unguessable};
use super::response::{Request, Response, json_response, refusal};
use super::switchboard::{Exchange, Switchboard};
use crate::message::{
    HEADER_MISMATCH, INVALID_PARAMS, METHOD_NOT_FOUND, Message, PARSE_ERROR, Packet, error_reply,
};
use crate::mirror::{PARAM_PREFIX, VERSION_HEADER, VERSION_KEY, same_value};
use crate::pipe::Pipe;
use crate::{json, sse};

const REVISIONS_WITH_SESSIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
/// Each may be a process, and few clients say when they are done.
const MOST_SESSIONS: usize = 128;
const LONGEST_IDLE: Duration = Duration::from_secs(3600);
/// A silent connection is closed by whatever lies between, so something is sent this often.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub struct Sessions {
    connect: Box<dyn Fn(bool) -> Result<Pipe, String>>,
    schemas: Schemas,
    limit: usize,
    sessions: RefCell<HashMap<String, Rc<Switchboard>>>,
    shared: RefCell<Option<Rc<Switchboard>>>,
}

/// A response that stands in for the one that was asked for.
type Refused = Box<Response>;

fn refused(status: StatusCode, reason: &str) -> Refused {
    Box::new(refusal(status, reason))
}

impl Sessions {
    /// `connect` gives a fresh connection to the server, or the reason why not. It is told
    /// whether callers will share it.
    pub fn new(
        connect: impl Fn(bool) -> Result<Pipe, String> + 'static,
        schemas: Schemas,
        limit: usize,
    ) -> Self {
        let (sessions, shared) = Default::default();
        Self { connect: Box::new(connect), schemas, limit, sessions, shared }
    }

    pub async fn answer(&self, request: &Request) -> Response {
        let headers = request.headers();
        let outcome = match *request.method() {
            Method::POST => self.post(headers, request.body()).await,
            Method::GET if headers.contains_key(SESSION_HEADER) => {
                self.session(headers).map(|board| stream(None, board.listen()))
            }
            Method::DELETE if headers.contains_key(SESSION_HEADER) => {
                self.session(headers).map(|board| {
                    board.close();
                    Response::new(Body::empty())
                })
            }
            _ => {
                let mut response = refused(StatusCode::METHOD_NOT_ALLOWED, "send a POST");
                response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
                Err(response)
            }
        };
        outcome.unwrap_or_else(|refused| *refused)
    }

    async fn post(&self, headers: &HeaderMap, body: &Bytes) -> Result<Response, Refused> {
        let mut spare = String::new();
        let packet = Packet::read(body, &mut spare);
        if let Some(flaw) = packet.flaw.as_ref().filter(|_| packet.is_outline) {
            return Err(bad_request("null", PARSE_ERROR, &format!("refused the request: {flaw}")));
        }
        let is_message = |m: &Message| m.method.is_some() || m.result.or(m.error).is_some();
        if packet.messages.is_empty() || !packet.messages.iter().all(is_message) {
            return Err(refused(StatusCode::BAD_REQUEST, "the body is no JSON-RPC message"));
        }
        let has_request = packet.messages.iter().any(|message| message.request_id().is_some());
        let streams = header_text(headers, ACCEPT)
            .is_none_or(|accept| accept.contains(EVENT_STREAM) || accept.contains("*/*"));
        let single = packet.single();
        let is_sessionless = !headers.contains_key(SESSION_HEADER)
            && (names_later_revision(headers)
                || single.is_some_and(|m| m.param(&["_meta", VERSION_KEY]).is_some()));

        let mut new_session = None;
        let board = match single {
            // Its only notification cancels by id, and here an id could be another client's.
            Some(_) if is_sessionless && !has_request => return Ok(accepted()),
            Some(request) if is_sessionless => {
                self.check_mirrors(headers, request)?;
                self.shared()?
            }
            Some(request) if request.is("initialize") => {
                let board = self.open_session()?;
                let id = new_session.insert(unguessable()).clone();
                self.sessions.borrow_mut().insert(id, Rc::clone(&board));
                board
            }
            _ => self.session(headers)?,
        };
        let exchange = board.post(body, &packet, streams).await;
        let mut response = match has_request {
            true => respond(exchange, streams, is_sessionless).await,
            false => accepted(),
        };
        if let Some(id) = new_session.and_then(|id| id.parse().ok()) {
            response.headers_mut().insert(SESSION_HEADER, id);
        }
        Ok(response)
    }

    fn session(&self, headers: &HeaderMap) -> Result<Rc<Switchboard>, Refused> {
        let Some(id) = header_text(headers, SESSION_HEADER) else {
            let reason = "the Mcp-Session-Id header is missing; send `initialize` first";
            return Err(refused(StatusCode::BAD_REQUEST, reason));
        };
        if names_later_revision(headers) {
            let reason = "the MCP-Protocol-Version header names no revision that has sessions";
            return Err(refused(StatusCode::BAD_REQUEST, reason));
        }
        let board = self.sessions.borrow().get(id).filter(|board| !board.is_closed()).cloned();
        board.ok_or_else(|| refused(StatusCode::NOT_FOUND, "this session has ended"))
    }

    fn open_session(&self) -> Result<Rc<Switchboard>, Refused> {
        let mut sessions = self.sessions.borrow_mut();
        sessions.retain(|_, board| {
            !board.is_closed() && board.idle_since().is_none_or(|t| t.elapsed() < LONGEST_IDLE)
        });
        if sessions.len() >= MOST_SESSIONS {
            let idle = sessions.iter().filter_map(|(id, board)| Some((board.idle_since()?, id)));
            let Some(oldest) = idle.min().map(|(_, id)| id.clone()) else {
                let reason = format!("all {MOST_SESSIONS} sessions are in use");
                return Err(refused(StatusCode::SERVICE_UNAVAILABLE, &reason));
            };
            sessions.remove(&oldest);
        }
        self.connect(false)
    }

    fn shared(&self) -> Result<Rc<Switchboard>, Refused> {
        let mut shared = self.shared.borrow_mut();
        match shared.as_ref().filter(|board| !board.is_closed()) {
            Some(board) => Ok(Rc::clone(board)),
            None => Ok(Rc::clone(shared.insert(self.connect(true)?))),
        }
    }

    fn connect(&self, is_shared: bool) -> Result<Rc<Switchboard>, Refused> {
        let pipe =
            (self.connect)(is_shared).map_err(|cause| refused(StatusCode::BAD_GATEWAY, &cause))?;
        Ok(Switchboard::new(pipe, is_shared, self.limit))
    }

    /// The server will never see the headers, so holding them to the body falls to us.
    fn check_mirrors(&self, headers: &HeaderMap, request: &Message) -> Result<(), Refused> {
        let id = request.id.unwrap_or("null");
        let expected = mirrored(request, &self.schemas);
        if expected.is_empty() {
            return Err(bad_request(id, INVALID_PARAMS, &format!("_meta lacks {VERSION_KEY}")));
        }
        for (name, expected) in expected {
            let sent: Vec<_> = headers.get_all(&name).iter().map(HeaderValue::to_str).collect();
            let agrees = match sent[..] {
                [Ok(sent)] if name.starts_with(PARAM_PREFIX) || name == "mcp-name" => {
                    same_value(sent, &expected)
                }
                [Ok(sent)] => sent == expected,
                _ => false,
            };
            if !agrees {
                let reason = format!("the {name} header is missing or differs from the body");
                return Err(bad_request(id, HEADER_MISMATCH, &reason));
            }
        }
        Ok(())
    }
}

fn names_later_revision(headers: &HeaderMap) -> bool {
    header_text(headers, VERSION_HEADER).is_some_and(|r| !REVISIONS_WITH_SESSIONS.contains(&r))
}

fn bad_request(id: &str, code: i64, reason: &str) -> Refused {
    let error = error_reply(id, code, &format!("agentsan: {reason}"));
    Box::new(json_response(StatusCode::BAD_REQUEST, error))
}

fn accepted() -> Response {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = StatusCode::ACCEPTED;
    response
}

/// Plain JSON when the answer is all that comes, and a stream otherwise.
async fn respond(mut exchange: Exchange, streams: bool, is_sessionless: bool) -> Response {
    let first = match streams {
        true => timeout(KEEP_ALIVE, exchange.messages.recv()).await.ok().flatten(),
        false => exchange.messages.recv().await,
    };
    match first {
        Some(answer) if exchange.messages.is_closed() && exchange.messages.is_empty() => {
            let status = if is_sessionless { status_of(&answer) } else { StatusCode::OK };
            json_response(status, answer)
        }
        first => stream(first, exchange),
    }
}

/// From 2026-07-28 on, an error of the protocol itself shows in the HTTP status too.
fn status_of(answer: &[u8]) -> StatusCode {
    let error = str::from_utf8(answer).ok().and_then(|answer| json::at(answer, &["error"]));
    let field = |name| error.and_then(|error| json::at(error, &[name]));
    match field("code").and_then(|code| code.parse().ok()) {
        Some(METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        // A header mismatch, a missing capability, an unsupported revision.
        Some(-32022..=HEADER_MISMATCH) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

fn stream(first: Option<Bytes>, mut exchange: Exchange) -> Response {
    let (sender, body) = Body::channel();
    tokio::task::spawn_local(async move {
        let mut message = first;
        loop {
            let event = message.map_or(Bytes::from_static(b":\n\n"), |json| sse::encode(&json));
            if sender.send(Ok(event)).await.is_err() {
                return;
            }
            message = tokio::select! {
                next = timeout(KEEP_ALIVE, exchange.messages.recv()) => match next {
                    Ok(None) => return,
                    next => next.ok().flatten(),
                },
                () = sender.closed() => return,
            };
        }
    });
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(EVENT_STREAM));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}
