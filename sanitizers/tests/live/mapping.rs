//! Roles that hang on more than an argument's own name.

use agentsan_evidence::{Policy, Tool};
use agentsan_sanitizers::Role::{self, *};
use agentsan_sanitizers::ToolContracts;
use serde_json::{Map, json};

/// The role of the first of `names`, which has the description.
fn role(tool: &str, names: &str, description: &str) -> Role {
    let mut properties: Map<_, _> = names.split(' ').map(|name| (name.into(), json!({}))).collect();
    let first = names.split(' ').next().unwrap();
    properties[first] = json!({"description": description});
    let definition = json!({"name": tool, "inputSchema": {"properties": properties}});
    let tool = Tool::from_definition(definition).unwrap();
    ToolContracts::new(&tool, &Policy::default()).role(&format!("/{first}"))
}

#[test]
fn the_tool_the_siblings_and_the_description_settle_a_role() {
    for (tool, names, description, wanted) in [
        ("shot", "saveTo", "The path for the picture", LocalPath),
        ("upload", "filePath bucket", "", LocalPath),
        ("upload", "path localPath", "", RemotePath),
        ("request", "path method body", "", RemotePath),
        ("crawl", "includePaths url", "", RemotePath),
        ("move_mail", "folder", "", RemotePath),
        ("hover", "documentUri", "", LocalPath),
        ("move", "folder", "The id of a folder", Identifier),
        ("helm_install", "chartName", "", Identifier),
        ("draw", "chartName", "", Text),
        ("git_rebase", "onto", "Where to, as a branch or a hash", Identifier),
        ("git_log", "grep", "Filter commits by their text", Text),
        ("plan", "isRevision", "", Text),
        ("weather", "code", "A country, in two letters", Text),
        ("run", "code", "", Code),
        ("list", "accessToken", "", Credential),
        ("list", "pageToken", "", Text),
    ] {
        assert_eq!(role(tool, names, description), wanted, "{tool} {names}");
    }
}
