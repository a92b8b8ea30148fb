//! The question that a person is shown about a held call, and their answer.

use std::sync::LazyLock;

use agentsan_evidence::Finding;
use agentsan_evidence::text::clipped;
use agentsan_sanitizers::message::{CONFINEMENT, TOOL_POLICY};
use agentsan_wire::http::unguessable;
use serde_json::{Value, json};

use crate::shown;

/// Random, so that a server can't ask in our name and have the answer count.
static ID_PREFIX: LazyLock<String> = LazyLock::new(|| format!("agentsan-ask-{}-", unguessable()));

pub fn new_question_id() -> String {
    format!("{}{}", *ID_PREFIX, unguessable())
}

pub fn is_question_id(id: &str) -> bool {
    id.starts_with(&*ID_PREFIX)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Deny,
    Once,
    Always,
}

impl Answer {
    /// Anything but a plain yes is a no.
    pub fn of(result: &Value) -> Self {
        match result["content"]["decision"].as_str().filter(|_| result["action"] == "accept") {
            Some("once") => Self::Once,
            Some("always") => Self::Always,
            _ => Self::Deny,
        }
    }
}

/// Whether a client with these capabilities shows forms. An empty `elicitation` says so too.
pub fn is_supported(capabilities: &Value) -> bool {
    let modes = capabilities["elicitation"].as_object();
    modes.is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"))
}

/// The parameters of `elicitation/create`.
pub fn about(server: &str, tool: &str, arguments: Value, violations: &[Finding]) -> Value {
    let [server, tool] = [server, tool].map(|name| shown::name(&clipped(name, 80)));
    let reasons: Vec<String> = violations.iter().map(reason).collect();
    let mut arguments = shown::argument_lines(arguments);
    // A reason that quotes an argument whole has shown it.
    arguments.retain(|line| !reasons.iter().any(|reason| reason.starts_with(&format!("{line} "))));
    let mut message = format!("agentsan is holding a call to {tool} on the server {server}.\n\n");
    message.push_str(&reasons.join("\n"));
    if !arguments.is_empty() {
        message.push_str(&format!("\n\nThe call has:\n{}", arguments.join("\n")));
    }
    let decision = json!({
        "type": "string",
        "title": "Let it through?",
        "description": "deny refuses the call. once lets this call through. \
            always also allows just this on this server from now on.",
        "enum": ["deny", "once", "always"],
        "default": "deny",
    });
    let schema =
        json!({"type": "object", "properties": {"decision": decision}, "required": ["decision"]});
    json!({"message": message, "requestedSchema": schema})
}

fn reason(Finding { rule, argument, message, resource, .. }: &Finding) -> String {
    let reason = format!("{} ({rule})", shown::message(message));
    match argument.trim_start_matches('/') {
        // The resource of a tool list is the call, which follows. A denial's message has its own.
        "" if resource.shown.is_empty()
            || [TOOL_POLICY.name, CONFINEMENT.name].contains(&&**rule) =>
        {
            reason
        }
        "" => format!("{reason}: {}", shown::name(&resource.shown)),
        place => format!("{}: {reason}", shown::name(&clipped(place, 80))),
    }
}
