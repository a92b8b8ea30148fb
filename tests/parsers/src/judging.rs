//! Paths, URLs, shell lines, SQL, code, secrets, descriptions and schemas.

use std::sync::LazyLock;

use agentsan_evidence::text::printable;
use agentsan_evidence::{Finding, Policy, Tool};
use agentsan_harness::generate::values::Values;
use agentsan_harness::generate::{Choices, Generator, Sources};
use agentsan_harness::target::Target;
use agentsan_sanitizers::{
    LiveContext, ToolContracts, check_description, check_resource_uris, redact,
};
use serde_json::{Value, json};

/// Between them, these names get every kind of contract.
const NAMES: [&str; 9] =
    ["path", "url", "host", "command", "branch", "sql", "table", "where", "package"];

static POLICY: LazyLock<Policy> =
    LazyLock::new(|| Policy { roots: vec!["/no/such/root".into()], ..Policy::default() });

fn tool(description: &str, schema: Value) -> Option<Tool> {
    let annotations = json!({"readOnlyHint": true});
    Tool::from_definition(json!({
        "name": "query", "description": description, "inputSchema": schema, "annotations": annotations,
    }))
}

fn check(contracts: &ToolContracts, arguments: &Value) -> Vec<Finding> {
    thread_local!(static CONTEXT: LiveContext = LiveContext::new(&POLICY).unwrap());
    CONTEXT.with(|context| {
        let as_resource =
            check_resource_uris("resources/read", &arguments["url"], |_| false, context);
        [contracts.check(arguments, context), as_resource].concat()
    })
}

pub fn arguments(bytes: &[u8]) {
    thread_local!(static CONTRACTS: ToolContracts = {
        let properties = Value::from_iter(NAMES.map(|name| (name, json!({"type": "string"}))));
        let tool = tool("Runs a query on a database", json!({"properties": properties}));
        ToolContracts::new(&tool.unwrap(), &POLICY)
    });
    let text = String::from_utf8_lossy(bytes);
    let arguments = Value::from_iter(NAMES.map(|name| (name, &*text)));
    let mut findings = CONTRACTS.with(|contracts| check(contracts, &arguments));
    findings.extend(check_description(&tool(&text, json!({})).unwrap(), &["other_tool"]));
    for finding in findings {
        assert!(!printable(&redact(&finding.message)).contains(['\x1b', '\r']));
    }
    agentsan_sanitizers::secret::fingerprints(bytes);
}

pub fn schemas(bytes: &[u8]) {
    let Some(tool) = serde_json::from_slice(bytes).ok().and_then(|it| tool("Acts", it)) else {
        return;
    };
    let (target, values) = (Target::for_tool(tool), Values::default());
    let sources = Sources { values: &values, workspace: "/workspace", earlier: &[], variety: 40 };
    let mut step = Choices::from_seed(0, |it| Generator::new(it, &target, sources).step());
    for seed in 1..4 {
        Choices::from_seed(seed, |it| Generator::new(it, &target, sources).mutate(&mut step));
        target.accepts(step.arguments());
        check(&target.contracts, step.arguments());
        assert!(step.arguments().to_string().len() < 64 << 20);
    }
}
