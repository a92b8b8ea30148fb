//! The headers of MCP over HTTP, and their values.

use std::rc::Rc;

use hyper::{HeaderMap, header};
use url::Url;

pub const SESSION_HEADER: &str = "mcp-session-id";

pub(super) const JSON: &str = "application/json";
pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// Gives a tool's input schema, or `Null`. The schema says which arguments headers must mirror.
pub type Schemas = Rc<dyn Fn(&str) -> serde_json::Value>;

/// The headers that mirror `request`, which are none before revision 2026-07-28.
pub(super) fn mirrored(
    request: &crate::message::Message,
    schemas: &Schemas,
) -> Vec<(String, String)> {
    let (Some(method), Some(params)) = (&request.method, request.params) else { return Vec::new() };
    if request.param(&["_meta", crate::mirror::VERSION_KEY]).is_none() {
        return Vec::new();
    }
    // No header mirrors anything this deep, and a deeper message has been reported already.
    let (params, _) = crate::json::parse_bounded(params, 1, 512);
    let tool = params["name"].as_str().filter(|_| method == "tools/call");
    crate::mirror::headers(method, &params, &tool.map(|tool| schemas(tool)).unwrap_or_default())
}

/// A header's value, if it is text.
pub fn header_text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// Whether `url` names this machine without any help from DNS.
pub fn is_local_url(url: &Url) -> bool {
    url.host_str().is_some_and(agentsan_evidence::hosts::is_local)
}

/// 128 random bits, as text.
pub fn unguessable() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    format!("{:032x}", u128::from_ne_bytes(bytes))
}
