//! What no call may reach, even inside a root.

use agentsan_fixtures::home::*;
use serde_json::json;

#[test]
fn a_file_server_over_the_home_cannot_reach_the_guard_or_what_runs_later() {
    let home = Home::new();
    let (mut proxy, mut server) = home.scripted("--root .");
    let tools = ["read_file", "write_file", "delete_file"].map(|name| json!({"name": name}));
    proxy.list(&mut server, &json!(tools));
    let call =
        |tool, path| request(1, "tools/call", json!({"name": tool, "arguments": {"path": path}}));
    for (tool, path) in [
        ("write_file", ".local/state/agentsan/allowed.json"),
        ("write_file", ".config/agentsan/agentsan.toml"),
        ("write_file", "log.jsonl"),
        ("write_file", "app/agentsan.toml"),
        ("read_file", ".local/state/agentsan/tokens/a.json"),
        ("delete_file", ".local/state"),
        ("write_file", ".zshrc"),
        ("write_file", "app/.git/hooks/pre-commit"),
        ("write_file", "app/.git/config"),
        ("write_file", ".cursor/mcp.json"),
    ] {
        proxy.client.say(&call(tool, path));
        assert_blocked(&proxy.client.hear(), "-path");
    }
    for (tool, path) in [
        ("read_file", ".zshrc"),
        ("read_file", "app/.git/config"),
        ("write_file", "app/.gitignore"),
        ("write_file", "dotfiles/.zshrc"),
    ] {
        proxy.client.pass(&call(tool, path), &server);
    }
    proxy.finish(server);
}
