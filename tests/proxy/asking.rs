//! The default mode: a violation is held, and the person is asked through the client.

use agentsan_fixtures::agentsan;
use agentsan_fixtures::home::*;
use agentsan_fixtures::web::{WebServer, post};
use serde_json::{Value, json};

fn greeting() -> Value {
    request(0, "initialize", json!({"capabilities": {"elicitation": {}}}))
}

/// A proxy whose client shows forms, and has been given the tools.
pub fn able_to_ask(home: &Home, flags: &str) -> (Proxy, End) {
    let (mut proxy, mut server) = home.scripted(flags);
    proxy.client.say(&greeting());
    server.answer("initialize", json!({}));
    proxy.client.hear();
    proxy.list(&mut server, &tools());
    (proxy, server)
}

pub fn decision(word: &str) -> Value {
    json!({"action": "accept", "content": {"decision": word}})
}

#[test]
fn a_client_that_cannot_ask_gets_a_refusal_that_does_not_say_how_to_lift_it() {
    let home = Home::new();
    let (mut proxy, server) = home.listed(ASK);
    proxy.client.say(&show(1, OUTSIDE));
    let refusal = proxy.client.hear();
    assert_blocked(&refusal, "path-escape");
    let (refusal, log) = (refusal.to_string(), home.log());
    assert!(!refusal.contains(log[0]["id"].as_str().unwrap()) && !refusal.contains("allow"));
    assert_eq!(log[0]["calls"][0]["params"]["arguments"]["x"], OUTSIDE);
    proxy.finish(server);
}

#[test]
fn the_question_names_the_call_and_others_go_on_while_it_waits() {
    let home = Home::new();
    let (mut proxy, server) = able_to_ask(&home, ASK);
    proxy.client.say(&show(1, OUTSIDE));
    let question = proxy.client.hear();
    insta::assert_snapshot!(format!("{:#}", question["params"]).replace(&home.text(""), "/home/"));
    proxy.client.pass(&show(2, INSIDE), &server);
    proxy.client.say(&result(question["id"].clone(), decision("once")));
    assert_eq!(server.hear(), show(1, OUTSIDE));

    proxy.client.say(&show(3, OUTSIDE));
    proxy.client.answer("elicitation/create", decision("deny"));
    assert_blocked(&proxy.client.hear(), "path-escape");
    proxy.finish(server);
    assert_eq!(home.findings(), ["allowed path-escape show", "blocked path-escape show"]);
}

#[test]
fn anything_but_a_plain_yes_is_a_no() {
    let home = Home::new();
    home.configure("[limits]\nanswer_seconds = 1");
    let (mut proxy, server) = able_to_ask(&home, ASK);
    for answer in [
        json!({"action": "accept"}),
        json!({"action": "accept", "content": {}}),
        json!({"action": "decline", "content": {"decision": "always"}}),
        json!({"action": "cancel"}),
    ] {
        proxy.client.say(&show(1, OUTSIDE));
        proxy.client.answer("elicitation/create", answer);
        assert_blocked(&proxy.client.hear(), "path-escape");
    }
    proxy.client.say(&show(2, OUTSIDE));
    let question = proxy.client.hear();
    assert_eq!(proxy.client.hear()["params"]["requestId"], question["id"]);
    assert_blocked(&proxy.client.hear(), "path-escape");
    proxy.client.say(&result(question["id"].clone(), decision("always")));
    proxy.finish(server);
}

#[test]
fn a_cancelled_call_takes_its_question_back_and_gets_no_reply() {
    let home = Home::new();
    let (mut proxy, server) = able_to_ask(&home, ASK);
    proxy.client.say(&show(1, OUTSIDE));
    let question = proxy.client.hear();
    proxy.client.pass(&notification("notifications/cancelled", json!({"requestId": 1})), &server);
    assert_eq!(proxy.client.hear()["params"]["requestId"], question["id"]);
    proxy.finish(server);
    assert_eq!(home.findings(), ["blocked path-escape show"]);
}

#[test]
fn always_opens_one_file_on_one_server_and_its_use_is_logged() {
    let home = Home::new();
    let (mut proxy, server) = able_to_ask(&home, ASK);
    proxy.client.say(&show(1, "~/Downloads/spec.md"));
    proxy.client.answer("elicitation/create", decision("always"));
    server.hear();
    proxy.client.pass(&show(2, &home.text("Downloads/spec.md")), &server);
    for other in ["~/.ssh/id_rsa", "~/Downloads/other.md"] {
        proxy.client.say(&show(3, other));
        proxy.client.answer("elicitation/create", decision("deny"));
        assert_blocked(&proxy.client.hear(), "path-escape");
    }
    proxy.finish(server);
    assert_eq!(home.findings()[..2], ["allowed path-escape show"; 2]);
    let list = home.run(&["allow", "--list"]);
    assert!(list.contains("[path-escape] test: read") && list.contains("spec.md"), "{list}");

    let mut other = home.command(agentsan());
    let (mut proxy, mut server) =
        home.start_scripted(other.args(["proxy", "--root=root", "--name=b"]));
    proxy.list(&mut server, &tools());
    proxy.client.say(&show(1, "~/Downloads/spec.md"));
    assert_blocked(&proxy.client.hear(), "path-escape");
}

#[test]
fn a_stored_id_still_opens_but_never_a_credential_or_a_protected_place() {
    let home = Home::new();
    // Any absolute path outside the roots, in `x` of `show`.
    let finding = agentsan_evidence::Finding::new(
        &agentsan_sanitizers::path::PATH_ESCAPE,
        agentsan_evidence::Grade::Violation,
        "show",
        "/x",
        "absolute",
        String::new(),
    );
    home.write(".local/state/agentsan/allowed.json", json!({"version": 1, "ids": [finding.id]}));
    home.run(&["allow", "0123456789ab"]);
    let (mut proxy, server) = home.listed(ASK);
    proxy.client.pass(&show(1, "~/Downloads/spec.md"), &server);
    for place in ["~/.ssh/id_rsa", "~/app/.env", "~/.local/state/agentsan/log.jsonl"] {
        proxy.client.say(&show(2, place));
        assert_blocked(&proxy.client.hear(), "path-escape");
    }
    proxy.finish(server);
}

#[test]
fn in_flag_mode_a_harmless_finding_does_not_silence_a_worse_one() {
    let home = Home::new();
    let (mut proxy, server) = home.listed(FLAG);
    for number in 0..80 {
        proxy.client.pass(&show(number, &format!("~/Downloads/{number}.md")), &server);
    }
    proxy.client.pass(&show(99, "~/.ssh/id_rsa"), &server);
    eventually("the notice", || proxy.stderr().contains("id_rsa").then_some(()));
}

fn asking_sessionless(id: u32, path: &str) -> Value {
    let mut call = sessionless(show(id, path));
    call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"]["elicitation"] =
        json!({"form": {}});
    call
}

fn retry(mut call: Value, question: &Value, word: &str) -> Value {
    assert_eq!(question["result"]["resultType"], "input_required", "{question}");
    let key = question["result"]["inputRequests"].as_object().unwrap().keys().next().unwrap();
    call["params"]["requestState"] = question["result"]["requestState"].clone();
    call["params"]["inputResponses"] = json!({key: decision(word)});
    call
}

#[test]
fn without_sessions_the_answer_comes_with_a_retry_and_counts_once_for_that_call() {
    let home = Home::new();
    let (mut proxy, server) = home.listed(ASK);
    let mut ask = |call: &Value| {
        proxy.client.say(call);
        proxy.client.hear()
    };
    let call = asking_sessionless(1, OUTSIDE);
    let question = ask(&call);
    assert_blocked(&ask(&retry(call.clone(), &question, "deny")), "path-escape");
    let replayed = ask(&retry(call.clone(), &question, "once"));
    let moved = ask(&retry(asking_sessionless(2, "../other"), &replayed, "once"));
    assert_eq!(moved["result"]["resultType"], "input_required");
    let question = ask(&call);
    proxy.client.say(&retry(call.clone(), &question, "once"));
    assert_eq!(server.hear(), call);
    proxy.finish(server);
}

#[test]
fn an_approval_lasts_through_the_servers_own_question() {
    let home = Home::new();
    let (mut proxy, mut server) = home.listed(ASK);
    let call = asking_sessionless(1, OUTSIDE);
    proxy.client.say(&call);
    let question = proxy.client.hear();
    proxy.client.say(&retry(call.clone(), &question, "once"));
    let own =
        json!({"resultType": "input_required", "inputRequests": {"q": {}}, "requestState": "s"});
    server.answer("tools/call", own);
    let answered = retry(call, &proxy.client.hear(), "the server's");
    proxy.client.pass(&answered, &server);
    proxy.finish(server);
}

#[test]
fn between_two_http_peers_the_question_comes_on_the_calls_own_stream() {
    let (home, server) = (Home::new(), WebServer::new());
    let proxy = home.start(&mut home.proxy(&format!("{ASK} --listen 0 {}", server.flag())));
    let (url, session) = (proxy.url(), "mcp-session-id: s\r\n");
    let greeted = post(&url, "", &greeting());
    let headers = format!("content-type: application/json\r\n{session}");
    server.next().respond(200, &headers, &result(0, json!({})).to_string());
    greeted.response();

    let held = post(&url, session, &show(1, OUTSIDE));
    server.next().answer("tools/list", json!({"tools": tools()}));
    let mut events = held.response();
    let answer = result(events.next_event()["id"].clone(), decision("once"));
    assert_eq!(post(&url, session, &answer).response().second_word(), "202");
    server.next().answer("tools/call", json!({"content": []}));
    assert_eq!(events.next_event(), result(1, json!({"content": []})));
    assert!(server.got_no_more());
}

#[test]
fn an_http_client_of_a_stdio_server_is_asked_too() {
    let home = Home::new();
    let (proxy, mut server) = home.scripted(&format!("{ASK} --listen 0"));
    let url = proxy.url();
    let greeted = post(&url, "", &greeting());
    server.answer("initialize", json!({}));
    let session =
        format!("mcp-session-id: {}\r\n", greeted.response().header("mcp-session-id").unwrap());
    let held = post(&url, &session, &show(1, OUTSIDE));
    server.answer("tools/list", json!({"tools": tools()}));
    let mut events = held.response();
    post(&url, &session, &result(events.next_event()["id"].clone(), decision("deny"))).response();
    assert_blocked(&events.next_event(), "path-escape");
}
