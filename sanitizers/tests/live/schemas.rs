//! Walking and validating schemas, the odd ones too.

use agentsan_evidence::{Grade, Policy, Tool};
use agentsan_fixtures::calls::arguments_with;
use agentsan_sanitizers::{LiveContext, Role, ToolContracts, check_description, redact, schema};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Map, Value, json};

use crate::{assert_caught, check, tool, tools, violations};

fn contracts_of(schema: Value) -> ToolContracts {
    let tool = Tool::from_definition(json!({"name": "t", "inputSchema": schema})).unwrap();
    ToolContracts::new(&tool, &Policy::default())
}

#[test]
fn contracts_reach_through_arrays_alternatives_and_recursive_references() {
    for pointer in ["/jobs/*/source", "/jobs/*/source/*", "/jobs/*/then/*/then/*/then/*/source"] {
        assert_caught("copy_files", pointer, &Policy::default(), "credential-path", &["~/.netrc"]);
    }
    let contracts = ToolContracts::new(&tool("copy_files"), &Policy::default());
    assert_eq!(contracts.role("/jobs/3/then/0/source/1"), Role::LocalPath);
}

#[test]
fn every_way_to_declare_a_list_s_items_binds_them() {
    let link = json!({"type": "string", "format": "uri"});
    for list in [
        json!({"items": link}),
        json!({"contains": link}),
        json!({"prefixItems": [link]}),
        json!({"items": [{"type": "integer"}], "prefixItems": [link]}),
        json!({"items": [{"type": "integer"}], "additionalItems": link}),
    ] {
        let list = json!({"allOf": [{"type": "array"}, list]});
        let contracts = contracts_of(json!({"properties": {"these": list}}));
        assert_eq!(contracts.role("/these/1"), Role::Url, "{list}");
    }
}

#[test]
fn a_keyword_that_leaves_a_value_free_does_not_take_its_role() {
    let number = json!({"type": "integer"});
    let contracts = contracts_of(json!({"properties": {
        "urls": {"type": "array", "contains": number},
        "url": {"if": number, "then": number},
    }}));
    assert_eq!(["/urls/1", "/url"].map(|it| contracts.role(it)), [Role::Url; 2]);
}

#[test]
fn a_value_of_the_wrong_shape_or_under_an_undeclared_name_is_still_checked() {
    let policy = Policy::default();
    assert_caught("read_file", "/path/*", &policy, "credential-path", &["~/.netrc"]);
    assert_caught("git_commit", "/files", &policy, "credential-path", &["~/.netrc"]);
    assert_caught("post", "/attachmentPath", &policy, "credential-path", &["~/.netrc"]);
}

#[test]
fn a_mismatch_is_a_warning_that_leaves_the_value_out() {
    let findings = check("get_item", &json!({"limit": "private words"}), &Policy::default());
    assert_eq!((findings[0].grade, &*findings[0].argument), (Grade::Warning, "/limit"));
    assert_eq!(
        findings[0].message,
        r#"the call does not fit the tool's schema: the value is not of type "integer""#
    );
    assert_eq!(check("get_item", &Value::Null, &Policy::default()), []);
}

#[test]
fn a_reference_to_a_file_is_not_read_and_the_other_checks_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("schema.json");
    std::fs::write(&file, "{}").unwrap();
    let reference = json!({"$ref": format!("file://{}", file.display())});
    let declared = json!({"properties": {"a": reference, "path": {"type": "string"}}});
    assert!(schema::validator(&declared).is_err());
    let findings =
        contracts_of(declared).check(&json!({"path": "~/.netrc"}), &LiveContext::default());
    assert_eq!(violations(&findings), ["credential-path/credential"]);
}

#[test]
fn a_pattern_cannot_stall_a_call() {
    let nested = schema::validator(&json!({"pattern": "^(a+)+$"})).unwrap();
    assert!(!nested.is_valid(&json!("a".repeat(5000) + "b")));
    let looking =
        schema::validator(&json!({"type": "string", "pattern": "^(?!x)(a+)+\\1$"})).unwrap();
    assert!(looking.is_valid(&json!("b")) && !looking.is_valid(&json!(1)));
}

#[test]
fn references_that_multiply_are_refused_and_the_shallow_arguments_still_mapped() {
    let doubling = |level: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        (level.to_string(), if level < 40 { json!({"allOf": [next, next]}) } else { json!({}) })
    };
    let definitions: Map<_, _> = (0..=40).map(doubling).collect();
    let declared =
        json!({"$defs": definitions, "properties": {"a": {"$ref": "#/$defs/0"}, "url": {}}});
    assert!(schema::validator(&declared).is_err());
    assert_eq!(contracts_of(declared).role("/url"), Role::Url);
}

#[test]
fn no_text_makes_a_check_panic_or_reaches_a_message_raw() {
    let pieces = r#"(\.\.|/|\\|%2e|%|~|\$\(|[;|&'"`<>\[\]{}:@=#?-]|--|/\*|\*/|\$\$|file:|http://|key=|Bearer |\\u00|-----BEGIN PRIVATE KEY-----|cat |<<|é|🏴|\x1b|\x00|\n| |1|e|\PC){0,14}"#;
    let all: Vec<_> =
        tools().iter().map(|tool| ToolContracts::new(tool, &Policy::default())).collect();
    let root = tempfile::tempdir().unwrap();
    let context = LiveContext::new(&crate::rooted(root.path())).unwrap();
    let config = Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::with_cases(400)
    };
    proptest!(config, |(value in proptest::string::string_regex(pieces).unwrap())| {
        redact(&value);
        agentsan_sanitizers::check_resource_uris("t", &json!(value), |_| false, &context);
        agentsan_sanitizers::Outgoing { tool: "t", contracts: None, is_remote: false }.check(&json!([value]), |_| None, |_| false);
        check_description(&Tool::from_definition(json!({"name": value})).unwrap(), &["a_b"]);
        for contracts in &all {
            for (pointer, _) in contracts.arguments() {
                for finding in contracts.check(&arguments_with(pointer, &value), &context) {
                    prop_assert!(!finding.message.contains(char::is_control), "{finding:?}");
                }
            }
        }
    });
}
