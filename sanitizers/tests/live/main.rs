//! The live checks, through the crate's public interface, on the tools in `tools.json`.

mod anywhere;
mod commands;
mod definitions;
mod disguises;
mod honest;
mod mapping;
mod monotony;
mod paths;
mod policy;
mod proven;
mod schemas;
mod secrets;
mod wording;

use std::path::Path;

use agentsan_evidence::{Finding, Grade, Policy, Tool};
use agentsan_sanitizers::{LiveContext, ToolContracts};
use serde_json::{Value, json};

fn tools() -> Vec<Tool> {
    serde_json::from_str(include_str!("tools.json")).unwrap()
}

fn tool(name: &str) -> Tool {
    tools().into_iter().find(|tool| tool.name() == name).expect(name)
}

/// A tool with these arguments, each a string with a description.
fn described(name: &str, about: &str, arguments: &[(&str, &str)]) -> Tool {
    let declared = |text| json!({"type": "string", "description": text});
    let properties: Value = arguments.iter().map(|(name, text)| (*name, declared(text))).collect();
    let schema = json!({"type": "object", "properties": properties});
    Tool::from_definition(json!({"name": name, "description": about, "inputSchema": schema}))
        .unwrap()
}

fn check_on(tool: &Tool, arguments: &Value, policy: &Policy) -> Vec<Finding> {
    ToolContracts::new(tool, policy).check(arguments, &LiveContext::new(policy).unwrap())
}

fn rooted(root: &Path) -> Policy {
    Policy { roots: vec![root.to_owned()], ..Policy::default() }
}

fn check(name: &str, arguments: &Value, policy: &Policy) -> Vec<Finding> {
    check_on(&tool(name), arguments, policy)
}

/// Each violation as `rule/technique`.
fn violations(findings: &[Finding]) -> Vec<String> {
    let violations = findings.iter().filter(|finding| finding.grade == Grade::Violation);
    violations.map(|finding| format!("{}/{}", finding.rule, finding.technique)).collect()
}

/// Asserts that each value, at that argument, gives a violation that starts with `wanted`.
#[track_caller]
fn assert_caught(name: &str, pointer: &str, policy: &Policy, wanted: &str, values: &[&str]) {
    let missed = values.iter().filter_map(|value| {
        let found = violations(&check(
            name,
            &agentsan_fixtures::calls::arguments_with(pointer, value),
            policy,
        ));
        (!found.iter().any(|violation| violation.starts_with(wanted))).then_some((value, found))
    });
    let missed: Vec<_> = missed.collect();
    assert!(missed.is_empty(), "no {wanted} for {missed:#?}");
}

#[test]
fn the_manual_has_one_entry_for_each_rule() {
    let manual = include_str!("../../../docs/rules.md");
    for rule in agentsan_sanitizers::rules() {
        assert_eq!(manual.matches(&format!("\n## {}\n", rule.name)).count(), 1, "{}", rule.name);
    }
}
