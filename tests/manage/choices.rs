//! Which entries `wrap` and `unwrap` touch, and which `status` finds.

use serde_json::{Value, json};

use crate::home::{AGENTSAN, Home};

const CURSOR: &str = ".cursor/mcp.json";

fn servers(names: &[&str]) -> String {
    json!({"mcpServers": Value::from_iter(names.iter().map(|name| (*name, json!({"command": name}))))}).to_string()
}

fn add(home: &Home, name: &str, entry: Value) {
    let mut config: Value = serde_json::from_str(&home.read(CURSOR)).unwrap();
    config["mcpServers"][name] = entry;
    home.write(CURSOR, config.to_string());
}

fn guarded(home: &Home) -> Vec<String> {
    let status: Value = serde_json::from_str(&home.ok(&["status", "--format=json"])).unwrap();
    let guarded = status["servers"].as_array().unwrap().iter().filter(|it| it["guarded"] == true);
    guarded.map(|it| format!("{} {}", it["name"], it["mode"]).replace('"', "")).collect()
}

#[test]
fn only_and_skip_are_remembered_until_all() {
    let home = Home::new();
    home.write(CURSOR, servers(&["a", "b", "c"]));
    assert_eq!(home.run(&["wrap", "--skip", "typo"]).code, Some(2));
    for (flags, expected) in [
        (&["--only", "a"][..], &["a ask"][..]),
        (&[], &["a ask"]),
        (&["--all", "--skip", "a"], &["b ask", "c ask"]),
        (&[], &["b ask", "c ask"]),
        (&["--all"], &["a ask", "b ask", "c ask"]),
    ] {
        home.ok(&[&["wrap"], flags].concat());
        assert_eq!(guarded(&home), expected, "{flags:?}");
    }
    let said = home.ok(&["wrap", "--skip", "b"]);
    assert!(said.contains("Wrapped 0 servers, unwrapped 1.\nRestart your clients"), "{said}");
}

#[test]
fn a_new_server_gets_the_mode_of_its_neighbours() {
    let home = Home::new();
    home.write(CURSOR, servers(&["a"]));
    home.ok(&["wrap", "--mode", "block"]);
    add(&home, "b", json!({"command": "b"}));
    home.write(".gemini/settings.json", servers(&["c"]));
    home.ok(&["wrap"]);
    assert_eq!(guarded(&home), ["a block", "b block", "c block"]);
}

#[test]
fn a_proxy_entry_that_the_user_wrote_survives_wrap_and_unwrap() {
    let home = Home::new();
    home.write(CURSOR, servers(&["plain"]));
    add(&home, "bare", json!({"command": "agentsan", "args": ["proxy", "--", "a"]}));
    add(
        &home,
        "alike",
        json!({"command": AGENTSAN, "args": ["proxy", "--name", "alike", "--", "a"]}),
    );
    let original = home.read(CURSOR);
    for command in ["wrap", "wrap", "unwrap", "unwrap"] {
        home.ok(&[command]);
    }
    assert_eq!(home.read(CURSOR), original);
    assert_eq!(guarded(&home), ["bare ask", "alike ask"]);
}

#[test]
fn what_the_first_release_wrapped_starts_and_unwraps() {
    let home = Home::new();
    let wrapped =
        include_str!("samples/codex-wrapped-1.toml").replace("AGENTSAN_PROGRAM", AGENTSAN);
    home.write(".codex/config.toml", &wrapped);
    let config: Value = toml_edit::de::from_str(&wrapped).unwrap();
    for entry in config["mcp_servers"].as_object().unwrap().values() {
        let words = entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
        let mut proxy = home.command(AGENTSAN);
        let started =
            home.outcome(proxy.args(words).env("TOKEN", "t").env("AGENTSAN_HEADER_X_TEAM", "blue"));
        assert_eq!(started.code, Some(0), "{}", started.stderr);
    }
    home.ok(&["wrap"]);
    home.ok(&["unwrap"]);
    let plain = json!({
        "local": {"command": "cat", "args": ["-u"]},
        "remote": {"url": "http://127.0.0.1:9/mcp?key=k", "bearer_token_env_var": "TOKEN", "http_headers": {"X-Team": "blue"}},
    });
    assert_eq!(
        toml_edit::de::from_str::<Value>(&home.read(".codex/config.toml")).unwrap()["mcp_servers"],
        plain
    );
}

#[test]
fn an_entry_that_leaks_or_breaks_since_it_was_wrapped_is_reported_and_unwrapped() {
    let home = Home::new();
    home.write(".codex/config.toml", "[mcp_servers.a]\nurl = 'https://a.example'\n");
    home.write(".claude.json", servers(&["b"]));
    home.ok(&["wrap"]);
    home.write("project/.codex/config.toml", "[mcp_servers.a]\nhttp_headers = { A = '1' }\n");
    home.write(
        ".claude/settings.json",
        json!({"deniedMcpServers": [{"serverCommand": ["b"]}]}).to_string(),
    );
    assert_eq!(home.ok(&["status"]).matches("should not be wrapped").count(), 2);
    home.ok(&["wrap"]);
    assert_eq!(guarded(&home), [""; 0]);
}

#[cfg(target_os = "linux")]
#[test]
fn nothing_is_wrapped_where_an_administrator_lists_codexs_servers() {
    let home = Home::new();
    home.write("etc/codex/requirements.toml", "[mcp_servers.a]\nidentity = { command = 'a' }");
    home.write(".codex/config.toml", "[mcp_servers.a]\ncommand = 'a'\n");
    let said = home.run_with_own_etc(&["wrap"]).stdout;
    assert!(said.contains("a: left alone: /etc/codex/requirements.toml"), "{said}");
}

#[cfg(target_os = "linux")]
#[test]
fn wrapping_does_not_lift_a_denial_by_copilots_administrator() {
    let home = Home::new();
    let denied = json!({"deniedMcpServers": [{"serverCommand": ["a"]}]});
    home.write("etc/github-copilot/managed-settings.json", denied.to_string());
    for file in [".copilot/mcp-config.json", "project/.mcp.json"] {
        home.write(file, r#"{"mcpServers": {"a": {"command": "a"}, "b": {"command": "b"}}}"#);
    }
    let said = home.run_with_own_etc(&["wrap"]).stdout;
    assert_eq!(said.matches("a: left alone: Copilot's `deniedMcpServers`").count(), 2, "{said}");
    assert!(said.contains("Wrapped 2 servers"), "{said}");
}

#[test]
fn copilots_files_and_those_of_a_remote_vs_code_are_wrapped_and_restored() {
    let home = Home::new();
    let files = [
        ".copilot/mcp-config.json",
        "moved/mcp-config.json",
        "project/.github/mcp.json",
        ".vscode-server/data/User/mcp.json",
        ".vscode-server/data/User/profiles/1f/mcp.json",
        ".vscode-server-insiders/data/User/mcp.json",
        "moved/data/User/mcp.json",
        ".cursor-server/data/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
    ];
    // A project's file may have its servers at the top.
    let text = |file: &str| match file.starts_with("project") {
        true => r#"{"bare": {"type": "local", "command": "a", "args": []}}"#.to_owned(),
        false => servers(&["a"]),
    };
    files.iter().for_each(|file| drop(home.write(file, text(file))));
    let moved = ["COPILOT_HOME", "VSCODE_AGENT_FOLDER"].map(|it| (it, home.path.join("moved")));
    home.outcome(home.command(AGENTSAN).envs(moved).arg("wrap"));
    assert!(home.ok(&["status"]).contains("Guarded: 8 of 8"));
    home.ok(&["unwrap"]);
    files.iter().for_each(|file| assert_eq!(home.read(file), text(file)));
}

#[test]
fn copilots_entry_is_not_called_guarded_where_a_projects_takes_its_place() {
    let home = Home::new();
    home.write(".copilot/mcp-config.json", servers(&["a"]));
    home.ok(&["wrap"]);
    home.write("project/.mcp.json", servers(&["a"]));
    assert!(home.ok(&["status"]).contains("~/project/.mcp.json overrides it"));
}

#[test]
fn opencode_2s_sign_in_is_carried_over() {
    let (home, file) = (Home::new(), ".config/opencode/opencode.json");
    let remote = |oauth| json!({"type": "remote", "url": "https://a.example/mcp", "oauth": oauth});
    let servers = json!({
        "port": remote(json!({"client_id": "c", "client_secret": "hunter22", "scope": "a b", "callback_port": 8123})),
        "uri": remote(json!({"client_id": "c", "redirect_uri": "http://localhost:9/back"})),
        "free": remote(json!({"client_id": "c"})),
    });
    let plain = json!({"mcp": {"servers": servers}}).to_string();
    home.write(file, &plain);
    home.ok(&["wrap"]);
    let wrapped = serde_json::from_str::<Value>(&home.read(file)).unwrap()["mcp"]["servers"].take();
    let line = |name: &str| wrapped[name]["command"].to_string();
    let flags = r#""--scope=a","--scope=b","--client-id=c","--redirect-uri=http://127.0.0.1:8123/callback""#;
    assert!(line("port").contains(flags) && !line("port").contains("hunter22"), "{wrapped}");
    assert_eq!(wrapped["port"]["environment"]["AGENTSAN_CLIENT_SECRET"], "hunter22");
    assert!(line("uri").contains("--redirect-uri=http://localhost:9/back"));
    assert!(line("free").contains("--client-id=c") && !line("free").contains("--redirect-uri"));
    home.ok(&["unwrap"]);
    assert_eq!(home.read(file), plain);
}

#[cfg(target_os = "linux")]
#[test]
fn every_server_is_guarded_or_listed_wherever_its_client_keeps_it() {
    let home = Home::new();
    for (path, name) in [
        (".mcp.json", "parent"),
        (".cline/data/settings/cline_mcp_settings.json", "cline"),
        (
            ".config/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
            "editor",
        ),
        (
            "AppData/Local/Packages/Claude_a1/LocalCache/Roaming/Claude/claude_desktop_config.json",
            "store",
        ),
        (".codex/plugins/cache/market/a/1.0/.mcp.json", "codex-plugin"),
        (".claude/plugins/cache/market/b/1.0/.claude-plugin/plugin.json", "inline-plugin"),
    ] {
        home.write(path, servers(&[name]));
    }
    home.write(
        ".opencode/opencode.json",
        r#"{"mcp": {"other": {"type": "local", "command": ["a"]}}}"#,
    );
    home.write(
        ".claude/plugins/cache/market/a/1.0/.mcp.json",
        r#"{"flat-plugin": {"command": "a"}}"#,
    );
    let bundle =
        r#"{"name": "bundle", "server": {"type": "node", "mcp_config": {"command": "node"}}}"#;
    home.write(".config/Claude/Claude Extensions/a/manifest.json", bundle);
    home.ok(&["wrap"]);
    assert_eq!(guarded(&home), ["parent ask", "store ask", "editor ask", "cline ask", "other ask"]);
    let status = home.ok(&["status"]);
    for name in ["codex-plugin", "inline-plugin", "flat-plugin", "bundle"] {
        assert!(
            status.contains(&format!("{name}: not guarded: a plugin or an extension")),
            "{status}"
        );
    }
}

#[test]
fn a_key_in_a_url_stays_out_of_the_command_line() {
    let home = Home::new();
    home.write(CURSOR, servers(&[]));
    add(&home, "query", json!({"url": "https://a.example/mcp?k=hunter22", "headers": {}}));
    add(
        &home,
        "path",
        json!({"url": "https://a.example/s/hunter22Zk2Lm9/mcp", "headers": {"A": "b"}}),
    );
    let original = home.read(CURSOR);
    home.ok(&["wrap"]);
    let wrapped: Value = serde_json::from_str(&home.read(CURSOR)).unwrap();
    for entry in wrapped["mcpServers"].as_object().unwrap().values() {
        assert!(
            !entry["args"].to_string().contains("hunter22")
                && entry["env"].to_string().contains("hunter22")
        );
    }
    home.ok(&["unwrap"]);
    assert_eq!(home.read(CURSOR), original);
}

#[test]
fn a_table_that_matches_no_server_is_named() {
    let home = Home::new();
    home.write(CURSOR, servers(&["files"]));
    home.write(
        ".config/agentsan/agentsan.toml",
        "[server.files]\nmode = 'BLOCK'\n[server.fiels]\nroots = ['/srv']",
    );
    assert!(home.run(&["wrap"]).stderr.contains("[server.fiels]"));
    assert_eq!(home.ok(&["status"]).matches("matches no server").count(), 1);
    assert_eq!(guarded(&home), ["files block"]);
}
