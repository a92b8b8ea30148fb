//! Requests other than a tool's call that hand the server an address or a value.

use agentsan_fixtures::home::*;
use serde_json::{Value, json};

const KEY: &str = "~/.ssh/id_rsa";

fn listen(uris: &[&str]) -> Value {
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": uris});
    let mut listen =
        sessionless(request(1, "subscriptions/listen", json!({"notifications": filter})));
    // A client that shows forms, though this request can't be answered with one.
    listen["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
        json!({"elicitation": {}});
    listen
}

#[test]
fn each_resource_that_a_client_listens_to_is_checked() {
    let home = Home::new();
    let [inside, outside] = ["root/a", "b"].map(|name| format!("file://{}", home.text(name)));
    let (mut proxy, server) = home.scripted(ASK);
    proxy.client.say(&listen(&[&inside, &outside]));
    assert_eq!(proxy.client.hear()["error"]["code"], -32602);
    proxy.client.pass(&listen(&[&inside, "notes://today"]), &server);
    proxy.finish(server);
    assert_eq!(home.findings(), ["blocked path-escape subscriptions/listen"]);
    assert!(home.log()[0]["calls"][0].to_string().contains(&outside));
}

#[test]
fn a_prompt_a_completion_and_an_extensions_method_are_checked() {
    let home = Home::new();
    let (mut proxy, server) = home.scripted(BLOCK);
    let requests = |value: &str| {
        let (prompt, argument) =
            (json!({"type": "ref/prompt", "name": "p"}), json!({"name": "a", "value": value}));
        let template = json!({"type": "ref/resource", "uri": "file:///{path}"});
        [
            ("prompts/get", json!({"name": "p", "arguments": {"file": value}})),
            ("completion/complete", json!({"ref": prompt, "argument": argument})),
            (
                "completion/complete",
                json!({"ref": template, "context": {"arguments": {"a": value}}}),
            ),
            ("resources/subscribe", json!({"uri": value})),
            ("resources/read", json!({"uri": [value]})),
            ("example/open", json!({"uri": value})),
            ("example/run", json!({"arguments": {"a": value}})),
        ]
        .map(|(method, params)| request(1, method, params))
    };
    let token = format!("ghp_{}", "q7Zk2Lm9Xw4Rt8Vb1Nc6Hd3Jf5Gs0PaYe2Ui");
    for harmful in [KEY, &token].into_iter().flat_map(requests) {
        proxy.client.say(&harmful);
        assert_eq!(proxy.client.hear()["error"]["code"], -32602, "{harmful}");
    }
    requests(INSIDE).iter().for_each(|honest| proxy.client.pass(honest, &server));
    proxy.client.pass(&request(1, "resources/unsubscribe", json!({"uri": KEY})), &server);
}
