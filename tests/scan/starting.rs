//! A server that can't be tested is never a pass.

use agentsan_fixtures::desk::{Desk, in_checkout, text_of};

#[test]
fn a_missing_program_is_named() {
    Desk::new()
        .run(&["scan", "--", "no-such-server"])
        .exits(3)
        .says("`no-such-server` was not found on the PATH");
}

#[test]
fn a_crash_at_start_shows_the_end_of_stderr_as_text() {
    let script = r"for (let i = 0; i < 99; i++) console.error('line ' + i); console.error('\x1b[2Jno key'); process.exit(7)";
    let ran = Desk::new()
        .run(&["scan", "--", "node", "-e", script])
        .exits(3)
        .says("exited with code 7")
        .says(r"\u{1b}[2Jno key");
    assert!(ran.stderr.contains("line 98") && !ran.stderr.contains("line 10\n"));
}

#[test]
fn a_server_that_never_answers_is_given_up_at_the_limit() {
    let desk = Desk::new();
    desk.write("agentsan.toml", "[limits]\nstart_seconds = 3\n");
    desk.run(&["scan", "--", "sh", "-c", "echo waiting >&2; sleep 60"])
        .exits(3)
        .says("did not answer `initialize` within 3 s")
        .says("| waiting");
}

#[test]
fn a_server_with_no_tools_is_not_a_pass() {
    Desk::new()
        .run(&["scan", "--", "node", &in_checkout("tests/scan/servers/tools.mjs")])
        .exits(3)
        .says("lists no tools")
        .says("| a banner");
}

#[test]
fn a_hidden_file_is_named_and_a_mount_shows_it() {
    let desk = Desk::new();
    let settings = text_of(&desk.write("settings/server.json", "{}"));
    let start = "import fs from 'node:fs'; fs.readFileSync(process.env.SETTINGS); await import('./tools.mjs');";
    let server = text_of(&desk.write("project/start.mjs", start));
    desk.write("project/tools.mjs", include_str!("servers/tools.mjs"));
    let rest = ["--env", &format!("SETTINGS={settings}"), "--", "node", &server, "say"];
    desk.scan(15, &rest).exits(3).says(&format!("{settings} exists, but the sandbox hides it"));
    desk.scan(15, &[&["--mount", "settings"], &rest[..]].concat()).exits(0);
}

#[test]
fn a_failed_set_up_step_is_named() {
    let desk = Desk::new();
    desk.write(
        "agentsan.toml",
        "[server.db]\ncommand = ['cat']\nsetup = ['echo no disk >&2; exit 4']\n",
    );
    desk.run(&["scan", "db"])
        .exits(3)
        .says("the set-up step `echo no disk >&2; exit 4` exited with code 4")
        .says("| no disk");
}

#[test]
fn a_server_of_the_revision_with_no_handshake_is_scanned() {
    Desk::new()
        .scan(
            15,
            &[
                "--env=STATELESS=1",
                "--",
                "node",
                &in_checkout("tests/scan/servers/tools.mjs"),
                "say",
            ],
        )
        .exits(0);
}

#[test]
fn a_server_that_does_not_start_is_an_error_in_every_format() {
    for (format, shown) in [
        ("json", r#""error": "#),
        ("junit", r#"errors="1""#),
        ("sarif", r#""executionSuccessful": false"#),
        ("html", "1 server not scanned to the end"),
        ("text", "not scanned: "),
    ] {
        let script = "echo no 'licence' >&2";
        let ran = Desk::new().run(&["scan", "--format", format, "--", "sh", "-c", script]).exits(3);
        assert!(ran.stdout.contains(shown) && ran.stdout.contains("no licence"), "{}", ran.stdout);
    }
}
