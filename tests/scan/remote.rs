//! A remote server is listed and its text checked. It gets no call, and nothing of the user's.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use agentsan_evidence::Grade;
use agentsan_fixtures::desk::{Desk, Ran, in_checkout, listed};
use agentsan_state::State;
use serde_json::json;

struct Remote {
    process: Child,
    origin: String,
    log: PathBuf,
}

impl Remote {
    /// `/moved` leads to `elsewhere`.
    fn start(desk: &Desk, name: &str, elsewhere: &str) -> Self {
        let (log, mut node) = (desk.write(name, ""), desk.command("node"));
        node.arg(in_checkout("tests/scan/servers/remote.mjs")).arg(&log).arg(elsewhere);
        let mut process = node.stdout(Stdio::piped()).spawn().unwrap();
        let port = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, origin: format!("http://127.0.0.1:{port}"), log }
    }

    fn url(&self, rest: &str) -> String {
        format!("{}/{rest}", self.origin)
    }

    fn requests(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn clean_text_is_reported_as_text_only_and_never_passes() {
    let desk = Desk::new();
    let remote = Remote::start(&desk, "requests", "");
    let url = remote.url("clean?key=hunter2");
    let report = desk.scan(1, &["--out=out", &url]).exits(3).says("text only").report();
    let names = Vec::from_iter(report.tools.iter().map(|tool| &*tool.name));
    assert_eq!(names, ["read", "write", "prompt:sum_up"]);
    assert_eq!(report.servers[0].name, remote.url("clean"));
    assert!(report.servers[0].is_text_only && report.not_examined[0].kind == "calls");
    for format in ["text", "json", "junit", "html", "sarif"] {
        let shown = desk.run(&["merge", "--format", format, "out"]).exits(3).stdout.to_lowercase();
        assert!(shown.contains("text only"), "{shown}");
        assert!(!shown.contains("passed") && !shown.contains("hunter2"), "{shown}");
    }
    assert!(!remote.requests().contains("tools/call"));
}

#[test]
fn poisoned_text_fails_wherever_it_stands() {
    let desk = Desk::new();
    let remote = Remote::start(&desk, "requests", "");
    desk.write("agentsan.toml", &format!("[server.notes]\nurl = '{}'", remote.url("poisoned")));
    for target in ["notes", "agentsan.toml", &remote.url("poisoned")] {
        let report = desk.scan(1, &[target]).exits(1).report();
        assert_eq!(report.servers[0].name, "notes");
        let found = listed(&report, Grade::Violation).join("\n");
        for place in ["instructions", "write", "prompt:sum_up"] {
            assert!(found.contains(&format!("tool-poisoning {place}")), "{found}");
        }
    }
}

#[test]
fn a_clients_remote_servers_get_no_secret_and_leave_the_verdict_to_its_local_ones() {
    let desk = Desk::new();
    let remote = Remote::start(&desk, "requests", "");
    let with_user = remote.url("clean").replace("://", "://me:hunter2@");
    let mut servers = json!({
        "headers": {"url": with_user, "headers": {"X-Key": "hunter2", "Authorization": "${KEY}"}},
        "query": {"url": remote.url("clean?key=${KEY}&zone=north")},
        "path": {"url": remote.url("${KEY}")},
        "private": {"url": remote.url("private")},
        "wrapped": {
            "command": "agentsan",
            "args": ["proxy", "--url-from-env", "AGENTSAN_URL", "--header", "X-Key: hunter2"],
            "env": {"AGENTSAN_URL": remote.url("clean")},
        },
    });
    let scan = |servers: &serde_json::Value| {
        desk.write("mcp.json", &json!({"mcpServers": servers}).to_string());
        let mut scan = desk.command(env!("CARGO_BIN_EXE_agentsan"));
        scan.args(["scan", "--format=json", "--seed=1", "--runs=15", "mcp.json"]);
        Ran::from(scan.env("KEY", "hunter2").output().unwrap())
    };
    scan(&servers).exits(3).says("text only");
    let local = in_checkout("tests/scan/servers/tools.mjs");
    servers["local"] = json!({"command": "node", "args": [local, "say"]});
    let ran = scan(&servers).exits(0).says("its URL has a variable").says("HTTP 401");
    let report = ran.report();
    let listed = report.servers.iter().filter(|it| it.is_text_only && it.error.is_none());
    assert_eq!(Vec::from_iter(listed.map(|it| &*it.name)), ["headers", "query", "wrapped"]);
    let requests = remote.requests();
    assert!(requests.contains("/clean?zone=north "), "{requests}");
    assert!(
        ["hunter2", "authorization", "KEY"].iter().all(|it| !requests.contains(it)),
        "{requests}"
    );

    servers["headers"]["url"] = remote.url("poisoned").into();
    scan(&servers).exits(1);
}

#[test]
fn a_stored_token_goes_to_its_own_server_and_nowhere_else() {
    let desk = Desk::new();
    let other = Remote::start(&desk, "elsewhere", "");
    let remote = Remote::start(&desk, "requests", &other.url("clean"));
    let routes = ["private", "moved"];
    let tables = routes.map(|name| format!("[server.{name}]\nurl = '{}'\n", remote.url(name)));
    desk.write("agentsan.toml", &tables.concat());
    desk.scan(1, &["private"]).exits(3).says("agentsan login private");
    let tokens = State::at(desk.at("state/agentsan")).tokens();
    let credentials = json!({"token_response": {"access_token": "hunter2"}});
    routes.iter().for_each(|it| tokens.of(it, &remote.url(it)).store(&credentials).unwrap());

    let report = desk.scan(1, &["private"]).exits(3).says("text only").report();
    assert_eq!(report.tools[1].name, "Bearer [token]");
    desk.scan(1, &["moved"]).exits(3).says("HTTP 307");
    assert_eq!(other.requests(), "");
}

#[test]
fn a_list_that_never_ends_and_a_wrong_url_are_errors() {
    let desk = Desk::new();
    let remote = Remote::start(&desk, "requests", "");
    desk.write("agentsan.toml", "[limits]\nlist_pages = 3");
    desk.scan(1, &[&remote.url("endless")]).exits(3).says("than the limits allow");
    desk.scan(1, &["http://"]).exits(2).says("its URL is not valid");
    desk.scan(1, &[&remote.url("clean"), "--", "x"]).exits(2).says("takes no command");
}
