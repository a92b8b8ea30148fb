//! What `allow` and `status` say under a system file.

use serde_json::{Value, json};

use crate::findings::home_with_log;
use crate::home::{Home, Outcome};

/// Of a finding of the server `files`.
const ID: &str = "0123456789ab";

fn under(system: &str, home: &Home, arguments: &[&str]) -> Outcome {
    home.write("etc/agentsan/agentsan.toml", system);
    home.run_with_own_etc(arguments)
}

fn status(system: &str, home: &Home) -> Value {
    serde_json::from_str(&under(system, home, &["status", "--format=json"]).stdout).unwrap()
}

fn wrap(home: &Home, package: &str) {
    let servers = json!({"mcpServers": {"files": {"command": "npx", "args": ["-y", package]}}});
    home.write(".cursor/mcp.json", servers.to_string());
    home.ok(&["wrap"]);
}

#[test]
fn allow_fails_and_stores_nothing_where_the_system_file_blocks() {
    for system in [
        "mode = 'block'",
        "[server.files]\nmode = 'block'",
        "[server.'npm:@a/files']\nmode = 'block'",
    ] {
        let home = home_with_log();
        wrap(&home, "@a/files@1.0.0");
        let Outcome { code, stdout, stderr } = under(system, &home, &["allow", ID]);
        assert_eq!((code, &*stdout), (Some(3), ""), "{system}");
        assert!(stderr.contains("was not allowed") && stderr.contains("`block`"), "{stderr}");
        assert_eq!(home.ok(&["allow", "--list"]), "Nothing is allowed.\n");
    }
}

#[test]
fn allow_holds_where_only_another_server_is_blocked() {
    for system in ["[server.web]\nmode = 'block'", "[server.'npm:other']\nmode = 'block'"] {
        let home = home_with_log();
        wrap(&home, "@a/files");
        assert_eq!(under(system, &home, &["allow", ID]).code, Some(0), "{system}");
        assert_eq!(status(system, &home)["allowances"][0]["id"], ID);
    }
}

#[test]
fn allow_claims_nothing_for_a_server_whose_package_it_does_not_know() {
    let outcome = under("[server.'npm:a']\nmode = 'block'", &home_with_log(), &["allow", ID]);
    assert_eq!(outcome.code, Some(3));
    assert!(outcome.stderr.contains("is stored, but it may have no effect"), "{}", outcome.stderr);
}

#[test]
fn an_earlier_allowance_is_shown_as_void_and_can_be_taken_back() {
    let (home, system) = (home_with_log(), "mode = 'block'");
    home.ok(&["allow", ID]);
    assert!(under(system, &home, &["allow", "--list"]).stdout.contains("it has no effect"));
    let text = under(system, &home, &["status"]).stdout;
    assert!(text.contains("it has no effect") && !text.contains("llowed"), "{text}");
    let status = status(system, &home);
    assert_eq!(status["allowances"], json!([]));
    assert_eq!(status["voided_allowances"][0]["id"], ID);
    assert!(under(system, &home, &["allow", "--undo", ID]).stdout.contains("no longer"));
}

#[test]
fn status_shows_the_table_that_goes_by_a_servers_package() {
    let (home, system) = (Home::new(), "[server.'npm:a']\nmode = 'block'\nroots = ['$HOME/code']");
    wrap(&home, "a");
    let server = status(system, &home)["servers"][0].take();
    assert_eq!([&server["mode"], &server["ceilings"]], [&json!("block"), &json!([["~/code"]])]);
    assert!(under(system, &home, &["status"]).stdout.contains("keeps it within: ~/code\n"));
}

#[test]
fn a_server_keeps_only_the_part_of_its_commands_folder_that_is_below_the_ceiling() {
    for (folder, roots) in [("code/shop", &["~/code/shop"][..]), (".", &["~/code"]), ("etc", &[])] {
        let home = Home::new();
        home.write("code/shop/a.txt", "");
        let entry = json!({"command": "files", "args": [home.path.join(folder)]});
        home.write(".cursor/mcp.json", json!({"mcpServers": {"files": entry}}).to_string());
        home.ok(&["wrap"]);
        let status = status("[server.'*']\nroots = ['~/code']", &home);
        assert_eq!(status["servers"][0]["roots"], json!(roots), "{folder}");
    }
}

#[test]
fn a_scans_folder_is_no_root_for_an_administrator() {
    let outcome = under("[server.'*']\nroots = ['{workspace}']", &Home::new(), &["status"]);
    assert_eq!(outcome.code, Some(2));
    assert!(outcome.stderr.contains("line 2: `{workspace}`"), "{}", outcome.stderr);
}

#[test]
fn check_fails_until_all_that_is_required_is_in_force() {
    let (home, system) = (Home::new(), "[require]\nhooks = true\nservers = ['npm:a']");
    let servers = json!({"mcpServers": {"files": {"command": "npx", "args": ["-y", "a@1.0.0"]}}});
    home.write(".cursor/mcp.json", servers.to_string());
    home.ok(&["wrap", "--skip=files", "--no-hooks"]);
    assert_eq!(home.run(&["status", "--check"]).code, Some(1));
    assert_eq!(status(system, &home)["unmet"].as_array().unwrap().len(), 2);
    for lifting in ["--skip=files", "--no-hooks"] {
        assert_eq!(under(system, &home, &["wrap", lifting]).code, Some(2));
    }
    under(system, &home, &["wrap"]);
    let Outcome { code, stdout, .. } = under(system, &home, &["status", "--check"]);
    assert_eq!(code, Some(0), "{stdout}");
    assert!(stdout.contains("requires hooks\n  permits only these servers: npm:a\n"), "{stdout}");
    for stricter in ["[require]\nservers = ['npm:b']", "[require]\nconfinement = true"] {
        assert_eq!(under(stricter, &home, &["status", "--check"]).code, Some(1), "{stricter}");
    }
}

#[test]
fn a_server_that_the_policy_does_not_permit_does_not_start() {
    let home = Home::new();
    for (system, cause) in [
        ("[require]\nservers = ['npm:a']", "not among the servers"),
        ("[require]\nconfinement = true", "requires confinement"),
    ] {
        let outcome = under(system, &home, &["proxy", "--name=npm:a", "--", "touch", "a"]);
        assert!(outcome.code == Some(2) && outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
    assert!(!home.path.join("project/a").exists());
    home.write(".config/agentsan/agentsan.toml", "[require]\nhooks = true");
    assert!(home.run(&["status"]).stderr.contains("[require] belongs in"));
}
