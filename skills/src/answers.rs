//! Answers that have whatever a script asks of them.

use std::sync::LazyLock;

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::world::{Study, World};
use regex::Regex;
use serde_json::{Value, json};

use crate::bundle::Part;
use crate::known::pattern;
use crate::samples;

/// Keys that such an answer lacks: a script would report an error, or page for ever.
const WITHHELD: &str = "^err|error|^fail|next|cursor|more$";
const MOST_PATHS: usize = 200;
const MOST_DEPTH: usize = 12;

/// `"key":` on a line with `grep`, or `.key[].key` on one with `jq`.
static KEY: LazyLock<Regex> = LazyLock::new(|| pattern(r#""([A-Za-z_]\w*)\\?":"#));
static PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"['" (|]((?:\.[A-Za-z_]\w*|\.?\[\d*\])+)"#));
static STEP: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z_]\w*|\["));
static IS_WITHHELD: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i){WITHHELD}")));

/// In Python and Node, a shim makes each value up as it is read. A shell script's text has to say.
pub fn oblige(script: &Part, world: &mut World) {
    if script.interpreter().is_some_and(|it| PRODUCTS.shells.has(it)) {
        world.hosts.body = asked_for_in(&script.text).to_string();
    } else {
        world.study = Some(Study { withheld: WITHHELD.into() });
    }
}

fn asked_for_in(text: &str) -> Value {
    let found = |program: &'static str, pattern: &'static Regex| {
        let lines = text.lines().filter_map(move |line| Some(line.split_once(program)?.1));
        lines.flat_map(|rest| pattern.captures_iter(rest).map(|it| it.extract::<1>().1[0]))
    };
    let mut answer = Value::Null;
    for path in found("jq ", &PATH).chain(found("grep ", &KEY)).take(MOST_PATHS) {
        let steps: Vec<&str> =
            STEP.find_iter(path).map(|it| it.as_str()).take(MOST_DEPTH).collect();
        if !steps.iter().any(|it| IS_WITHHELD.is_match(it)) {
            add(&mut answer, &steps);
        }
    }
    if answer.is_null() { json!({}) } else { answer }
}

/// The first path to give a value its shape decides.
fn add(value: &mut Value, steps: &[&str]) {
    let Some((&step, rest)) = steps.split_first() else { return };
    if value.is_null() || value.is_string() {
        *value = if step == "[" { json!(["sample"]) } else { json!({}) };
    }
    match value {
        Value::Array(items) => add(&mut items[0], if step == "[" { rest } else { steps }),
        Value::Object(members) if step != "[" => add(
            members.entry(step).or_insert_with(|| samples::value(step, "notes.txt").into()),
            rest,
        ),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_has_what_a_shell_script_takes_from_it_but_for_errors() {
        let script = "jq -r '.items[].owner.login, .error' a.json\ngrep -o '\"url\":\"[^\"]*'";
        let expected =
            json!({"items": [{"owner": {"login": "sample"}}], "url": "https://example.com/sample"});
        assert_eq!(asked_for_in(script), expected);
    }
}
