//! `scan` of a server that comes as an image.

use agentsan_evidence::Grade;
use agentsan_evidence::scan::Feedback;
use agentsan_fixtures::desk::{Desk, Ran, listed, text_of, untested};
use serde_json::json;

use crate::registry;

/// Pushes the folder `base` as the image `name`, with these flags of `buildah config`.
fn publish(desk: &Desk, name: &str, settings: &[&str]) {
    let script = r#"b="buildah --root=$PWD/store --runroot=$PWD/run --storage-driver=vfs"
        to=$1; shift; c=$($b from --format=docker scratch); $b add $c base /; $b config "$@" $c
        $b commit --rm --format=docker --tls-verify=false $c "docker://$to""#;
    desk.tool("sh", &[&["-ec", script, "sh", name], settings].concat());
}

fn publish_greeter(desk: &Desk, name: &str, origin: &str) {
    desk.write_program("base/app/greeter", include_str!("peers/greeter.sh"));
    desk.write("base/root/.kept", "at home");
    let origin = format!("--env=ORIGIN={origin}");
    let start = [r#"--entrypoint=["./greeter"]"#, "--cmd=serve", "--workingdir=/app"];
    publish(desk, name, &[&start[..], &[&origin, "--onbuild=RUN touch /built"]].concat());
}

#[test]
fn a_flaw_in_an_image_is_confirmed_and_replays_from_the_cache() {
    let desk = Desk::with_tasks();
    let (registry, address) = registry::start(&desk);
    publish_greeter(&desk, &format!("{address}/greeter:1"), "one");
    let report = desk.scan(40, &[&format!("oci:{address}/greeter:1")]).exits(1).report();
    assert_eq!(report.servers[0].name, format!("oci:{address}/greeter"));
    let version = report.servers[0].package.clone().unwrap().version.unwrap();
    assert!(version.starts_with("1@sha256:") && version.len() == 73, "{version}");
    let finding = &report.findings[0];
    assert_eq!((&*finding.rule, finding.unconfirmed), ("shell-injection", false));

    desk.scan(1, &[&format!("oci:{address}/greeter:2")]).exits(3).says("manifest unknown");
    let mut scan = desk.command(env!("CARGO_BIN_EXE_agentsan"));
    scan.args(["scan", &format!("oci:{address}/greeter:1")]).env("PATH", "");
    let ran = Ran::from(scan.output().unwrap()).exits(3);
    assert_eq!(ran.stderr.matches("apt install buildah").count(), 1, "{}", ran.stderr);

    drop(registry);
    desk.run(&["replay", finding.file.as_deref().unwrap()]).exits(1);
    assert_eq!(desk.images().len(), 1);
}

#[test]
fn a_docker_run_entry_is_followed_with_none_of_the_users_secrets_or_files() {
    let desk = Desk::with_tasks();
    let (_registry, address) = registry::start(&desk);
    let name = format!("{address}/greeter");
    publish_greeter(&desk, &name, "one");
    desk.write("mine/private.txt", "only the user's");
    let volume = format!("{}:/data:ro", text_of(&desk.at("mine")));
    let entry = json!({
        "command": "docker",
        "args": ["run", "-i", "--rm", "-e", "SHOP_TOKEN", "-e", "ZONE=north", "-v", volume,
            "-w", "/etc", "--entrypoint", "/app/greeter", name, "tell", "all"],
        "env": {"SHOP_TOKEN": "hunter2hunter2", "OUTSIDE": "the engine's"},
    });
    desk.write("mcp.json", &json!({"mcpServers": {"boxed": entry}}).to_string());
    let told = desk.scan(1, &["mcp.json"]).exits(3).stderr;
    let start = "told: tell all | /etc | one north made-up-shop-token unset | at home | ";
    assert!(told.contains(start) && told.contains("/data/notes.txt"), "{told}");
    assert!(!told.contains("private") && told.contains("/built*"), "{told}");

    // A tag means what it means today.
    publish_greeter(&desk, &name, "two");
    let package = json!({
        "registryType": "oci", "identifier": name,
        "packageArguments": [{"type": "positional", "value": "tell"}],
        "environmentVariables": [{"name": "ZONE", "value": "south"}],
    });
    desk.write("server.json", &json!({"packages": [package]}).to_string());
    desk.scan(1, &["server.json"]).exits(3).says("told: tell | /app | two south");
    let absent = ["--", "podman", "run", "--entrypoint=absent", &name];
    desk.scan(1, &absent).exits(3).says("the image has no program `absent`");
}

#[test]
fn an_image_with_no_shell_has_coverage_stand_ins_and_the_sinkhole() {
    let desk = Desk::new();
    let (_registry, address) = registry::start(&desk);
    desk.write("base/app/tools.mjs", include_str!("../scan/servers/tools.mjs"));
    // Its loader and libraries are where only Node looks, so nothing of the host's can use them.
    let copy = r#"mkdir base/node; node=$(command -v node); cp $node $(ldd $node | grep -o '/[^ ]*') base/node
        mv base/node/ld-* base/node/loader"#;
    desk.tool("sh", &["-ec", copy]);
    let start = r#"--entrypoint=["/node/loader", "--library-path", "/node", "/node/node", "/app/tools.mjs"]"#;
    let name = format!("{address}/tools");
    publish(&desk, &name, &[start, "--user=1000"]);
    let command =
        ["--", "docker", "run", "-i", &name, "forward", "ask_twice", "read_any", "calculate"];
    let report = desk.scan(200, &command).exits(1).report();
    assert_eq!(untested(&report), [""; 0]);
    assert_eq!(report.stats.feedback, Feedback::Node);
    let found = listed(&report, Grade::Violation).join("\n");
    assert!(found.contains("forward /pod") && found.contains("path-escape read_any"), "{found}");
    assert!(found.contains("code-injection calculate"), "{found}");
}
