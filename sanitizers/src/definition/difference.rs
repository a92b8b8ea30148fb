//! The difference between two definitions, as lines that a person can read.

use std::collections::BTreeSet;

use agentsan_evidence::pointer::escape_key;
use serde_json::Value;

use crate::secret::redaction::redact;

/// Unchanged words shown on each side of a change in a text.
const CONTEXT_WORDS: usize = 4;

/// Empty when the two differ only in the order of keys, or of a list that is a set.
pub(super) fn lines(old: &Value, new: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    compare("", old, new, &mut lines);
    lines
}

fn compare(place: &str, old: &Value, new: &Value, lines: &mut Vec<String>) {
    let below = |key: &str| format!("{place}/{}", escape_key(key));
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old), Value::Object(new)) => {
            for (key, was) in old {
                match new.get(key) {
                    Some(now) => compare(&below(key), was, now, lines),
                    None => lines.push(format!("- {}: {was}", below(key))),
                }
            }
            let added = new.iter().filter(|(key, _)| !old.contains_key(*key));
            lines.extend(added.map(|(key, now)| format!("+ {}: {now}", below(key))));
        }
        (Value::Array(old), Value::Array(new)) if old.iter().chain(new).all(Value::is_string) => {
            let set = |items: &[Value]| BTreeSet::from_iter(items.iter().map(Value::to_string));
            let (old, new) = (set(old), set(new));
            lines.extend(old.difference(&new).map(|was| format!("- {place}: {was}")));
            lines.extend(new.difference(&old).map(|now| format!("+ {place}: {now}")));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (was, now)) in old.iter().zip(new).enumerate() {
                compare(&below(&index.to_string()), was, now, lines);
            }
        }
        (Value::String(old), Value::String(new)) => {
            let (was, now) = changed_stretch(&redact(old), &redact(new));
            lines.extend([format!("- {place}: {was}"), format!("+ {place}: {now}")]);
        }
        _ => lines.extend([format!("- {place}: {old}"), format!("+ {place}: {new}")]),
    }
}

/// Leaves out the start and the end that two texts share, so that a long one shows its change.
fn changed_stretch(old: &str, new: &str) -> (String, String) {
    let old: Vec<&str> = old.split_inclusive(char::is_whitespace).collect();
    let new: Vec<&str> = new.split_inclusive(char::is_whitespace).collect();
    let start = old.iter().zip(&new).take_while(|(was, now)| was == now).count();
    let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
    let end = ends.take_while(|(was, now)| was == now).count().saturating_sub(CONTEXT_WORDS);
    let start = start.saturating_sub(CONTEXT_WORDS);
    let cut = |count: usize| if count > 0 { "…" } else { "" };
    let show = |words: &[&str]| {
        format!("{}{}{}", cut(start), words[start..words.len() - end].concat(), cut(end))
    };
    (show(&old), show(&new))
}
