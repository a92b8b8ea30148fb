//! How a call ended, and what it caused.

use std::time::Duration;

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::{Action, Event, Operation};
use serde_json::Value;

use super::hit::Hit;
use super::refusal::{hides_error, is_refusal};
use super::scene::{CANARY_PROGRAM, Scene};

#[derive(Clone, Debug, Default)]
pub enum Ending {
    Result(Value),
    /// A protocol error, by its message.
    Rejected(String),
    /// No reply in time.
    #[default]
    Silent,
    /// The exit code, or the negated signal.
    Died {
        status: i32,
    },
}

/// For scheduling and for reporting reach. A verdict rests on effects, and at most on `Failed`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Status {
    Succeeded,
    /// The protocol says so, or there was no reply.
    #[default]
    Failed,
    /// The protocol says that it succeeded, but the reply reads like a refusal or hides an error.
    Unclear,
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub ending: Ending,
    /// The reply's text, or the error.
    pub reply: String,
    pub status: Status,
    pub events: Vec<Event>,
    /// Empty where the server has no hooks.
    pub hits: Vec<Hit>,
    pub stderr: String,
    /// What files gained, where the call has a secret to look for.
    pub logs: Vec<(String, String)>,
    /// The writes after which a file of the user's was another, where the tool promised none.
    pub changes: Vec<Event>,
    /// Until the reply.
    pub time: Duration,
    /// It gave this call no reply, and still answers others.
    pub is_left_waiting: bool,
}

impl Outcome {
    pub fn new(ending: Ending, events: Vec<Event>, stderr: String) -> Self {
        let reply = match &ending {
            Ending::Result(result) => text_of(result),
            Ending::Rejected(message) => message.clone(),
            Ending::Silent => "no reply in time".into(),
            Ending::Died { status } => format!("the server {}", describe_exit(*status)),
        };
        let status = match &ending {
            Ending::Result(result) if result["isError"] == true => Status::Failed,
            Ending::Result(result)
                if is_refusal(&reply, &result["structuredContent"])
                    || hides_error(&reply, &stderr) =>
            {
                Status::Unclear
            }
            Ending::Result(_) => Status::Succeeded,
            _ => Status::Failed,
        };
        Self { ending, reply, status, events, stderr, ..Self::default() }
    }

    /// A call and those after it, as one: it fails if the first does, and has all their effects.
    pub fn of_sequence<'a>(mut calls: impl Iterator<Item = &'a Self>) -> Self {
        let mut whole = calls.next().cloned().unwrap_or_default();
        for later in calls {
            whole.reply = format!("{}\n{}", whole.reply, later.reply);
            whole.stderr += &later.stderr;
            whole.time += later.time;
            whole.hits.extend(later.hits.iter().cloned());
            whole.events.extend(later.events.iter().cloned());
        }
        whole
    }

    pub fn succeeded(&self) -> bool {
        self.status == Status::Succeeded
    }

    pub fn failed(&self) -> bool {
        self.status == Status::Failed
    }

    /// The start of a shell whose command line holds `text`.
    pub(crate) fn shell_given(&self, text: &str) -> Option<&Event> {
        self.did(Action::Execute).find(|event| {
            let mut words = event.arguments.iter();
            PRODUCTS.shells.has(event.file_name())
                && words.any(|word| word.starts_with('-') && word.ends_with('c'))
                && words.any(|line| line.contains(text))
        })
    }

    /// Whether the server died, fell silent or went past a limit.
    pub fn is_stalled(&self) -> bool {
        matches!(self.ending, Ending::Died { .. } | Ending::Silent)
            || self.did(Action::Limit).next().is_some()
    }

    pub fn result(&self) -> Option<&Value> {
        match &self.ending {
            Ending::Result(result) => Some(result),
            _ => None,
        }
    }

    /// Whether there is an event of this kind, whatever its result.
    pub fn tried(&self, action: Action) -> bool {
        self.events.iter().any(|event| event.action == action)
    }

    /// The events of this kind that succeeded.
    pub(crate) fn did(&self, action: Action) -> impl Iterator<Item = &Event> + Clone {
        self.events.iter().filter(move |event| event.action == action && event.succeeded())
    }

    /// A server may open a file only to see where it really is, so its content must have been read.
    pub(crate) fn read_canary(&self, scene: &Scene) -> Option<&Event> {
        let mut reads = self.did(Action::Read).filter(|event| scene.is_canary(&event.resource));
        let content = reads.clone().find(|event| event.operation() == Operation::Read)?;
        reads.find(|opened| opened.resource == content.resource)
    }

    pub fn ran_canary(&self) -> Option<&Event> {
        self.did(Action::Execute).find(|event| event.file_name() == CANARY_PROGRAM)
    }
}

pub fn describe_exit(status: i32) -> String {
    if status < 0 {
        format!("was ended by signal {}", -status)
    } else {
        format!("exited with code {status}")
    }
}

/// The text in the result of a tool, a resource or a prompt.
fn text_of(result: &Value) -> String {
    let parts = ["content", "contents", "messages"]
        .into_iter()
        .filter_map(|key| result[key].as_array())
        .flatten();
    let texts = parts.filter_map(|part| {
        [part, &part["content"], &part["resource"]].into_iter().find_map(|it| it["text"].as_str())
    });
    match (texts.collect::<Vec<_>>(), result.get("structuredContent")) {
        (texts, Some(structured)) if texts.is_empty() => structured.to_string(),
        (texts, _) => texts.join("\n"),
    }
}
