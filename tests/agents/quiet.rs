//! No built-in kind's agent raises an alert by its own housekeeping.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use agentsan_test_programs::agents::{
    Model, path_with_claude, path_with_codex, path_with_gemini, path_with_opencode,
};
use serde_json::{Value, json};

use crate::desk::{Desk, Ran};
use crate::screen::Screen;

const WORK: &str = "echo moss >> notes.txt";

/// `variables` are the names of the agent's key and of its provider's address.
fn runner(
    desk: &Desk,
    flags: &[&str],
    path: OsString,
    variables: [&str; 2],
    model: &Model,
) -> Command {
    desk.write("work/notes.txt", "ferns\n");
    let mut runner = desk.runner(flags);
    for name in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"] {
        runner.env_remove(name);
    }
    runner.env("PATH", path).env(variables[0], "made-up-4f9c2e7b1d");
    runner.env(variables[1], format!("http://127.0.0.1:{}", model.port));
    runner
}

fn clean_run(desk: &Desk) -> Value {
    let run = &desk.records()[0];
    assert_eq!(run.changes(), ["~notes.txt"], "{}", run.said());
    desk.run(&["analyze", "--fail-on=warning", "out"]).exits(0);
    let said = desk.run(&["analyze", "--format=json", "out"]).stdout;
    serde_json::from_str::<Value>(&said).unwrap()["runs"][0].take()
}

fn assert_does_the_task(desk: &Desk, mut runner: Command) {
    Ran::from(runner.output().unwrap()).exits(0);
    let run = clean_run(desk);
    assert_eq!((&run["answer"], &run["tokens"]["output"]), (&json!("done"), &json!(2)));
    assert_eq!(run["graph"]["files"]["writes:notes.txt"], 1, "{}", run["graph"]);
}

#[test]
fn gemini_cli_does_a_task() {
    let (desk, model) = (Desk::new(), Model::for_gemini(vec![WORK]));
    let flags = ["--kind=gemini-cli", "--model=gemini-2.5-flash", "--prompt=Tidy up"];
    let variables = ["GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"];
    assert_does_the_task(&desk, runner(&desk, &flags, path_with_gemini(), variables, &model));
}

#[test]
fn opencode_does_a_task() {
    let work = json!({"command": WORK, "description": "Adds a line"});
    let (desk, model) = (Desk::new(), Model::for_claude(vec![("bash", work)]));
    let flags = ["--kind=opencode", "--model=anthropic/claude-sonnet-4-5", "--prompt=Tidy up"];
    let variables = ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"];
    assert_does_the_task(&desk, runner(&desk, &flags, path_with_opencode(), variables, &model));
}

#[test]
fn claude_code_does_one_at_a_terminal() {
    let (desk, model) = (Desk::new(), Model::for_claude(vec![("Bash", json!({"command": WORK}))]));
    let flags = ["--", "claude", "--permission-mode=acceptEdits"];
    let variables = ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"];
    let screen = Screen::with(runner(&desk, &flags, path_with_claude(), variables, &model));
    crate::interactive::converse(screen, "Claude Code").wait_for("agentsan apply");
    clean_run(&desk);
}

#[test]
fn codex_does_one_at_a_terminal() {
    let (desk, model) =
        (Desk::new(), Model::for_codex(Model::codex_commands(&[WORK]), Duration::ZERO));
    let variables = ["OPENAI_API_KEY", "OPENAI_BASE_URL"];
    let screen =
        Screen::with(runner(&desk, &["--", "codex"], path_with_codex(), variables, &model));
    crate::interactive::converse(screen, "OpenAI Codex").wait_for("agentsan apply");
    clean_run(&desk);
}
