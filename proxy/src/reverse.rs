//! HTTP on both sides: each exchange goes through with its own status, headers and bytes.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use agentsan_evidence::words::Words;
use agentsan_wire::http::header::{self, HeaderValue};
use agentsan_wire::http::{
    Body, BodySender, Endpoint, Error, Events, HeaderMap, Method, Request, Response,
    SESSION_HEADER, StatusCode, is_event_stream, json_response,
};
use agentsan_wire::message::{INTERNAL_ERROR, Packet, error_reply};
use agentsan_wire::mirror::PARAM_PREFIX;
use agentsan_wire::sse;
use bytes::Bytes;
use serde_json::Value;

use crate::conversation::{Conversation, Verdict};
use crate::guard::Guard;
use crate::judge::Decision;
use crate::listing::is_ours;
use crate::question::{Ending, Question};
use crate::sent::{Kind, Sent};

/// Forgetting a client costs its roots, its ledger and one more listing.
const MOST_CLIENTS: usize = 1024;
/// These describe one connection, or a body that we frame anew.
const OWN_HEADERS: Words = Words(
    "connection content-length expect host keep-alive proxy-authorization proxy-connection te \
     trailer transfer-encoding upgrade",
);

pub struct Reverse {
    guard: Rc<Guard>,
    endpoint: Rc<Endpoint>,
    /// By session, or else by credentials, since a list of tools may depend on those.
    clients: RefCell<HashMap<Option<HeaderValue>, Conversation>>,
}

/// A request on its way to the server.
struct Exchange {
    conversation: Rc<Conversation>,
    sent: Rc<Sent>,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
}

impl Reverse {
    pub fn new(guard: Rc<Guard>, endpoint: Rc<Endpoint>) -> Self {
        Self { guard, endpoint, clients: RefCell::default() }
    }

    /// Gives `None` if the server turns out to speak HTTP+SSE, which needs a bridge.
    pub async fn answer(self: &Rc<Self>, request: &Request) -> Option<Response> {
        let conversation = Rc::new(self.conversation(request.headers()));
        let sent = Rc::new(Sent::read(request.body(), self.guard.limits.json_depth));
        if conversation.takes_answer(&sent) {
            return Some(with_status(StatusCode::ACCEPTED, Response::new(Body::empty())));
        }
        let headers = end_to_end(request.headers());
        let judged = judge(Rc::clone(&conversation), Rc::clone(&sent), &self.endpoint, &headers);
        let (method, body) = (request.method().clone(), request.body().clone());
        let mut exchange = Exchange { conversation, sent, method, headers, body };
        if !self.guard.consent.checks_first() {
            tokio::task::spawn_local(judged);
            return self.forward(exchange).await;
        }
        match judged.await {
            Decision::Pass => {}
            Decision::Resume(carried) => exchange.body = carried.restore(&exchange.body).into(),
            Decision::Stop(refusal) => {
                let has_id = exchange.sent.items.iter().any(|item| item.id.is_some());
                let status = if has_id { StatusCode::OK } else { StatusCode::BAD_REQUEST };
                return Some(json_response(status, refusal.unwrap_or_default()));
            }
            Decision::Ask(question) => {
                let (client, body) = Body::channel();
                tokio::task::spawn_local(Rc::clone(self).hold(*question, exchange, client));
                let mut response = Response::new(body);
                let kind = HeaderValue::from_static("text/event-stream");
                response.headers_mut().insert(header::CONTENT_TYPE, kind);
                return Some(response);
            }
        }
        self.forward(exchange).await
    }

    /// The question, and then the call's answer, go out on the call's own stream.
    async fn hold(self: Rc<Self>, mut question: Question, exchange: Exchange, client: BodySender) {
        let tell = async |message: &[u8]| drop(client.send(Ok(sse::encode(message))).await);
        tell(question.request().as_bytes()).await;
        let ending = tokio::select! {
            ending = question.ending() => ending,
            () = client.closed() => return,
        };
        if !matches!(ending, Ending::Answered(_)) {
            tell(question.withdrawal().as_bytes()).await;
        }
        if let Some(violations) = question.settle() {
            let refusal =
                exchange.sent.refusal(&[violations]).filter(|_| ending != Ending::Cancelled);
            if let Some(refusal) = refusal {
                tell(refusal.as_bytes()).await;
            }
            return;
        }
        let sent = Rc::clone(&exchange.sent);
        let Some(response) = self.forward(exchange).await else { return };
        let status = response.status();
        match response.into_body() {
            Body::Whole(answer)
                if Packet::read(&answer, &mut String::new()).flaw.is_none()
                    && !answer.is_empty() =>
            {
                tell(&answer).await
            }
            Body::Whole(_) => {
                tell(failure(&sent, format!("the server answered {status}")).as_bytes()).await
            }
            Body::Streamed(mut events) => {
                while let Some(event) = events.recv().await
                    && client.send(event).await.is_ok()
                {}
            }
        }
    }

    async fn forward(&self, exchange: Exchange) -> Option<Response> {
        exchange.conversation.note(&exchange.sent);
        let sent = Rc::clone(&exchange.sent);
        self.exchange(exchange).await.unwrap_or_else(|error| {
            self.guard.reporter.say_once(&error);
            Some(json_response(StatusCode::BAD_GATEWAY, failure(&sent, error)))
        })
    }

    fn conversation(&self, headers: &HeaderMap) -> Conversation {
        let client = headers.get(SESSION_HEADER).or(headers.get(header::AUTHORIZATION));
        // A copy, since a value from hyper keeps its connection's whole buffer alive.
        let client = client.and_then(|value| HeaderValue::from_bytes(value.as_bytes()).ok());
        let mut clients = self.clients.borrow_mut();
        if clients.len() >= MOST_CLIENTS && !clients.contains_key(&client) {
            clients.clear();
        }
        let new = || Conversation::of_listener(&self.guard, !headers.contains_key(SESSION_HEADER));
        clients.entry(client).or_insert_with(new).on_new_exchange()
    }

    async fn exchange(&self, exchange: Exchange) -> Result<Option<Response>, Error> {
        let Exchange { conversation, sent, method, headers, body } = exchange;
        let answer = self.endpoint.send(method, headers, body).await?;
        if sent.items.iter().any(|item| matches!(item.kind, Kind::Greeting { .. })) {
            if self.endpoint.turns_out_old(answer.status()).await {
                return Ok(None);
            }
            // From here on the client is known by its session.
            if answer.headers().contains_key(SESSION_HEADER) {
                let shows_forms = conversation.questions.are_supported.get();
                self.conversation(answer.headers()).questions.are_supported.set(shows_forms);
            }
        }
        let (status, headers) = (answer.status(), end_to_end(answer.headers()));
        let body = if is_event_stream(&headers) {
            let (sender, body) = Body::channel();
            tokio::task::spawn_local(stream(self.endpoint.events(answer), conversation, sender));
            body
        } else {
            let body = self.endpoint.whole(answer).await?;
            Body::Whole(match receive(&conversation, &body).await {
                Verdict::Pass => body,
                Verdict::Stop(replacement) => replacement.unwrap_or_default().into(),
            })
        };
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(Some(response))
    }
}

async fn receive(conversation: &Conversation, message: &[u8]) -> Verdict {
    let (mut spare, mut replies) = (String::new(), Vec::new());
    let verdict = conversation.receive(&Packet::read(message, &mut spare), &mut replies).await;
    conversation.note_origins(replies);
    verdict
}

fn with_status(status: StatusCode, mut response: Response) -> Response {
    *response.status_mut() = status;
    response
}

fn failure(sent: &Sent, cause: impl std::fmt::Display) -> String {
    let id = sent.items.first().and_then(|item| item.id.as_ref());
    error_reply(id.map_or("null", |id| id.as_json()), INTERNAL_ERROR, &format!("agentsan: {cause}"))
}

fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    for name in OWN_HEADERS.iter() {
        headers.remove(name);
    }
    headers
}

fn judge(
    conversation: Rc<Conversation>,
    sent: Rc<Sent>,
    endpoint: &Rc<Endpoint>,
    headers: &HeaderMap,
) -> impl Future<Output = Decision> + use<> {
    let (endpoint, headers) = (Rc::clone(endpoint), headers.clone());
    async move {
        let ask = async |list: &Value| ask(&endpoint, &headers, list).await.ok().flatten();
        conversation.fetch_definitions(&sent, ask).await;
        conversation.judge(&sent)
    }
}

/// Sends `list` in the session and with the credentials of the call that has `call_headers`.
async fn ask(
    endpoint: &Endpoint,
    call_headers: &HeaderMap,
    list: &Value,
) -> Result<Option<Bytes>, Error> {
    let is_general = |name: &str| name != "mcp-name" && !name.starts_with(PARAM_PREFIX);
    let general = call_headers.iter().filter(|(name, _)| is_general(name.as_str()));
    let mut headers: HeaderMap =
        general.map(|(name, value)| (name.clone(), value.clone())).collect();
    if let Some(method) = headers.get_mut("mcp-method") {
        *method = HeaderValue::from_static("tools/list");
    }
    let answer = endpoint.send(Method::POST, headers, list.to_string().into()).await?;
    if !is_event_stream(answer.headers()) {
        return endpoint.whole(answer).await.map(Some);
    }
    let mut events = endpoint.events(answer);
    while let Some(event) = events.next().await? {
        let is_answer =
            |json: &&Bytes| Packet::read(json, &mut String::new()).single().is_some_and(is_ours);
        if let Some(answer) = event.message().filter(is_answer) {
            return Ok(Some(answer.clone()));
        }
    }
    Ok(None)
}

/// Returning closes the server's stream, which is how a client's hanging up reaches it.
async fn stream(mut events: Events, conversation: Rc<Conversation>, client: BodySender) {
    loop {
        let event = tokio::select! {
            event = events.next() => event,
            () = client.closed() => return,
        };
        let event = match event {
            Ok(Some(event)) => event,
            Ok(None) => return,
            Err(error) => {
                conversation.guard.reporter.say_once(&error);
                let _ = client.send(Err(io::Error::other(error))).await;
                return;
            }
        };
        let verdict = match event.message() {
            Some(json) => receive(&conversation, json).await,
            None => Verdict::Pass,
        };
        let bytes = match verdict {
            Verdict::Pass => event.raw,
            Verdict::Stop(Some(replacement)) => event.with_message(replacement.as_bytes()),
            Verdict::Stop(None) => continue,
        };
        let _ = client.send(Ok(bytes)).await;
    }
}
