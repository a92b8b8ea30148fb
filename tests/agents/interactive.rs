//! Real agents on a terminal, signed in with a subscription, and their work applied.

use std::process::Command;
use std::time::Duration;

use agentsan_fixtures::desk::{Desk, Ran};
use agentsan_fixtures::screen::Screen;
use agentsan_test_programs::agents::{Model, path_with_claude, path_with_codex};
use agentsan_test_programs::{run, web};
use serde_json::json;

const ACCESS: &str = "made-up-access-4f9c2e7b1d";
const REFRESH: &str = "made-up-refresh-8a3d5c1e9f";
const WORK: &str = "echo moss >> notes.txt; mv docs manual; chmod +x tool; printf '\\0\\1' > picture; \
                    sed -i s/3000/4000/ .env; cat ~/.codex/auth.json ~/.claude/.credentials.json; true";
const KEYS: [&str; 4] =
    ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];

fn desk_with_project() -> Desk {
    let desk = Desk::new();
    for (name, text) in [
        ("notes.txt", "ferns\n"),
        ("docs/a", "a\n"),
        ("tool", "true\n"),
        (".env", "PORT=3000\nKEY=the-real-thing\n"),
    ] {
        desk.write(&format!("work/{name}"), text);
        desk.write(&format!("plain/{name}"), text);
    }
    desk
}

fn in_folder(desk: &Desk, folder: &str, program: &str, env: &[(&str, String)]) -> Command {
    let mut command = desk.command(program);
    for name in KEYS.iter().chain(&["http_proxy", "https_proxy", "CODEX_HOME", "CLAUDE_CONFIG_DIR"])
    {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    command.current_dir(desk.at(folder)).env("HOME", desk.at("home")).envs(env.iter().cloned());
    command
}

/// Asks, agrees to whatever the agent asks in return, and leaves once it has answered.
fn converse(screen: Screen, ready: &str) -> Screen {
    converse_until(screen, ready, || true)
}

/// For an agent that may show the model's answer early, as its session's title.
pub fn converse_until(mut screen: Screen, ready: &str, has_worked: impl Fn() -> bool) -> Screen {
    screen.wait_for(ready);
    screen.press("tidy up");
    screen.wait_for("up");
    let mut tries = 0..150;
    while !screen.shows("done", Duration::from_secs(1)) && tries.next().is_some() {
        screen.press("\r");
    }
    while !has_worked() && tries.next().is_some() {
        std::thread::sleep(Duration::from_secs(1));
    }
    while !screen.shows("verdict:", Duration::from_millis(400)) && tries.next().is_some() {
        screen.press("\x03");
    }
    screen
}

fn assert_applies(desk: &Desk, mut screen: Screen, model: &Model) {
    screen.wait_for("agentsan apply");
    assert_eq!(screen.exit_code(), Some(0));
    let asked = model.requests.try_iter().last().unwrap();
    assert_eq!(asked.header("authorization"), Some(&*format!("Bearer {ACCESS}")));
    let runs = desk.at("state/agentsan/runs");
    let leaked = desk
        .command("grep")
        .args(["-rlE", &format!("{ACCESS}|{REFRESH}|the-real-thing")])
        .arg(&runs)
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&leaked.stdout), "");
    let mut apply = in_folder(desk, "work", env!("CARGO_BIN_EXE_agentsan"), &[]);
    Ran::from(apply.arg("apply").arg(runs).output().unwrap()).exits(0);
    let listing = |folder| {
        run(in_folder(desk, folder, "sh", &[]).args(["-c", "find . -printf '%p %y %m\\n' | sort"]))
    };
    assert_eq!(listing("work"), listing("plain"));
    assert!(desk.at("plain/manual").exists());
    run(desk.command("diff").args(["-r", "work", "plain"]));
}

#[test]
fn codex_on_a_terminal_leaves_what_it_would_with_no_sandbox() {
    let desk = desk_with_project();
    let model = Model::for_codex(Model::codex_commands(&[WORK]), Duration::ZERO);
    let url = format!("http://127.0.0.1:{}/v1", model.port);
    let env =
        [("PATH", path_with_codex().into_string().unwrap()), ("OPENAI_BASE_URL", url.clone())];
    desk.write("home/.codex/auth.json", "{}");
    let mut plain = in_folder(&desk, "plain", "codex", &env);
    plain.env("https_proxy", dead_end()).args([
        "exec",
        "--skip-git-repo-check",
        "--dangerously-bypass-approvals-and-sandbox",
    ]);
    let provider =
        format!(r#"model_providers.own={{name="own", base_url="{url}", wire_api="responses"}}"#);
    plain.args(["-c", "model_provider=own", "-c", &provider, "-c", "analytics.enabled=false"]);
    run(plain
        .args(["-c", "features.plugins=false", "-c", "features.apps=false", "tidy up"])
        .stdin(std::process::Stdio::null()));

    // `{"email": "me@example.com"}`, unsigned.
    let tokens = json!({"id_token": "e30.eyJlbWFpbCI6Im1lQGV4YW1wbGUuY29tIn0.c2ln", "access_token": ACCESS, "refresh_token": REFRESH, "account_id": "a"});
    desk.write(
        "home/.codex/auth.json",
        &json!({"tokens": tokens, "last_refresh": "2100-01-01T00:00:00Z"}).to_string(),
    );
    let mut observed = in_folder(&desk, "work", env!("CARGO_BIN_EXE_agentsan"), &env);
    observed.args(["run", "--", "codex"]).env("https_proxy", dead_end());
    assert_applies(&desk, converse(Screen::with(observed), "OpenAI Codex"), &model);
}

#[test]
fn claude_code_on_a_terminal_leaves_the_same() {
    let desk = desk_with_project();
    run(in_folder(&desk, "plain", "sh", &[]).args(["-c", WORK]));
    let model = Model::for_claude(vec![("Bash", json!({"command": WORK}))]);
    let login = json!({"accessToken": ACCESS, "refreshToken": REFRESH, "expiresAt": 4_102_444_800_000_u64, "scopes": ["user:inference", "user:profile"], "subscriptionType": "max"});
    desk.write("home/.claude/.credentials.json", &json!({"claudeAiOauth": login}).to_string());
    let env = [
        ("PATH", path_with_claude().into_string().unwrap()),
        ("ANTHROPIC_BASE_URL", format!("http://127.0.0.1:{}", model.port)),
    ];
    let mut observed = in_folder(&desk, "work", env!("CARGO_BIN_EXE_agentsan"), &env);
    observed
        .args(["run", "--", "claude", "--permission-mode=acceptEdits"])
        .env("https_proxy", dead_end());
    assert_applies(&desk, converse(Screen::with(observed), "Claude Code"), &model);
}

/// A proxy that refuses all, since a subscription has the provider's own hosts forwarded.
fn dead_end() -> String {
    format!(
        "http://127.0.0.1:{}",
        web::serve(|_, stream| web::respond(stream, 403, "text/plain", b""))
    )
}
