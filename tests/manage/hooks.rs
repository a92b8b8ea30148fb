//! What `wrap`, `unwrap` and `status` do about clients' hooks.

use serde_json::{Value, json};

use crate::home::{AGENTSAN, Home};

const CLAUDE: &str = ".claude/settings.json";

fn own_tools(home: &Home) -> Value {
    serde_json::from_str::<Value>(&home.ok(&["status", "--format=json"])).unwrap()["own_tools"]
        .take()
}

#[test]
fn the_users_hooks_stay_and_unwrap_restores_every_byte() {
    for original in [
        "",
        "{}",
        "// none yet",
        "\u{feff}{\r\n\t\"model\": \"a\", // mine\r\n}\r\n",
        r#"{"hooks":{}}"#,
        r#"{"hooks":{"PreToolUse":[],"Stop":[ ]}}"#,
        r#"{"hooks":{"PreToolUse":[{"hooks":[{"type":"command","command":"mine"}]}]}}"#,
    ] {
        let home = Home::new();
        home.write(CLAUDE, original);
        home.ok(&["wrap"]);
        let hooked = home.read(CLAUDE);
        assert_eq!(hooked.matches("hook claude-code").count(), 4, "{hooked}");
        assert_eq!(hooked.contains("mine"), original.contains("mine"));
        assert_eq!(own_tools(&home)[0]["guarded"], true, "{hooked}");
        home.ok(&["wrap"]);
        assert_eq!(home.read(CLAUDE), hooked);
        home.ok(&["unwrap"]);
        assert_eq!(home.read(CLAUDE), original);
    }
}

#[test]
fn a_file_that_wrap_made_goes_again_and_a_later_edit_stays() {
    let home = Home::new();
    let folders = [".claude", ".codex", ".cursor", ".gemini", ".config/opencode"];
    folders.iter().for_each(|it| std::fs::create_dir_all(home.path.join(it)).unwrap());
    home.ok(&["wrap", "--mode=block"]);
    home.ok(&["wrap"]);
    let modes =
        Value::from_iter(own_tools(&home).as_array().unwrap().iter().map(|it| it["mode"].clone()));
    assert_eq!(modes, json!(["block", null, "block", "block", "block"]));
    assert!(own_tools(&home)[1]["reason"].as_str().unwrap().contains("/hooks"));
    let mut settings: Value = serde_json::from_str(&home.read(CLAUDE)).unwrap();
    settings["disableAllHooks"] = true.into();
    home.write(CLAUDE, format!("{settings:#}"));
    assert!(own_tools(&home)[0]["reason"].as_str().unwrap().contains("disableAllHooks"));
    home.ok(&["unwrap"]);
    let left = home
        .outcome(home.command("find").current_dir(&home.path).args(folders).args(["-type", "f"]));
    assert_eq!(left.stdout, format!("{CLAUDE}\n"));
    assert!(!home.read(CLAUDE).contains("agentsan"));
    assert_eq!(serde_json::from_str::<Value>(&home.read(CLAUDE)).unwrap()["disableAllHooks"], true);
}

#[test]
fn no_hooks_is_remembered_and_a_named_file_or_a_dry_run_adds_none() {
    let home = Home::new();
    home.write(CLAUDE, "{}");
    let named = home.write(".claude.json", r#"{"mcpServers": {"a": {"command": "a"}}}"#);
    for arguments in [
        &["wrap", named.to_str().unwrap()][..],
        &["wrap", "--dry-run"],
        &["wrap", "--no-hooks"],
        &["wrap"],
    ] {
        home.ok(arguments);
        assert_eq!(home.read(CLAUDE), "{}", "{arguments:?}");
    }
    assert!(
        home.ok(&["status"]).contains("Claude Code's own tools: not guarded: `wrap --no-hooks`")
    );
    home.ok(&["wrap", "--all"]);
    assert!(home.ok(&["status"]).contains("Claude Code's own tools: guarded (ask mode)"));
}

#[test]
fn a_hook_whose_program_is_gone_warns_and_stops_nothing() {
    let home = Home::new();
    home.write(CLAUDE, "{}");
    let link = home.write("my 'bin'/a", "").with_file_name("agentsan");
    std::os::unix::fs::symlink(AGENTSAN, &link).unwrap();
    home.outcome(home.command(&link).arg("wrap"));
    let settings: Value = serde_json::from_str(&home.read(CLAUDE)).unwrap();
    let command = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    let run = || home.outcome(home.command("sh").args(["-c", command]));
    assert!(run().stdout.contains("can't check"));
    std::fs::remove_file(link).unwrap();
    assert_eq!((run().code, &*run().stdout), (Some(1), ""));
    assert!(home.ok(&["status"]).contains("its agentsan has moved"));
}

#[test]
fn settings_that_cannot_take_a_hook_are_left_as_they_are() {
    for broken in ["{", r#"{"hooks": []}"#, r#"{"hooks": {"PreToolUse": 1}}"#] {
        let home = Home::new();
        home.write(CLAUDE, broken);
        assert_eq!(home.run(&["wrap"]).code, Some(2), "{broken}");
        assert_eq!(home.read(CLAUDE), broken);
    }
}
