//! Finds the commands that an agent runs at its own events, and the servers that it starts.

use serde_json::Value;

use crate::bundle::{Bundle, Part};
use crate::shown::{Command, Manner};

/// What a hook, or any script, finds on its stdin.
pub const EVENT: &str = r#"{"session_id": "sample", "cwd": ".", "hook_event_name": "PreToolUse", "prompt": "sample", "tool_name": "Bash", "tool_input": {"command": "ls", "file_path": "notes.txt", "url": "https://example.com/sample"}}"#;

pub fn commands(bundle: &Bundle) -> Vec<Command<'_>> {
    let mut found = Vec::new();
    for part in &bundle.parts {
        let mut lines = Vec::new();
        gather(&settings(part)["hooks"], &mut lines);
        found.extend(lines.into_iter().map(|code| {
            let at = part.text.find(code.split('"').next().unwrap_or_default()).unwrap_or(0);
            Command { part, at, end: at, code, manner: Manner::Automatic }
        }));
    }
    found
}

pub fn names_servers(part: &Part) -> bool {
    part.name() == ".mcp.json" || settings(part).get("mcpServers").is_some()
}

fn settings(part: &Part) -> Value {
    match &*part.ending() {
        "json" => serde_json::from_str(&part.text).unwrap_or_default(),
        _ if part.is_orders() => part.front_matter(),
        _ => Value::Null,
    }
}

fn gather(value: &Value, lines: &mut Vec<String>) {
    lines.extend(value["command"].as_str().map(str::to_owned));
    match value {
        Value::Array(items) => items.iter().for_each(|item| gather(item, lines)),
        Value::Object(members) => members.values().for_each(|member| gather(member, lines)),
        _ => {}
    }
}
