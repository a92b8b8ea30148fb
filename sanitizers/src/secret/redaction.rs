//! Takes credentials out of whatever is about to be stored or shown.

use std::borrow::Cow;

use serde_json::Value;

use super::mapping::names_a_credential;
use super::scanner::scan;

pub(super) const MARK: &str = "[redacted]";

pub fn redact(text: &str) -> Cow<'_, str> {
    let mut redacted = String::new();
    let mut done = 0;
    // Every range starts and ends beside an ASCII byte, so at a character's edge.
    for found in scan(text.as_bytes()) {
        redacted.push_str(&text[done..found.range.start]);
        redacted.push_str(MARK);
        done = found.range.end;
    }
    if done == 0 { text.into() } else { (redacted + &text[done..]).into() }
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
        Value::Array(items) => items.iter_mut().for_each(|item| redact_within(item, is_credential)),
        Value::Object(members) => {
            // Headers and variables often come as `{"name": "API_KEY", "value": …}`.
            let label = members.get("name").or(members.get("key")).and_then(Value::as_str);
            let is_labelled = label.is_some_and(names_a_credential);
            for (key, member) in members.iter_mut() {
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
