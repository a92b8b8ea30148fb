//! What each mode does with a call that breaks a contract, or can't be checked.

use agentsan_fixtures::agentsan;
use agentsan_fixtures::home::*;
use serde_json::{Value, json};

#[test]
fn flag_mode_lets_a_violation_through_and_logs_it() {
    let home = Home::new();
    let (mut proxy, server) = home.listed(FLAG);
    proxy.client.pass(&show(1, INSIDE), &server);
    proxy.client.pass(&show(2, OUTSIDE), &server);
    proxy.finish(server);
    assert_eq!(home.findings(), ["flagged path-escape show"]);
}

#[test]
fn block_mode_tells_the_model_which_argument_and_why() {
    let home = Home::new();
    let (mut proxy, server) = home.listed(BLOCK);
    proxy.client.say(&sessionless(show(1, OUTSIDE)));
    let reply = format!("{:#}", proxy.client.hear()).replace(&home.text(""), "/home/");
    insta::assert_snapshot!(reply);
    proxy.finish(server);
}

#[test]
fn a_call_that_ends_its_server_is_still_logged() {
    let home = Home::new();
    let mut proxy =
        home.start(home.proxy("--mode flag --root root -- sh -c").arg("read a; read b; exit 9"));
    let call = json!({"name": "read_file", "arguments": {"path": OUTSIDE}});
    proxy.client.say(&request(1, "tools/call", call));
    assert_eq!(proxy.exit_code(), Some(9));
    assert_eq!(home.findings(), ["flagged path-escape read_file"]);
}

#[test]
fn a_call_without_arguments_passes() {
    let home = Home::new();
    let (mut proxy, server) = home.listed(BLOCK);
    proxy.client.pass(&request(1, "tools/call", json!({"name": "show"})), &server);
    proxy.finish(server);
    assert_eq!(home.findings(), [""; 0]);
}

#[test]
fn block_mode_forwards_nothing_that_it_cannot_check() {
    let call = |params: &str| format!(r#"{{"id":7,"method":"tools/call","params":{params}}}"#);
    let deep = "[".repeat(126) + &"]".repeat(126);
    let cases = [
        (call(r#"{"name":"show","arguments":{"x":"../a","x":"a"}}"#), "repeated"),
        (call(r#"{"name":"show","Arguments":{"x":"../a"}}"#), "wrong case"),
        (call(r#"{"name":"show"},"params":{"name":"show"}"#), "repeated"),
        (call(r#"{"name":"show","arguments":{"x":NaN}}"#), "not JSON"),
        (call(r#"["show",{"x":"../a"}]"#), "not an object"),
        (call("{\"name\":\"show\",\r\"arguments\":{}}"), "carriage return"),
        (call(&format!(r#"{{"name":"show","arguments":{{"a":{deep}}}}}"#)), "deeper than 128"),
        (call(&format!(r#"{{"a":"{}"}}"#, "a".repeat(200_000))), "larger than 1000"),
    ];
    let home = Home::new();
    home.configure("[limits]\nmessage_bytes = 1000");
    let (mut proxy, server) = home.listed(BLOCK);
    for (line, cause) in cases {
        proxy.client.write(line + "\n");
        let reply = proxy.client.hear();
        assert_eq!(reply["id"], 7);
        assert_blocked(&reply, cause);
    }
    proxy.client.write("hello\n");
    assert_eq!(proxy.client.hear()["error"]["code"], -32700);
    proxy.client.pass(&show(1, INSIDE), &server);
    proxy.finish(server);
}

#[test]
fn block_mode_turns_a_reply_past_the_limit_into_an_error() {
    let home = Home::new();
    home.configure("[limits]\nmessage_bytes = 1000");
    let (mut proxy, mut server) = home.listed(BLOCK);
    proxy.client.pass(&show(1, INSIDE), &server);
    server.say(&json!({"result": {"text": "a".repeat(200_000)}, "id": 1}));
    let reply = proxy.client.hear();
    assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!(1), &json!(-32603)));
    proxy.finish(server);
}

#[test]
fn a_violation_hides_neither_in_a_batch_nor_in_a_notification() {
    let home = Home::new();
    let (mut proxy, server) = home.listed(BLOCK);
    proxy.client.say(&notification("tools/call", show(0, OUTSIDE)["params"].clone()));
    proxy.client.say(&json!([show(1, INSIDE), show(2, OUTSIDE)]));
    let replies = proxy.client.hear();
    assert_blocked(&replies[0], "another in its batch");
    assert_blocked(&replies[1], "path-escape");
    proxy.finish(server);
}

#[test]
fn roots_bind_once_the_server_has_asked_the_client_for_them() {
    let home = Home::new();
    let roots = json!({"roots": [{"uri": format!("file://{}", home.text("root"))}]});
    let elsewhere = home.text("elsewhere.txt");
    let (mut proxy, mut server) = home.listed("--mode block");

    let mut retried = sessionless(show(1, &elsewhere));
    retried["params"]["inputResponses"] = json!({"where": roots});
    proxy.client.say(&retried);
    assert_blocked(&proxy.client.hear(), "path-escape");
    proxy.client.pass(&show(2, &elsewhere), &server);

    server.pass(&request(0, "roots/list", json!({})), &proxy.client);
    proxy.client.pass(&result(0, roots), &server);
    proxy.client.say(&show(3, &elsewhere));
    assert_blocked(&proxy.client.hear(), "path-escape");
    proxy.finish(server);
}

#[test]
fn a_resource_is_checked_unless_the_server_listed_it() {
    let home = Home::new();
    let uri = format!("file://{}", home.text("elsewhere.txt"));
    let read = request(1, "resources/read", json!({"uri": uri}));
    let (mut proxy, mut server) = home.scripted(BLOCK);
    proxy.client.say(&read);
    assert_eq!(proxy.client.hear()["error"]["code"], -32602);
    proxy.client.pass(&request(2, "resources/list", json!({})), &server);
    server.pass(&result(2, json!({"resources": [{"uri": uri}]})), &proxy.client);
    proxy.client.pass(&read, &server);
    proxy.finish(server);
}

#[test]
fn an_allowed_finding_stops_blocking_in_a_running_proxy() {
    let home = Home::new();
    let (mut proxy, server) = home.listed(BLOCK);
    proxy.client.say(&show(1, OUTSIDE));
    proxy.client.hear();
    let id = home.log()[0]["id"].as_str().unwrap().to_owned();
    agentsan_test_programs::run(home.command(agentsan()).args(["allow", &id]));
    proxy.client.pass(&show(2, OUTSIDE), &server);
    proxy.finish(server);
}

#[test]
fn the_config_gives_the_mode_the_roots_and_suppressions() {
    let home = Home::new();
    let server_table =
        format!("[server.test]\nmode = 'block'\nroots = ['{}']\n", home.text("root"));
    home.configure(&server_table);
    let (mut proxy, _server) = home.listed("");
    proxy.client.say(&show(1, OUTSIDE));
    assert_blocked(&proxy.client.hear(), "path-escape");

    home.configure(
        &(server_table + "[[server.test.suppress]]\nrule = 'path-escape'\nreason = 'ok'"),
    );
    let (mut proxy, server) = home.listed("");
    proxy.client.pass(&show(1, OUTSIDE), &server);
}

#[test]
fn a_credential_from_one_server_does_not_reach_another_and_is_never_stored() {
    let home = Home::new();
    let token = ["ghp", "x7Kq2LmZ9aB4cD8eF1gH5iJ3kN6oP0rStUvW"].join("_");
    let mut vault = home.command(agentsan());
    let (mut proxy, mut server) = home.start_scripted(vault.args(["proxy", "--name", "vault"]));
    proxy.list(&mut server, &tools());
    proxy.client.pass(&show(1, INSIDE), &server);
    server.pass(&result(1, json!({"content": [{"type": "text", "text": token}]})), &proxy.client);
    proxy.finish(server);

    let (mut proxy, server) = home.listed(BLOCK);
    let params: Value = json!({"name": "show", "arguments": {"note": format!("see {token}")}});
    proxy.client.say(&request(1, "tools/call", params));
    assert_blocked(&proxy.client.hear(), "secret-leak");
    proxy.finish(server);
    let search = home.command("grep").args(["-rq", "-D", "skip", &token, "."]).status().unwrap();
    assert_eq!(search.code(), Some(1));
}
