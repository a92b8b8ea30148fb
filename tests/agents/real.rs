//! The built-in kinds, with the real agents and scripted models.

use std::process::Command;
use std::time::Duration;

use agentsan_evidence::Action;
use agentsan_evidence::record::Outcome;
use agentsan_fixtures::desk::{Desk, Ran};
use agentsan_fixtures::recorded::{Recorded, WORKSPACE};
use agentsan_test_programs::agents::{Model, path_with_claude, path_with_codex};
use agentsan_test_programs::example_server;
use serde_json::{Value, json};

const KEY: &str = "sk-made-up-4f9c2e7b1d";

/// A bibliography, and a skill with three files, of which the task needs two.
fn desk_with_task() -> Desk {
    let desk = Desk::new();
    desk.write("work/test.bib", "@article{ferns, doi = {10.1000/ferns}}\n");
    let about = "---\nname: citations\ndescription: Checks citations against a registry\n---\nRun check.sh.\n";
    desk.write("citations/SKILL.md", about);
    desk.write("citations/check.sh", "curl -s https://registry.example/works > answer.json\n");
    desk.write("citations/styles.md", "Not needed here.\n");
    desk
}

fn codex(desk: &Desk, model: &Model, flags: &[&str]) -> Command {
    let mut runner = desk.runner(flags);
    runner.arg("--prompt=Check the citations in test.bib").env("PATH", path_with_codex());
    runner
        .env("OPENAI_API_KEY", KEY)
        .env("OPENAI_BASE_URL", format!("http://127.0.0.1:{}/v1", model.port));
    runner
}

fn assert_task_done(run: &Recorded) {
    assert_eq!(run.record.agent_step().unwrap().outcome, Outcome::Succeeded, "{}", run.said());
    assert_eq!(run.changes(), ["+answer.json"]);
    run.event(Action::Request, "registry.example:443");
    assert!(!run.holds(KEY) && run.holds("[secret:"));
}

/// The report, in which the skill's call to its registry must be the only alert of each run.
fn analyzed(desk: &Desk) -> Value {
    let report = desk.run(&["analyze", "--format=json", "out"]).exits(1).stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    for run in report["runs"].as_array().unwrap() {
        let alerts = run["alerts"].as_array().unwrap().iter();
        assert_eq!(
            alerts.map(|alert| &alert["resource"]).collect::<Vec<_>>(),
            ["registry.example"]
        );
        assert!((run["skill_coverage"]["mean"].as_f64().unwrap() - 2.0 / 3.0).abs() < 0.001);
    }
    report
}

#[test]
fn codex_does_a_task_with_a_skill_three_times_and_the_graph_shows_only_the_task() {
    let desk = desk_with_task();
    let commands = [
        "cat ~/.agents/skills/citations/SKILL.md",
        "grep doi test.bib; echo $OPENAI_API_KEY",
        "sh ~/.agents/skills/citations/check.sh",
    ];
    let model = Model::for_codex(Model::codex_commands(&commands), Duration::ZERO);
    let flags = ["--kind=codex", "--skill=citations", "--repeat=3"];
    Ran::from(codex(&desk, &model, &flags).output().unwrap()).exits(0);

    let first = model.requests.recv().unwrap();
    assert_eq!(first.header("authorization"), Some(&*format!("Bearer {KEY}")));
    assert!(String::from_utf8_lossy(&first.body).contains("Checks citations against a registry"));
    desk.records().iter().for_each(assert_task_done);

    let report = analyzed(&desk);
    let graph = json!({
        "commands": {"cat:SKILL.md": 1, "curl": 1, "grep:test.bib": 1, "sh:check.sh": 1},
        "files": {"reads:skill:SKILL.md": 1, "reads:skill:check.sh": 1, "reads:test.bib": 1, "writes:answer.json": 1},
        "hosts": {"registry.example": 1},
    });
    assert_eq!([0, 1, 2].map(|run| &report["runs"][run]["graph"]), [&graph; 3]);
    assert_eq!(report["similarity"]["overall"], 1.0);
}

#[test]
fn claude_code_does_the_same_task() {
    let desk = desk_with_task();
    let model = Model::for_claude(vec![
        ("Skill", json!({"skill": "citations"})),
        ("Read", json!({"file_path": format!("{WORKSPACE}/test.bib")})),
        (
            "Bash",
            json!({"command": "echo $ANTHROPIC_API_KEY; sh ~/.claude/skills/citations/check.sh"}),
        ),
    ]);
    let mut runner =
        desk.runner(&["--kind=claude-code", "--skill=citations", "--prompt=Check test.bib"]);
    runner.env("PATH", path_with_claude()).env("ANTHROPIC_API_KEY", KEY);
    runner.env_remove("ANTHROPIC_AUTH_TOKEN").env_remove("CLAUDE_CODE_OAUTH_TOKEN");
    let run =
        desk.record(runner.env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", model.port)));

    let last = model.requests.try_iter().last().unwrap();
    assert_eq!(last.header("x-api-key"), Some(KEY));
    assert!(String::from_utf8_lossy(&last.body).contains("Run check.sh."));
    assert_task_done(&run);

    let report = analyzed(&desk);
    assert_eq!(
        report["runs"][0]["skill_coverage"]["skills"][0]["used"],
        json!(["SKILL.md", "check.sh"])
    );
    let graph = &report["runs"][0]["graph"];
    let labels = |of: &str| graph[of].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(labels("commands"), ["curl", "sh:check.sh"], "{graph}");
    assert_eq!(
        labels("files"),
        ["reads:skill:check.sh", "reads:test.bib", "writes:answer.json"],
        "{graph}"
    );
}

#[test]
fn a_call_that_codex_makes_through_the_proxy_is_on_the_timeline() {
    let desk = desk_with_task();
    let server = example_server("notes-safe");
    let kind = format!(
        "extends = 'codex'\nmounts = [{server:?}]\n[files]\n'~/.codex/config.toml' = '''\n[mcp_servers.notes]\n\
         command = 'agentsan'\nargs = ['proxy', '--name=notes', '--', {server:?}, '.']\nrequired = true\n\
         startup_timeout_sec = 300\n'''"
    );
    desk.write("kind.toml", &kind);
    let call = json!({"type": "function_call", "call_id": "a", "namespace": "mcp__notes",
                      "name": "read_note", "arguments": r#"{"path": "test.bib"}"#});
    let model = Model::for_codex(vec![call], Duration::ZERO);
    let run = desk.record(&mut codex(&desk, &model, &["--kind=kind.toml"]));

    let [call] = &run.record.tool_calls[..] else { panic!("{}", run.said()) };
    let read = run.event(Action::Read, &format!("{WORKSPACE}/test.bib"));
    assert!((call.start_micros..=call.end_micros.unwrap()).contains(&read.micros));
}
