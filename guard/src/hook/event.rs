//! What a client tells a hook, and what it is answered, whichever client it is.

use agentsan_sanitizers::own_tools::Deed;
use serde_json::Value;

pub struct Event {
    pub session: String,
    /// Where a relative path starts. Empty if the client does not say.
    pub folder: String,
    /// The same for where the agent was started.
    pub project: String,
    pub moment: Moment,
    /// The client can put a question to its user now.
    pub can_ask: bool,
}

pub enum Moment {
    Prompt(String),
    Before(ToolUse),
    /// With the tool's reply.
    After(ToolUse, Value),
    Other,
}

pub struct ToolUse {
    pub tool: String,
    pub arguments: Value,
    pub owner: Owner,
}

pub enum Owner {
    Agent(Vec<Deed>),
    Server(String),
    /// A server whose name, if it is given at all, starts the tool's.
    SomeServer,
    /// A server that is started through agentsan's proxy.
    Proxy,
}

/// There is no "allow", which would skip the client's own question.
#[derive(Debug, PartialEq)]
pub enum Answer {
    Nothing,
    Ask(String),
    Refuse(String),
}
