//! A check that lacks what it needs says so, and assumes the worst.

use std::fs;

use agentsan_fixtures::home::*;
use serde_json::{Value, json};

fn query(sql: &str) -> Value {
    request(1, "tools/call", json!({"name": "ask_db", "arguments": {"query": sql}}))
}

fn fail_to_list(server: &mut End) {
    let id = server.hear()["id"].take();
    server.say(&json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": "busy"}}));
}

#[test]
fn one_error_on_our_own_listing_opens_nothing() {
    let home = Home::new();
    let (mut proxy, mut server) = home.scripted("");
    proxy.client.say(&query("DROP TABLE t"));
    fail_to_list(&mut server);
    let tool = json!({"name": "ask_db", "description": "Runs read-only SQL."});
    server.answer("tools/list", json!({"tools": [tool]}));
    assert_blocked(&proxy.client.hear(), "read-only-write");
    proxy.finish(server);
}

#[test]
fn a_server_that_will_not_list_is_logged_and_gets_no_write() {
    let home = Home::new();
    let (mut proxy, mut server) = home.scripted("");
    for text in ["DROP TABLE t", "SELECT 1", "opening hours"] {
        proxy.client.say(&query(text));
        (0..2).for_each(|_| fail_to_list(&mut server));
        match text {
            "DROP TABLE t" => assert_blocked(&proxy.client.hear(), "read-only-write"),
            _ => assert_eq!(server.hear(), query(text)),
        }
    }
    proxy.finish(server);
    assert_eq!(home.findings(), ["flagged check-degraded", "blocked read-only-write ask_db"]);
}

#[test]
fn a_misspelt_lock_file_is_a_usage_error() {
    let refused = Home::new().proxy("--lock agentsan.lokc -- cat").output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("agentsan.lokc"));
}

#[test]
fn damaged_fingerprints_show_in_the_status_and_the_check_starts_again() {
    let home = Home::new();
    home.write(".local/state/agentsan/fingerprints.json", "{");
    assert!(home.run(&["status"]).contains("fingerprints.json is damaged"));
    let (mut proxy, mut server) = home.listed("");
    proxy.client.say(&show(1, INSIDE));
    server.answer("tools/call", json!({"text": "DB_PASSWORD=q7Zk2Lm9Xw4Rt8Vb1Nc6"}));
    proxy.client.hear();
    proxy.finish(server);
    assert_eq!(home.findings(), ["flagged check-degraded"]);
    let state = |name| fs::read_to_string(home.path(".local/state/agentsan").join(name)).unwrap();
    assert!(state("fingerprints.json").contains("test"));
    assert_eq!(state("fingerprints.json.damaged"), "{");
}
