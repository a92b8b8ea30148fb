//! This test process as an agent: the hooks and proxies that it starts share one ledger.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::fixture::{AGENTSAN, End, Home, Proxy, request};

pub const TOKEN: &str = concat!("ghp_", "k3J9x7Qw2Lm8Zp4Vb6Nc1Rt5Yh0Ud3Fs9Ga7");

/// Gives what the hook prints, or null.
pub fn tell(hook: &mut Command, event: &str) -> Value {
    let mut hook =
        hook.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    hook.stdin.take().unwrap().write_all(event.as_bytes()).unwrap();
    let output = hook.wait_with_output().unwrap();
    assert!(output.status.success());
    if output.stdout.is_empty() {
        Value::Null
    } else {
        serde_json::from_slice(&output.stdout).unwrap()
    }
}

impl Home {
    pub fn hook(&self, client: &str, mut event: Value) -> Value {
        event["cwd"] = self.text("root").into();
        if event["session_id"].is_null() {
            event["session_id"] = "first".into();
        }
        tell(self.command(AGENTSAN).arg("hook").args(client.split(' ')), &event.to_string())
    }

    pub fn prompt(&self, prompt: &str) {
        let event = json!({"hook_event_name": "UserPromptSubmit", "prompt": prompt});
        assert_eq!(self.hook("claude-code", event), Value::Null);
    }

    pub fn after(&self, tool: &str, input: Value, reply: Value) {
        let event = json!({"hook_event_name": "PostToolUse", "tool_name": tool, "tool_input": input, "tool_response": reply});
        assert_eq!(self.hook("claude-code", event), Value::Null);
    }

    /// Claude Code's hook's decision and reason, or nothing.
    pub fn before(&self, tool: &str, input: Value) -> String {
        decision(&self.hook("claude-code", before(tool, input)))
    }

    pub fn shell(&self, command: &str) -> String {
        self.before("Bash", json!({"command": command}))
    }

    /// A proxy whose server has listed these tools, with no schemas.
    pub fn server(&self, mut proxy: Command, tools: &[&str]) -> Served {
        let (mut proxy, mut server) = self.start_scripted(&mut proxy);
        let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
        proxy.list(&mut server, &tools.iter().map(tool).collect());
        Served { proxy, server }
    }

    pub fn named(&self, name: &str) -> Command {
        let mut proxy = self.command(AGENTSAN);
        proxy.args(["proxy", "--name", name, "--log", "log.jsonl"]);
        proxy
    }
}

pub fn before(tool: &str, input: Value) -> Value {
    json!({"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": input})
}

pub fn decision(answer: &Value) -> String {
    let part = |key| answer["hookSpecificOutput"][key].as_str().unwrap_or_default();
    format!("{} {}", part("permissionDecision"), part("permissionDecisionReason")).trim().to_owned()
}

pub fn text(text: impl ToString) -> Value {
    json!({"content": [{"type": "text", "text": text.to_string()}]})
}

pub struct Served {
    pub proxy: Proxy,
    pub server: End,
}

impl Served {
    fn call(&mut self, tool: &str, arguments: Value) {
        self.proxy.client.say(&request(
            7,
            "tools/call",
            json!({"name": tool, "arguments": arguments}),
        ));
    }

    /// Gives the result as the client gets it.
    pub fn passes(&mut self, tool: &str, arguments: Value, result: Value) -> Value {
        self.call(tool, arguments);
        self.server.answer("tools/call", result);
        self.proxy.client.hear()["result"].take()
    }

    pub fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        self.call(tool, arguments);
        self.proxy.client.hear()["result"]["content"][0]["text"].as_str().unwrap().to_owned()
    }
}
