//! What a real HTTP client takes in its stride: cookies, restarts and compression.

use std::io::Write;

use agentsan_fixtures::home::*;
use agentsan_fixtures::web::{Incoming, WebServer, post, send};
use serde_json::{Value, json};

use crate::remote::{greet, in_session, initialize};

fn ping(id: u32) -> Value {
    request(id, "ping", json!({}))
}

#[test]
fn a_cookie_comes_back_beside_the_users_own() {
    let (home, server) = (Home::new(), WebServer::new());
    let mut proxy = home.start(home.proxy(&server.flag()).args(["--header", "Cookie: own=1"]));
    proxy.client.say(&initialize());
    server.next().respond(
        200,
        "set-cookie: node=b; Path=/; HttpOnly\r\n",
        &result(0, json!({})).to_string(),
    );
    proxy.client.say(&ping(1));
    assert_eq!(server.next().header("cookie"), Some("own=1; node=b"));
}

#[test]
fn a_session_that_is_refused_with_400_is_renewed_and_a_refused_request_is_not_repeated() {
    let (home, server) = (Home::new(), WebServer::new());
    let (mut proxy, standing) = in_session(&home, &server);
    standing.respond(405, "", "");
    for (session, refusal) in
        [("second", "Bad Request: No valid session ID provided"), ("third", "")]
    {
        proxy.client.say(&ping(1));
        server.next().respond(400, "", refusal);
        if refusal.is_empty() {
            server.next().respond(400, "", "");
        }
        let mut two = [greet(&server, session), server.next()];
        two.sort_by_key(|request| request.body.is_empty());
        let [repeated, standing] = two;
        standing.respond(405, "", "");
        assert_eq!(repeated.header("mcp-session-id"), Some(session));
        repeated.answer("ping", json!({}));
        assert_eq!(proxy.client.hear(), result(1, json!({})));
    }
    proxy.client.say(&request(2, "end/session", json!({})));
    let error =
        json!({"jsonrpc": "2.0", "id": 2, "error": {"code": 1, "message": "session is paid"}});
    server.next().respond_json(400, &error);
    server.next().answer("ping", json!({}));
    assert_eq!(proxy.client.hear(), error);
    assert!(server.got_no_more());
}

/// Plays an HTTP+SSE server up to its answer to `initialize`, and gives its stream.
fn open_old(server: &WebServer, path: &str) -> Incoming {
    let mut stream = server.expect("GET /mcp").start_events();
    stream.write(format!("event: endpoint\ndata: {path}\n\n"));
    let greeting = server.expect(&format!("POST {path}"));
    assert_eq!(greeting.json(), initialize());
    greeting.respond(202, "", "");
    stream.send_event(&result(0, json!({})));
    stream
}

#[test]
fn a_dropped_old_stream_is_opened_again_and_the_call_that_may_have_run_is_not_repeated() {
    let (home, server) = (Home::new(), WebServer::new());
    let mut proxy = home.start(&mut home.proxy(&server.flag()));
    proxy.client.say(&initialize());
    server.next().respond(405, "", "");
    let stream = open_old(&server, "/first");
    proxy.client.hear();
    proxy.client.say(&ping(1));
    server.expect("POST /first").respond(202, "", "");
    drop(stream);
    assert!(proxy.client.hear()["error"]["message"].as_str().unwrap().contains("may have run"));

    proxy.client.say(&ping(2));
    server.expect("GET /mcp").respond(503, "", "");
    let mut stream = open_old(&server, "/second");
    for expected in [json!({"jsonrpc": "2.0", "method": "notifications/initialized"}), ping(2)] {
        let posted = server.expect("POST /second");
        assert_eq!(posted.json(), expected);
        posted.respond(202, "", "");
    }
    stream.send_event(&result(2, json!({})));
    assert_eq!(proxy.client.hear(), result(2, json!({})));
}

#[test]
fn a_compressed_reply_is_read_up_to_the_limit() {
    let (home, server) = (Home::new(), WebServer::new());
    home.configure("[limits]\nmessage_bytes = 10000");
    let mut proxy = home.start(&mut home.proxy(&server.flag()));
    let mut exchange = |id, kind: &str, body: String| {
        proxy.client.say(&ping(id));
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        packer.write_all(body.as_bytes()).unwrap();
        let mut posted = server.next();
        posted.write(format!(
            "HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-encoding: gzip\r\n\r\n"
        ));
        posted.write(packer.finish().unwrap());
        drop(posted);
        proxy.client.hear()
    };
    let [plain, streamed] = [1, 2].map(|id| result(id, json!({})));
    assert_eq!(exchange(1, "application/json", plain.to_string()), plain);
    assert_eq!(exchange(2, "text/event-stream", format!("data: {streamed}\n\n")), streamed);
    let large = exchange(3, "application/json", result(3, "a".repeat(20_000).into()).to_string());
    assert!(large["error"]["message"].as_str().unwrap().contains("message_bytes"), "{large}");
}

#[test]
fn a_page_on_loopback_passes_its_preflight_and_can_read_the_session() {
    let home = Home::new();
    let mut proxy = home.proxy("--listen 0 --listen-token-from-env OWN");
    let (proxy, mut server) = home.start_scripted(proxy.env("OWN", "own"));
    let preflight = |origin| {
        let asking =
            "access-control-request-method: POST\r\naccess-control-request-headers: authorization";
        send("OPTIONS", &proxy.url(), &format!("origin: {origin}\r\n{asking}\r\n"), "").response()
    };
    let answer = preflight("http://127.0.0.1:6274");
    assert_eq!(answer.second_word(), "204");
    assert_eq!(answer.header("access-control-allow-origin"), Some("http://127.0.0.1:6274"));
    assert_eq!(answer.header("access-control-allow-headers"), Some("authorization"));
    assert_eq!(preflight("https://example.com").header("access-control-allow-origin"), None);

    let headers = "origin: http://127.0.0.1:6274\r\nauthorization: Bearer own\r\n";
    let greeted = post(&proxy.url(), headers, &initialize());
    server.answer("initialize", json!({}));
    assert!(
        greeted
            .response()
            .header("access-control-expose-headers")
            .unwrap()
            .contains("Mcp-Session-Id")
    );
}
