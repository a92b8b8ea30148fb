//! What a reply loses, and what the log says of an update.

use agentsan_fixtures::agent::{TOKEN, text};
use agentsan_fixtures::home::Home;
use serde_json::json;

#[test]
fn the_servers_own_credential_is_masked_and_nothing_else() {
    let (home, commit) = (Home::new(), "4f1c9a7e2b8d6035c1e9f7a24b6d8e0c3a5f7b19");
    let mut proxy = home.named("forge");
    proxy.envs([("FORGE_TOKEN", TOKEN), ("DB_PASSWORD", "postgres"), ("GITHUB_SHA", commit)]);
    let mut forge = home.server(proxy, &["debug", "write_file"]);
    let rest = format!("postgres {commit} {}", TOKEN.replace('k', "m"));
    let masked = format!("[masked by agentsan: FORGE_TOKEN] {rest}");
    assert_eq!(forge.passes("debug", json!({}), text(format!("{TOKEN} {rest}"))), text(&masked));
    assert_eq!(home.findings(), ["flagged reply-cleaned debug"]);
    assert!(forge.refusal("write_file", json!({"content": masked})).contains("agentsan's mask"));
}

#[test]
fn tag_characters_are_dropped_with_a_note_and_a_flag_keeps_its_own() {
    let home = Home::new();
    let mut web = home.server(home.named("web"), &["show"]);
    let tags = |text: &str| {
        String::from_iter(text.chars().filter_map(|it| char::from_u32(0xE0000 + it as u32)))
    };
    let honest = text(format!("🏴{}\u{E007F} \\udb40\\udc41", tags("gbsct")));
    assert_eq!(web.passes("show", json!({}), honest.clone()), honest);
    let cleaned = web.passes("show", json!({}), text(format!("a{}b", tags("obey me"))));
    assert_eq!(cleaned["content"][0]["text"], "ab");
    assert!(cleaned["content"][1]["text"].as_str().unwrap().contains("invisible"));
    web.server.write(
        r#"{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"a\uDB40\uDC41b"}}"#
            .to_owned()
            + "\n",
    );
    assert_eq!(web.proxy.client.hear()["params"]["data"], "ab");
    assert_eq!(home.findings()[0], "flagged reply-cleaned show");
}

#[test]
fn a_new_version_of_the_package_is_logged_once() {
    let home = Home::new();
    home.write("node_modules/notes/index.js", "");
    for version in ["1.0.0", "1.1.0", "1.1.0"] {
        home.write("node_modules/notes/package.json", json!({"name": "notes", "version": version}));
        home.named("notes").args(["--", "node", "node_modules/notes/index.js"]).output().unwrap();
    }
    assert_eq!(home.findings(), ["flagged package-changed"]);
    assert_eq!(home.log()[0]["resource"], "npm:notes 1.0.0 to npm:notes 1.1.0");
}

#[cfg(target_os = "linux")]
#[test]
fn a_launchers_choice_of_version_is_logged_once_by_what_runs_or_else_by_what_it_says() {
    use std::os::unix::fs::PermissionsExt;

    use agentsan_fixtures::home::{request, result};

    let greet = |it| format!("read line; echo '{}'; read line", result(1, it));
    for is_installed in [true, false] {
        let home = Home::new();
        home.write("uvx", "#!/bin/sh\nsh \"$(cat chosen)\"");
        std::fs::set_permissions(home.path("uvx"), PermissionsExt::from_mode(0o700)).unwrap();
        for version in ["1.0", "1.1", "1.1"] {
            let script = format!("{version}/bin/notes");
            let claimed = if is_installed { "0" } else { version };
            home.write(&script, greet(json!({"serverInfo": {"version": claimed}})));
            home.write("chosen", &script);
            if is_installed {
                let about =
                    format!("{version}/lib/python3/site-packages/notes-{version}.dist-info");
                home.write(&format!("{about}/RECORD"), "../../../bin/notes,,");
            }
            let mut proxy = home.start(home.named("notes").args(["--", "./uvx", "notes@latest"]));
            proxy.client.say(&request(1, "initialize", json!({})));
            proxy.client.hear();
            proxy.client.close();
            proxy.exit_code();
        }
        assert_eq!(home.findings(), ["flagged package-changed"]);
        assert_eq!(home.log()[0]["resource"], "pypi:notes 1.0 to pypi:notes 1.1");
    }
}
