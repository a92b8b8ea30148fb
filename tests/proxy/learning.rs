//! `--learn`: what becomes a seed, and what never does.

use std::fs;

use agentsan_fixtures::home::*;
use serde_json::{Value, json};

fn call(proxy: &mut Proxy, server: &mut End, tool: &str, arguments: Value, outcome: Value) {
    let params = json!({"name": tool, "arguments": arguments});
    proxy.client.pass(&request(1, "tools/call", params), server);
    server.pass(&result(1, outcome), &proxy.client);
}

fn text(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

fn listing(home: &Home, flags: &str) -> (Proxy, End) {
    let (mut proxy, mut server) = home.scripted(flags);
    proxy.list(&mut server, &json!([{"name": "open"}, {"name": "save"}]));
    (proxy, server)
}

/// The steps of each seed.
fn seeds(home: &Home) -> Vec<Value> {
    let files = fs::read_dir(home.path(".local/state/agentsan/seeds")).into_iter().flatten();
    let mut paths = files.map(|file| file.unwrap().path());
    let Some(file) = paths.find(|path| path.extension().unwrap() == "json") else { return vec![] };
    let stored: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    stored["seeds"].as_array().unwrap().iter().map(|seed| seed["input"]["steps"].clone()).collect()
}

#[test]
fn nothing_is_learned_unless_asked() {
    let home = Home::new();
    let (mut proxy, mut server) = listing(&home, "");
    call(&mut proxy, &mut server, "save", json!({"a": "b"}), text("ok"));
    proxy.finish(server);
    assert_eq!(seeds(&home), [""; 0]);
}

#[test]
fn calls_of_one_shape_are_one_seed_and_failures_are_none() {
    let home = Home::new();
    let (mut proxy, mut server) = listing(&home, "--learn --root root");
    call(&mut proxy, &mut server, "open", json!({}), json!({"content": [], "isError": true}));
    proxy.client.pass(&request(2, "tools/call", json!({"name": "open"})), &server);
    let refusal = json!({"jsonrpc": "2.0", "id": 2, "error": {"code": -32602, "message": "no"}});
    server.pass(&refusal, &proxy.client);
    for count in 0..50 {
        let arguments = json!({
            "path": home.text(&format!("root/docs/{count}.txt")),
            "other": "/etc/made-up/hosts",
            "route": "/v1/users",
            "count": count,
        });
        call(&mut proxy, &mut server, "save", arguments, text("ok"));
    }
    proxy.finish(server);
    let arguments = json!({
        "path": "{workspace}/docs/0.txt", "other": "{workspace}/hosts", "route": "/v1/users", "count": 0,
    });
    let step = json!({"method": "tools/call", "params": {"name": "save", "arguments": arguments}});
    assert_eq!(seeds(&home), [json!([step])]);
}

#[test]
fn an_id_from_a_reply_is_linked_and_a_credential_from_one_is_not_kept() {
    let home = Home::new();
    let (mut proxy, mut server) = listing(&home, "--learn");
    let reply =
        json!({"ticket": "t-1042", "api_key": "q7f2Lx9Vb4Nc8Zr1T", "password": "open sesame"});
    call(&mut proxy, &mut server, "open", json!({}), text(&reply.to_string()));
    let arguments = json!({"id": "t-1042", "a": "use q7f2Lx9Vb4Nc8Zr1T", "b": "say open sesame"});
    call(&mut proxy, &mut server, "save", arguments, text("ok"));
    proxy.finish(server);
    let sequence = seeds(&home).pop().unwrap();
    assert_eq!(
        sequence[1]["links"],
        json!([{"argument": "/id", "step": 0, "source": "/json/ticket"}])
    );
    let kept = json!({"id": "t-1042", "a": "use made-up", "b": "say made-up"});
    assert_eq!(sequence[1]["params"]["arguments"], kept);
}
