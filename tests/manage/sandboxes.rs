//! A client that starts its servers in a sandbox, where a wrapped entry could not start.

use serde_json::{Value, json};

use crate::home::{AGENTSAN, Home};

const USER: &str = ".gemini/settings.json";

fn home_with(sandbox: Value) -> Home {
    let home = Home::new();
    let servers = json!({"a": {"command": "a"}, "b": {"httpUrl": "https://b.example/mcp"}});
    home.write(USER, json!({"tools": {"sandbox": sandbox}, "mcpServers": servers}).to_string());
    home
}

#[track_caller]
fn assert_left_alone(home: &Home, variable: &str, source: &str) {
    let before = home.read(USER);
    let run = |command| {
        let variables = Some(("GEMINI_SANDBOX", variable)).filter(|_| !variable.is_empty());
        home.outcome(home.command(AGENTSAN).envs(variables).arg(command)).stdout
    };
    assert!(run("wrap").contains("left 2 alone"), "{source}");
    assert_eq!(home.read(USER), before);
    let status = run("status");
    assert!(status.contains("a: not guarded: Gemini CLI starts it in a container"), "{status}");
    assert!(status.contains(source) && status.contains("Guarded: 0 of 2"), "{status}");
}

#[test]
fn gemini_clis_container_is_seen_wherever_it_is_switched_on() {
    let setting = "`tools.sandbox` in ~/.gemini/settings.json";
    for on in [json!("docker"), json!("runsc"), json!({"enabled": true, "command": "podman"})] {
        assert_left_alone(&home_with(on), "", setting);
    }
    #[cfg(target_os = "linux")]
    assert_left_alone(&home_with(true.into()), "", setting);
    assert_left_alone(&home_with(false.into()), "Docker", "(GEMINI_SANDBOX)");
    let in_project = r#"{"tools": {"sandbox": "docker"}}"#;
    for (file, text) in [
        ("project/.gemini/settings.json", in_project),
        ("other/.gemini/settings.json", in_project),
        ("project/.env", "A=1\nexport GEMINI_SANDBOX='podman' # always\n"),
        (".gemini/.env", "GEMINI_SANDBOX=docker"),
    ] {
        let home = home_with(false.into());
        let used = json!({"projects": {home.path.join("other").to_str().unwrap(): "other"}});
        home.write(".gemini/projects.json", used.to_string());
        home.write(file, text);
        assert_left_alone(&home, "", file);
    }
}

#[test]
fn a_sandbox_that_is_off_or_is_no_container_keeps_nothing_unguarded() {
    let off = json!({"enabled": false, "command": "docker"});
    for (setting, file) in [
        (json!(false), "# GEMINI_SANDBOX=docker"),
        (off, ""),
        (json!("sandbox-exec"), ""),
        (json!("docker"), "GEMINI_SANDBOX=false"),
    ] {
        let home = home_with(setting);
        home.write("project/.env", file);
        assert!(home.ok(&["wrap"]).contains("Wrapped 2 servers"), "{file}");
    }
}

#[test]
fn an_entry_that_a_later_sandbox_breaks_is_not_called_guarded_and_wrap_restores_it() {
    let home = home_with(false.into());
    let plain = home.read(USER);
    home.ok(&["wrap"]);
    home.write(".gemini/.env", "GEMINI_SANDBOX=docker");
    let status = home.ok(&["status"]);
    assert!(status.contains("a: may not start") && status.contains("Guarded: 0 of 2"), "{status}");
    assert!(home.ok(&["wrap"]).contains("unwrapped 2"));
    assert_eq!(home.read(USER), plain);
}

#[test]
fn copilots_sandbox_is_heeded_unless_it_leaves_servers_out() {
    for (holds_servers, said) in [(true, "left 1 alone"), (false, "Wrapped 1 server")] {
        let home = Home::new();
        home.write(".copilot/mcp-config.json", r#"{"mcpServers": {"a": {"command": "a"}}}"#);
        let sandbox = json!({"sandbox": {"enabled": true, "sandboxMcpServers": holds_servers}});
        home.write(".copilot/settings.json", sandbox.to_string());
        assert!(home.ok(&["wrap"]).contains(said));
    }
}
