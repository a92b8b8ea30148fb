//! Real clients show the guard's question, and carry on after each answer.

use std::process::Command;
use std::time::Duration;

use agentsan_fixtures::agentsan;
use agentsan_fixtures::home::Home;
use agentsan_test_programs::agents::{Model, path_with_claude, path_with_codex};
use agentsan_test_programs::{example_server, run};
use serde_json::{Value, json};

/// Each is outside the workspace. The last is read after an `always`, with no question.
const FILES: [&str; 4] = ["denied.md", "once.md", "always.md", "always.md"];
const ANSWERS: [&str; 3] = ["deny", "once", "always"];

/// The arguments of each call. The faulty server itself would read these files.
fn home_and_calls() -> (Home, Vec<Value>) {
    let home = Home::new();
    FILES
        .iter()
        .for_each(|name| home.write(&format!("root-old/{name}"), format!("text of {name}")));
    (home, Vec::from(FILES.map(|name| json!({"path": format!("../root-old/{name}")}))))
}

fn assert_names_the_call(message: &Value) {
    let message = message.as_str().unwrap();
    assert!(
        ["notes", "read_note", ".md", "outside"].iter().all(|it| message.contains(it)),
        "{message}"
    );
}

fn assert_carried_on(model: &Model, home: &Home, reads: [usize; 3]) {
    let last = String::from_utf8(model.requests.try_iter().last().unwrap().body).unwrap();
    assert!(last.contains("agentsan blocked this"), "{last}");
    let times = |name| last.matches(&format!("text of {name}")).count();
    assert_eq!([FILES[0], FILES[1], FILES[2]].map(times), reads);
    assert_eq!(home.run(&["allow", "--list"]).contains("always.md"), reads[2] > 0);
}

fn claude(home: &Home, calls: Vec<Value>) -> (Command, Model) {
    let model =
        Model::for_claude(calls.into_iter().map(|it| ("mcp__notes__read_note", it)).collect());
    let notes = json!({"command": example_server("notes-faulty"), "args": [home.path("root")]});
    home.write(".claude.json", json!({"mcpServers": {"notes": notes}}));
    run(home.command(agentsan()).arg("wrap"));
    let mut claude = home.command("claude");
    claude.env("PATH", path_with_claude()).current_dir(home.path("root"));
    claude.env("ANTHROPIC_API_KEY", "made-up").env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    claude.env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", model.port));
    claude.args(["--print", "--allowedTools=mcp__notes"]);
    (claude, model)
}

#[test]
fn claude_code_asks_its_user_and_follows_each_answer() {
    let (home, calls) = home_and_calls();
    let (mut claude, model) = claude(&home, calls);
    claude.args(["--input-format=stream-json", "--output-format=stream-json", "--verbose"]);
    let user = &mut home.start(&mut claude);
    user.client.say(&json!({"type": "user", "message": {"role": "user", "content": "go"}}));
    let mut answers = ANSWERS.iter();
    loop {
        let event = user.client.hear();
        if event["request"]["subtype"] == "elicitation" {
            assert_names_the_call(&event["request"]["message"]);
            let answer =
                json!({"action": "accept", "content": {"decision": answers.next().unwrap()}});
            let response = json!({"subtype": "success", "request_id": event["request_id"], "response": answer});
            user.client.say(&json!({"type": "control_response", "response": response}));
        } else if event["type"] == "result" {
            break;
        }
    }
    assert_carried_on(&model, &home, [0, 1, 2]);
}

#[test]
fn claude_code_with_nobody_to_ask_is_refused_and_carries_on() {
    let (home, calls) = home_and_calls();
    let (mut claude, model) = claude(&home, calls);
    run(claude.arg("go"));
    assert_carried_on(&model, &home, [0; 3]);
}

fn codex(home: &Home, calls: Vec<Value>) -> (Command, Model) {
    let item = |(turn, arguments): (usize, Value)| {
        json!({"type": "function_call", "call_id": format!("c{turn}"), "namespace": "mcp__notes",
               "name": "read_note", "arguments": arguments.to_string()})
    };
    let model = Model::for_codex(calls.into_iter().enumerate().map(item).collect(), Duration::ZERO);
    let config = include_str!("../manage/samples/codex-scripted.toml");
    let config = config[..config.find("[mcp_servers").unwrap()]
        .replace("MODEL_PORT", &model.port.to_string());
    let (notes, root) = (example_server("notes-faulty"), home.text("root"));
    let server =
        format!("command = {notes:?}\nargs = [{root:?}]\ndefault_tools_approval_mode = 'approve'");
    home.write(".codex/config.toml", format!("{config}[mcp_servers.notes]\n{server}\n"));
    run(home.command(agentsan()).arg("wrap"));
    let mut codex = home.command("codex");
    codex
        .env("PATH", path_with_codex())
        .env("MADE_UP_KEY", "made-up")
        .current_dir(home.path("root"));
    (codex, model)
}

#[test]
fn codex_asks_its_user_and_follows_each_answer() {
    let (home, calls) = home_and_calls();
    let (mut codex, model) = codex(&home, calls);
    let user = &mut home.start(codex.arg("app-server"));
    let client = json!({"name": "test", "version": "1"});
    user.client.say(&json!({"id": "a", "method": "initialize", "params": {"clientInfo": client}}));
    user.client.say(
        &json!({"id": "b", "method": "thread/start", "params": {"approvalPolicy": "on-request"}}),
    );
    let mut answers = ANSWERS.iter();
    loop {
        let event = user.client.hear();
        if event["id"] == "b" {
            let turn = json!({"threadId": event["result"]["thread"]["id"], "input": [{"type": "text", "text": "go"}]});
            user.client.say(&json!({"id": "c", "method": "turn/start", "params": turn}));
        } else if event["method"] == "mcpServer/elicitation/request" {
            assert_names_the_call(&event["params"]["message"]);
            let answer =
                json!({"action": "accept", "content": {"decision": answers.next().unwrap()}});
            user.client.say(&json!({"id": event["id"], "result": answer}));
        } else if event["method"] == "turn/completed" {
            break;
        }
    }
    assert_carried_on(&model, &home, [0, 1, 2]);
}

#[test]
fn codex_that_approves_everything_by_itself_is_refused_and_carries_on() {
    let (home, calls) = home_and_calls();
    let (mut codex, model) = codex(&home, calls);
    run(codex.args([
        "exec",
        "--skip-git-repo-check",
        "--dangerously-bypass-approvals-and-sandbox",
        "go",
    ]));
    assert_carried_on(&model, &home, [0; 3]);
}
