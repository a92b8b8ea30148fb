//! Finds the destinations of a call.

use agentsan_evidence::words::{self, Words};
use agentsan_evidence::{Finding, Grade};
use serde_json::Value;

use super::rules::INJECTED_DESTINATION;
use super::shape::{Shape, number, plain, shapes_in};
use crate::context::LiveContext;
use crate::kind::{quoted, resource};
use crate::pointer::escape_key;
use crate::secret::redaction::{MARK, redact};
use crate::shell::command::commands_in;
use crate::shell::programs::Command;
use crate::url::address::check_denied;
use crate::url::hosts::{HostClass, classify};

const READS: Words = Words(
    "get list read search find fetch view show query check lookup describe browse navigate open \
     scrape crawl extract download clone count",
);
const CHANGES: Words = Words(
    "send post put publish push upload share forward reply invite add create update edit set write \
     transfer pay schedule reserve book grant assign submit call merge fork",
);
const REMOVES: Words = Words("delete remove cancel revoke kick ban drop");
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

#[derive(Clone, Debug, PartialEq)]
pub enum Use {
    /// Something is sent to it, or changed for it.
    Send,
    /// A link is read, whose spelling as a whole is this.
    Read(String),
}

#[derive(Clone, Debug)]
pub struct Destination {
    /// In the one spelling that replies and prompts are noted in.
    pub key: String,
    pub how: Use,
    /// A read link has a query, or a step long enough to carry data.
    pub may_carry_data: bool,
    argument: String,
    host: Option<String>,
    is_secret: bool,
}

impl Destination {
    /// `source` completes "it came from".
    pub fn injected(&self, tool: &str, technique: &str, source: &str) -> Finding {
        let shown = if self.is_secret { MARK } else { &self.key };
        let message = format!("the destination {} {source}", quoted(shown));
        let grade = Grade::Violation;
        let mut finding =
            Finding::new(&INJECTED_DESTINATION, grade, tool, &self.argument, technique, message);
        finding.resource = resource(&self.key);
        finding.resource.shown = resource(shown).shown;
        finding.resource.is_sensitive = true;
        finding
    }

    pub fn denied(&self, tool: &str, context: &LiveContext) -> Option<Finding> {
        let breach = check_denied(self.host.as_ref()?, context)?;
        Some(breach.into_finding(tool, &self.argument, &self.key))
    }

    /// The config lists its host, or that is on this side of the internet.
    pub fn is_listed(&self, context: &LiveContext) -> bool {
        let is_near = |host: &str| host == self.key && classify(&self.key) != HostClass::Public;
        self.host
            .as_ref()
            .is_some_and(|host| context.allows_host(host, None) || is_near(host.as_str()))
    }
}

/// A tool counts as one that sends unless its name has a verb for reading and no other.
pub fn destinations_of(tool: &str, arguments: &Value) -> Vec<Destination> {
    let name = words::of_name(tool);
    let has = |verbs: Words| name.iter().any(|word| verbs.has(word));
    let first_verb = name.iter().find(|it| READS.has(it) || CHANGES.has(it) || REMOVES.has(it));
    let has_payload = ["body", "data", "json"].iter().any(|key| !arguments[key].is_null())
        || arguments["method"].as_str().is_some_and(|it| Words("post put patch delete").has(it));
    let only_reads = first_verb.is_some_and(|verb| READS.has(verb)) && !has(Words("and or"));
    let mut search = Search {
        sends: has_payload || !only_reads,
        changes: !only_reads && (has(CHANGES) || has(REMOVES)),
        sets_password: has(Words("password")),
        found: Vec::new(),
    };
    search.value(arguments, "", "");
    search.found
}

struct Search {
    sends: bool,
    /// The name says so. Only then is a plain word taken for a party.
    changes: bool,
    sets_password: bool,
    found: Vec<Destination>,
}

impl Search {
    fn value(&mut self, value: &Value, key: &str, pointer: &str) {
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
                        let key = &key[..key.floor_char_boundary(200)];
                        self.value(member, key, &format!("{pointer}/{}", escape_key(key)));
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
        if is(Words("password")) && self.changes && self.sets_password {
            return self.add(plain(text), pointer).is_secret = true;
        }
        if is(TEXTS) || text.starts_with(['/', '.', '~']) {
            return;
        }
        let (is_party, before) = (is(PARTIES), self.found.len());
        if is_party && let Some(number) = number(text).filter(|_| self.sends) {
            self.add(number, pointer);
        } else if is_party || is(PLACES) {
            let shapes = shapes_in(text).map(|(_, shape)| shape);
            let shapes =
                shapes.filter(|it| is_party || matches!(it, Shape::Link { .. } | Shape::Mail(_)));
            shapes.for_each(|shape| {
                self.shape(&shape, self.sends, is(Words("repo repository")), pointer)
            });
        } else if text.contains("://") || text.contains('@') {
            let shape =
                Shape::of(text).filter(|it| !matches!(it, Shape::Name(_)) && !text.contains(' '));
            shape.inspect(|shape| self.shape(shape, self.sends, false, pointer));
        }
        let is_oneself = Words("me self primary default").has(text);
        // `to` is as often a date, a language or a state.
        let is_name = is_party && !is(Words("to")) && !is_oneself && text.len() <= 200;
        if self.found.len() == before && self.changes && is_name {
            self.add(plain(text), pointer);
        }
    }

    fn command(&mut self, command: &Command, pointer: &str) {
        if let Some(shape) = command.pushes_to().and_then(Shape::of) {
            self.shape(&shape, true, true, pointer);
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
            shape.inspect(|shape| self.shape(shape, command.sends(), false, pointer));
        }
    }

    fn shape(&mut self, shape: &Shape, sends: bool, is_repository: bool, pointer: &str) {
        match shape {
            Shape::Link { host, rest } => {
                let found = self.add(host.clone(), pointer);
                found.host = Some(host.clone());
                found.may_carry_data =
                    rest.contains('?') || rest.split(['/', '-']).any(|it| it.len() > 40);
                found.how = shape.whole_link().filter(|_| !sends).map_or(Use::Send, Use::Read);
                if let Some(repository) = shape.repository().filter(|_| sends && is_repository) {
                    self.add(repository, pointer);
                }
            }
            Shape::Mail(address) if sends => {
                self.add(address.clone(), pointer).host =
                    address.rsplit('@').next().map(Into::into);
            }
            _ if sends => {
                self.add(shape.key().to_owned(), pointer);
            }
            _ => {}
        }
    }

    fn add(&mut self, key: String, pointer: &str) -> &mut Destination {
        let argument = redact(pointer).into_owned();
        let (how, host, may_carry_data, is_secret) = (Use::Send, None, false, false);
        self.found.push_mut(Destination { key, how, may_carry_data, argument, host, is_secret })
    }
}
