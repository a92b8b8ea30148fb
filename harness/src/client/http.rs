//! What one client sends over Streamable HTTP or HTTP+SSE.

use agentsan_wire::mirror;
use serde_json::Value;
use ureq_proto::http::{HeaderMap, Method, Request};
use url::Url;

use super::exchange::{Answer, Failure};
use crate::launch::Endpoint;

/// One of the clients that speak to a server over HTTP.
pub struct Caller {
    pub endpoint: Endpoint,
    pub session: Option<String>,
    pub revision: Option<String>,
    /// Where HTTP+SSE wants its messages.
    pub post_to: Option<Url>,
    /// The head of the last answer.
    pub answer: Answer,
}

impl Caller {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, session: None, revision: None, post_to: None, answer: Answer::default() }
    }

    pub fn post(&self, message: &Value, input_schema: &Value) -> Result<Request<String>, Failure> {
        let method = message["method"].as_str().unwrap_or_default();
        let mirrored = mirror::headers(method, &message["params"], input_schema).into_iter();
        let mirrored =
            mirrored.filter(|it| self.revision.is_none() || it.0 != mirror::VERSION_HEADER);
        let url = self.post_to.as_ref().unwrap_or(&self.endpoint.url);
        self.request(Method::POST, url, mirrored.collect(), message.to_string())
    }

    /// `GET` opens the stream of HTTP+SSE, and `DELETE` ends a session.
    pub fn bare(&self, method: Method) -> Result<Request<String>, Failure> {
        self.request(method, &self.endpoint.url, Vec::new(), String::new())
    }

    fn request(
        &self,
        method: Method,
        url: &Url,
        mut own: Vec<(String, String)>,
        body: String,
    ) -> Result<Request<String>, Failure> {
        own.push(("accept".into(), "application/json, text/event-stream".into()));
        own.extend(self.revision.clone().map(|it| (mirror::VERSION_HEADER.into(), it)));
        own.extend(self.session.clone().map(|it| ("mcp-session-id".into(), it)));
        request(method, url, &own, &self.endpoint.headers, body)
    }
}

/// `given` replace the others. A body is JSON unless they say otherwise.
pub fn request(
    method: Method,
    url: &Url,
    own: &[(String, String)],
    given: &HeaderMap,
    body: String,
) -> Result<Request<String>, Failure> {
    let mut request = Request::builder().method(&method).uri(url.as_str());
    if !body.is_empty() {
        request = request.header("content-type", "application/json");
    }
    let mut request =
        own.iter().fold(request, |so_far, it| so_far.header(&it.0, &it.1)).body(body)?;
    request.headers_mut().extend(given.clone());
    // A page that has taken over the name is of the same origin, and a browser then names none.
    if method == Method::GET && given.contains_key("host") {
        request.headers_mut().remove("origin");
    }
    Ok(request)
}
