//! A stdio client and an HTTP server.

use std::sync::Arc;

use agentsan_fixtures::home::*;
use agentsan_fixtures::web::{Incoming, WebServer};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};

pub fn initialize() -> Value {
    request(0, "initialize", json!({"protocolVersion": "2025-11-25"}))
}

/// Plays the server's side of the handshake, and gives the request for its standing stream.
pub fn greet(server: &WebServer, session: &str) -> Incoming {
    let greeting = server.next();
    assert_eq!((greeting.json(), greeting.header("mcp-session-id")), (initialize(), None));
    let reply = result(0, json!({"protocolVersion": "2025-06-18"})).to_string();
    greeting.respond(200, &format!("mcp-session-id: {session}\r\n"), &reply);
    let initialized = server.next();
    assert_eq!(initialized.json()["method"], "notifications/initialized");
    initialized.respond(202, "", "");
    server.next()
}

pub fn in_session(home: &Home, server: &WebServer) -> (Proxy, Incoming) {
    let mut proxy = home.start(&mut home.proxy(&server.flag()));
    proxy.client.say(&initialize());
    proxy.client.say(&notification("notifications/initialized", json!({})));
    let standing = greet(server, "first");
    assert_eq!(proxy.client.hear()["id"], 0);
    (proxy, standing)
}

#[test]
fn a_session_carries_its_id_and_revision_hears_the_server_and_is_ended() {
    let (home, server) = (Home::new(), WebServer::new());
    let (mut proxy, standing) = in_session(&home, &server);
    let news = notification("notifications/resources/list_changed", json!({}));
    let mut standing = standing.start_events();
    standing.send_event(&news);
    assert_eq!(proxy.client.hear(), news);

    proxy.client.say(&request(1, "ping", json!({})));
    proxy.client.close();
    let ping = server.next();
    assert_eq!(ping.header("mcp-session-id"), Some("first"));
    assert_eq!(ping.header("mcp-protocol-version"), Some("2025-06-18"));
    ping.respond(200, "", "{\r\n  \"id\": 1,\n  \"result\": {}\n}\n");
    assert_eq!(proxy.client.hear(), json!({"id": 1, "result": {}}));
    server.expect("DELETE /mcp").respond(200, "", "");
    assert_eq!(proxy.exit_code(), Some(0));
}

#[test]
fn a_broken_stream_is_resumed_after_its_last_event() {
    let (home, server) = (Home::new(), WebServer::new());
    let (mut proxy, standing) = in_session(&home, &server);
    standing.respond(405, "", "");
    proxy.client.say(&request(1, "ping", json!({})));
    server.next().start_events().write("id: e1\nretry: 10\ndata:\n\nid: e2\ndata: {\"cut");
    let resumed = server.expect("GET /mcp");
    assert_eq!(resumed.header("last-event-id"), Some("e1"));
    resumed.start_events().send_event(&result(1, json!({})));
    assert_eq!(proxy.client.hear(), result(1, json!({})));
}

#[test]
fn an_expired_session_is_renewed_unseen_by_the_client() {
    let (home, server) = (Home::new(), WebServer::new());
    let (mut proxy, standing) = in_session(&home, &server);
    standing.respond(405, "", "");
    proxy.client.say(&request(1, "ping", json!({})));
    server.next().respond(404, "", "");
    let next = [greet(&server, "second"), server.next()];
    let ping = next.into_iter().find(|request| !request.body.is_empty()).unwrap();
    assert_eq!(ping.header("mcp-session-id"), Some("second"));
    ping.answer("ping", json!({}));
    assert_eq!(proxy.client.hear(), result(1, json!({})));
}

#[test]
fn every_request_gets_an_answer_whatever_the_server_does() {
    let (home, server) = (Home::new(), WebServer::new());
    let mut proxy = home.start(&mut home.proxy(&server.flag()));
    let own_error = r#"{"id":null,"error":{"code":-32000,"message":"no session"}}"#;
    for (status, headers, body, cause) in [
        (400, "", own_error, "no session"),
        (503, "", "<h1>down</h1>", "HTTP 503"),
        (200, "", "<h1>sign in</h1>", "no answer"),
        (200, "content-type: text/event-stream\r\n", ": bye\n\n", "no answer"),
    ] {
        proxy.client.say(&request(5, "ping", json!({})));
        server.next().respond(status, headers, body);
        let reply = proxy.client.hear();
        assert_eq!(reply["id"], 5);
        assert!(reply["error"]["message"].as_str().unwrap().contains(cause), "{reply}");
    }
}

#[test]
fn without_a_session_a_cancellation_closes_the_stream() {
    let (home, server) = (Home::new(), WebServer::new());
    let mut proxy = home.start(&mut home.proxy(&server.flag()));
    proxy.client.say(&sessionless(request(1, "subscriptions/listen", json!({}))));
    let stream = server.next().start_events();
    proxy.client.say(&notification("notifications/cancelled", json!({"requestId": 1})));
    assert_eq!(stream.rest(), "");
    proxy.client.close();
    assert_eq!(proxy.exit_code(), Some(0));
    assert!(server.got_no_more());
}

#[test]
fn custom_headers_follow_a_redirect_only_within_the_server() {
    let (home, server, stranger) = (Home::new(), WebServer::new(), WebServer::new());
    home.configure("[server.test]\nheaders = { X-Team = 'blue', X-Key = 'old' }");
    let mut proxy = home.proxy(&server.flag());
    proxy.args([
        "--header",
        "X-Key: a:b",
        "--header-from-env",
        "X-Env=A",
        "--bearer-from-env",
        "A",
    ]);
    let mut proxy = home.start(proxy.env("A", "hush"));
    proxy.client.say(&request(1, "ping", json!({})));
    server.next().respond(307, "location: /mcp/\r\n", "");
    let moved = server.expect("POST /mcp/ ");
    assert_eq!(
        ["x-team", "x-key", "x-env", "authorization"].map(|name| moved.header(name).unwrap()),
        ["blue", "a:b", "hush", "Bearer hush"]
    );
    moved.respond(307, &format!("location: {}/\r\n", stranger.origin()), "");
    assert_eq!(proxy.client.hear()["error"]["code"], -32603);
    assert!(stranger.got_no_more());
}

#[test]
fn an_old_server_cannot_send_its_client_to_another_origin() {
    let (home, server, stranger) = (Home::new(), WebServer::new(), WebServer::new());
    let mut proxy = home.start(&mut home.proxy(&server.flag()));
    proxy.client.say(&initialize());
    server.next().respond(405, "", "");
    let endpoint = format!("event: endpoint\ndata: {}/messages\n\n", stranger.origin());
    server.expect("GET /mcp").start_events().write(&endpoint);
    assert_eq!(proxy.client.hear()["error"]["code"], -32603);
    assert!(stranger.got_no_more());
}

/// Elsewhere the system's store decides, and a test must not change that.
#[cfg(target_os = "linux")]
#[test]
fn tls_works_with_a_trusted_certificate_and_not_with_another() {
    let home = Home::new();
    let certify = |file: &str| {
        let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        std::fs::write(home.path(file), certified.cert.pem()).unwrap();
        certified
    };
    let (own, _) = (certify("own.pem"), certify("other.pem"));
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    #[expect(deprecated, reason = "the only provider that is compiled in will do")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![own.cert.der().clone()], key).unwrap());
    let server = WebServer::wrapping(move |stream| {
        let tls = rustls::ServerConnection::new(Arc::clone(&config)).unwrap();
        Box::new(rustls::StreamOwned::new(tls, stream))
    });
    let ping_trusting = |file| {
        let mut proxy = home.proxy(&server.flag().replace("http:", "https:"));
        let mut proxy = home.start(proxy.env("SSL_CERT_FILE", file));
        proxy.client.say(&request(1, "ping", json!({})));
        proxy.client.close();
        proxy
    };

    let mut proxy = ping_trusting("other.pem");
    assert!(proxy.client.line().contains("certificate"));
    assert_eq!(proxy.exit_code(), Some(3));

    let proxy = ping_trusting("own.pem");
    server.next().answer("ping", json!({}));
    assert_eq!(proxy.client.hear(), result(1, json!({})));
}
