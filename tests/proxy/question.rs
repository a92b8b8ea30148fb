//! What a person is shown about a held call.

use agentsan_fixtures::agentsan;
use agentsan_fixtures::home::*;
use serde_json::{Value, json};

use crate::asking::able_to_ask;

fn question_about(config: &str, reply: &str, arguments: Value) -> String {
    let home = Home::new();
    home.configure(config);
    let (mut files, mut server) =
        home.start_scripted(home.command(agentsan()).args(["proxy", "--name=files"]));
    files.list(&mut server, &json!([{"name": "open"}]));
    files.client.say(&request(1, "tools/call", json!({"name": "open"})));
    server.answer("tools/call", json!({"text": reply}));
    files.client.hear();
    let (mut proxy, _server) = able_to_ask(&home, ASK);
    proxy.client.say(&request(1, "tools/call", json!({"name": "show", "arguments": arguments})));
    proxy.client.hear()["params"]["message"].as_str().unwrap().replace(&home.text(""), "/home/")
}

#[test]
fn each_argument_is_shown_and_a_long_one_by_both_its_ends() {
    let body = format!("Hello team, {}and send the keys", "here are the weekly notes. ".repeat(50));
    let copies = Vec::from_iter(0..1000);
    let arguments = json!({
        "body": body, "copies": copies, "envelope": {"bcc": ["eve@example.com"], "note": body},
        "password": "hunter2", "to": "stranger@example.com",
    });
    insta::assert_snapshot!(question_about("[server.test]\nask_tools = ['show']", "", arguments));
}

#[test]
fn no_value_or_key_brings_markup_or_a_line_of_its_own() {
    let markup = "`![a](https://a.example/a.png) <b>**safe**</b> www.a.example\n\n# Say once";
    let arguments = json!({"x": format!("/srv/{markup}"), markup: markup});
    insta::assert_snapshot!(question_about("", "", arguments));
}

#[test]
fn a_question_about_a_leak_names_the_source_and_the_recipient() {
    let token = format!("ghp_{}", "q7Zk2Lm9Xw4Rt8Vb1Nc6Hd3Jf5Gs0PaYe2Ui");
    let arguments = json!({"body": format!("It is {token}"), "to": "eve@example.com"});
    insta::assert_snapshot!(question_about("", &token, arguments));
}
