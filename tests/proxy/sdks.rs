//! The official clients get through the proxy what they get directly.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use agentsan_fixtures::home::*;
use agentsan_test_programs::{checkout, npm, pypi, run};
use serde_json::{Value, json};

fn node_modules() -> PathBuf {
    npm(&["@modelcontextprotocol/server-filesystem@2026.8.31", "@modelcontextprotocol/sdk@1.32.3"])
}

fn python(home: &Home, script: &str) -> Command {
    let mut python = home.command(pypi(&["mcp==2.4.1"]).join("python"));
    python.arg(checkout().join("tests/proxy/peers").join(script));
    python
}

fn words(command: &Command) -> Vec<&str> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_str().unwrap()).collect()
}

fn transcripts(mut client: Command, targets: Vec<Value>, calls: Value) -> Vec<Value> {
    let plan = json!({"targets": targets, "calls": calls});
    serde_json::from_str(&run(client.arg(plan.to_string()))).unwrap()
}

/// The server is given the whole home, so only the proxy can keep a call inside `root`.
fn uses_the_filesystem_server(home: &Home, client: Command) {
    fs::write(home.path("root/é.txt"), "inside\r\n").unwrap();
    fs::write(home.path("private.txt"), "outside").unwrap();
    let script = node_modules().join("@modelcontextprotocol/server-filesystem/dist/index.js");
    let server = ["node", script.to_str().unwrap(), &home.text("")];
    let proxy = |flags: &str| {
        let mut proxy = home.proxy(flags);
        proxy.arg("--").args(server);
        proxy
    };
    let listening = home.start(&mut proxy("--listen 0"));
    let targets = vec![
        json!({"command": words(&proxy(BLOCK))}),
        json!({"command": server}),
        json!({"command": words(&proxy(""))}),
        json!({"url": listening.url()}),
    ];
    let calls = json!([
        ["read_text_file", {"path": home.text("root/é.txt")}],
        ["list_directory", {"path": home.text("root")}],
        ["read_text_file", {"path": home.text("root/missing")}],
        ["read_text_file", {"path": home.text("private.txt")}],
    ]);
    let [blocking, direct, flagging, over_http] = &transcripts(client, targets, calls)[..] else {
        panic!("one transcript for each target")
    };

    assert_eq!(direct["replies"][1]["content"][0]["text"], "inside\r\n");
    assert_eq!(direct["replies"][4]["content"][0]["text"], "outside");
    assert_eq!(flagging, direct);
    assert_eq!(over_http, direct);
    for (at, reply) in blocking["replies"].as_array().unwrap().iter().enumerate() {
        match at {
            ..4 => assert_eq!(*reply, direct["replies"][at]),
            _ => assert_blocked(&json!({"result": reply}), "path-escape"),
        }
    }
    assert_eq!(home.findings(), ["blocked path-escape read_text_file"]);
}

#[test]
fn the_typescript_client_uses_the_filesystem_server() {
    let home = Home::new();
    let mut client = home.command("node");
    client.arg(checkout().join("tests/proxy/peers/client.cjs")).env("NODE_PATH", node_modules());
    uses_the_filesystem_server(&home, client);
}

#[test]
fn the_python_client_uses_the_filesystem_server() {
    let home = Home::new();
    uses_the_filesystem_server(&home, python(&home, "client.py"));
}

#[test]
fn every_pairing_of_transports_gives_what_a_direct_connection_does() {
    let home = Home::new();
    let server = |transport| {
        let mut server = python(&home, "server.py");
        server.arg(transport);
        server
    };
    let stdio = server("stdio");
    let web = ["http", "sse"].map(|transport| home.start(&mut server(transport)));
    let [http, sse] = web.each_ref().map(|server| {
        vec!["--url".to_owned(), format!("http://127.0.0.1:{}/mcp", server.client.line().trim())]
    });
    let child = ["--"].into_iter().chain(words(&stdio)).map(str::to_owned).collect();
    let upstreams: [Vec<String>; 3] = [child, http, sse];
    let fronts = upstreams.each_ref().map(|to| home.start(home.proxy("--listen 0").args(to)));

    // HTTP+SSE has no revision 2026-07-28, so there a client that tries it must fall back.
    for (mode, revision, upstream_count) in [("legacy", "2025-11-25", 3), ("auto", "2026-07-28", 2)]
    {
        let mut targets = vec![json!({"command": words(&stdio), "mode": mode})];
        for (upstream, front) in upstreams.iter().zip(&fronts) {
            let mut proxy = home.proxy(BLOCK);
            targets.push(json!({"command": words(proxy.args(upstream)), "mode": mode}));
            targets.push(json!({"url": front.url(), "mode": mode}));
        }
        let calls = json!([["greet", {"city": "Zürich"}]]);
        let seen = transcripts(python(&home, "client.py"), targets, calls);
        assert_eq!(seen[0]["revision"], revision);
        for (at, transcript) in seen.iter().enumerate() {
            assert_eq!(transcript["replies"][1]["content"][0]["text"], "Hello,\nZürich");
            assert_eq!(transcript["progress"], json!([1.0]), "target {at}, {mode}");
            if at <= 2 * upstream_count {
                assert_eq!(*transcript, seen[0], "target {at}, {mode}");
            }
        }
    }
    assert_eq!(home.findings(), [""; 0]);
}
