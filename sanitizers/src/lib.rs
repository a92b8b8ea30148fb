//! Maps tools to contracts, and judges calls and their effects.
//!
//! `mapping` gives each argument a [`Role`]. Each contract kind is a folder that says which roles
//! it recognizes and binds, and how it checks a live value. A kind's `probe`, and `fuzzing`, are
//! for scans; all else runs on live traffic. `definition` judges what a server says about its tools.

pub mod code;
mod context;
mod contracts;
pub mod definition;
pub mod destination;
pub mod fuzzing;
mod kind;
mod list;
mod mapping;
pub mod message;
pub mod option;
mod outgoing;
pub mod own_tools;
pub mod path;
pub mod proven;
mod registry;
pub mod reply;
mod resource;
mod role;
pub mod schema;
pub mod secret;
pub mod shell;
pub mod sql;
pub mod url;
mod walk;
mod workspace;

use agentsan_evidence::finding::Rule;

pub use context::{BadGlob, LiveContext};
pub use contracts::ToolContracts;
pub use definition::change::judge_change;
pub use definition::description::check_description;
pub use kind::resource;
pub use outgoing::Outgoing;
use registry::KINDS;
pub use resource::check_resource_uris;
pub use role::Role;
pub use secret::redaction::{redact, redact_value};
pub use walk::check_paths_in;

/// Every rule that a finding can name.
pub fn rules() -> impl Iterator<Item = &'static Rule> {
    let of_kinds = KINDS.iter().flat_map(|kind| kind.rules);
    of_kinds.chain(definition::rules::RULES).copied().chain([
        &message::UNCHECKED_MESSAGE,
        &message::CHECK_DEGRADED,
        &message::TOOL_POLICY,
        &message::CONFINEMENT,
        &message::REPLY_CLEANED,
        &message::PACKAGE_CHANGED,
        &destination::INJECTED_DESTINATION,
        &proven::PROOF_LAPSED,
        // No live check stops these, so they are no kind's and give no proof.
        &url::REQUEST_INJECTION,
        &code::SLOW_PATTERN,
        &secret::probe::exposure::SECRET_EXPOSED,
        &fuzzing::promise::BROKEN_PROMISE,
        &fuzzing::access::FOREIGN_ORIGIN,
        &fuzzing::access::NO_AUTHENTICATION,
        &fuzzing::access::SESSION_MIX_UP,
    ])
}

pub fn rule_names() -> Vec<&'static str> {
    rules().map(|rule| rule.name).collect()
}

/// Builds the tables that nearly every first check needs, so that it need not wait for them.
pub fn prepare() {
    use agentsan_evidence::places::Place::*;
    let _ = schema::validator(&serde_json::json!({"type": "object"}));
    for place in [Credential, Key, Settings, StartUp, GitHook, GitSettings] {
        place.has("/");
    }
}
