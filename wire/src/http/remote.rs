//! Makes an HTTP server look like a stdio server, by doing all that an HTTP client must: the
//! session, the headers, the standing stream, resuming, and falling back to HTTP+SSE.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode};
use reqwest::Response;
use tokio::sync::{Mutex, Notify, Semaphore, oneshot};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};
use url::Url;

use super::endpoint::{Endpoint, Error, Events, is_event_stream, may_be_old};
use super::{EVENT_STREAM, JSON, SESSION_HEADER, Schemas, mirrored};
use crate::json::{self, Flaw};
use crate::lines::{Line, as_line};
use crate::message::{INTERNAL_ERROR, INVALID_REQUEST, Id, Packet, error_reply, reply};
use crate::mirror::VERSION_HEADER;
use crate::outline::Outline;
use crate::pipe::{Pipe, Reader, Writer};

/// Each takes a connection; more wait their turn.
const MOST_OPEN_REQUESTS: usize = 256;
const MOST_FAILED_RESUMES: u32 = 3;
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const FAREWELL_TIME: Duration = Duration::from_secs(1);
const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

pub struct Remote {
    task: JoinHandle<bool>,
    stop: oneshot::Sender<()>,
}

impl Remote {
    pub fn start(endpoint: Rc<Endpoint>, schemas: Schemas) -> (Pipe, Self) {
        let (near, Pipe { reader, writer }) = Pipe::pair(endpoint.limit);
        let (stop, stopped) = oneshot::channel();
        let state = State::default();
        let bridge = Rc::new(Bridge { endpoint, schemas, client: Mutex::new(writer), state });
        (near, Self { task: tokio::task::spawn_local(bridge.run(reader, stopped)), stop })
    }

    /// Ends the session. Gives `false` if the server never worked, or went away.
    pub async fn stop(self) -> bool {
        drop(self.stop);
        self.task.await.unwrap_or(false)
    }
}

struct Bridge {
    endpoint: Rc<Endpoint>,
    schemas: Schemas,
    client: Mutex<Writer>,
    state: State,
}

#[derive(Default)]
struct State {
    /// The session's id and revision, which every request carries.
    session: RefCell<HeaderMap>,
    /// The client's `initialize`, to repeat when the server has forgotten the session.
    greeting: RefCell<Option<(Id, Bytes)>>,
    /// Where an HTTP+SSE server takes messages, and its stream until `listen` takes that.
    old_url: RefCell<Option<Url>>,
    old_stream: RefCell<Option<Events>>,
    unanswered: RefCell<HashMap<Id, Awaited>>,
    /// Taken in the order of the client's lines, and held by those that later ones must follow.
    turn: Mutex<()>,
    session_began: Notify,
    answered: Notify,
    /// `None` until something was sent.
    worked: Cell<Option<bool>>,
}

struct Awaited {
    is_subscription: bool,
    /// From 2026-07-28 on, closing its stream is the way to cancel a request.
    cancels_by_closing: bool,
    /// Dropping this ends the request's stream.
    _open: Rc<oneshot::Sender<()>>,
}

/// One line of the client, on its way.
struct Post {
    body: Bytes,
    ids: Vec<Id>,
    mirrors: Vec<(String, String)>,
    method: Option<String>,
}

impl Bridge {
    async fn run(self: Rc<Self>, reader: Reader, stopped: oneshot::Receiver<()>) -> bool {
        tokio::select! {
            () = self.take_lines(reader) => {}
            () = self.listen() => {
                self.fail_all(&Error::Server("closed its stream".into())).await;
                return false;
            }
            _ = stopped => {}
        }
        let session = self.state.session.take();
        if session.contains_key(SESSION_HEADER) {
            let farewell = self.endpoint.send(Method::DELETE, session, Bytes::new());
            let _ = timeout(FAREWELL_TIME, farewell).await;
        }
        self.state.worked.get() != Some(false)
    }

    /// Returns when the client has finished and has every answer.
    async fn take_lines(self: &Rc<Self>, mut reader: Reader) {
        let room = Rc::new(Semaphore::new(MOST_OPEN_REQUESTS));
        let mut posts = JoinSet::new();
        let mut outline = Outline::default();
        while let Some(line) = reader.next().await {
            while posts.try_join_next().is_some() {}
            match line {
                Line::Whole(line) => {
                    let Some((post, closed)) = self.prepare(line) else { continue };
                    let (bridge, room) = (Rc::clone(self), Rc::clone(&room));
                    posts.spawn_local(async move { bridge.carry(post, closed, &room).await });
                }
                Line::Oversized { piece, last } => {
                    outline.push(&piece);
                    if last {
                        self.refuse_oversized(&std::mem::take(&mut outline).finish()).await;
                    }
                }
            }
        }
        while self.state.unanswered.borrow().values().any(|awaited| !awaited.is_subscription) {
            self.state.answered.notified().await;
        }
        // Lets the last lines queue for their turn, and then waits behind them.
        tokio::task::yield_now().await;
        let _ = timeout(self.endpoint.patience, self.state.turn.lock()).await;
        drop(self.client.lock().await);
    }

    async fn refuse_oversized(&self, outline: &str) {
        let flaw = Flaw::TooLarge(self.endpoint.limit);
        let reason = format!("agentsan refused the request: {flaw}");
        let id =
            Packet::of_outline(outline, flaw).single().and_then(|message| message.request_id());
        let id = id.as_ref().map_or("null", Id::as_json);
        self.write(error_reply(id, INVALID_REQUEST, &reason).as_bytes()).await;
    }

    fn prepare(&self, line: Bytes) -> Option<(Post, oneshot::Receiver<()>)> {
        let body = line.slice_ref(line.trim_ascii());
        let mut spare = String::new();
        let packet = Packet::read(&line, &mut spare);
        let single = packet.single();
        let mirrors = single.map(|message| mirrored(message, &self.schemas)).unwrap_or_default();
        let mut unanswered = self.state.unanswered.borrow_mut();
        let (open, closed) = oneshot::channel();
        let open = Rc::new(open);
        let mut ids = Vec::new();
        for message in &packet.messages {
            let cancelled = message.cancelled_id().and_then(|id| unanswered.remove(&id));
            if cancelled.is_some_and(|awaited| awaited.cancels_by_closing) {
                return None;
            }
            let Some(id) = message.request_id() else { continue };
            if message.is("initialize") {
                self.state.greeting.replace(Some((id.clone(), body.clone())));
            }
            let awaited = Awaited {
                is_subscription: message.is_subscription(),
                cancels_by_closing: !mirrors.is_empty(),
                _open: Rc::clone(&open),
            };
            unanswered.insert(id.clone(), awaited);
            ids.push(id);
        }
        let method = single.and_then(|message| message.method.as_deref()).map(str::to_owned);
        (!body.is_empty()).then_some((Post { body, ids, mirrors, method }, closed))
    }

    async fn carry(&self, post: Post, closed: oneshot::Receiver<()>, room: &Semaphore) {
        let is_request = !post.ids.is_empty();
        // An answer to the server's question waits for nothing: the server is waiting for it.
        let is_answer = !is_request && post.method.is_none();
        let mut turn = if is_answer { None } else { Some(self.state.turn.lock().await) };
        let exchange = async {
            let _room = if is_request && post.method.as_deref() != Some("initialize") {
                turn = None;
                room.acquire().await.ok()
            } else {
                None
            };
            self.exchange(&post).await
        };
        let outcome = tokio::select! {
            outcome = exchange => outcome,
            () = async {
                let _ = closed.await;
                // A stream that ends by itself leaves its connection fit for the next request.
                sleep(Duration::from_millis(50)).await;
                // An answer that is half written must be finished.
                drop(self.client.lock().await);
            }, if is_request => Ok(()),
        };
        if let Err(error) = outcome {
            self.state.worked.set(self.state.worked.get().or(Some(false)));
            self.fail(&post.ids, &error).await;
        } else if post.method.as_deref() == Some("notifications/initialized") {
            self.state.session_began.notify_one();
        }
    }

    async fn exchange(&self, post: &Post) -> Result<(), Error> {
        let is_greeting = post.method.as_deref() == Some("initialize");
        if is_greeting {
            self.state.session.take();
        }
        let session = self.session_id();
        let mut response = self.post(&post.body, &post.mirrors).await?;
        if is_greeting
            && may_be_old(response.status())
            && let Some((url, stream)) = self.endpoint.open_old_stream().await
        {
            self.state.old_url.replace(Some(url));
            self.state.old_stream.replace(Some(stream));
            self.state.session_began.notify_one();
            response = self.post(&post.body, &[]).await?;
        } else if response.status() == StatusCode::NOT_FOUND
            && session.is_some()
            && !post.ids.is_empty()
        {
            self.renew_session(session).await?;
            response = self.post(&post.body, &post.mirrors).await?;
        }
        if !response.status().is_success() {
            return self.pass_refusal(post, response).await;
        }
        self.state.worked.set(Some(true));
        if is_greeting {
            self.note_session(&response);
        }
        // An accepted request is answered on the standing stream.
        let answered_elsewhere = self.state.old_url.borrow().is_some();
        if post.ids.is_empty() || answered_elsewhere {
            return self.endpoint.whole(response).await.map(drop);
        }
        let mut trouble = None;
        if is_event_stream(response.headers()) {
            trouble = self.follow(response, &post.ids).await.err();
        } else {
            let body = self.endpoint.whole(response).await?;
            if matches!(body.trim_ascii_start().first(), Some(b'{' | b'[')) {
                self.deliver(&body).await;
            }
        }
        match self.awaits(&post.ids) {
            true => Err(trouble.unwrap_or(Error::Server("sent no answer to the request".into()))),
            false => Ok(()),
        }
    }

    async fn post(&self, body: &Bytes, mirrors: &[(String, String)]) -> Result<Response, Error> {
        let mut headers = self.state.session.borrow().clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        for (name, value) in mirrors {
            if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) {
                headers.insert(name, value);
            }
        }
        let url = self.state.old_url.borrow().clone();
        let url = url.as_ref().unwrap_or(&self.endpoint.url);
        self.endpoint.send_to(url, Method::POST, headers, body.clone()).await
    }

    /// Gives the client the server's own error where there is one, under the client's id.
    async fn pass_refusal(&self, post: &Post, response: Response) -> Result<(), Error> {
        let status = response.status();
        let body = self.endpoint.whole(response).await?;
        let text = String::from_utf8_lossy(&body);
        let error = json::at(&text, &["error"]).filter(|e| json::at(e, &["code"]).is_some());
        let (Some(error), [id]) = (error, &post.ids[..]) else {
            let start: String = text.trim().chars().take(200).collect();
            return Err(Error::Server(format!("answered HTTP {status}: {start:?}")));
        };
        if json::at(&text, &["id"]).map(Id::from_json).as_ref() == Some(id) {
            self.state.worked.set(Some(true));
            self.deliver(&body).await;
        } else {
            self.deliver(reply(id.as_json(), "error", error).as_bytes()).await;
        }
        Ok(())
    }

    fn session_id(&self) -> Option<HeaderValue> {
        self.state.session.borrow().get(SESSION_HEADER).cloned()
    }

    fn note_session(&self, greeted: &Response) {
        if let Some(id) = greeted.headers().get(SESSION_HEADER) {
            self.state.session.borrow_mut().insert(SESSION_HEADER, id.clone());
        }
    }

    /// A stdio client has no way to learn that its session expired, so we greet the server again.
    async fn renew_session(&self, expired: Option<HeaderValue>) -> Result<(), Error> {
        let _turn = self.state.turn.lock().await;
        let greeting = self.state.greeting.borrow().clone();
        let Some((_, greeting)) = greeting.filter(|_| self.session_id() == expired) else {
            return Ok(());
        };
        let old = self.state.session.take();
        let greeted = self.post(&greeting, &[]).await;
        self.state.session.replace(old);
        let greeted = greeted?;
        self.note_session(&greeted);
        let _ = timeout(self.endpoint.patience, self.endpoint.whole(greeted)).await;
        self.post(&Bytes::from_static(INITIALIZED.as_bytes()), &[]).await?;
        self.state.session_began.notify_one();
        Ok(())
    }

    /// Reads the stream of a request, and resumes it for as long as the answer is outstanding.
    async fn follow(&self, response: Response, ids: &[Id]) -> Result<(), Error> {
        let mut place = Place::default();
        let mut outcome = self.read(self.endpoint.events(response), &mut place).await;
        while self.awaits(ids)
            && place.last_event.is_some()
            && place.failures < MOST_FAILED_RESUMES
            && matches!(outcome, Ok(()) | Err(Error::Connection(_)))
        {
            sleep(place.pause()).await;
            outcome = self.get(&mut place).await;
        }
        outcome
    }

    /// Relays what the server sends outside any request. Returns only when an HTTP+SSE server,
    /// whose stream is its session, has gone.
    async fn listen(&self) {
        self.state.session_began.notified().await;
        loop {
            let mut place = Place::default();
            if let Some(stream) = self.state.old_stream.take() {
                if let Err(error) = self.read(stream, &mut place).await {
                    self.fail_all(&error).await;
                }
                return;
            }
            let session = self.session_id();
            // A server need not offer this stream, and says so by refusing it.
            while !matches!(self.get(&mut place).await, Err(Error::Server(_) | Error::SignIn(_))) {
                sleep(place.pause()).await;
                if self.session_id() != session {
                    break;
                }
            }
            self.state.session_began.notified().await;
        }
    }

    async fn get(&self, place: &mut Place) -> Result<(), Error> {
        let mut headers = self.state.session.borrow().clone();
        headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        if let Some(id) = &place.last_event {
            headers.insert("last-event-id", id.clone());
        }
        place.failures += 1;
        let response = self.endpoint.send(Method::GET, headers, Bytes::new()).await?;
        let status = response.status();
        if status.is_server_error() {
            return Err(Error::Connection(format!("HTTP {status}")));
        }
        if !status.is_success() || !is_event_stream(response.headers()) {
            return Err(Error::Server(format!("would not resume its stream (HTTP {status})")));
        }
        place.failures = 0;
        self.read(self.endpoint.events(response), place).await
    }

    async fn read(&self, mut events: Events, place: &mut Place) -> Result<(), Error> {
        while let Some(event) = events.next().await?.filter(|event| !event.is_cut_off) {
            if let Some(id) = &event.id {
                place.last_event = id.parse().ok().filter(|_| !id.is_empty());
            }
            place.retry = event.retry.or(place.retry);
            if let Some(json) = event.message() {
                self.deliver(json).await;
            }
        }
        Ok(())
    }

    fn awaits(&self, ids: &[Id]) -> bool {
        ids.iter().any(|id| self.state.unanswered.borrow().contains_key(id))
    }

    async fn deliver(&self, json: &[u8]) {
        let mut spare = String::new();
        let packet = Packet::read(json, &mut spare);
        let greeting = self.state.greeting.borrow().as_ref().map(|(id, _)| id.clone());
        if let Some(message) = packet.single()
            && message.answered_id().is_some_and(|id| Some(id) == greeting)
            && let Some(revision) = message.result.and_then(|r| json::at(r, &["protocolVersion"]))
            && let Some(revision) = json::string(revision).and_then(|text| text.parse().ok())
        {
            self.state.session.borrow_mut().insert(VERSION_HEADER, revision);
        }
        let mut client = self.client.lock().await;
        // Settled first: once the client has the answer, it may use the id again.
        for id in packet.messages.iter().filter_map(|message| message.answered_id()) {
            self.state.unanswered.borrow_mut().remove(&id);
            self.state.answered.notify_one();
        }
        let _ = client.write(&as_line(json)).await;
    }

    async fn write(&self, json: &[u8]) {
        let _ = self.client.lock().await.write(&as_line(json)).await;
    }

    async fn fail(&self, ids: &[Id], error: &Error) {
        tracing::warn!("{error}");
        let reason = format!("agentsan: {error}");
        for id in ids.iter().filter(|id| self.awaits(std::slice::from_ref(id))) {
            self.deliver(error_reply(id.as_json(), INTERNAL_ERROR, &reason).as_bytes()).await;
        }
    }

    async fn fail_all(&self, error: &Error) {
        let ids: Vec<_> = self.state.unanswered.borrow().keys().cloned().collect();
        self.fail(&ids, error).await;
    }
}

/// How far a stream got, and how to take it up again.
#[derive(Default)]
struct Place {
    last_event: Option<HeaderValue>,
    retry: Option<Duration>,
    failures: u32,
}

impl Place {
    fn pause(&self) -> Duration {
        let retry = self.retry.unwrap_or(DEFAULT_RETRY).max(Duration::from_millis(10));
        retry.saturating_mul(1 << self.failures.min(16)).min(LONGEST_RETRY)
    }
}
