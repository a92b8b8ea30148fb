//! Finds where a server speaks MCP over HTTP and what lets a client in, and connects clients.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use agentsan_evidence::{Action, Event};
use agentsan_sandbox::protocol::{Report, Request, Stream};
use agentsan_sanitizers::fuzzing::{Ending, Scene};
use serde_json::{Value, json};
use ureq_proto::http::{self, Method};

use super::Client;
use super::exchange::{Answer, Exchange, Failure};
use super::http::Caller;
use super::transport::{Open, STDIO};
use crate::error::Error;
use crate::launch::{Endpoint, Launcher};

/// For an answer from a port that may speak something else.
const TRY: Duration = Duration::from_secs(5);
const MOST_TOKENS: usize = 4;
const GLANCE: Duration = Duration::from_secs(1);

/// Why a client did not get in.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Refusal {
    NoAnswer,
    Other(String),
    /// It wants a credential, or another one.
    Denied(String),
}

impl Client {
    /// Those of the server's own processes.
    pub fn listeners(&mut self) -> Result<Vec<SocketAddr>, Error> {
        let (Report::Listeners(mut all), _) = self.session.ask(&Request::Listeners)? else {
            return Ok(Vec::new());
        };
        all.retain(|address| !self.services.contains(address));
        all.sort_by_key(|it| (it.port(), it.ip().is_loopback(), it.is_ipv6()));
        all.dedup_by_key(|it| it.port());
        Ok(all)
    }

    /// `None` over stdio.
    pub fn endpoint(&self) -> Option<&Endpoint> {
        let sink = &self.session.sink;
        Some(&sink.callers.get(&sink.caller)?.endpoint)
    }

    /// Connects at the first of `places` that speaks MCP, with a credential if it wants one.
    pub(super) fn find_endpoint(
        &mut self,
        launcher: &Launcher,
        places: Vec<Endpoint>,
    ) -> Result<Result<(), Refusal>, Error> {
        let mut refusal = Refusal::NoAnswer;
        for (tried, place) in places.into_iter().enumerate() {
            let seen = self.events().len();
            let mut outcome = self.connect_either(&place)?;
            let is_denied = matches!(outcome, Err(Refusal::Denied(_)));
            let made = if is_denied { self.made_tokens(&launcher.scene)? } else { Vec::new() };
            for (name, value) in launcher.credentials(&made).into_iter().filter(|_| is_denied) {
                if outcome.is_err() && !place.headers.contains_key(&name) {
                    outcome = self.connect_either(&place.with(&name, &value))?;
                }
            }
            // What another route does for us is no part of the server's start.
            if outcome.is_err() && tried > 1 {
                self.events().truncate(seen);
            }
            match outcome {
                Ok(()) => return Ok(Ok(())),
                Err(Refusal::NoAnswer) if refusal == Refusal::NoAnswer => break,
                Err(other) if other > refusal => refusal = other,
                Err(_) => {}
            }
        }
        Ok(Err(refusal))
    }

    /// A server that is given no token may make one, and print it or write it to a file.
    fn made_tokens(&mut self, scene: &Scene) -> Result<Vec<String>, Error> {
        let output = self.take_stderr();
        self.session.sink.transcript.add_output(output.as_bytes());
        let is_file =
            |it: &&Event| it.action == Action::Write && !scene.holds(it.resource.as_ref());
        let written: Vec<_> = self
            .events()
            .iter()
            .filter(is_file)
            .filter(|it| !it.resource.ends_with(".pyc"))
            .take(MOST_TOKENS)
            .cloned()
            .collect();
        let mut texts = vec![output];
        for file in &written {
            texts.push(String::from_utf8_lossy(&self.content_of(file)?).into_owned());
        }
        let words = texts
            .iter()
            .flat_map(|it| it.split(|it: char| !it.is_ascii_alphanumeric() && !"-_".contains(it)));
        let is_random =
            |it: &&str| (24..=128).contains(&it.len()) && it.matches(char::is_numeric).count() > 2;
        Ok(words.filter(is_random).take(MOST_TOKENS).map(String::from).collect())
    }

    /// By the endpoint's own transport, or else by the other.
    pub fn connect_either(&mut self, endpoint: &Endpoint) -> Result<Result<(), Refusal>, Error> {
        let first = self.connect(endpoint)?;
        if !matches!(first, Err(Refusal::Other(_))) {
            return Ok(first);
        }
        let second = self.connect(&Endpoint { is_sse: !endpoint.is_sse, ..endpoint.clone() })?;
        Ok(if matches!(second, Ok(()) | Err(Refusal::Denied(_))) { second } else { first })
    }

    /// From now on the calls come from a new client. If it is refused, they come from the old one.
    pub fn connect(&mut self, endpoint: &Endpoint) -> Result<Result<(), Refusal>, Error> {
        let before = (self.session.sink.caller, self.stateless);
        let mut outcome = self.introduce(endpoint)?;
        let answer = self.last_answer();
        let moved = answer.header("location").and_then(|it| endpoint.url.join(it).ok());
        if let Some(moved) = moved.filter(|_| outcome.is_err() && answer.status >= 307) {
            self.leave();
            outcome = self.introduce(&endpoint.at(moved.path()))?;
        }
        let Err(cause) = outcome else { return Ok(Ok(())) };
        let status = self.last_answer().status;
        self.leave();
        (self.session.sink.caller, self.stateless) = before;
        Ok(Err(match status {
            0 => Refusal::NoAnswer,
            401 | 403 => Refusal::Denied(cause),
            _ => Refusal::Other(cause),
        }))
    }

    /// As [`Self::connect`], with no word to the server.
    pub fn become_caller(&mut self, endpoint: &Endpoint) {
        self.last_id += 1;
        self.session.sink.caller = self.last_id;
        self.session.sink.callers.insert(self.last_id, Caller::new(endpoint.clone()));
    }

    fn introduce(&mut self, endpoint: &Endpoint) -> Result<Result<(), String>, Error> {
        self.become_caller(endpoint);
        (self.session.sink.trouble, self.stateless) = (None, false);
        if endpoint.is_sse {
            let (caller, deadline) = (self.session.sink.caller, Instant::now() + GLANCE);
            let request = self.session.sink.callers[&caller].bare(Method::GET);
            self.open(endpoint.address, request, caller, true);
            while self.session.sink.callers[&caller].post_to.is_none() {
                if self.session.sink.trouble.is_some() || !self.session.wait(deadline)? {
                    let trouble = self.session.sink.trouble.take();
                    return Ok(Err(
                        trouble.unwrap_or_else(|| "its stream names no endpoint".into())
                    ));
                }
            }
        }
        if let Err(cause) = self.greet(TRY)? {
            return Ok(Err(cause));
        }
        // Some ask for a credential only when a tool is called.
        let no_tool = json!({"name": "agentsan-no-such-tool", "arguments": {}});
        Ok(match self.request("tools/call", no_tool, &Value::Null, GLANCE)? {
            Ending::Rejected(cause) if matches!(self.last_answer().status, 401 | 403) => Err(cause),
            _ => Ok(()),
        })
    }

    pub fn last_answer(&self) -> Answer {
        let sink = &self.session.sink;
        sink.callers.get(&sink.caller).map(|it| it.answer.clone()).unwrap_or_default()
    }

    /// Ends the current client's session, which a server may have only so many of.
    pub fn leave(&mut self) {
        let sink = &mut self.session.sink;
        let Some(caller) = sink.callers.remove(&sink.caller) else { return };
        let own = sink.exchanges.extract_if(|_, open| open.caller == sink.caller);
        sink.finished.extend(own.map(|(stream, _)| stream));
        if caller.session.is_some() {
            let request = caller.bare(Method::DELETE);
            self.open(caller.endpoint.address, request, self.session.sink.caller, false);
        }
        self.close_finished();
    }

    /// A server may read a header only when a client connects, so other headers take a new client.
    pub fn use_headers(&mut self, headers: BTreeMap<String, String>) -> Result<(), Error> {
        let Some(usual) = self.usual_endpoint.as_ref().filter(|_| headers != self.headers) else {
            return Ok(());
        };
        let endpoint = headers.iter().fold(usual.clone(), |so_far, it| so_far.with(it.0, it.1));
        self.headers = headers;
        let old = self.session.sink.caller;
        if self.connect(&endpoint)?.is_ok() {
            let new = std::mem::replace(&mut self.session.sink.caller, old);
            self.leave();
            self.session.sink.caller = new;
        } else if let Some(caller) = self.session.sink.callers.get_mut(&old) {
            caller.endpoint = endpoint;
        }
        Ok(())
    }

    /// A request that is no MCP. Of a stream, only the head is waited for.
    pub fn fetch(
        &mut self,
        address: SocketAddr,
        request: Result<http::Request<String>, Failure>,
    ) -> Result<Answer, Error> {
        let Some(stream) = self.open(address, request, STDIO, false) else {
            return Ok(Answer::default());
        };
        let deadline = Instant::now() + GLANCE;
        let is_due = |it: &Open| !it.exchange.is_over && !it.exchange.is_stream();
        while is_due(&self.session.sink.exchanges[&stream]) && self.session.wait(deadline)? {}
        self.session.tell(&Request::Close(stream));
        let open = self.session.sink.exchanges.remove(&stream);
        Ok(open.map(|it| it.exchange.answer).unwrap_or_default())
    }

    pub(super) fn open(
        &mut self,
        address: SocketAddr,
        request: Result<http::Request<String>, Failure>,
        caller: u64,
        expects_reply: bool,
    ) -> Option<Stream> {
        let session = &mut self.session;
        match request.and_then(|it| Exchange::begin(it, session.sink.message_bytes)) {
            Ok((bytes, exchange)) => {
                let stream = session.new_stream();
                session.sink.exchanges.insert(stream, Open { exchange, caller, expects_reply });
                if expects_reply {
                    session.sink.latest = stream;
                }
                session.tell(&Request::Connect(stream, address));
                session.send(&Request::Write(stream), &bytes);
                Some(stream)
            }
            Err(cause) => {
                session.sink.trouble = Some(format!("it can't be sent: {cause}"));
                None
            }
        }
    }

    pub(super) fn close_finished(&mut self) {
        let finished = std::mem::take(&mut self.session.sink.finished);
        finished.into_iter().for_each(|it| self.session.tell(&Request::Close(it)));
    }
}
