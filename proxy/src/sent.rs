//! What a client sent, read as far as the checks need, and how to refuse it.

use agentsan_evidence::{Call, Finding};
use agentsan_guard::method::{TELLING_KEYS, is_checked};
use agentsan_guard::reporter::explanation;
use agentsan_wire::json::{self, Flaw};
use agentsan_wire::message::{
    INVALID_PARAMS, INVALID_REQUEST, Id, Message, PARSE_ERROR, Packet, error_reply, folds_to, reply,
};
use agentsan_wire::mirror;
use serde_json::{Value, json};
use std::rc::Rc;

use crate::audit::Tracked;
use crate::form::{self, Answer, is_question_id};

/// One line or body.
pub struct Sent {
    pub items: Vec<Item>,
    pub is_batch: bool,
    pub flaw: Option<Flaw>,
}

pub struct Item {
    /// Set for a request.
    pub id: Option<Id>,
    pub kind: Kind,
}

pub enum Kind {
    Checked(Rc<Tracked>),
    Greeting {
        shows_forms: bool,
        client: String,
    },
    Cancellation(Id),
    /// The answer to a question of the server, with the roots that it gives, if any.
    Answer(Option<Vec<String>>),
    /// The answer to the question of ours that has this id.
    Decision(String, Answer),
    Other,
}

impl Sent {
    pub fn read(bytes: &[u8], depth: usize) -> Self {
        Self::of(&Packet::read(bytes, &mut String::new()), depth)
    }

    pub fn of(packet: &Packet, depth: usize) -> Self {
        let mut flaw = packet.flaw.clone();
        let mut item = |message: &Message| {
            let content = message.params.or(message.result).unwrap_or("null");
            let (content, own_flaw) =
                json::parse_bounded(content, 1 + usize::from(packet.is_batch), depth);
            flaw = flaw.take().or(own_flaw);
            let kind = match message.method.as_deref() {
                None => match message.id.and_then(json::string).filter(|id| is_question_id(id)) {
                    Some(id) => Kind::Decision(id.into(), Answer::of(&content)),
                    None => Kind::Answer(roots_in(&content)),
                },
                Some(method) if is_checked(method, &content) => {
                    flaw = flaw.take().or_else(|| unclear_parameter(&content));
                    let call = Call { method: method.to_owned(), params: content };
                    Kind::Checked(Rc::new(Tracked::new(call, message.request_id())))
                }
                Some("initialize") => Kind::Greeting {
                    shows_forms: form::is_supported(&content["capabilities"]),
                    client: content["clientInfo"]["name"].as_str().unwrap_or_default().into(),
                },
                _ => message.cancelled_id().map_or(Kind::Other, Kind::Cancellation),
            };
            Item { id: message.request_id(), kind }
        };
        let items = packet.messages.iter().map(&mut item).collect();
        Self { items, is_batch: packet.is_batch, flaw }
    }

    pub fn calls(&self) -> impl Iterator<Item = &Rc<Tracked>> {
        self.items.iter().filter_map(Item::call)
    }

    pub fn is_only_answers(&self) -> bool {
        self.items.iter().all(|item| matches!(item.kind, Kind::Answer(_)))
    }

    /// The answer in the server's stead, given the violations of each item. A batch stands or
    /// falls as one. `None` when nothing asked for an answer.
    pub fn refusal(&self, violations: &[Vec<Finding>]) -> Option<String> {
        let replies = self.items.iter().zip(violations);
        let replies: Vec<_> = replies.filter_map(|(item, found)| item.refusal(found)).collect();
        match (&replies[..], violations) {
            ([], [violations]) if self.items.is_empty() => {
                Some(error_reply("null", PARSE_ERROR, &explanation(violations)))
            }
            ([], _) => None,
            _ if self.is_batch => Some(format!("[{}]", replies.join(","))),
            _ => replies.into_iter().next(),
        }
    }
}

impl Item {
    pub fn call(&self) -> Option<&Rc<Tracked>> {
        match &self.kind {
            Kind::Checked(call) => Some(call),
            _ => None,
        }
    }

    fn refusal(&self, violations: &[Finding]) -> Option<String> {
        let id = self.id.as_ref()?.as_json();
        let text = explanation(violations);
        Some(match self.call() {
            // A model reads a tool's error, and may never see one of the protocol. But a client
            // that asked for a task takes no other result.
            Some(call) if call.method == "tools/call" && call.params["task"].is_null() => {
                let mut result =
                    json!({"content": [{"type": "text", "text": text}], "isError": true});
                // Earlier revisions allow unknown fields, and unreadable parameters hide which
                // revision this is.
                if mirror::revision(&call.params).is_some() || call.params["name"].is_null() {
                    result["resultType"] = "complete".into();
                }
                reply(id, "result", &result.to_string())
            }
            Some(_) => error_reply(id, INVALID_PARAMS, &text),
            None => error_reply(id, INVALID_REQUEST, &text),
        })
    }
}

/// The URIs in a result of `roots/list`.
pub fn roots_in(result: &Value) -> Option<Vec<String>> {
    let roots = result["roots"].as_array()?.iter();
    Some(roots.filter_map(|root| root["uri"].as_str().map(str::to_owned)).collect())
}

/// A server may find something to act on where we see nothing to check.
fn unclear_parameter(params: &Value) -> Option<Flaw> {
    let is_miscased =
        |key: &&String| TELLING_KEYS.iter().any(|name| key != name && folds_to(key, name));
    let is_odd = |value: &Value| !value.is_null() && !value.is_object();
    if is_odd(params) || is_odd(&params["arguments"]) && params["arguments"] != json!([]) {
        return Some(Flaw::NotJson("its parameters or arguments are not an object".into()));
    }
    params.as_object()?.keys().find(is_miscased).cloned().map(Flaw::AmbiguousKey)
}
