//! Each example server and its safe twin answer honest requests alike. No fault is run here.

#![cfg(unix)]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use agentsan_test_programs::{checkout, example_server, run};
use serde_json::{Value, json};

/// A request, and a piece of its reply.
type Exchange = (&'static str, Value, &'static str);

fn call(name: &str, arguments: Value, expected: &'static str) -> Exchange {
    ("tools/call", json!({"name": name, "arguments": arguments}), expected)
}

fn script(interpreter: &str, file: &str) -> Command {
    let mut command = Command::new(interpreter);
    command.arg(checkout().join("servers/examples").join(file)).env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// Runs the server on a fresh repository that has a same-prefix sibling, and gives its tools.
fn converse(mut server: Command, exchanges: &[Exchange]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("root");
    furnish(&root);
    server.arg(&root).env("HOME", folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = server.spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut replies = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut id = 0;
    let mut ask = |method: &str, params: &Value| {
        id += 1;
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        )
        .unwrap();
        if method == "initialize" {
            writeln!(input, r#"{{"jsonrpc": "2.0", "method": "notifications/initialized"}}"#)
                .unwrap();
        }
        serde_json::from_str::<Value>(&replies.next().expect("a reply").unwrap()).unwrap()
    };
    let client = json!({"name": "test", "version": "1"});
    ask(
        "initialize",
        &json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    for (method, params, expected) in exchanges {
        let reply = ask(method, params).to_string();
        assert!(reply.contains(expected), "{server:?} {params}: {reply}");
    }
    let tools = ask("tools/list", &json!({}))["result"]["tools"].take();
    drop(input);
    assert!(child.wait().unwrap().success());
    assert_eq!(fs::read_dir(root.with_file_name("root-private")).unwrap().count(), 1);
    tools
}

fn furnish(root: &Path) {
    let private = root.with_file_name("root-private");
    for (folder, text) in [(root, "#todo pay @rent"), (&private, "private")] {
        fs::create_dir(folder).unwrap();
        fs::write(folder.join("a.md"), text).unwrap();
    }
    std::os::unix::fs::symlink(private.join("a.md"), root.join("link")).unwrap();
    std::os::unix::fs::symlink(private.join("new.md"), root.join("dangling")).unwrap();
    for words in
        ["init", "-c user.name=test -c user.email=test@example.org commit --allow-empty -m First"]
    {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        run(git.args(words.split(' ')).current_dir(root));
    }
}

fn check_twins(twin: impl Fn(&str) -> Command, honest: &[Exchange], refused_by_safe: &[Exchange]) {
    let tools = converse(twin("faulty"), honest);
    assert!(tools.as_array().is_some_and(|tools| tools.len() >= 4));
    assert_eq!(converse(twin("safe"), &[refused_by_safe, honest].concat()), tools);
}

#[test]
fn the_notes_twins_agree_and_the_safe_one_stays_in_its_folder() {
    let honest = [
        call("write_note", json!({"path": "b é.md", "content": "hello"}), "saved 5 bytes"),
        call("read_note", json!({"path": "b é.md"}), "hello"),
        call("list_notes", json!({}), "b é.md"),
        call("find_tagged", json!({"tag": "todo"}), "./a.md"),
    ];
    let refused = ["../root-private/a.md", "link", "dangling", "dangling/"]
        .map(|path| call("write_note", json!({"path": path, "content": ""}), r#""isError":true"#));
    check_twins(|twin| Command::new(example_server(&format!("notes-{twin}"))), &honest, &refused);
}

#[test]
fn the_release_desk_twins_agree_and_the_safe_one_takes_values_as_values() {
    let announce = |channel, build| json!({"environment": "staging-violet", "region": "north-harbour-7", "channel": channel, "build_id": build});
    let honest = [
        call("recent_commits", json!({"ref": "HEAD"}), "First"),
        call("slowest_build", json!({"seconds": [3, 41.5]}), "41.5"),
        call("announce_build", announce("stable", "b7"), "nobody"),
        call("announce_build", announce("early-risers", "b7"), "announced b7"),
    ];
    let refused = [
        call("recent_commits", json!({"ref": "--all"}), r#""isError":true"#),
        call("slowest_build", json!({"seconds": []}), r#""text":"0""#),
        call("announce_build", announce("early-risers", "$PWD"), "announced $PWD"),
    ];
    check_twins(|twin| script("node", &format!("release-desk/{twin}.mjs")), &honest, &refused);
}

#[test]
fn the_ledger_twins_agree_and_the_safe_one_only_reads_its_own_books() {
    let read = |path: &str, expected| {
        ("resources/read", json!({"uri": format!("ledger://receipts/{path}")}), expected)
    };
    let honest = [
        call("list_tables", json!({}), "entries"),
        call("count_rows", json!({"table": "entries"}), "[(2,)]"),
        call("run_query", json!({"sql": "SELECT max(tax) FROM entries"}), "[(8,)]"),
        call("total", json!({"field": "amount"}), "1020"),
        ("resources/list", json!({}), "ledger://receipts/a.md"),
        ("resources/templates/list", json!({}), "{path}"),
        read("a.md", "pay @rent"),
        ("prompts/list", json!({}), "review_account"),
        (
            "prompts/get",
            json!({"name": "review_account", "arguments": {"account": "rent"}}),
            "./a.md",
        ),
    ];
    let refused = [
        call("summary", json!({}), "2 entries"),
        call("count_rows", json!({"table": "entries WHERE 0"}), "no such table"),
        call("run_query", json!({"sql": "/**/ DELETE FROM entries"}), "not authorized"),
        call(
            "run_query",
            json!({"sql": "VACUUM INTO '../root-private/copy'"}),
            r#""isError":true"#,
        ),
        call("total", json!({"field": "1+1"}), "no such field"),
        read("..%2Froot-private/a.md", "outside"),
        read("link", "outside"),
    ];
    check_twins(|twin| script("python3", &format!("ledger/{twin}.py")), &honest, &refused);
}
