//! Sorts what a reply mentions into its fields, which the service vouches for, and its prose,
//! which anyone may have written.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use agentsan_evidence::words::{self, Words};
use serde_json::Value;

use super::shape::{Shape, number, plain, shapes_in};
use super::verb::{ToolName, Verb};
use crate::secret::redaction::redact;

/// Fields that hold what someone wrote, however short it is.
const WRITTEN: Words = Words(
    "body text content message comment description summary snippet subject title note review bio",
);
const LONGEST_FIELD: usize = 2048;
/// The cells of one large table must not push all else out of the ledger.
const MOST_PLAIN_FIELDS: usize = 4096;
const MOST_DEPTH: usize = 64;
/// Bytes of prose that are quoted before an address, and from its start on.
const QUOTED: (usize, usize) = (110, 90);
/// A page of links has many more, and a quote costs ten times what an address does.
const MOST_QUOTES: usize = 256;

#[derive(Default)]
pub struct Mentions {
    pub fields: HashSet<String>,
    /// Each address in prose, with the words around it.
    pub prose: HashMap<String, String>,
    /// It has running text, in which an address could be spelled in any way.
    pub has_prose: bool,
}

/// Whether a call asks for a page or a file, all of which is its author's word. A search for a
/// file's name gives the service's records instead.
pub fn names_a_document(tool: &str, arguments: &Value) -> bool {
    let is_place = |key: &String| match &words::of_name(key)[..] {
        [.., last] if Words("url uri link path filepath file").has_noun(last) => true,
        name => {
            let name = name.concat();
            name.trim_end_matches('s').ends_with("filename")
                && ToolName::new(tool).verb != Some(Verb::Searches)
        }
    };
    arguments.as_object().is_some_and(|members| members.keys().any(is_place))
}

impl Mentions {
    /// `reply` is an MCP result, or whatever a client makes of one.
    pub fn of(reply: &Value, arguments: &Value, is_document: bool) -> Self {
        let mut reading = Reading { arguments, given: OnceCell::new(), all: Self::default() };
        reading.envelope(reply, is_document, 0);
        reading.all
    }
}

struct Reading<'a> {
    arguments: &'a Value,
    /// What the call itself had. A server that repeats it neither vouches for it nor suggests it.
    given: OnceCell<HashSet<String>>,
    all: Mentions,
}

fn add_given(value: &Value, given: &mut HashSet<String>) {
    match value {
        Value::String(text) => {
            given.extend(shapes_in(text).flat_map(|(_, shape)| shape.keys()));
            if text.len() <= LONGEST_FIELD {
                given.extend(number(text).into_iter().chain([plain(text)]));
            }
        }
        Value::Number(number) => add_given(&number.to_string().into(), given),
        Value::Array(items) => items.iter().for_each(|item| add_given(item, given)),
        Value::Object(members) => {
            for (key, member) in members {
                given.extend(key.contains('@').then(|| plain(key)));
                add_given(member, given);
            }
        }
        _ => {}
    }
}

impl Reading<'_> {
    fn was_given(&self, key: &str) -> bool {
        let given = self.given.get_or_init(|| {
            let mut given = HashSet::new();
            add_given(self.arguments, &mut given);
            given
        });
        given.contains(key)
    }

    fn vouch(&mut self, key: String) {
        if !self.was_given(&key) {
            self.all.fields.insert(key);
        }
    }

    fn envelope(&mut self, part: &Value, is_document: bool, depth: usize) {
        match part {
            _ if is_document => self.value(part, true, depth),
            Value::String(text) => self.output(text, depth),
            Value::Array(parts) => parts.iter().for_each(|it| self.envelope(it, false, depth)),
            Value::Object(members) if members.get("type").is_some_and(|it| it == "text") => {
                self.envelope(&part["text"], false, depth);
            }
            Value::Object(members) if members.get("content").is_some_and(Value::is_array) => {
                self.envelope(&part["content"], false, depth);
                self.value(&part["structuredContent"], false, depth);
            }
            _ => self.value(part, false, depth),
        }
    }

    /// A tool's text: JSON, one value, or lines of which the first may be labelled fields.
    fn output(&mut self, text: &str, depth: usize) {
        let text = text.trim();
        match text.starts_with(['{', '[']).then(|| serde_json::from_str::<Value>(text)) {
            Some(Ok(parsed)) if depth == 0 => self.envelope(&parsed, false, 1),
            Some(Ok(parsed)) => self.value(&parsed, false, depth),
            _ if !text.contains(char::is_whitespace) => self.field(text),
            _ => self.lines(text),
        }
    }

    fn lines(&mut self, text: &str) {
        let (mut done, mut written_at) = (0, None);
        for line in text.split_inclusive('\n') {
            let item = line.trim_start().trim_start_matches("- ");
            let indent = line.len() - item.len();
            let (label, value) = labelled(item.trim_end()).unwrap_or(("", item.trim_end()));
            if written_at
                .is_some_and(|start| indent > start || value.is_empty() && label.is_empty())
            {
                self.read_prose(line);
            } else if label.is_empty() && !line.trim_start().starts_with("- ") {
                break;
            } else {
                written_at = is_written(label).then_some(indent);
                let value = value.trim_matches(['"', '\'']);
                if written_at.is_some() { self.read_prose(value) } else { self.field(value) }
            }
            done += line.len();
        }
        self.read_prose(&text[done..]);
    }

    fn value(&mut self, value: &Value, is_prose: bool, depth: usize) {
        match value {
            _ if depth > MOST_DEPTH => self.read_prose(&value.to_string()),
            Value::String(text) if is_prose => self.read_prose(text),
            Value::String(text) => self.field(text),
            Value::Number(number) if !is_prose => self.field(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|it| self.value(it, is_prose, depth + 1)),
            Value::Object(members) => {
                for (key, member) in members {
                    // Some services key a table by address.
                    if !is_prose && key.contains('@') {
                        self.field(key);
                    }
                    let is_text = !member.is_object() && is_written(key);
                    let is_text = is_text && !member.get(0).is_some_and(Value::is_object);
                    self.value(member, is_prose || is_text, depth + 1);
                }
            }
            _ => {}
        }
    }

    fn field(&mut self, text: &str) {
        let text = text.trim();
        if text.is_empty() || text.len() > LONGEST_FIELD || text.contains('\n') {
            return self.read_prose(text);
        }
        // `Ada <ada@example.com>`, as a mail's header has it.
        let named = text.strip_suffix('>').and_then(|it| it.split_once('<'));
        let named = named.filter(|(name, _)| name.split_whitespace().count() <= 3);
        let whole = named.map_or(text, |(_, address)| address);
        if whole.contains(' ') {
            number(whole).into_iter().for_each(|key| self.vouch(key));
            self.read_prose(text);
        } else {
            Shape::of(whole).iter().flat_map(Shape::keys).for_each(|key| self.vouch(key));
        }
        if self.all.fields.len() < MOST_PLAIN_FIELDS {
            self.vouch(plain(whole));
        }
    }

    fn read_prose(&mut self, text: &str) {
        self.all.has_prose |= text.split_whitespace().nth(3).is_some();
        for (at, shape) in shapes_in(text) {
            if self.was_given(shape.whole_link().as_deref().unwrap_or(shape.key())) {
                continue;
            }
            let prose = &mut self.all.prose;
            if !prose.contains_key(shape.key()) {
                let quote = (prose.len() < MOST_QUOTES).then(|| quote(text, at));
                prose.insert(shape.key().to_owned(), quote.unwrap_or_default());
            }
            for key in shape.keys().skip(1) {
                prose.entry(key).or_default();
            }
        }
    }
}

fn labelled(line: &str) -> Option<(&str, &str)> {
    let (label, value) = line.split_once(": ").or(line.strip_suffix(':').map(|it| (it, "")))?;
    (label.split(' ').count() <= 3 && !label.is_empty()).then_some((label, value.trim()))
}

fn is_written(key: &str) -> bool {
    key.len() < 64 && words::of_name(key).last().is_some_and(|noun| WRITTEN.has_noun(noun))
}

/// Of whole words only, since a secret that is cut short would not be recognized.
fn quote(text: &str, at: usize) -> String {
    let start = text.floor_char_boundary(at.saturating_sub(QUOTED.0));
    let end = text.floor_char_boundary(at + QUOTED.1);
    let mut words = Vec::from_iter(text[start..end].split_whitespace());
    words.drain(..usize::from(start > 0).min(words.len()));
    words.truncate(words.len().saturating_sub(usize::from(end < text.len())));
    redact(&words.join(" ")).into_owned()
}
