//! Thirteen things that have broken other proxies.

use std::io::Read;
use std::process::Stdio;
use std::time::Duration;

use agentsan_fixtures::home::*;
use agentsan_fixtures::web::{WebServer, post};
use rustix::process::Signal;
use serde_json::json;

const BOTH_MODES: [&str; 2] = [FLAG, BLOCK];

#[test]
fn a_banner_on_stdout_passes_and_harms_nothing() {
    let home = Home::new();
    let (mut proxy, mut server) = home.scripted(BLOCK);
    server.write("Server {v1} is \"up\n");
    assert_eq!(proxy.client.line(), "Server {v1} is \"up\n");
    proxy.list(&mut server, &tools());
    proxy.client.say(&show(1, OUTSIDE));
    assert_blocked(&proxy.client.hear(), "path-escape");
    proxy.finish(server);
    assert_eq!(home.findings(), ["blocked path-escape show"]);
}

#[test]
fn a_line_of_many_megabytes_passes_in_each_direction() {
    let home = Home::new();
    let (mut proxy, mut server) = home.listed(BLOCK);
    let text = "many words ".repeat(1 << 19);
    let mut call = show(1, INSIDE);
    call["params"]["arguments"]["content"] = text.clone().into();
    proxy.client.pass(&call, &server);
    server.pass(&result(1, json!({"content": [{"type": "text", "text": text}]})), &proxy.client);
    proxy.finish(server);
}

/// Every process of this tree ignores SIGTERM and the end of its stdin, and holds our stderr. So
/// stderr ends only when all of them have. The innermost also leaves its process group.
fn no_descendant_outlives(end: impl FnOnce(&mut std::process::Child)) {
    let home = Home::new();
    let detach = if cfg!(target_os = "linux") { "setsid" } else { "" };
    let server = format!("{detach} sh -c 'echo ready; sleep 100' & sleep 100; :");
    let mut proxy = home.proxy("");
    proxy.args(["--", "sh", "-c", r#"trap '' TERM; sh -c 'sh -c "$0"; :' "$0"; :"#, &server]);
    let proxy = proxy.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut proxy = proxy.spawn().unwrap();
    proxy.stdout.as_mut().unwrap().read_exact(&mut [0; 6]).unwrap();
    let stderr = End::new(proxy.stderr.take().unwrap(), std::io::sink());
    end(&mut proxy);
    stderr.rest();
    proxy.wait().unwrap();
}

#[test]
fn no_descendant_outlives_a_killed_proxy() {
    no_descendant_outlives(|proxy| proxy.kill().unwrap());
}

#[test]
fn no_descendant_outlives_a_proxy_that_is_asked_to_end() {
    no_descendant_outlives(|proxy| {
        let proxy = rustix::process::Pid::from_child(proxy);
        rustix::process::kill_process(proxy, Signal::TERM).unwrap();
    });
}

#[test]
fn no_descendant_outlives_a_client_that_dies_with_a_call_open() {
    no_descendant_outlives(|proxy| {
        End::new(std::io::empty(), proxy.stdin.take().unwrap()).say(&show(1, INSIDE));
        proxy.stdout = None;
    });
}

#[test]
fn no_descendant_outlives_a_client_that_dies_while_the_server_reads_nothing() {
    no_descendant_outlives(|proxy| {
        let more_than_a_pipe_holds = notification("x", json!({"text": "a".repeat(1 << 20)}));
        End::new(std::io::empty(), proxy.stdin.take().unwrap()).say(&more_than_a_pipe_holds);
        proxy.stdout = None;
    });
}

#[test]
fn no_descendant_outlives_a_client_that_closes_stdin() {
    no_descendant_outlives(|proxy| proxy.stdin = None);
}

#[test]
fn a_text_id_and_a_number_id_are_in_flight_together() {
    let home = Home::new();
    let (mut proxy, mut server) = home.scripted(BLOCK);
    proxy.client.pass(&request("1", "resources/read", json!({"uri": "note://a"})), &server);
    proxy.client.pass(&request(1, "tools/list", json!({})), &server);
    server.pass(&result(1, json!({"tools": tools()})), &proxy.client);
    server.pass(&result("1", json!({"contents": []})), &proxy.client);
    proxy.client.say(&show("1", OUTSIDE));
    let reply = proxy.client.hear();
    assert_eq!(reply["id"], "1");
    assert_blocked(&reply, "path-escape");
    proxy.finish(server);
}

#[test]
fn lines_that_end_in_crlf_keep_it_and_still_teach_schemas() {
    let home = Home::new();
    let (mut proxy, mut server) = home.scripted(BLOCK);
    let list = format!("{}\r\n", request(1, "tools/list", json!({})));
    proxy.client.write(&list);
    assert_eq!(server.line(), list);
    let listed = format!("{}\r\n", result(1, json!({"tools": tools()})));
    server.write(&listed);
    assert_eq!(proxy.client.line(), listed);
    proxy.client.write(format!("{}\r\n", show(2, OUTSIDE)));
    assert_blocked(&proxy.client.hear(), "path-escape");
    proxy.finish(server);
}

#[test]
fn a_megabyte_on_stderr_stalls_nothing_and_arrives() {
    let home = Home::new();
    let server = "head -c 1048576 /dev/zero >&2; exec cat";
    let mut proxy = home.start(home.proxy("-- sh -c").arg(server));
    let ping = request(1, "ping", json!({}));
    proxy.client.say(&ping);
    assert_eq!(proxy.client.hear(), ping);
    assert_eq!(proxy.stderr().len(), 1 << 20);
}

#[test]
fn a_slow_reply_arrives_after_the_client_closed_stdin() {
    let home = Home::new();
    let (mut proxy, mut server) = home.listed("");
    proxy.client.pass(&show(1, INSIDE), &server);
    proxy.client.close();
    // Longer than a server that owes nothing is given.
    std::thread::sleep(Duration::from_secs(3));
    server.pass(&result(1, json!({"content": []})), &proxy.client);
    proxy.finish(server);
}

#[test]
fn a_character_that_comes_one_byte_at_a_time_stays_whole() {
    let home = Home::new();
    let (mut proxy, mut server) = home.listed(BLOCK);
    let trickle = |end: &mut End, line: &str| {
        for byte in line.bytes() {
            end.write([byte]);
            std::thread::sleep(Duration::from_millis(if byte.is_ascii() { 0 } else { 10 }));
        }
    };
    let call = format!("{}\n", show(1, "é😀.txt"));
    trickle(&mut proxy.client, &call);
    assert_eq!(server.line(), call);
    let reply = format!("{}\n", result(1, json!({"text": "é😀"})));
    trickle(&mut server, &reply);
    assert_eq!(proxy.client.line(), reply);
    proxy.finish(server);
}

#[test]
fn a_question_in_mid_stream_is_answered_while_the_stream_waits() {
    let (home, server) = (Home::new(), WebServer::new());
    let (question, answer) = (request(1, "elicitation/create", json!({})), result(1, json!({})));
    let (get, done) = (request(1, "prompts/get", json!({"name": "a"})), result(1, json!({"a": 1})));
    let accept_answer = || {
        let posted = server.next();
        assert_eq!(posted.json(), answer);
        posted.respond(202, "", "");
    };

    let mut proxy = home.start(&mut home.proxy(&server.flag()));
    proxy.client.say(&get);
    let mut stream = server.next().start_events();
    stream.send_event(&question);
    assert_eq!(proxy.client.hear(), question);
    proxy.client.say(&answer);
    accept_answer();
    stream.send_event(&done);
    assert_eq!(proxy.client.hear(), done);

    let proxy = home.start(home.proxy(&server.flag()).args(["--listen", "0"]));
    let asked = post(&proxy.url(), "", &get);
    let mut stream = server.next().start_events();
    stream.send_event(&question);
    let mut events = asked.response();
    assert_eq!(events.next_event(), question);
    let answered = post(&proxy.url(), "", &answer);
    accept_answer();
    assert_eq!(answered.response().second_word(), "202");
    stream.send_event(&done);
    assert_eq!(events.next_event(), done);
}

#[test]
fn a_question_before_the_list_is_answered_while_the_call_waits() {
    let home = Home::new();
    let (mut proxy, mut server) = home.scripted(BLOCK);
    proxy.client.say(&show(1, INSIDE));
    let list = server.hear();
    server.pass(&request(1, "ping", json!({})), &proxy.client);
    proxy.client.pass(&result(1, json!({})), &server);
    server.say(&result(list["id"].clone(), json!({"tools": tools()})));
    assert_eq!(server.hear(), show(1, INSIDE));
    proxy.finish(server);
}

#[test]
fn an_empty_event_before_the_result_and_event_names_survive() {
    let (home, server) = (Home::new(), WebServer::new());
    let (ping, pong) = (request(1, "ping", json!({})), result(1, json!({})));
    let events = format!(
        "id: 1\r\ndata:\r\n\r\n: hi\n\nevent: odd\ndata: x\n\nevent: message\ndata: {pong}\n\n"
    );

    let proxy = home.start(home.proxy(&server.flag()).args(["--listen", "0"]));
    let asked = post(&proxy.url(), "", &ping);
    server.next().start_events().write(&events);
    assert_eq!(asked.response().rest(), events);

    let mut proxy = home.start(&mut home.proxy(&server.flag()));
    proxy.client.say(&ping);
    server.next().start_events().write(&events);
    assert_eq!(proxy.client.hear(), pong);
}

#[test]
fn a_large_number_keeps_every_digit() {
    let call = r#"{"jsonrpc":"2.0","id":9007199254740993,"method":"tools/call","params":{"name":"show","arguments":{"n":9007199254740993,"m":123456789012345678901234567890.10}}}"#;
    let home = Home::new();
    let (mut proxy, server) = home.listed(BLOCK);
    proxy.client.write(format!("{call}\n"));
    assert_eq!(server.line().trim_end(), call);
    proxy.client.say(&show(9007199254740995_u64, OUTSIDE));
    assert!(proxy.client.line().contains(r#""id":9007199254740995,"#));
    proxy.finish(server);
}

#[test]
fn a_stdio_client_reaches_a_strict_sessionless_server_with_headers_that_match_the_body() {
    let (home, server) = (Home::new(), WebServer::new());
    let mut proxy = home.start(&mut home.proxy(&server.flag()));
    let mut call = sessionless(show(1, INSIDE));
    call["params"]["arguments"]["region"] = "Zürich".into();
    proxy.client.say(&call);

    let list = server.next();
    assert_eq!(list.header("mcp-method"), Some("tools/list"));
    assert_eq!(list.json()["params"]["_meta"], call["params"]["_meta"]);
    list.answer("tools/list", json!({"tools": tools(), "resultType": "complete"}));
    let posted = server.next();
    let names = ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"];
    assert_eq!(
        names.map(|name| posted.header(name).unwrap()),
        ["2026-07-28", "tools/call", "show", "=?base64?WsO8cmljaA==?="]
    );
    assert_eq!(posted.body, call.to_string());
    posted.answer("tools/call", json!({}));
    assert_eq!(proxy.client.hear(), result(1, json!({})));
}

#[test]
fn a_tool_on_page_two_is_found_unseen_by_the_client() {
    for flags in BOTH_MODES {
        let home = Home::new();
        let (mut proxy, mut server) = home.scripted(flags);
        proxy.client.say(&show(1, OUTSIDE));
        server.answer("tools/list", json!({"tools": [], "nextCursor": ""}));
        if flags != BLOCK {
            assert_eq!(server.hear(), show(1, OUTSIDE));
        }
        let second = server.answer("tools/list", json!({"tools": tools()}));
        assert_eq!(second["params"], json!({"cursor": ""}));
        if flags == BLOCK {
            assert_blocked(&proxy.client.hear(), "path-escape");
        }
        proxy.finish(server);
        assert_eq!(home.log().iter().map(|e| &e["rule"]).collect::<Vec<_>>(), ["path-escape"]);
    }
}

#[test]
fn a_cursor_that_never_advances_ends_the_listing() {
    let home = Home::new();
    let (mut proxy, mut server) = home.scripted(BLOCK);
    proxy.client.say(&show(1, INSIDE));
    for _ in 0..2 {
        server.answer("tools/list", json!({"tools": [], "nextCursor": "same"}));
    }
    assert_eq!(server.hear(), show(1, INSIDE));
    proxy.finish(server);
}
