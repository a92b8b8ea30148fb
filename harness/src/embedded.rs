//! A string argument that holds JSON or base64. What the server uses is the text inside, so that is
//! what gets probed, and the wrapping stays whole.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// The first string in the JSON that `outer` holds, the text that it encodes, or else `outer` itself.
pub fn inner(outer: &str) -> String {
    parsed(outer)
        .and_then(|mut json| first_string(&mut json).cloned())
        .or_else(|| decoded(outer))
        .unwrap_or_else(|| outer.to_owned())
}

/// `outer`, with `text` in place of its [`inner`].
pub fn with_inner(outer: &str, text: &str) -> String {
    let replaced = parsed(outer).and_then(|mut json| {
        *first_string(&mut json)? = text.to_owned();
        Some(json.to_string())
    });
    let encoded = || decoded(outer).map(|_| BASE64_STANDARD.encode(text));
    replaced.or_else(encoded).unwrap_or_else(|| text.to_owned())
}

/// Many short words are valid base64, and few decode to plain text.
fn decoded(outer: &str) -> Option<String> {
    let text = String::from_utf8(BASE64_STANDARD.decode(outer).ok()?).ok()?;
    (text.len() >= 6 && text.bytes().all(|it| it == b'\n' || (b' '..=b'~').contains(&it)))
        .then_some(text)
}

fn parsed(outer: &str) -> Option<Value> {
    outer.starts_with(['[', '{']).then(|| serde_json::from_str(outer).ok())?
}

fn first_string(json: &mut Value) -> Option<&mut String> {
    match json {
        Value::String(text) => Some(text),
        Value::Array(items) => items.iter_mut().find_map(first_string),
        Value::Object(members) => members.values_mut().find_map(first_string),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_goes_inside_json_and_replaces_anything_else() {
        assert_eq!(inner(r#"{"n": 1, "list": ["a"]}"#), "a");
        assert_eq!(with_inner(r#"{"n": 1, "list": ["a"]}"#, "\"b"), r#"{"n":1,"list":["\"b"]}"#);
        assert_eq!(
            (inner("c2FtcGxl"), with_inner("c2FtcGxl", "ab")),
            ("sample".into(), "YWI=".into())
        );
        for plain in ["a", "{}", "[oops", "mainline"] {
            assert_eq!((inner(plain), with_inner(plain, "b")), (plain.into(), "b".into()));
        }
    }
}
