//! `wrap --confine`, and what `status` then says.

use serde_json::{Value, json};

use crate::home::{Home, has_namespaces};

#[test]
fn only_a_server_that_lists_the_same_tools_is_confined() {
    let home = Home::new();
    let (puppet, project) = (home.text("server/puppet.mjs"), home.text("project"));
    // In base64, or the entry would name the file and so grant it.
    let diary = "Li4vRG9jdW1lbnRzL2RpYXJ5LnR4dA==";
    let config = json!({"mcpServers": {
        "modest": {"command": "node", "args": [puppet, project]},
        "nosy": {"command": "node", "args": [puppet], "env": {"READ_AT_START": diary}},
        "boxed": {"command": "docker", "args": ["run", "-i", "a"]},
    }});
    home.write(".cursor/mcp.json", &config);
    home.ok(&["wrap", "--only=nosy"]);
    home.ok(&["wrap", "--all"]);
    let said = home.ok(&["wrap", "--only=modest", "--confine", "--dry-run"]);
    assert!(said.contains("Would try 1 local server,"), "{said}");
    let said = home.ok(&["wrap", "--all", "--confine"]);
    assert!(said.contains("can't see what it saved before"), "{said}");
    assert!(said.contains("modest: confined, with the same 1 tool"), "{said}");
    assert!(said.contains("boxed: stays unconfined: `docker` starts it in a container"), "{said}");
    let (_, advice) = said
        .split_once(&format!("it needed to read {}: agentsan ", home.text("Documents/diary.txt")))
        .expect(&said);

    let held = |index: usize| {
        let status: Value = serde_json::from_str(&home.ok(&["status", "--format=json"])).unwrap();
        status["servers"][index]["confinement"].clone()
    };
    assert_eq!(held(0)["writes"], json!([project]));
    assert_eq!(held(0)["tier"], if has_namespaces() { "namespaces" } else { "landlock" });
    assert_eq!(held(0)["not_held"] == json!([]), has_namespaces());
    assert_eq!([held(1), held(2)], [Value::Null, Value::Null]);

    home.ok(&advice.lines().next().unwrap().split(' ').collect::<Vec<_>>());
    assert!(home.ok(&["wrap", "--confine"]).contains("nosy: confined"));
    assert!(home.ok(&["status"]).contains("Confined: 2 of 3 servers."));
    home.ok(&["unwrap"]);
    assert_eq!(home.read(".cursor/mcp.json"), config.to_string());
}
