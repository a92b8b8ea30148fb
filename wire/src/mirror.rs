//! The HTTP headers that mirror a request's body, from revision 2026-07-28 on.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

/// The key in `params._meta` under which a request without a session names its revision.
pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const VERSION_HEADER: &str = "mcp-protocol-version";
pub const PARAM_PREFIX: &str = "mcp-param-";

const ENCODED_START: &str = "=?base64?";
const ENCODED_END: &str = "?=";

/// The revision that a request names for itself. Requests of earlier revisions name none.
pub fn revision(params: &Value) -> Option<&str> {
    params["_meta"][VERSION_KEY].as_str()
}

/// The headers (lower-case name, value fit to send) for a request; none if it names no revision.
/// `input_schema` is that of the tool called, or `Null`.
pub fn headers(method: &str, params: &Value, input_schema: &Value) -> Vec<(String, String)> {
    let Some(revision) = revision(params) else { return Vec::new() };
    let mut headers =
        vec![(VERSION_HEADER.to_owned(), encode(revision)), ("mcp-method".into(), encode(method))];
    let subject = match method {
        "tools/call" | "prompts/get" => &params["name"],
        "resources/read" | "resources/subscribe" | "resources/unsubscribe" => &params["uri"],
        "tasks/get" | "tasks/update" | "tasks/cancel" => &params["taskId"],
        _ => &Value::Null,
    };
    headers.extend(subject.as_str().map(|name| ("mcp-name".to_owned(), encode(name))));
    if method == "tools/call" {
        add_arguments(input_schema, &params["arguments"], &mut headers);
    }
    headers
}

fn add_arguments(schema: &Value, arguments: &Value, headers: &mut Vec<(String, String)>) {
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        let value = &arguments[key];
        let text = match (value, property["x-mcp-header"].as_str().filter(|name| is_token(name))) {
            (Value::Object(_), _) => {
                add_arguments(property, value, headers);
                None
            }
            (Value::String(text), Some(name)) => Some((name, encode(text))),
            (Value::Bool(_) | Value::Number(_), Some(name)) => Some((name, value.to_string())),
            _ => None,
        };
        headers.extend(
            text.map(|(name, text)| (format!("{PARAM_PREFIX}{}", name.to_lowercase()), text)),
        );
    }
}

fn is_token(name: &str) -> bool {
    !name.is_empty()
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
}

fn encode(text: &str) -> String {
    let survives = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && encoded_part(text).is_none();
    if survives {
        text.to_owned()
    } else {
        format!("{ENCODED_START}{}{ENCODED_END}", STANDARD.encode(text))
    }
}

fn encoded_part(value: &str) -> Option<&str> {
    value.strip_prefix(ENCODED_START)?.strip_suffix(ENCODED_END)
}

/// Whether two header values say the same, given that a sender may encode any of them.
pub fn same_value(one: &str, other: &str) -> bool {
    let decode = |value: &str| match encoded_part(value) {
        Some(encoded) => STANDARD.decode(encoded).ok(),
        None => Some(value.as_bytes().to_vec()),
    };
    decode(one).is_some_and(|one| Some(one) == decode(other))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn marked_arguments_are_mirrored_and_unsafe_text_is_encoded() {
        let schema = json!({"properties": {
            "count": {"x-mcp-header": "Count"},
            "absent": {"x-mcp-header": "Absent"},
            "odd": {"x-mcp-header": "A: b"},
            "place": {"properties": {"city": {"x-mcp-header": "City"}}},
        }});
        let params = json!({
            "_meta": {VERSION_KEY: "2026-07-28"},
            "name": "go",
            "arguments": {"count": 9007199254740993_u64, "odd": "x", "place": {"city": "é\r\n"}},
        });
        let lines: Vec<_> = headers("tools/call", &params, &schema)
            .iter()
            .map(|(name, value)| format!("{name}: {value}"))
            .collect();
        assert_eq!(
            lines,
            [
                "mcp-protocol-version: 2026-07-28",
                "mcp-method: tools/call",
                "mcp-name: go",
                "mcp-param-count: 9007199254740993",
                "mcp-param-city: =?base64?w6kNCg==?=",
            ]
        );
    }

    #[test]
    fn a_request_of_an_earlier_revision_has_no_mirror() {
        assert_eq!(headers("tools/call", &json!({"name": "go"}), &Value::Null), []);
    }

    #[test]
    fn an_encoded_value_equals_its_plain_form() {
        assert!(same_value("=?base64?Z28=?=", "go"));
        assert!(!same_value("=?base64?Z28?=", "go"));
    }
}
