//! Untrusted text for a question, which a client may render as Markdown.

use agentsan_evidence::text::{clipped, counted, printable};
use agentsan_sanitizers::redact_value;
use serde_json::Value;

/// Characters kept at each end of a value.
const END: usize = 100;
/// Each argument has its own room, so that none can push another out of sight.
const LINES_OF_AN_ARGUMENT: usize = 48;
const MOST_ARGUMENTS: usize = 200;

/// A line for each argument, or for each part of one, without secrets.
pub fn argument_lines(mut arguments: Value) -> Vec<String> {
    redact_value(&mut arguments);
    let Value::Object(members) = &arguments else { return Vec::new() };
    let mut lines = Vec::new();
    for (key, value) in members.iter().take(MOST_ARGUMENTS) {
        add_lines(&clipped(key, 80), value, LINES_OF_AN_ARGUMENT, &mut lines);
    }
    if let Some(more @ 1..) = members.len().checked_sub(MOST_ARGUMENTS) {
        lines.push(format!("Not shown: {}.", counted(more, "more argument")));
    }
    lines
}

fn add_lines(label: &str, value: &Value, room: usize, lines: &mut Vec<String>) {
    let parts: Vec<(String, &Value)> = match value {
        Value::Object(members) if members.len() <= room => {
            members.iter().map(|(key, member)| (clipped(key, 80), member)).collect()
        }
        Value::Array(items) if items.len() <= room => {
            items.iter().enumerate().map(|(at, item)| (at.to_string(), item)).collect()
        }
        _ => Vec::new(),
    };
    if parts.is_empty() {
        let text = value.as_str().map_or_else(|| shortened(&value.to_string()), shortened);
        return lines.push(format!("{}: {}", name(label), literal(&text)));
    }
    for (key, part) in &parts {
        add_lines(&format!("{label}/{key}"), part, room / parts.len(), lines);
    }
}

fn shortened(text: &str) -> String {
    let count = text.chars().count();
    if count <= 3 * END {
        return text.to_owned();
    }
    let start: String = text.chars().take(END).collect();
    let end: String = text.chars().skip(count - END).collect();
    format!("{start} … {} more characters … {end}", count - 2 * END)
}

/// A name as it is if it is plain, and else as a [`literal`].
pub fn name(name: &str) -> String {
    let mut words = name.split(['_', '-', '/']);
    let is_plain =
        words.all(|it| !it.is_empty() && it.bytes().all(|it| it.is_ascii_alphanumeric()));
    if is_plain { name.to_owned() } else { literal(&shortened(name)) }
}

/// A code span, in which nothing is live. The text can't end it, or the line. A link's syntax is
/// broken too, for clients that know links and not spans.
fn literal(text: &str) -> String {
    let text = printable(text).replace('`', "\\u{60}").replace("](", "]\\(");
    if text.is_empty() { "(empty)".to_owned() } else { format!("`{text}`") }
}

/// A finding's message, which quotes values in backticks. A value's own backticks can put it
/// outside the quotes, so markup is escaped there too.
pub fn message(text: &str) -> String {
    let mut shown = String::new();
    for (at, piece) in text.split('`').enumerate() {
        if at % 2 == 1 {
            shown.push_str(if shown.ends_with('`') { " " } else { "" });
            shown.push_str(&literal(piece));
            continue;
        }
        let piece = printable(piece);
        let mut characters = piece.chars().peekable();
        while let Some(character) = characters.next() {
            // A dot or a colon inside a word can make a link of it.
            let joins = ".:".contains(character) && characters.peek().is_some_and(|it| *it != ' ');
            if joins || "\\*_[]<>!~&@$".contains(character) {
                shown.push('\\');
            }
            shown.push(character);
        }
    }
    shown
}
