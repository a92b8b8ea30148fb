//! Each client's way to spell an event, and to take an answer.

use agentsan_evidence::hooks::HookClient;
use agentsan_evidence::text::decoded;
use agentsan_evidence::words::Words;
use serde_json::{Value, json};

use super::deeds::deeds_of;
use super::event::{Answer, Event, Moment, Owner, ToolUse};

/// opencode gives no other sign of whose a tool is. Its MCP tools are `SERVER_TOOL`.
const OPENCODE_WITH_UNDERSCORE: Words = Words("apply_patch plan_enter plan_exit");

/// The error says why the event is none.
pub fn read(client: HookClient, bytes: &[u8]) -> Result<Event, String> {
    let text = agentsan_wire::json::without_lone_surrogates(&decoded(bytes));
    let mut event: Value =
        serde_json::from_str(&text).map_err(|cause| format!("the event is not JSON: {cause}"))?;
    let text = |key: &str| event[key].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
    let name = text("hook_event_name").ok_or("the event has no `hook_event_name`")?;
    let variable = |name| std::env::var(name).ok();
    let project = match client {
        HookClient::ClaudeCode => variable("CLAUDE_PROJECT_DIR"),
        HookClient::Cursor => event["workspace_roots"][0].as_str().map(Into::into),
        _ => None,
    };
    let session = text("conversation_id").or(text("session_id")).unwrap_or_default();
    let folder = text("cwd").or(project.clone()).unwrap_or_default();
    let moment = match &*name {
        // Cursor runs Claude Code's hooks as well as its own.
        _ if client == HookClient::ClaudeCode && text("cursor_version").is_some() => Moment::Other,
        "UserPromptSubmit" | "BeforeAgent" | "beforeSubmitPrompt" => {
            Moment::Prompt(text("prompt").unwrap_or_default())
        }
        "PreToolUse"
        | "BeforeTool"
        | "preToolUse"
        | "beforeShellExecution"
        | "beforeMCPExecution"
        | "beforeReadFile" => Moment::Before(tool_use(client, &name, &event)?),
        "PostToolUse"
        | "PostToolUseFailure"
        | "AfterTool"
        | "afterShellExecution"
        | "afterMCPExecution" => {
            Moment::After(tool_use(client, &name, &event)?, reply_in(&mut event))
        }
        _ => Moment::Other,
    };
    let can_ask = can_ask(client) && !matches!(&*name, "preToolUse" | "beforeReadFile");
    Ok(Event { session, project: project.unwrap_or(folder.clone()), folder, moment, can_ask })
}

/// Gemini CLI takes an `ask`, but with no terminal it then waits for ever, and it would turn a
/// refusal by its own policy into a question.
pub fn can_ask(client: HookClient) -> bool {
    matches!(client, HookClient::ClaudeCode | HookClient::Cursor)
}

fn tool_use(client: HookClient, name: &str, event: &Value) -> Result<ToolUse, String> {
    let own = |tool: &str, arguments: Value| {
        let owner = Owner::Agent(deeds_of(tool, &arguments));
        Ok(ToolUse { tool: tool.to_owned(), arguments, owner })
    };
    if name.ends_with("ShellExecution") {
        return own("Shell", json!({"command": event["command"]}));
    }
    if name == "beforeReadFile" {
        return own("Read", json!({"file_path": event["file_path"]}));
    }
    let tool = event["tool_name"].as_str().ok_or("the event has no `tool_name`")?;
    let given = event.get("tool_input").ok_or("the event has no `tool_input`")?;
    let arguments =
        given.as_str().and_then(|it| serde_json::from_str(it).ok()).unwrap_or(given.clone());
    let context = &event["mcp_context"];
    let named = tool.strip_prefix("mcp__").and_then(|rest| rest.split_once("__"));
    let named = named.or(context["server_name"].as_str().zip(context["tool_name"].as_str()));
    let named = named.or(event["mcp_server_name"].as_str().map(|server| (server, tool)));
    let is_proxied = event["command"].as_str().is_some_and(|it| it.contains("agentsan proxy "));
    let is_a_servers = match client {
        HookClient::Opencode => tool.contains('_') && !OPENCODE_WITH_UNDERSCORE.has(tool),
        _ => name.ends_with("MCPExecution") || tool.starts_with("mcp_"),
    };
    let (tool, owner) = match named {
        _ if is_proxied => (tool, Owner::Proxy),
        Some((server, tool)) => (tool, Owner::Server(server.to_owned())),
        None if is_a_servers => (tool, Owner::SomeServer),
        None => return own(tool, arguments),
    };
    Ok(ToolUse { tool: tool.to_owned(), arguments, owner })
}

fn reply_in(event: &mut Value) -> Value {
    let keys = ["tool_response", "result_json", "output"];
    let Some(mut reply) = keys.iter().find_map(|key| event.get_mut(key).map(Value::take)) else {
        return json!({"isError": true, "content": [event["error"]]});
    };
    // Gemini CLI has what its model is given apart, as parts with no type.
    let Some(mut parts) = reply.get_mut("llmContent").map(Value::take) else { return reply };
    for part in parts.as_array_mut().into_iter().flatten().filter(|it| it["text"].is_string()) {
        part["type"] = "text".into();
    }
    parts
}

/// What goes to stdout.
pub fn write(client: HookClient, answer: &Answer) -> String {
    let (decision, reason) = match answer {
        Answer::Nothing if client == HookClient::Cursor => return "{}\n".into(),
        Answer::Nothing => return String::new(),
        Answer::Ask(reason) => ("ask", reason),
        Answer::Refuse(reason) => ("deny", reason),
    };
    let output = match client {
        HookClient::Gemini => {
            json!({"decision": decision, "reason": reason, "systemMessage": reason})
        }
        HookClient::Cursor => {
            json!({"permission": decision, "user_message": reason, "agent_message": reason})
        }
        _ => json!({"hookSpecificOutput": {
            "hookEventName": "PreToolUse",
            "permissionDecision": decision,
            "permissionDecisionReason": reason,
        }}),
    };
    format!("{output}\n")
}
