//! What two calls have in common when the fuzzer would learn the same from both.

use agentsan_evidence::Call;
use serde_json::Value;

/// A larger call is not worth copying: its seed would be cut down to little.
const MOST_CALL_BYTES: usize = 64 << 10;

/// `None` for a call that makes no seed. Shapes are stored, so the hash is a fixed one.
pub fn of(call: &Call) -> Option<u64> {
    let name = call.params["name"].as_str().filter(|_| call.method != "resources/read")?;
    let mut room = MOST_CALL_BYTES;
    let arguments = of_value(&call.params["arguments"], &mut room)?;
    Some(mix(mix(of_text(&call.method), of_text(name)), arguments))
}

fn of_value(value: &Value, room: &mut usize) -> Option<u64> {
    *room = room.checked_sub(8 + value.as_str().map_or(0, str::len))?;
    Some(match value {
        Value::Null => 0,
        Value::Bool(yes) => 1 + u64::from(*yes),
        Value::Number(_) => 3,
        Value::String(text) => of_text(kind_of(text)),
        // Neither the number of items nor any order matters.
        Value::Array(items) => {
            let shapes = items.iter().map(|item| of_value(item, room));
            mix(4, shapes.collect::<Option<Vec<_>>>()?.into_iter().max().unwrap_or(0))
        }
        Value::Object(members) => members.iter().try_fold(5u64, |sum, (key, member)| {
            *room = room.checked_sub(key.len())?;
            Some(sum.wrapping_add(mix(of_text(key), of_value(member, room)?)))
        })?,
    })
}

fn kind_of(text: &str) -> &'static str {
    match text {
        "" => "empty",
        _ if text.contains(char::is_whitespace) => "text",
        _ if text.contains("://") => "url",
        _ if text.contains(['/', '\\']) => "path",
        _ if text.contains(|c: char| c.is_ascii_digit()) => "id",
        _ => "word",
    }
}

fn of_text(text: &str) -> u64 {
    text.bytes().fold(0, |hash, byte| mix(hash, byte.into()))
}

pub fn mix(hash: u64, next: u64) -> u64 {
    (hash.rotate_left(23) ^ next).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}
