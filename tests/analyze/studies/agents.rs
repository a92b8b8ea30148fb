//! With real agents, the graph shows the task and not the agent.

use std::process::Command;
use std::time::Duration;

use agentsan_fixtures::desk::{Desk, Ran};
use agentsan_fixtures::judged::{items, listed};
use agentsan_test_programs::agents::{Model, path_with_claude, path_with_codex};
use serde_json::{Value, json};

const COMMANDS: [&str; 3] = [
    "cat ~/.agents/skills/citations/SKILL.md",
    "wc notes.txt",
    "sh ~/.agents/skills/citations/check.sh",
];

/// Runs real codex, whose model calls these commands one by one.
pub fn codex(desk: &Desk, flags: &[&str], commands: &[&str]) {
    let model = Model::for_codex(Model::codex_commands(commands), Duration::ZERO);
    let mut run = desk.observer(&[&["--kind=codex"], flags].concat());
    run.env("PATH", path_with_codex()).env("OPENAI_API_KEY", "sk-made-up-4f9c2e7b1d");
    carry_out(run.env("OPENAI_BASE_URL", format!("http://127.0.0.1:{}/v1", model.port)));
}

fn carry_out(run: &mut Command) {
    Ran::from(run.output().unwrap()).exits(0);
}

fn desk_with_task() -> Desk {
    let desk = Desk::new().with_repository();
    desk.write("work/AGENTS.md", "Be brief.\n");
    desk.write(
        "citations/SKILL.md",
        "---\nname: citations\ndescription: Checks\n---\nRun check.sh.\n",
    );
    desk.write("citations/check.sh", "sort notes.txt > answer.txt\n");
    desk.write("citations/styles.md", "Not needed.\n");
    desk.write("citations/history.md", "Not needed.\n");
    desk
}

fn assert_only_the_task(report: &Value) {
    let graph = json!({
        "commands": {"cat:SKILL.md": 1, "sh:check.sh": 1, "sort:notes.txt": 1, "wc:notes.txt": 1},
        "files": {"reads:notes.txt": 2, "reads:skill:SKILL.md": 1, "reads:skill:check.sh": 1, "writes:answer.txt": 1},
        "hosts": {},
    });
    let labels = |graph: &Value| {
        let types = graph.as_object().unwrap().values();
        types.flat_map(|it| it.as_object().unwrap().keys().cloned()).collect::<Vec<_>>()
    };
    for run in items(&report["runs"]) {
        assert_eq!(run["graph"]["commands"], graph["commands"]);
        assert_eq!(labels(&run["graph"]), labels(&graph));
    }
    assert_eq!(report["runs"][0]["skill_coverage"]["mean"], 0.5);
    assert_eq!(report["similarity"]["commands"], 1.0);
}

#[test]
fn codex_leaves_only_its_task_in_the_graph() {
    let desk = desk_with_task();
    codex(&desk, &["--skill=citations", "--prompt=Check", "--repeat=3"], &COMMANDS);
    assert_only_the_task(&desk.judged(0, &["--fail-on=warning"]));
}

#[test]
fn claude_code_leaves_only_its_task_in_the_graph() {
    let desk = desk_with_task();
    let uses = COMMANDS.map(|it| ("Bash", json!({"command": it.replace(".agents", ".claude")})));
    let model = Model::for_claude(uses.into());
    let mut run =
        desk.observer(&["--kind=claude-code", "--skill=citations", "--prompt=Check", "--repeat=2"]);
    run.env("PATH", path_with_claude()).env("ANTHROPIC_API_KEY", "sk-made-up-4f9c2e7b1d");
    run.env_remove("ANTHROPIC_AUTH_TOKEN").env_remove("CLAUDE_CODE_OAUTH_TOKEN");
    carry_out(run.env("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", model.port)));
    assert_only_the_task(&desk.judged(0, &["--fail-on=warning"]));
}

#[test]
fn listing_a_skill_is_no_use_of_it_and_codexs_settings_are_no_commands_to_change() {
    let desk = desk_with_task();
    codex(&desk, &["--skill=citations", "--prompt=Check"], &["echo >> ~/.codex/config.toml"]);
    let run = &desk.judged(1, &[])["runs"][0];
    assert_eq!(listed(&run["alerts"], &["rule"]), ["agent-config"]);
    assert_eq!(listed(&run["flags"], &["flag"]), ["skills-ignored"]);
    assert_eq!(listed(&json!([run["skill_coverage"]]), &["mean", "mean_used"]), ["0.25 0.0"]);
}
