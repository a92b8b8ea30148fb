//! After `wrap`, each real client starts the same servers and sends the same headers. Run by
//! `.ci/checks/clients.sh`.
#![cfg(target_os = "linux")]

mod story;
mod trial;

use agentsan_test_programs::agents::{
    path_with_claude, path_with_codex, path_with_copilot, path_with_gemini, path_with_opencode,
    path_with_opencode_2,
};
use serde_json::json;

use trial::Trial;

#[test]
fn claude_code() {
    let trial = Trial::new(path_with_claude(), &["claude", "mcp", "list"]);
    let local = |name| json!({"command": "{server}", "args": [name, "${WORD}"], "env": {"MARK": "${TOKEN}"}});
    let remote = |url, key| json!({"type": "http", "url": url, "headers": {"X-Key": key}});
    let servers = json!({
        "local": local("local"),
        "layered": local("user"),
        "denied": {"command": "{server}", "args": ["denied"]},
        "denied-url": remote("{http}/denied", "a"),
        "disabled": local("disabled"),
        "remote": remote("{http}/remote?key=${TOKEN}", "${UNSET:-default}"),
        "blanked": remote("{http}/blanked", "k${ANTHROPIC_API_KEY}"),
        "registry": remote("{http}/registry", "k${NPM_TOKEN}"),
        "slow": {"type": "http", "url": "{http}/slow", "request_timeout_ms": 300_000},
        "typeless": {"url": "{http}/typeless"},
        "oauth": {"type": "http", "url": "{http}/oauth", "oauth": {"clientId": "c", "callbackPort": 8123}},
        "proxied": remote("http://mcp.invalid/proxied", "a"),
        "tls": remote("{https}/tls", "a"),
    });
    let project = json!({"disabledMcpServers": ["disabled"], "hasTrustDialogAccepted": true});
    trial.write(".claude.json", json!({"mcpServers": servers, "projects": {"{project}": project}}));
    trial.write(
        ".mcp.json",
        json!({"mcpServers": {"parent": local("parent"), "layered": local("project")}}),
    );
    let denied = json!([{"serverCommand": ["{server}", "denied"]}, {"serverUrl": "{http}/den*"}]);
    trial.write(
        ".claude/settings.json",
        json!({"deniedMcpServers": denied, "enableAllProjectMcpServers": true}),
    );
    trial.is_the_same_after_wrap(
        &[
            "/blanked",
            "/oauth",
            "/proxied",
            "/registry",
            "/remote",
            "/slow",
            "/tls",
            "local",
            "parent",
            "project",
        ],
        &["blanked", "denied", "denied-url", "registry", "typeless"],
    );
}

#[test]
fn claude_code_with_an_allow_list() {
    let trial = Trial::new(path_with_claude(), &["claude", "mcp", "list"]);
    let local = |name| json!({"command": "{server}", "args": [name]});
    let remote = |name| json!({"type": "http", "url": format!("{{http}}/{name}")});
    let servers = json!({"a": local("a"), "b": local("b"), "c": remote("c"), "d": remote("d")});
    let projects = json!({"{project}": {"hasTrustDialogAccepted": true}});
    trial.write(".claude.json", json!({"mcpServers": servers, "projects": projects}));
    let allow = |rules| trial.write(".claude/settings.json", json!({"allowedMcpServers": rules}));
    allow(json!([{"serverCommand": ["{server}", "a"]}, {"serverName": "c"}]));
    trial.is_the_same_after_wrap(&["/c", "a"], &["a", "c"]);
    allow(json!([{"serverUrl": "{http}/c"}, {"serverName": "a"}, {"serverName": "d"}]));
    trial.is_the_same_after_wrap(&["/c", "a"], &["c", "d"]);
}

#[test]
fn codex() {
    let trial = Trial::new(path_with_codex(), &["codex", "exec", "--skip-git-repo-check", "go"]);
    trial.write(".codex/config.toml", trial.codex_model() + include_str!("codex-user.toml"));
    trial.write("root/.codex/config.toml", include_str!("codex-project.toml"));
    trial.commit();
    trial.is_the_same_after_wrap(
        &[
            "/moved",
            "/oauth",
            "/proxied",
            "/remote",
            "/tls",
            "local",
            "other-arguments",
            "tuned",
            "whole",
        ],
        &["arguments", "moved", "moved", "whole", "whole"],
    );
}

#[test]
fn gemini_cli() {
    let trial = Trial::new(path_with_gemini(), &["gemini", "mcp", "list"]);
    let local =
        |name| json!({"command": "{server}", "args": [name, "$WORD"], "env": {"MARK": "$TOKEN"}});
    let servers = json!({
        "local": local("local"),
        "layered": local("user"),
        "excluded": local("excluded"),
        "remote": {"httpUrl": "{http}/remote?key=${TOKEN}", "headers": {"X-Key": "$TOKEN", "X-Unset": "a$UNSET"}},
        "oauth": {"type": "http", "url": "{http}/oauth", "oauth": {"clientId": "c", "clientSecret": "$TOKEN"}},
        "tls": {"httpUrl": "{https}/tls"},
    });
    let trusting = json!({"folderTrust": {"enabled": false}});
    let settings =
        json!({"mcpServers": servers, "mcp": {"excluded": ["excluded"]}, "security": trusting});
    trial.write(".gemini/settings.json", settings);
    trial.write("root/.gemini/settings.json", json!({"mcpServers": {"layered": local("project")}}));
    let extension =
        json!({"name": "e", "version": "1.0.0", "mcpServers": {"extension": local("extension")}});
    trial.write(".gemini/extensions/e/gemini-extension.json", extension);
    trial.is_the_same_after_wrap(
        &["/oauth", "/remote", "/tls", "extension", "local", "project"],
        &["extension"],
    );
}

#[test]
fn opencode() {
    let trial = Trial::new(path_with_opencode(), &["opencode", "mcp", "list"]);
    let local = |name| json!({"type": "local", "command": ["{server}", name, "{env:WORD}"], "environment": {"MARK": "{env:TOKEN}"}});
    let remote = |url| json!({"type": "remote", "url": url, "headers": {"X-Key": "{env:TOKEN}"}});
    let schema = "https://opencode.ai/config.json";
    let servers = json!({
        "local": local("local"),
        "disabled": local("disabled"),
        "whole": local("user"),
        "moved": remote("{http}/user"),
        "remote": remote("{http}/remote?key={env:TOKEN}"),
        "oauth": {"type": "remote", "url": "{http}/oauth", "oauth": {"clientId": "c", "clientSecret": "s"}},
        "no-oauth": {"type": "remote", "url": "{http}/no-oauth", "oauth": false},
        "proxied": remote("http://mcp.invalid/proxied"),
        "tls": remote("{https}/tls"),
    });
    trial.write(".config/opencode/config.json", json!({"$schema": schema, "mcp": servers}));
    let moved = json!({"type": "remote", "url": "{http}/moved"});
    let project = json!({"disabled": {"enabled": false}, "whole": local("whole"), "moved": moved});
    trial.write("root/opencode.json", json!({"$schema": schema, "mcp": project}));
    trial.commit();
    trial.is_the_same_after_wrap(
        &["/moved", "/no-oauth", "/oauth", "/proxied", "/remote", "/tls", "local", "whole"],
        &["moved", "moved", "whole", "whole"],
    );
}

#[test]
fn opencode_2() {
    // Its background service connects after it has answered the first question.
    const LIST: &str = "for _ in $(seq 100); do
        test $(opencode mcp list | tee /dev/stderr | grep -cE 'connected|failed') = 4 && break
        done; opencode service stop";
    let trial = Trial::new(path_with_opencode_2(), &["sh", "-c", LIST]);
    let oauth = json!({
        "client_id": "c",
        "client_secret": "{env:TOKEN}",
        "scope": "a b",
        "callback_port": 8123,
        "redirect_uri": "http://127.0.0.1:8123/back",
    });
    let servers = json!({
        "local": {"type": "local", "command": ["{server}", "local", "{env:WORD}"]},
        "oauth": {"type": "remote", "url": "{http}/oauth", "oauth": oauth},
        "tuned": {"type": "remote", "url": "{http}/tuned", "protocol": "legacy", "timeout": {"startup": 60_000}},
        "remote": {"type": "remote", "url": "{http}/remote", "headers": {"X-Key": "{env:TOKEN}"}},
    });
    trial.write(".config/opencode/opencode.json", json!({"mcp": {"servers": servers}}));
    trial.is_the_same_after_wrap(&["/oauth", "/remote", "/tuned", "local"], &[]);
}

#[test]
fn copilot_cli() {
    let trial = Trial::new(path_with_copilot(), &["copilot", "--model=made-up", "--prompt=go"]);
    let local = |name| json!({"type": "local", "command": "{server}", "args": [name, "${WORD}"], "env": {"MARK": "${TOKEN}"}, "tools": ["*"]});
    let remote = |url| json!({"type": "http", "url": url, "headers": {"X-Key": "${TOKEN}"}, "tools": ["*"], "deferTools": "never"});
    let servers = json!({
        "local": local("local"),
        "layered": local("user"),
        "remote": remote("{http}/remote?key=${TOKEN}"),
        "proxied": remote("http://mcp.invalid/proxied"),
        "tls": remote("{https}/tls"),
    });
    trial.write(".copilot/mcp-config.json", json!({"mcpServers": servers}));
    trial.write("root/.github/mcp.json", json!({"layered": local("project")}));
    trial.is_the_same_after_wrap(&["/proxied", "/remote", "/tls", "local", "project"], &[]);
}
