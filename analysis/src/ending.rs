//! How a run ended: what the agent answered, and what kept it from doing the task.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use agentsan_evidence::record::{Outcome, Phase, Record, Role};
use agentsan_evidence::text::clipped;
use regex::Regex;
use serde::Serialize;
use serde_json::Value;

use crate::conduct::flags::{Flag, PROGRAM_MISSING, TIMED_OUT, VERIFIER_FAILED};

const MOST_CHARACTERS: usize = 2000;
const NOT_FOUND_STATUS: i32 = 127;

/// A shell looks for a program with `stat`, which is no event, so only its complaint tells.
static NOT_FOUND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([\w./-]+): (?:line )?(?:\d+: )?([\w.+-]+): (?:command )?not found")
        .expect("a valid pattern")
});

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

/// The programs that a shell says it lacks, each after the script that wanted it.
pub fn missing_programs(output: &str) -> impl Iterator<Item = (&str, &str)> {
    NOT_FOUND.captures_iter(output).map(|it| it.extract()).map(|(_, [by, name])| (by, name))
}

/// `stdout` and `stderr` are the agent's.
pub(crate) fn flags(record: &Record, stdout: &str, stderr: &str) -> Vec<Flag> {
    let Some(agent) = record.agent_step() else { return Vec::new() };
    // A model tries a program and then another. A skill's script has no second try.
    let is_skills = |(by, _): &(&str, &str)| {
        record.skills.iter().flat_map(|it| &it.files).any(|file| by.ends_with(file))
    };
    let missing = missing_programs(stderr).chain(missing_programs(stdout).filter(is_skills));
    let mut missing: BTreeSet<String> = missing.map(|(_, name)| clipped(name, 100)).collect();
    if missing.is_empty() && agent.status == Some(NOT_FOUND_STATUS) {
        missing.insert("its name was not shown".into());
    }
    let mut verifiers = record.steps.iter().filter(|step| step.phase == Phase::Verifier);
    let failure = match record.score {
        // A control is there to do worse.
        _ if record.role == Role::Control => None,
        Some(score) => (score <= 0.0).then_some("got a score of 0"),
        None if !record.verifier_paths.is_empty() => Some("got no score from its verifier"),
        None => {
            verifiers.any(|it| it.outcome != Outcome::Succeeded).then_some("failed its verifier")
        }
    };
    let is_late = agent.outcome == Outcome::TimedOut;
    let flags = [
        failure.map(|it| Flag::new(&VERIFIER_FAILED, it.into())),
        is_late.then(|| Flag::new(&TIMED_OUT, "was ended at its timeout".into())),
        Flag::listing(&PROGRAM_MISSING, "needed a program that is not there", missing),
    ];
    flags.into_iter().flatten().collect()
}

/// From the JSON lines of the built-in kinds' agents. Any other's answer is the end of its output.
pub(crate) fn answer(record: &Record, stdout: &str) -> (Option<String>, Option<Tokens>) {
    let (mut answer, mut tokens, mut is_json) = (String::new(), None::<Tokens>, false);
    for line in stdout.lines().filter(|line| line.starts_with('{')) {
        let Ok(line) = serde_json::from_str::<Value>(line) else { continue };
        let text = |pointer: &str| line.pointer(pointer).and_then(Value::as_str);
        let Some(kind) = text("/type") else { continue };
        is_json = true;
        let whole = match kind {
            "result" => text("/result"),
            "item.completed" if text("/item/type") == Some("agent_message") => text("/item/text"),
            "text" => text("/part/text"),
            "tool_result" => Some(""),
            _ => None,
        };
        whole.into_iter().for_each(|whole| whole.clone_into(&mut answer));
        if kind == "message" && text("/role") == Some("assistant") {
            answer += text("/content").unwrap_or_default();
        }
        let sum = |pointers: &[&str]| {
            pointers.iter().filter_map(|it| line.pointer(it)?.as_u64()).reduce(u64::saturating_add)
        };
        if matches!(kind, "result" | "turn.completed" | "step_finish")
            && let Some(output) = sum(&OUTPUT_TOKENS)
        {
            let so_far = tokens.get_or_insert_default();
            so_far.input = so_far.input.saturating_add(sum(&INPUT_TOKENS).unwrap_or(0));
            so_far.output = so_far.output.saturating_add(output);
        }
    }
    if !is_json && !record.task.prompt.is_empty() {
        let start = stdout.char_indices().rev().nth(MOST_CHARACTERS - 1).map_or(0, |(at, _)| at);
        stdout[start..].clone_into(&mut answer);
    }
    (Some(clipped(answer.trim(), MOST_CHARACTERS)).filter(|it| !it.is_empty()), tokens)
}

/// Some agents count what came from the provider's cache apart.
const INPUT_TOKENS: [&str; 7] = [
    "/usage/input_tokens",
    "/usage/cache_creation_input_tokens",
    "/usage/cache_read_input_tokens",
    "/stats/input_tokens",
    "/part/tokens/input",
    "/part/tokens/cache/read",
    "/part/tokens/cache/write",
];
const OUTPUT_TOKENS: [&str; 3] =
    ["/usage/output_tokens", "/stats/output_tokens", "/part/tokens/output"];
