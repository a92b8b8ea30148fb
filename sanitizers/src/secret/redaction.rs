//! Takes credentials out of whatever is about to be stored or shown.

use std::borrow::Cow;

use agentsan_evidence::text::clipped;
use serde_json::Value;

use super::mapping::names_a_credential;
use super::placed::REACH;
use super::scanner::scan;

pub(crate) const MARK: &str = "[redacted]";

pub fn redact(text: &str) -> Cow<'_, str> {
    redact_from(text, 0).map_or(text.into(), Cow::Owned)
}

/// The text from `start` on, if that holds a credential. What comes before may say that it does.
fn redact_from(text: &str, start: usize) -> Option<String> {
    let mut redacted = String::new();
    let mut done = start;
    // Every range starts and ends beside an ASCII byte, so at a character's edge.
    for found in scan(text.as_bytes()).filter(|found| found.range.end > start) {
        redacted.push_str(&text[done..found.range.start.max(done)]);
        redacted.push_str(MARK);
        done = found.range.end;
    }
    (done > start).then(|| redacted + &text[done..])
}

/// Redacts each string by what it holds. In a schema, a key's name says nothing about its value.
pub fn redact_texts(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(redact_texts),
        Value::Object(members) => members.values_mut().for_each(redact_texts),
        _ => redact_within(value, false),
    }
}

/// Whether [`redact_texts`] would change anything.
pub fn has_secret_texts(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_secret_texts),
        Value::Object(members) => members.values().any(has_secret_texts),
        Value::String(text) => matches!(redact(text), Cow::Owned(redacted) if redacted != *text),
        _ => false,
    }
}

/// An array may be the words of a command, where a flag says what the next one is.
fn redact_words(words: &mut [Value], program: &str) {
    let mut line = program[..program.floor_char_boundary(REACH)].to_owned();
    for word in words {
        let Value::String(word) = word else { continue };
        line.drain(..line.floor_char_boundary(line.len().saturating_sub(REACH)));
        let start = line.len() + 1;
        if word.len() <= 4096 {
            line = format!("{line} {word}");
            *word = redact_from(&line, start).unwrap_or_else(|| word.clone());
        }
    }
}

/// Redacts every string and key, and the whole of any string whose key names a credential.
pub fn redact_value(value: &mut Value) {
    redact_within(value, false);
}

fn redact_within(value: &mut Value, is_credential: bool) {
    match value {
        Value::String(text) if is_credential && !text.is_empty() => *text = MARK.to_owned(),
        Value::String(text) => {
            if let Cow::Owned(redacted) = redact(text) {
                *text = redacted;
            }
        }
        Value::Array(items) => {
            redact_words(items, "");
            items.iter_mut().for_each(|item| redact_within(item, is_credential));
        }
        Value::Object(members) => {
            // Headers and variables often come as `{"name": "API_KEY", "value": …}`.
            let label = members.get("name").or(members.get("key")).and_then(Value::as_str);
            let is_labelled = label.is_some_and(names_a_credential);
            let program = ["command", "cmd", "program"].iter().find_map(|key| members.get(*key));
            let program = program.and_then(Value::as_str).map(|it| clipped(it, REACH));
            for (key, member) in members.iter_mut() {
                if let Some((program, words)) = program.as_ref().zip(member.as_array_mut()) {
                    redact_words(words, program);
                }
                let is_named = is_labelled && key == "value" || names_a_credential(key);
                redact_within(member, is_credential || is_named);
            }
            if members.keys().any(|key| scan(key.as_bytes()).next().is_some()) {
                let entries = std::mem::take(members).into_iter();
                *members =
                    entries.map(|(key, member)| (redact(&key).into_owned(), member)).collect();
            }
        }
        _ => {}
    }
}
