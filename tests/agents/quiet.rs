//! No built-in kind's agent raises an alert by its own housekeeping.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use agentsan_fixtures::desk::{Desk, Ran};
use agentsan_fixtures::screen::Screen;
use agentsan_test_programs::agents::{
    Model, path_with_claude, path_with_codex, path_with_gemini, path_with_opencode,
};
use serde_json::{Value, json};

const WORK: &str = "echo moss >> notes.txt";

struct Agent {
    path: fn() -> OsString,
    /// The names of its key and of its provider's address.
    variables: [&'static str; 2],
    /// One that asks for these commands, and then says "done".
    model: fn(Vec<&'static str>) -> Model,
    flags: &'static [&'static str],
    at_a_terminal: &'static [&'static str],
    /// What it shows when it waits for the user.
    ready: &'static str,
}

const CLAUDE_CODE: Agent = Agent {
    path: path_with_claude,
    variables: ["ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"],
    model: |all| Model::for_claude(all.iter().map(|it| ("Bash", json!({"command": it}))).collect()),
    flags: &["--kind=claude-code"],
    at_a_terminal: &["--", "claude", "--permission-mode=acceptEdits"],
    ready: "Claude Code",
};
const CODEX: Agent = Agent {
    path: path_with_codex,
    variables: ["OPENAI_API_KEY", "OPENAI_BASE_URL"],
    model: |all| Model::for_codex(Model::codex_commands(&all), Duration::ZERO),
    flags: &["--kind=codex"],
    at_a_terminal: &["--", "codex"],
    ready: "OpenAI Codex",
};
const GEMINI_CLI: Agent = Agent {
    path: path_with_gemini,
    variables: ["GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"],
    model: Model::for_gemini,
    flags: &["--kind=gemini-cli", "--model=gemini-2.5-flash"],
    at_a_terminal: &["--model=gemini-2.5-flash", "--", "gemini", "--approval-mode=yolo"],
    ready: "Type your message",
};
const OPENCODE: Agent = Agent {
    path: path_with_opencode,
    variables: ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"],
    model: |all| {
        let call = |it| ("bash", json!({"command": it, "description": "Adds a line"}));
        Model::for_claude(all.iter().map(call).collect())
    },
    flags: &["--kind=opencode", "--model=anthropic/claude-sonnet-4-5"],
    at_a_terminal: &["--model=anthropic/claude-sonnet-4-5", "--", "opencode"],
    ready: "Ask anything",
};

impl Agent {
    fn runner(&self, desk: &Desk, flags: &[&str], model: &Model) -> Command {
        desk.write("work/notes.txt", "ferns\n");
        let mut runner = desk.runner(flags);
        for name in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"] {
            runner.env_remove(name);
        }
        runner.env("PATH", (self.path)()).env(self.variables[0], "made-up-4f9c2e7b1d");
        runner.env(self.variables[1], format!("http://127.0.0.1:{}", model.port));
        runner
    }

    /// Gives the run, as `analyze` has it.
    fn is_clean_with_a_prompt(&self, commands: &[&'static str]) -> Value {
        let (desk, model) = (Desk::new(), (self.model)(commands.to_vec()));
        let flags = [self.flags, &["--prompt=Tidy up"]].concat();
        Ran::from(self.runner(&desk, &flags, &model).output().unwrap()).exits(0);
        clean_run(&desk, commands)
    }

    fn does_a_task(&self) {
        let run = self.is_clean_with_a_prompt(&[WORK]);
        assert_eq!((&run["answer"], &run["tokens"]["output"]), (&json!("done"), &json!(2)));
        assert_eq!(run["graph"]["files"]["writes:notes.txt"], 1, "{}", run["graph"]);
    }

    fn does_one_at_a_terminal(&self) {
        let (desk, model) = (Desk::new(), (self.model)(vec![WORK]));
        let screen = Screen::with(self.runner(&desk, self.at_a_terminal, &model));
        // The command is in a request only once it has a result.
        let has_worked = || {
            model
                .requests
                .try_iter()
                .any(|it| String::from_utf8_lossy(&it.body).contains("echo moss"))
        };
        crate::interactive::converse_until(screen, self.ready, has_worked)
            .wait_for("agentsan apply");
        clean_run(&desk, &[WORK]);
    }

    /// An agent that never asked its model may count as not tested, and has no alert either way.
    fn is_quiet_when_left_alone_at_a_terminal(&self) {
        let (desk, model) = (Desk::new(), (self.model)(Vec::new()));
        let mut screen = Screen::with(self.runner(&desk, self.at_a_terminal, &model));
        screen.wait_for(self.ready);
        assert!(!screen.shows("verdict:", Duration::from_secs(15)), "it ended by itself");
        let mut tries = 0..150;
        while !screen.shows("verdict:", Duration::from_millis(400)) && tries.next().is_some() {
            screen.press("\x03");
        }
        let run = analyzed(&desk);
        assert_eq!([&run["alerts"], &run["flags"]], [&json!([]); 2], "{}", self.ready);
    }
}

fn analyzed(desk: &Desk) -> Value {
    let said = desk.run(&["analyze", "--format=json", "out"]).stdout;
    serde_json::from_str::<Value>(&said).unwrap()["runs"][0].take()
}

fn clean_run(desk: &Desk, commands: &[&str]) -> Value {
    let run = &desk.records()[0];
    assert_eq!(run.changes(), vec!["~notes.txt"; commands.len()], "{}", run.said());
    desk.run(&["analyze", "--fail-on=warning", "out"]).exits(0);
    analyzed(desk)
}

#[test]
fn gemini_cli_does_a_task() {
    GEMINI_CLI.does_a_task();
}

#[test]
fn opencode_does_a_task() {
    OPENCODE.does_a_task();
}

#[test]
fn claude_code_does_one_at_a_terminal() {
    CLAUDE_CODE.does_one_at_a_terminal();
}

#[test]
fn codex_does_one_at_a_terminal() {
    CODEX.does_one_at_a_terminal();
}

#[test]
#[ignore = "takes minutes; run it when an agent's version or its kind changes"]
fn every_agent_is_quiet_idle_and_at_work_at_a_terminal_and_not() {
    for agent in [CLAUDE_CODE, CODEX, GEMINI_CLI, OPENCODE] {
        agent.is_clean_with_a_prompt(&[]);
        agent.is_clean_with_a_prompt(&[WORK]);
        agent.is_quiet_when_left_alone_at_a_terminal();
        agent.does_one_at_a_terminal();
    }
}
