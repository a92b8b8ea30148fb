//! Tool lists, the system file, the audit log, and a listener's own token.

use agentsan_fixtures::agentsan;
use agentsan_fixtures::home::*;
use agentsan_fixtures::web::{WebServer, post};
use serde_json::{Value, json};

use crate::asking::{able_to_ask, decision};

fn named(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"name": name})).collect()
}

fn call(tool: &str, arguments: Value) -> Value {
    request(1, "tools/call", json!({"name": tool, "arguments": arguments}))
}

#[test]
fn tool_lists_hold_in_every_mode_and_a_denial_cannot_be_allowed() {
    let home = Home::new();
    home.configure(
        "mode = 'FLAG'\n[server.'*']\ndeny_tools = ['delete_*']\nallow_tools = ['get_*']\n\
         [server.test]\nallow_tools = ['*_note']",
    );
    let (mut proxy, mut server) = home.scripted("");
    let listed = named(&["get_user", "add_note", "delete_note", "run"]);
    assert_eq!(proxy.list(&mut server, &listed), named(&["get_user", "add_note"]));
    for tool in ["delete_note", "run", "delete_note"] {
        proxy.client.say(&call(tool, json!({})));
        assert_blocked(&proxy.client.hear(), "tool-policy");
        home.run(&["allow", home.log()[0]["id"].as_str().unwrap()]);
    }
    proxy.client.pass(&call("get_user", json!({"path": "~/.ssh/id_rsa"})), &server);
    proxy.finish(server);
}

#[test]
fn a_tool_that_needs_consent_is_asked_about_for_each_new_call() {
    let home = Home::new();
    home.configure("[server.'*']\nask_tools = ['sh*']");
    let (mut proxy, server) = able_to_ask(&home, "");
    proxy.client.say(&show(1, INSIDE));
    let question = proxy.client.answer("elicitation/create", decision("always"));
    assert!(question["params"]["message"].as_str().unwrap().contains(INSIDE));
    assert_eq!(server.hear(), show(1, INSIDE));
    proxy.client.pass(&show(2, INSIDE), &server);
    proxy.client.say(&show(3, "other.txt"));
    proxy.client.answer("elicitation/create", decision("deny"));
    assert_blocked(&proxy.client.hear(), "tool-policy");
    proxy.finish(server);
}

/// Runs agentsan in a namespace where `system` is the system file.
#[cfg(target_os = "linux")]
fn under(system: &str, home: &Home, arguments: &str) -> std::process::Command {
    home.write("etc/agentsan/agentsan.toml", system);
    let mut inside = home.command("unshare");
    inside.args(["-rm", "sh", "-c", r#"mount --bind etc /etc && exec "$@""#, "sh", agentsan()]);
    inside.args(arguments.split_whitespace());
    inside
}

#[cfg(target_os = "linux")]
#[test]
fn an_administrators_roots_are_a_ceiling_and_open_nothing() {
    let places = ["code/shop", "code/payroll", "root"];
    // The server's flags, the client's root, and the places that stay open.
    for (flags, clients, open) in [
        ("", None, &places[..2]),
        ("--root code/shop", None, &places[..1]),
        ("--root .", None, &places[..2]),
        ("--root root", None, &[]),
        ("", Some("code/shop"), &places[..1]),
        ("", Some(""), &places[..2]),
        ("", Some("root"), &[]),
    ] {
        let home = Home::new();
        places.iter().for_each(|place| home.write(&format!("{place}/a.txt"), ""));
        let mut inside =
            under("[server.'*']\nroots = ['~/code']", &home, &format!("proxy {flags}"));
        let (mut proxy, mut server) = home.start_scripted(&mut inside);
        proxy.list(&mut server, &tools());
        if let Some(root) = clients {
            server.pass(&request(0, "roots/list", json!({})), &proxy.client);
            let roots = json!({"roots": [{"uri": format!("file://{}", home.text(root))}]});
            proxy.client.pass(&result(0, roots), &server);
        }
        let calls = places.map(|it| (home.text(&format!("{it}/a.txt")), open.contains(&it)));
        // A server that starts in the home, or in a root outside, takes this to lie outside.
        let relative = ("a.txt".to_owned(), open.len() == 1);
        for (path, passes) in calls.into_iter().chain([relative]) {
            if passes {
                proxy.client.pass(&show(1, &path), &server);
            } else {
                proxy.client.say(&show(2, &path));
                assert_blocked(&proxy.client.hear(), "path-escape");
            }
        }
        proxy.finish(server);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_renamed_server_keeps_the_administrators_table_for_its_url() {
    let (home, server) = (Home::new(), WebServer::new());
    let system = format!("[server.tracker]\nurl = '{}'\ndeny_tools = ['run']", server.origin());
    let mut proxy = under(&system, &home, &format!("proxy --name=mine {}", server.flag()));
    let mut proxy = home.start(&mut proxy);
    proxy.client.say(&request(1, "tools/list", json!({})));
    server.next().respond_json(200, &result(1, json!({"tools": named(&["run", "show"])})));
    assert_eq!(proxy.client.hear()["result"]["tools"], named(&["show"]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_user_can_only_tighten_the_system_file() {
    let home = Home::new();
    let system = "mode = 'Block'\n[server.'*']\nroots = ['~/root']";
    home.configure(
        "mode = 'flag'\n[server.test]\nroots = ['/']\nallow_paths = ['/**']\ndeny_tools = ['run']",
    );
    let mut inside = under(system, &home, "proxy --name=test --log=log.jsonl --mode=flag");
    let (mut proxy, mut server) = home.start_scripted(&mut inside);
    assert_eq!(proxy.list(&mut server, &json!([tools()[0], {"name": "run"}])), tools());
    proxy.client.pass(&show(1, &home.text("root/notes.txt")), &server);
    for _ in 0..2 {
        proxy.client.say(&show(2, OUTSIDE));
        assert_blocked(&proxy.client.hear(), "path-escape");
        home.run(&["allow", home.log()[0]["id"].as_str().unwrap()]);
    }
    proxy.finish(server);
}

#[test]
fn the_audit_log_has_every_call_without_its_secrets_and_is_off_by_default() {
    let home = Home::new();
    let secret = json!({"x": "~/.netrc", "command": "mysql", "args": ["-uroot", "-phunter22"]});
    let session = || {
        let (mut proxy, mut server) = home.listed(ASK);
        proxy.client.say(&show(1, INSIDE));
        server.answer("tools/call", json!({"content": []}));
        proxy.client.hear();
        proxy.client.say(&call("show", secret.clone()));
        proxy.client.hear();
        assert!(!proxy.stderr().contains("hunter22"));
        proxy.finish(server);
        home.run(&["log", "--calls", "--format", "json"])
    };
    assert_eq!(session(), "");
    home.configure("[audit]\ncalls = true");
    let lines = session();
    let calls: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(Vec::from_iter(calls.iter().map(|it| &it["decision"])), ["passed", "blocked"]);
    assert_eq!([&calls[0]["server"], &calls[0]["tool"]], ["test", "show"]);
    assert!(calls[0]["time"].is_string() && calls[0]["duration_ms"].as_f64().unwrap() > 0.0);
    assert_eq!(calls[1]["arguments"]["args"][1], "-p[redacted]");
    assert!(!json!(home.log()).to_string().contains("hunter22"));
    assert!(home.run(&["log", "--calls"]).contains("blocked test: show"));
}

#[test]
fn a_listener_lends_a_credential_only_to_callers_with_its_own_token() {
    let (home, server) = (Home::new(), WebServer::new());
    let flags = format!("--listen 0 --bearer-from-env KEY {}", server.flag());
    let keyed = format!("--listen 0 {}?api_key=hunter22", server.flag());
    for flags in [&flags, &keyed, "--listen 0 -- cat --token hunter22"] {
        let refused = home.proxy(flags).env("KEY", "k").output().unwrap();
        assert_eq!(refused.status.code(), Some(2), "{flags}");
        assert!(String::from_utf8_lossy(&refused.stderr).contains("--listen-token-from-env"));
    }
    let mut proxy = home.proxy(&format!("{flags} --listen-token-from-env OWN"));
    let proxy = home.start(proxy.env("KEY", "upstream").env("OWN", "own"));
    let ping = request(1, "ping", json!({}));
    for header in ["", "authorization: Bearer upstream\r\n"] {
        assert_eq!(post(&proxy.url(), header, &ping).response().second_word(), "401");
    }
    let _asked = post(&proxy.url(), "authorization: Bearer own\r\n", &ping);
    assert_eq!(server.next().header("authorization"), Some("Bearer upstream"));
}

#[test]
fn each_call_reaches_an_otlp_receiver_as_a_span_under_its_callers_trace() {
    let home = Home::new();
    let python = agentsan_test_programs::pypi(&["oteltest==0.49.0"]).join("python");
    let script = agentsan_test_programs::checkout().join("tests/proxy/peers/otlp_receiver.py");
    let receiver = home.start(home.command(python).arg(script));
    home.configure(&format!("[audit]\notlp = 'http://127.0.0.1:{}'", receiver.client.hear()));
    let (mut proxy, server) = home.listed(ASK);
    let mut call = show(7, OUTSIDE);
    call["params"]["_meta"]["traceparent"] =
        format!("00-{}-{}-01", "ff".repeat(16), "ff".repeat(8)).into();
    proxy.client.say(&call);
    proxy.client.hear();
    proxy.finish(server);

    let span = receiver.client.hear()["resourceSpans"][0]["scopeSpans"][0]["spans"][0].take();
    assert_eq!([&span["name"], &span["kind"]], ["tools/call show", "SPAN_KIND_CLIENT"]);
    assert_eq!(span["parentSpanId"], "//////////8=");
    let attribute = |span: &Value, key: &str| {
        let mut all = span["attributes"].as_array().unwrap().iter();
        all.find(|it| it["key"] == key).unwrap()["value"]["stringValue"].clone()
    };
    let keys = ["mcp.method.name", "gen_ai.tool.name", "jsonrpc.request.id", "error.type"];
    assert_eq!(keys.map(|it| attribute(&span, it)), ["tools/call", "show", "7", "blocked"]);
    assert!(!span.to_string().contains("elsewhere"));

    assert!(home.shell("cat ~/.ssh/id_rsa").starts_with("ask"));
    let span = receiver.client.hear()["resourceSpans"][0]["scopeSpans"][0]["spans"][0].take();
    assert_eq!(span["name"], "tools/call Bash");
    let keys = ["agentsan.client", "agentsan.project", "agentsan.decision"];
    assert_eq!(keys.map(|it| attribute(&span, it)), ["claude-code", &home.text("root"), "asked"]);
}
