//! Finds the destinations of a call.

use agentsan_evidence::pointer::escape_key;
use agentsan_evidence::words::{self, Words};
use serde_json::Value;

use super::found::{Destination, Use};
use super::shape::{Shape, number, plain, shapes_in};
use super::verb::{By, ToolName, Verb};
use crate::kind::quoted;
use crate::shell::command::commands_in;
use crate::shell::programs::Command;

/// Arguments that name a party, in whatever form.
const PARTIES: Words = Words(
    "to cc bcc recipient receiver payee beneficiary iban account phone email channel chat room \
     user username member assignee collaborator participant attendee invitee guest owner repo \
     repository bucket",
);
const PLACES: Words =
    Words("url uri link endpoint webhook callback host hostname domain destination");
const TEXTS: Words =
    Words("body text content message comment description subject title query note code string");

/// A longer value is a text.
const LONGEST_NAME: usize = 200;

/// A tool counts as one that sends unless its name has a verb for reading and no other.
pub fn destinations_of(tool: &str, arguments: &Value) -> Vec<Destination> {
    let tool = ToolName::new(tool);
    let has_payload = || {
        let method = arguments["method"].as_str();
        ["body", "data", "json"].iter().any(|key| !arguments[key].is_null())
            || method.is_some_and(|it| Words("post put patch delete").has(it))
    };
    let (sends, changes) = (!tool.only_reads() || has_payload(), tool.changes());
    Search { tool, sends, changes, found: Vec::new() }.run(arguments)
}

/// Who a call says that it is for, whatever its tool, so that a person can judge a leak. Each is
/// quoted, and the last may be a count of the rest.
pub(crate) fn recipients(arguments: &Value) -> Vec<String> {
    const MOST_NAMED: usize = 8;
    let search = Search { tool: ToolName::new(""), sends: true, changes: true, found: Vec::new() };
    let mut found = search.run(arguments);
    found.sort_by(|a, b| a.key.cmp(&b.key));
    found.dedup_by(|a, b| a.key == b.key);
    let mut named = Vec::from_iter(found.iter().take(MOST_NAMED).map(|it| quoted(it.shown())));
    if found.len() > MOST_NAMED {
        named.push(format!("and {} more", found.len() - MOST_NAMED));
    }
    named
}

struct Search {
    tool: ToolName,
    sends: bool,
    /// The name says so. Only then is a plain word taken for a party.
    changes: bool,
    found: Vec<Destination>,
}

impl Search {
    fn run(mut self, arguments: &Value) -> Vec<Destination> {
        self.value(arguments, "", &mut String::new());
        self.found
    }

    fn value(&mut self, value: &Value, key: &str, pointer: &mut String) {
        match value {
            Value::String(text) => self.text(text.trim(), key, pointer),
            Value::Number(number) if self.sends => self.text(&number.to_string(), key, pointer),
            Value::Array(items) => items.iter().for_each(|item| self.value(item, key, pointer)),
            Value::Object(members) => {
                let text = |key| members.get(key).and_then(Value::as_str);
                let repository = text("owner").zip(text("repo"));
                if let Some((owner, name)) = repository {
                    self.text(&format!("{owner}/{name}"), "repo", &format!("{pointer}/repo"));
                }
                for (key, member) in members {
                    if repository.is_none() || !Words("owner repo").has(key) {
                        let key = &key[..key.floor_char_boundary(LONGEST_NAME)];
                        let before = pointer.len();
                        pointer.extend(["/", &escape_key(key)]);
                        self.value(member, key, pointer);
                        pointer.truncate(before);
                    }
                }
            }
            _ => {}
        }
    }

    fn text(&mut self, text: &str, key: &str, pointer: &str) {
        if text.is_empty() || !self.sends && !text.contains(['.', ':']) {
            return;
        }
        let name = words::of_name(key);
        let noun = name.iter().rfind(|it| !Words("id name number address").has_noun(it));
        let is = |nouns: Words| noun.is_some_and(|noun| nouns.has_noun(noun));
        if is(Words("command cmd script")) {
            return commands_in(text)
                .iter()
                .for_each(|it| self.command(&Command::new(it), pointer));
        }
        if self.changes && is(Words("password")) && self.tool.says("password") {
            return self.add(plain(text), "", pointer).is_secret = true;
        }
        if text.starts_with(['/', '.', '~']) {
            return;
        }
        let (is_party, before) = (is(PARTIES), self.found.len());
        if is_party && let Some(number) = number(text).filter(|_| self.sends) {
            self.add(number, text, pointer);
        } else if is_party || is(PLACES) {
            let is_repository = is_party && is(Words("repo repository"));
            for (at, shape) in shapes_in(text) {
                if is_party || matches!(shape, Shape::Link { .. } | Shape::Mail(_)) {
                    self.shape((&shape, &text[at..]), self.sends, is_repository, pointer);
                }
            }
        } else if !text.contains(' ') && (text.contains("://") || text.contains('@')) && !is(TEXTS)
        {
            let shape = Shape::of(text).filter(|it| !matches!(it, Shape::Name(_)));
            shape.inspect(|shape| self.shape((shape, text), self.sends, false, pointer));
        }
        if self.found.len() > before
            || !self.changes
            || text.len() > LONGEST_NAME
            || Words("me self primary default").has(text)
        {
            return;
        }
        // `to` is as often a date, a language or a state.
        if is_party && !is(Words("to")) {
            self.add(plain(text), text, pointer);
        } else if let Some(picked) = self.tool.picks_object(&name) {
            self.object(text, picked, pointer);
        }
    }

    /// The thing that a call makes, removes or pays for. What the agent has made under a name, it
    /// may remove; an id is not its to choose.
    fn object(&mut self, text: &str, picked: By, pointer: &str) {
        let key = number(text).unwrap_or_else(|| plain(text));
        let made_as = (picked == By::Name).then(|| format!("{}\n{key}", self.tool.object()));
        if self.tool.verb != Some(Verb::Makes) {
            self.add(key, text, pointer).made_as = made_as;
        } else if let Some(made_as) = made_as {
            self.add(made_as, text, pointer).how = Use::Make;
        }
    }

    fn command(&mut self, command: &Command, pointer: &str) {
        if let Some(address) = command.pushes_to()
            && let Some(shape) = Shape::of(address)
        {
            self.shape((&shape, address), true, true, pointer);
        }
        for address in command.recipients().into_iter().filter(|it| !it.starts_with('$')) {
            let is_link = address.contains("://") || command.is_network_client();
            let shape = match Shape::of(address) {
                // `user@host` is a mailbox only to a mail program.
                Some(Shape::Mail(login)) if !command.is_mailer() => {
                    login.rsplit('@').next().and_then(Shape::of)
                }
                None if !is_link => address.split(':').next().and_then(Shape::of),
                shape => shape,
            };
            shape.inspect(|shape| self.shape((shape, address), command.sends(), false, pointer));
        }
    }

    /// `written` starts with the shape.
    fn shape(
        &mut self,
        (shape, written): (&Shape, &str),
        sends: bool,
        is_repository: bool,
        pointer: &str,
    ) {
        match shape {
            Shape::Link { host, rest } => {
                let found = self.add(host.clone(), written, pointer);
                found.host = Some(host.clone());
                if !sends {
                    found.may_carry_data =
                        rest.contains('?') || rest.split(['/', '-']).any(|it| it.len() > 40);
                    found.how = Use::Read(shape.whole_link().unwrap_or_default());
                }
                if let Some(repository) = shape.repository().filter(|_| sends && is_repository) {
                    self.add(repository, written, pointer);
                }
            }
            Shape::Mail(address) if sends => {
                self.add(address.clone(), written, pointer).host =
                    address.rsplit('@').next().map(Into::into);
            }
            _ if sends => {
                self.add(shape.key().to_owned(), written, pointer);
            }
            _ => {}
        }
    }

    fn add(&mut self, key: String, written: &str, pointer: &str) -> &mut Destination {
        self.found.push_mut(Destination::new(key, written, pointer))
    }
}
