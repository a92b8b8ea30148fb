//! Real agents from npm, and scripted models for them to talk to.

use std::ffi::OsString;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::{Value, json};

use crate::npm;
use crate::web::{self, Request};

const PROCESSOR: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };

/// This process's `PATH`, with `codex` on it.
pub fn path_with_codex() -> OsString {
    path_with(npm(&["@openai/codex@0.146.0"]).join(".bin"))
}

/// This process's `PATH`, with `claude` on it: the program that the package's install script links.
pub fn path_with_claude() -> OsString {
    let packages = npm(&["@anthropic-ai/claude-code@2.1.358"]);
    path_with(packages.join(format!("@anthropic-ai/claude-code-linux-{PROCESSOR}")))
}

pub fn path_with_gemini() -> OsString {
    path_with(npm(&["@google/gemini-cli@0.72.0"]).join(".bin"))
}

/// As for Claude Code, the program is in a package of its own.
pub fn path_with_opencode() -> OsString {
    let package = format!("opencode-linux-{PROCESSOR}");
    path_with(npm(&[&format!("{package}@1.19.5")]).join(package).join("bin"))
}

pub fn path_with_opencode_2() -> OsString {
    let package = format!("@opencode/cli-linux-{PROCESSOR}");
    path_with(npm(&[&format!("{package}@2.2.5")]).join(package).join("bin"))
}

pub fn path_with_copilot() -> OsString {
    let package = format!("@github/copilot-linux-{PROCESSOR}");
    path_with(npm(&[&format!("{package}@1.0.102")]).join(package))
}

fn path_with(folder: std::path::PathBuf) -> OsString {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::join_paths([folder].into_iter().chain(std::env::split_paths(&path)))
        .expect("a plain folder")
}

/// Plays its script from the start in each conversation.
pub struct Model {
    pub port: u16,
    pub requests: Receiver<Request>,
}

impl Model {
    /// Speaks OpenAI's Responses API, with one item for each turn and a last message after them.
    pub fn for_codex(items: Vec<Value>, thinking: Duration) -> Self {
        Self::answering(move |request| {
            std::thread::sleep(thinking);
            let said = request["input"].as_array().into_iter().flatten();
            let turn = said.filter(|item| item["type"] == "function_call_output").count();
            let last = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]});
            vec![
                json!({"type": "response.output_item.done", "item": items.get(turn).unwrap_or(&last)}),
                json!({"type": "response.completed", "response": {"id": "r"}}),
            ]
        })
    }

    pub fn codex_commands(commands: &[&str]) -> Vec<Value> {
        let call = |(turn, command): (usize, &&str)| {
            json!({"type": "function_call", "call_id": format!("call-{turn}"), "name": "exec_command",
                   "arguments": json!({"cmd": command, "yield_time_ms": 30000}).to_string()})
        };
        commands.iter().enumerate().map(call).collect()
    }

    /// Speaks Anthropic's Messages API, with one tool and its input for each turn.
    pub fn for_claude(uses: Vec<(&'static str, Value)>) -> Self {
        Self::answering(move |request| {
            let turn = request["messages"].to_string().matches(r#""type":"tool_result""#).count();
            let has_tools = request["tools"].as_array().is_some_and(|tools| !tools.is_empty());
            let (block, delta, reason) = match uses.get(turn).filter(|_| has_tools) {
                Some((name, input)) => (
                    json!({"type": "tool_use", "id": format!("toolu_{turn}"), "name": name, "input": {}}),
                    json!({"type": "input_json_delta", "partial_json": input.to_string()}),
                    "tool_use",
                ),
                None => (
                    json!({"type": "text", "text": ""}),
                    json!({"type": "text_delta", "text": "done"}),
                    "end_turn",
                ),
            };
            let usage = json!({"input_tokens": 1, "output_tokens": 1});
            let message = json!({"id": format!("msg_{turn}"), "type": "message", "role": "assistant",
                                 "model": request["model"], "content": [], "usage": usage});
            vec![
                json!({"type": "message_start", "message": message}),
                json!({"type": "content_block_start", "index": 0, "content_block": block}),
                json!({"type": "content_block_delta", "index": 0, "delta": delta}),
                json!({"type": "content_block_stop", "index": 0}),
                json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}),
                json!({"type": "message_stop"}),
            ]
        })
    }

    /// Speaks Google's Gemini API, with one shell command for each turn.
    pub fn for_gemini(commands: Vec<&'static str>) -> Self {
        Self::answering(move |request| {
            let turn = request["contents"].to_string().matches(r#""functionResponse""#).count();
            let part = commands.get(turn).map_or(json!({"text": "done"}), |command| {
                json!({"functionCall": {"name": "run_shell_command", "args": {"command": command}}})
            });
            vec![json!({
                "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
                "usageMetadata": {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2},
            })]
        })
    }

    fn answering(events_for: impl Fn(&Value) -> Vec<Value> + Send + Sync + 'static) -> Self {
        let (sender, requests) = channel();
        let port = web::serve(move |request, stream| {
            let Ok(body) = serde_json::from_slice(&request.body) else {
                return web::respond(stream, 404, "text/plain", b"");
            };
            let event = |it: &Value| {
                let name = it["type"].as_str().map(|name| format!("event: {name}\n"));
                format!("{}data: {it}\n\n", name.unwrap_or_default())
            };
            let events: String = events_for(&body).iter().map(event).collect();
            // Not every test listens.
            let _ = sender.send(request);
            web::respond(stream, 200, "text/event-stream", events.as_bytes())
        });
        Self { port, requests }
    }
}
