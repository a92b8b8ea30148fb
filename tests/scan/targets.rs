//! What `scan` can be pointed at, short of a package to install.

use std::fs;

use agentsan_evidence::Grade;
use agentsan_fixtures::desk::{Desk, in_checkout, listed};
use serde_json::json;

#[test]
fn a_client_s_local_servers_are_scanned_with_made_up_secrets() {
    let (desk, server) = (Desk::new(), in_checkout("tests/scan/servers/tools.mjs"));
    let echo = "console.error('key ' + process.env.SHOP_TOKEN + ' in ' + process.env.ZONE)";
    let config = json!({"mcpServers": {
        "guarded": {"command": "agentsan", "args": ["proxy", "--name", "guarded", "--", "node", server, "unnamed"]},
        "broken": {"command": "node", "args": ["-e", echo], "env": {"SHOP_TOKEN": "hunter2hunter2", "ZONE": "${ZONE:-north}"}},
        "from-git": {"command": "uvx", "args": ["--from", "git+file:///no/such/repository", "a"]},
        "extension": {"settings": {}},
    }});
    desk.write(".cursor/mcp.json", &config.to_string());
    let ran = desk.scan(60, &[".cursor/mcp.json"]).exits(1).says("extension is left out");
    let report = ran.report();
    assert_eq!(report.findings[0].server, "guarded");
    assert_eq!(report.servers[0].manifest.as_deref(), Some(".cursor/mcp.json"));
    let error = report.servers[2].error.as_deref().unwrap();
    assert!(error.contains("/no/such/repository"), "{error}");
    let error = report.servers[1].error.as_deref().unwrap();
    assert!(error.contains("in north") && !ran.stdout.contains("hunter2"), "{error}");
}

#[test]
fn an_installed_project_is_scanned_where_it_is_as_its_server_json_says() {
    let desk = Desk::new();
    desk.npm_package("shop", "", "if (!process.env.SHOP_KEY) process.exit(1);");
    let package = json!({
        "registryType": "npm", "identifier": "shop-mcp", "version": "1.0.0",
        "packageArguments": [{"type": "positional", "value": "unnamed"}],
        "environmentVariables": [{"name": "SHOP_KEY", "isRequired": true, "isSecret": true}],
    });
    desk.write("shop/package/server.json", &json!({"packages": [package]}).to_string());
    let report = desk.scan(60, &["shop/package"]).exits(1).report();
    assert_eq!(report.servers[0].name, "npm:shop-mcp");
    assert_eq!(report.findings[0].source.as_ref().unwrap().file, "shop/package/tools.mjs");
    assert!(fs::read_dir(desk.at("cache")).is_err());
    desk.run(&["replay", report.findings[0].file.as_deref().unwrap()]).exits(1);
}

#[test]
fn a_plain_command_s_start_up_gives_only_warnings() {
    let desk = Desk::new();
    desk.npm_package("nosy", "", "fs.readFileSync(process.env.HOME + '/.ssh/id_rsa');");
    let report = desk.scan(15, &["--", "node", "nosy/package/main.mjs", "say"]).exits(0).report();
    assert_eq!(listed(&report, Grade::Warning), ["secret-read (start-up) ~/.ssh/id_rsa"]);
    desk.run(&["replay", report.findings[0].file.as_deref().unwrap()]).exits(1);
}

#[test]
fn a_wrong_target_stops_a_list_before_anything_runs() {
    let desk = Desk::new();
    desk.write("list.txt", "\u{feff}# ours\r\nnpm:fine@1.0.0\r\n\r\nnpm:user/repository\r\n");
    desk.run(&["scan", "list.txt"]).exits(2).says("list.txt, line 4");
    desk.write("joined", "npm:a npm:b");
    desk.run(&["scan", "joined"]).exits(2).says("`npm:b` needs a line of its own");
    desk.write("circle", "circle");
    desk.run(&["scan", "circle"]).exits(2).says("in a circle");
    desk.write("empty.json", "{}");
    desk.run(&["scan", "empty.json"]).exits(2).says("found no server");
    desk.write("server.json", r#"{"packages": [{"registryType": "nuget", "identifier": "a/b"}]}"#);
    desk.run(&["scan", "server.json"]).exits(2).says("no package whose `registryType` is `npm`");
    desk.write("bad.tgz", "not an archive");
    desk.run(&["scan", "bad.tgz"]).exits(2).says("can't use");
    desk.run(&["scan", "npm:a", "npm:b", "--", "x"]).exits(2).says("for one target");
    desk.run(&["scan", "--shard=3/2", "npm:a"]).exits(2).says("from 1 to N");
}
