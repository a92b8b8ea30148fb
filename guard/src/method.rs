//! Which requests hand a server something to act on, and what that is.

use agentsan_evidence::Call;
use serde_json::Value;

pub const LISTEN: &str = "subscriptions/listen";
pub const COMPLETE: &str = "completion/complete";
/// Only these may be answered with a question, from revision 2026-07-28 on.
pub const ASKABLE: [&str; 3] = ["tools/call", "prompts/get", "resources/read"];
/// The parameters that hold names, addresses and values.
pub const TELLING_KEYS: [&str; 7] =
    ["name", "arguments", "uri", "notifications", "ref", "argument", "context"];

/// A method that we don't know, such as an extension's, is checked if it has what a call has.
pub fn is_checked(method: &str, params: &Value) -> bool {
    let is_known =
        ASKABLE.contains(&method) || [LISTEN, COMPLETE, "resources/subscribe"].contains(&method);
    // The answers to these are screened as text for the model, which a call's are not.
    let is_listing =
        method.ends_with("/list") || ["initialize", "server/discover"].contains(&method);
    is_known || !is_listing && ["uri", "arguments"].iter().any(|key| params.get(key).is_some())
}

/// What a person would call the request's arguments.
pub fn arguments(call: &Call) -> Value {
    if ["tools/call", "prompts/get"].contains(&&*call.method) {
        return call.params["arguments"].clone();
    }
    let members = TELLING_KEYS.iter().filter_map(|key| Some((*key, call.params.get(key)?.clone())));
    members.collect()
}
