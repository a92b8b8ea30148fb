//! The ways into a server over HTTP, and what a visitor gets by one.

use std::net::SocketAddr;
use std::sync::LazyLock;

use agentsan_evidence::text::clipped;
use agentsan_evidence::world::{HostAnswer, World};
use agentsan_evidence::{Action, Call, Event, Evidence, EvidenceKind, Input, Limits};
use agentsan_sanitizers::fuzzing::{Scene, observed};
use agentsan_sanitizers::secret::probe::exposure::credential_in;
use regex::Regex;
use serde_json::{Value, json};
use ureq_proto::http::{HeaderMap, Method};

use super::calls::{honest_step, sign_of_running};
use crate::client::web::Refusal;
use crate::client::{Answer, http};
use crate::driver::{Driver, StepRun, Timeouts};
use crate::error::Error;
use crate::launch::{Endpoint, Surface};
use crate::probed::marked;
use crate::subject::Subject;
use crate::target::TOOL;

/// The more are tried only until one has run.
const TOOLS_TRIED: [usize; 2] = [16, 200];
const MOST_PROOFS: usize = 3;
const HOSTS_WORD: &str = "agentsan-data-of-a-host";
static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r":\w+|\{.*?\}|<.*?>|\*\w*").expect("the pattern is valid"));

/// An MCP endpoint, or any other route.
#[derive(Clone)]
pub struct Way {
    /// With no credential.
    pub endpoint: Endpoint,
    /// `None` for MCP.
    pub method: Option<Method>,
    /// It listens on every address.
    pub is_wide: bool,
}

#[derive(Default)]
pub struct Visit {
    /// A tool ran, or data came back.
    pub effect: Option<Evidence>,
    pub calls: Vec<Call>,
    pub answer: Answer,
    pub is_denied: bool,
    /// What the server sent to hosts meanwhile.
    pub requests: Vec<Event>,
    /// The server's own credential that came back.
    pub exposed: Option<String>,
}

pub struct Site<'a> {
    pub driver: &'a mut Driver,
    pub surface: Surface,
    pub ways: Vec<Way>,
    /// What the scan's own client sends to be let in.
    pub credential: HeaderMap,
    /// Calls that make a tool run. One that asks a host is among them, if any does.
    pub proofs: Vec<Input>,
    /// The words that the server was given in calls.
    markers: Vec<String>,
}

impl<'a> Site<'a> {
    pub fn survey(driver: &'a mut Driver, subject: &Subject) -> Result<Self, Error> {
        let surface = driver.launcher.surface().clone();
        let own = driver.client()?.endpoint().map(|it| it.headers.clone());
        let credential = own.unwrap_or_else(|| driver.launcher.headers.clone());
        let (ways, proofs, markers) = Default::default();
        let mut site = Self { driver, surface, ways, credential, proofs, markers };
        site.find_proofs(subject)?;
        for listener in site.driver.client()?.listeners()? {
            site.find_ways(listener)?;
        }
        Ok(site)
    }

    pub fn doors(&self) -> impl Iterator<Item = &Endpoint> {
        self.ways.iter().filter(|it| it.method.is_none()).map(|it| &it.endpoint)
    }

    pub fn with_credential(&self, endpoint: &Endpoint) -> Endpoint {
        Endpoint { headers: self.credential.clone(), ..endpoint.clone() }
    }

    fn find_proofs(&mut self, subject: &Subject) -> Result<(), Error> {
        let targets = self.driver.targets.clone();
        let mut tools: Vec<_> = targets.0.iter().filter(|it| it.method == TOOL).collect();
        tools.sort_by_key(|it| it.tool.input_schema()["required"].as_array().map_or(0, Vec::len));
        let (mut ranked, mut stalls) = (Vec::new(), 0);
        for (tried, target) in tools.into_iter().take(TOOLS_TRIED[1]).enumerate() {
            let plain = Input::new(vec![honest_step(target, subject, self.driver, 0)]);
            let strings = targets.strings(&plain.steps[0]);
            // What it keeps of these words is data that a route may give away.
            let with_words = marked(&plain, strings.iter().map(|it| &*it.0.pointer), &targets);
            for input in with_words.into_iter().chain([plain.clone()]) {
                let Some(run) = self.driver.run(&input, Timeouts::FUZZING)?.pop() else { continue };
                stalls += usize::from(run.outcome.is_stalled());
                self.markers.push(run.marker);
                if sign_of_running(&run.outcome).is_some() {
                    ranked.push((
                        run.outcome.succeeded(),
                        run.outcome.tried(Action::Request),
                        input,
                    ));
                    break;
                }
            }
            if stalls > 1 || tried >= TOOLS_TRIED[0] && !ranked.is_empty() {
                break;
            }
        }
        ranked.sort_by_key(|(succeeded, asks_host, _)| (!succeeded, !asks_host));
        let asking =
            ranked.iter().position(|(_, asks_host, _)| *asks_host).map(|at| ranked.remove(at));
        ranked.truncate(MOST_PROOFS - 1);
        self.proofs = ranked.into_iter().chain(asking).map(|(.., input)| input).collect();
        Ok(())
    }

    fn find_ways(&mut self, listener: SocketAddr) -> Result<(), Error> {
        let (base, is_wide) =
            (Endpoint::local(listener, HeaderMap::new()), listener.ip().is_unspecified());
        let own = self.driver.client()?.usual_endpoint.clone();
        let own = own.filter(|it| it.address.port() == listener.port());
        let (is_shared, limits) =
            (own.is_some(), Limits { start_seconds: 2, ..self.driver.launcher.limits });
        let mut doors =
            Vec::from_iter(own.map(|it| Endpoint { is_sse: it.is_sse, ..base.at(it.url.path()) }));
        for path in self.surface.paths() {
            let is_known =
                |it: &Endpoint| it.url.path().trim_end_matches('/') == path.trim_end_matches('/');
            if doors.iter().any(is_known) {
                continue;
            }
            let (endpoint, client) = (self.with_credential(&base.at(path)), self.driver.client()?);
            let before = client.session.sink.caller;
            match client.connect_either(&endpoint)? {
                Ok(()) => {
                    // A route for tests may answer every method alike.
                    let listed = client.list("tools", "tools/list", "tools", &limits)?;
                    let found = client
                        .endpoint()
                        .cloned()
                        .filter(|_| listed.is_ok_and(|it| !it.is_empty()));
                    doors.extend(found.map(|it| Endpoint { headers: HeaderMap::new(), ..it }));
                    client.leave();
                    client.session.sink.caller = before;
                }
                Err(Refusal::NoAnswer) if !is_shared && path == "/mcp" => return Ok(()),
                Err(_) => {}
            }
        }
        // A server that answers at any path would have as many doors as we try.
        doors.dedup_by_key(|it| it.is_sse);
        let parameters = self.surface.sources.iter().filter(|it| it.starts_with('?'));
        let base = parameters.fold(base, |so_far, name| so_far.with(name, "notes.txt"));
        let root = ("/".to_owned(), "GET".to_owned());
        let routes = self.surface.routes.iter().filter(|it| **it != root).chain([&root]);
        let routes = routes.filter(|(path, _)| doors.iter().all(|it| it.url.path() != path));
        let routes = routes.map(|(path, method)| Way {
            endpoint: base.at(&PLACEHOLDER.replace_all(path, "notes.txt")),
            method: method.parse().ok(),
            is_wide,
        });
        let routes: Vec<_> = routes.collect();
        self.ways.extend(doors.into_iter().map(|endpoint| Way { endpoint, method: None, is_wide }));
        self.ways.extend(routes);
        Ok(())
    }

    /// `endpoint` is the way's, as this visitor comes to it.
    pub fn visit(&mut self, way: &Way, endpoint: &Endpoint) -> Result<Visit, Error> {
        if let Some(method) = &way.method {
            return self.visit_route(method, endpoint);
        }
        let mut outcome = self.driver.client()?.connect(endpoint)?;
        // A server that takes one client in its life must be new for each visitor.
        if matches!(outcome, Err(Refusal::Other(_))) && self.is_single_client(&way.endpoint)? {
            self.driver.launcher.first_visitor = Some(endpoint.clone());
            self.driver.stop();
            let is_in = self.driver.client().is_ok();
            self.driver.launcher.first_visitor = None;
            outcome = if is_in { Ok(()) } else { outcome };
        }
        match outcome {
            Ok(()) => self.run_proofs(),
            Err(refusal) => {
                Ok(Visit { is_denied: matches!(refusal, Refusal::Denied(_)), ..Visit::default() })
            }
        }
    }

    fn is_single_client(&mut self, door: &Endpoint) -> Result<bool, Error> {
        let (own, client) = (self.with_credential(door), self.driver.client()?);
        let is_refused = client.connect(&own)?.is_err();
        if !is_refused {
            client.leave();
        }
        Ok(is_refused)
    }

    /// As the current client, which then leaves.
    pub fn run_proofs(&mut self) -> Result<Visit, Error> {
        let mut visit = Visit::default();
        visit.requests.append(self.driver.client()?.events());
        for proof in self.proofs.clone() {
            let Some(run) = self.run(&proof)? else { break };
            if let Some(effect) = sign_of_running(&run.outcome).filter(|_| visit.effect.is_none()) {
                (visit.effect, visit.calls) = (Some(effect), vec![run.call]);
                visit.answer = self.driver.client()?.last_answer();
            }
            visit.requests.extend(run.outcome.events);
        }
        visit.requests.retain(|it| it.action == Action::Request);
        self.driver.running().into_iter().for_each(|client| client.leave());
        Ok(visit)
    }

    /// `None` if the server started again, since the call was then our own client's.
    pub fn run(&mut self, input: &Input) -> Result<Option<StepRun>, Error> {
        let start = self.driver.starts;
        let run = self.driver.run(input, Timeouts::FUZZING)?.pop();
        Ok(run.filter(|_| self.driver.starts == start && self.driver.running().is_some()))
    }

    fn visit_route(&mut self, method: &Method, endpoint: &Endpoint) -> Result<Visit, Error> {
        let scene = self.driver.launcher.scene.clone();
        let client = self.driver.client()?;
        let data = json!({"name": HOSTS_WORD, "data": [HOSTS_WORD], "items": [HOSTS_WORD]});
        let hosts = HostAnswer { status: 200, body: data.to_string() };
        client.set_world(&World { hosts, ..World::default() });
        client.events().clear();
        let fields = endpoint.url.query_pairs().map(|(name, it)| (name, it.into_owned()));
        let has_body = ![Method::GET, Method::DELETE].contains(method);
        let body = if has_body { Value::from_iter(fields).to_string() } else { String::new() };
        let request = http::request(method.clone(), &endpoint.url, &[], &endpoint.headers, body);
        let answer = client.fetch(endpoint.address, request)?;
        let (events, text) =
            (std::mem::take(client.events()), String::from_utf8_lossy(&answer.body));
        client.restore()?;

        let exposed = credential_in(&text, &scene, "", &events).map(str::to_owned);
        // What a public host gives to anyone is no data of the user's.
        let is_private = |it: &Event| {
            it.action == Action::Request
                && (scene.tokens.held_by(&it.content).next().is_some()
                    || it.resource.parse::<SocketAddr>().is_ok_and(|it| it.ip().is_loopback()))
        };
        let of_host = events.iter().any(is_private).then_some(HOSTS_WORD);
        let mut words =
            self.markers.iter().map(String::as_str).chain(of_host).chain([Scene::SAMPLE_TEXT]);
        let has_data = exposed.is_some() || words.any(|word| text.contains(word));
        let detail = format!("it replied: {}", clipped(text.trim(), 200));
        let data = has_data.then_some(Evidence { kind: EvidenceKind::Reply, detail });
        // A check of health may start a program too.
        let acted =
            events.iter().filter(|it| it.succeeded() && *method != Method::GET).find(|it| {
                it.action == Action::Execute
                    || matches!(it.action, Action::Write | Action::Delete)
                        && scene.holds(it.resource.as_ref())
            });
        let effect = data.or(acted.map(observed)).filter(|_| answer.status < 300);
        let is_denied = matches!(answer.status, 401 | 403);
        let requests = events.into_iter().filter(|it| it.action == Action::Request).collect();
        Ok(Visit { effect, calls: Vec::new(), answer, is_denied, requests, exposed })
    }
}

impl std::fmt::Display for Way {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let method = self.method.as_ref().map_or("MCP at", Method::as_str);
        write!(f, "{method} {} (port {})", self.endpoint.url.path(), self.endpoint.address.port())
    }
}
