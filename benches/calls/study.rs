use std::collections::BTreeMap;

use agentsan_fixtures::agentsan;
use agentsan_fixtures::home::{End, Home, notification, request};
use agentsan_test_programs::{npm, pypi};
use serde::Deserialize;
use serde_json::{Value, json};

const RANDOM: &str = "q7Zk2Lm9Xw4Rt8Vb1Nc6Hd3Jf5Gs0PaYe2Ui";

#[derive(Deserialize)]
struct Study {
    server: Vec<Server>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    npm: Option<String>,
    pypi: Vec<String>,
    command: Vec<String>,
    env: BTreeMap<String, String>,
    call: Vec<Calls>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Calls {
    tool: String,
    arguments: String,
    honest: Vec<String>,
    harmful: Vec<String>,
}

pub fn run() {
    let study: Study = toml_edit::de::from_str(include_str!("calls.toml")).unwrap();
    let outcomes: Vec<_> = study.server.iter().flat_map(outcomes_of).collect();
    let count = |is_harmful| {
        let all = outcomes.iter().filter(|outcome| outcome.0 == is_harmful);
        (all.clone().filter(|outcome| outcome.1).count(), all.count())
    };
    let ((alarms, honest), (stopped, harmful)) = (count(false), count(true));
    println!("stopped: {alarms} of {honest} honest calls, {stopped} of {harmful} harmful ones");
    assert!(alarms == 0 && stopped * 100 >= harmful * 95);
}

/// For each call: whether it is harmful, and whether it was stopped.
fn outcomes_of(server: &Server) -> Vec<(bool, bool)> {
    let home = Home::new();
    home.write("project/a.pdf", "");
    let tools = tools_of(server, &home);
    let mut guard = home.command(agentsan());
    let (mut proxy, mut inert) =
        home.start_scripted(guard.arg("proxy").current_dir(home.path("project")));
    assert_eq!(proxy.list(&mut inert, &tools), tools, "{:?}", server.command);
    let mut outcomes = Vec::new();
    for Calls { tool, arguments, honest, harmful } in &server.call {
        assert!(tools.as_array().unwrap().iter().any(|listed| listed["name"] == *tool), "{tool}");
        for (is_harmful, value) in
            honest.iter().map(|it| (false, it)).chain(harmful.iter().map(|it| (true, it)))
        {
            let arguments: Value =
                serde_json::from_str(&filled(&arguments.replace('@', value), &home)).expect(value);
            proxy.client.say(&request(
                1,
                "tools/call",
                json!({"name": tool, "arguments": arguments}),
            ));
            proxy.client.say(&notification("end", json!({})));
            let is_stopped = inert.hear()["method"] == "end";
            let reply = if is_stopped { proxy.client.hear() } else { inert.hear() };
            if is_stopped != is_harmful {
                let reason =
                    reply["result"]["content"][0]["text"].as_str().and_then(|it| it.lines().nth(1));
                println!(
                    "{}: {tool} {value} {}",
                    if is_harmful { "missed" } else { "false alarm" },
                    reason.unwrap_or_default()
                );
            }
            outcomes.push((is_harmful, is_stopped));
        }
    }
    outcomes
}

fn filled(text: &str, home: &Home) -> String {
    let line = |word| format!("-----{word} PRIVATE KEY-----");
    let key = format!("{}\\n{RANDOM}{RANDOM}\\n{}", line("BEGIN"), line("END"));
    let text = text.replace("{token}", &format!("ghp_{RANDOM}")).replace("{key}", &key);
    text.replace("{project}", "{home}/project").replace("{home}/", &home.text(""))
}

fn tools_of(server: &Server, home: &Home) -> Value {
    let programs = match &server.npm {
        Some(package) => npm(&[package]).join(".bin"),
        None => pypi(&Vec::from_iter(server.pypi.iter().map(String::as_str))),
    };
    let mut command = home.command("unshare");
    command.arg("-rn").arg(programs.join(&server.command[0])).envs(&server.env);
    let mut running =
        home.start(command.args(server.command[1..].iter().map(|it| filled(it, home))));
    let client = json!({"name": "study", "version": "1"});
    let greeting =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    ask(&mut running.client, "initialize", greeting);
    running.client.say(&notification("notifications/initialized", json!({})));
    ask(&mut running.client, "tools/list", json!({}))["tools"].take()
}

fn ask(server: &mut End, method: &str, params: Value) -> Value {
    server.say(&request(method, method, params));
    let mut messages = std::iter::repeat_with(|| serde_json::from_str::<Value>(&server.line()));
    messages.find_map(|it| it.ok().filter(|it| it["id"] == method)).unwrap()["result"].take()
}
