//! An HTTP client, and a server of either kind.

use agentsan_fixtures::home::*;
use agentsan_fixtures::web::{Outgoing, WebServer, post, send};
use rustix::process::Signal;
use serde_json::{Value, json};

/// Gives the header line of a new session.
pub fn open_session(url: &str, server: &mut End) -> String {
    let asked = post(url, "", &request(0, "initialize", json!({})));
    server.answer("initialize", json!({}));
    format!("mcp-session-id: {}\r\n", asked.response().header("mcp-session-id").unwrap())
}

fn post_mirrored(url: &str, request: &Value) -> Outgoing {
    let method = request["method"].as_str().unwrap();
    let mirrors = format!("mcp-protocol-version: 2026-07-28\r\nmcp-method: {method}\r\n");
    post(url, &mirrors, request)
}

#[test]
fn a_session_streams_blocks_and_ends_with_its_server() {
    let home = Home::new();
    let (proxy, mut server) = home.scripted(&format!("{BLOCK} --listen 0"));
    let url = proxy.url();
    let session = open_session(&url, &mut server);

    let blocked = post(&url, &session, &show(1, OUTSIDE));
    server.answer("tools/list", json!({"tools": tools()}));
    assert_blocked(&blocked.response().json(), "path-escape");

    let asked = post(&url, &session, &show(2, INSIDE));
    assert_eq!(server.hear(), show(2, INSIDE));
    let question = request(2, "sampling/createMessage", json!({}));
    server.say(&question);
    let mut events = asked.response();
    assert_eq!(events.next_event(), question);
    assert_eq!(post(&url, &session, &result(2, json!({}))).response().second_word(), "202");
    assert_eq!(server.hear(), result(2, json!({})));
    server.say(&result(2, json!({"content": []})));
    assert_eq!(events.next_event(), result(2, json!({"content": []})));
    assert_eq!(events.rest().trim(), "");

    let news = notification("notifications/prompts/list_changed", json!({}));
    server.say(&news);
    assert_eq!(send("GET", &url, &session, "").response().next_event(), news);

    assert_eq!(send("DELETE", &url, &session, "").response().second_word(), "200");
    assert_eq!(server.rest(), b"");
    assert_eq!(post(&url, &session, &show(3, INSIDE)).response().second_word(), "404");
}

#[test]
fn a_batch_and_lookalike_ids_each_get_their_own_answers() {
    let home = Home::new();
    let (proxy, mut server) = home.scripted("--listen 0");
    let url = proxy.url();
    let session = open_session(&url, &mut server);
    let ping = |id: Value| request(id, "ping", json!({}));
    let batch = post(&url, &session, &json!([ping(1.into()), ping(2.into())]));
    server.hear();
    let single = post(&url, &session, &ping("1".into()));
    server.answer("ping", json!({"to": "text"}));
    let answers = json!([result(2, json!({})), result(1, json!({}))]);
    server.say(&answers);
    assert_eq!(single.response().json(), result("1", json!({"to": "text"})));
    assert_eq!(batch.response().json(), answers);
}

#[test]
fn sessionless_clients_with_the_same_id_and_token_are_kept_apart() {
    let home = Home::new();
    let (proxy, mut server) = home.scripted("--listen 0");
    let ask = sessionless(request(1, "slow", json!({"_meta": {"progressToken": 5}})));
    let first = post_mirrored(&proxy.url(), &ask);
    assert_eq!(server.hear(), ask);
    let second = post_mirrored(&proxy.url(), &ask);
    let renamed = server.hear();
    let progress =
        |token: &Value| notification("notifications/progress", json!({"progressToken": token}));
    server.say(&progress(&renamed["params"]["_meta"]["progressToken"]));
    server.say(&result(renamed["id"].clone(), json!({"to": "second"})));
    server.say(&result(1, json!({"to": "first"})));

    assert_eq!(first.response().json(), result(1, json!({"to": "first"})));
    let mut events = second.response();
    assert_eq!(events.next_event(), progress(&5.into()));
    assert_eq!(events.next_event(), result(1, json!({"to": "second"})));
}

#[test]
fn hanging_up_cancels_and_the_late_answer_reaches_nobody_else() {
    let home = Home::new();
    let (proxy, mut server) = home.scripted("--listen 0");
    let ask = sessionless(request(1, "slow", json!({})));
    let abandoned = post_mirrored(&proxy.url(), &ask);
    server.hear();
    drop(abandoned);
    assert_eq!(server.hear(), notification("notifications/cancelled", json!({"requestId": 1})));
    let next = post_mirrored(&proxy.url(), &ask);
    let id = server.hear()["id"].take();
    server.say(&result(1, json!({"to": "abandoned"})));
    server.say(&result(id, json!({"to": "next"})));
    assert_eq!(next.response().json(), result(1, json!({"to": "next"})));
}

#[test]
fn what_a_server_must_turn_away_never_reaches_a_stdio_server() {
    let home = Home::new();
    home.configure("[limits]\nmessage_bytes = 400");
    let (mut proxy, server) = home.scripted("--listen 0");
    let url = proxy.url();
    let greeting = request(0, "initialize", json!({}));
    let status = |sent: Outgoing| sent.response().second_word().to_owned();
    assert_eq!(status(post(&url, "origin: http://localhost.example\r\n", &greeting)), "403");
    assert_eq!(status(post(&url, "origin: null\r\n", &greeting)), "403");
    assert_eq!(status(post(&url, "host: rebound.example\r\n", &greeting)), "403");
    assert_eq!(status(post(&url.replace("mcp", "other"), "", &greeting)), "404");
    assert_eq!(status(post(&url, "", &request(0, "ping", json!({})))), "400");
    assert_eq!(status(post(&url, "", &json!("a".repeat(400)))), "413");
    assert_eq!(status(send("POST", &url, "", "{")), "400");
    assert_eq!(status(send("GET", &url, "", "")), "405");
    let unnamed = post_mirrored(&url, &sessionless(show(1, INSIDE))).response();
    assert_eq!((unnamed.second_word(), &unnamed.json()["error"]["code"]), ("400", &json!(-32020)));
    proxy.signal(Signal::TERM);
    assert_eq!(server.rest(), b"");
    assert_eq!(proxy.exit_code(), Some(0));
}

#[test]
fn between_two_http_peers_the_list_is_fetched_in_the_clients_own_session() {
    let (home, server) = (Home::new(), WebServer::new());
    let proxy = home.start(&mut home.proxy(&format!("{BLOCK} --listen 0 {}", server.flag())));
    let headers = "mcp-session-id: s\r\nauthorization: Bearer t\r\nmcp-method: tools/call\r\nmcp-name: show\r\n";
    let blocked = post(&proxy.url(), headers, &show(1, OUTSIDE));
    let list = server.next();
    assert_eq!(
        ["mcp-session-id", "authorization", "mcp-method", "mcp-name"].map(|name| list.header(name)),
        [Some("s"), Some("Bearer t"), Some("tools/list"), None]
    );
    let id = list.json()["id"].take();
    list.start_events().send_event(&result(id, json!({"tools": tools()})));
    assert_blocked(&blocked.response().json(), "path-escape");

    let honest = post(&proxy.url(), headers, &show(2, INSIDE));
    let call = server.next();
    assert_eq!(call.body, show(2, INSIDE).to_string());
    call.respond(429, "retry-after: 7\r\n", "slow down");
    let response = honest.response();
    assert_eq!(
        (response.second_word(), response.header("retry-after"), &*response.body),
        ("429", Some("7"), "slow down")
    );
}

#[test]
fn between_two_http_peers_hanging_up_reaches_the_server() {
    let (home, server) = (Home::new(), WebServer::new());
    let proxy = home.start(home.proxy(&server.flag()).args(["--listen", "0"]));
    let asked = post_mirrored(&proxy.url(), &sessionless(request(1, "slow", json!({}))));
    let stream = server.next().start_events();
    drop(asked.response());
    assert_eq!(stream.rest(), "");
}
