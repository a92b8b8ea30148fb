//! `--fuzz` and `--lock`. Outside the sandbox, a faulty server gets honest calls only.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use agentsan_fixtures::agentsan;
use agentsan_fixtures::home::*;
use agentsan_test_programs::checkout;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

const RELEASE: &str = "rel-7c41e9b2";
const FAULTY: [&str; 3] = ["--", "node", "app/archive-faulty.mjs"];
/// The same package and tool, and safe to send a probe.
const SAFE: [&str; 3] = ["--", "node", "app/archive-safe.mjs"];

fn with_archive() -> Home {
    let home = Home::new();
    fs::create_dir(home.path("app")).unwrap();
    for file in ["archive.mjs", "archive-faulty.mjs", "archive-safe.mjs", "rpc.mjs"] {
        let example = checkout().join("servers/examples/release-desk").join(file);
        fs::copy(example, home.path("app").join(file)).unwrap();
    }
    release(&home, "1.0.0");
    home
}

fn release(home: &Home, version: &str) {
    let manifest = json!({"name": "archive", "version": version});
    fs::write(home.path("app/package.json"), manifest.to_string()).unwrap();
}

fn connect(home: &Home, proxy: &mut Command) -> Proxy {
    let mut proxy = home.start(proxy);
    let greeting = json!({"protocolVersion": "2025-11-25", "capabilities": {}});
    for (method, params) in [("initialize", greeting), ("tools/list", json!({}))] {
        proxy.client.say(&request(method, method, params));
        assert_eq!(proxy.client.hear()["id"], method);
    }
    proxy
}

fn call(proxy: &mut Proxy, tool: &str, arguments: Value) -> Value {
    proxy.client.say(&request("live", "tools/call", json!({"name": tool, "arguments": arguments})));
    let reply = proxy.client.hear();
    assert_eq!(reply["id"], "live");
    reply
}

fn label(proxy: &mut Proxy, x: &str) -> Value {
    call(proxy, "print_label", json!({"release_id": RELEASE, "x": x}))
}

#[track_caller]
fn assert_printed(proxy: &mut Proxy, x: &str) {
    assert_eq!(label(proxy, x)["result"]["content"][0]["text"], format!("printed {x}\n"));
}

fn end(mut proxy: Proxy) {
    proxy.client.close();
    assert_eq!(String::from_utf8_lossy(&proxy.client.rest()), "");
    assert_eq!(proxy.exit_code(), Some(0));
}

/// The exit code and stdout.
fn run(home: &Home, words: &[&str]) -> (i32, String) {
    let output = home.command(agentsan()).args(words).output().unwrap();
    eprintln!("{}", String::from_utf8_lossy(&output.stderr));
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn scan(home: &Home) -> (i32, Value) {
    let flags = ["scan", "--format=json", "--seed=1", "--runs=300", "--lock=app/agentsan.lock"];
    let (code, report) = run(home, &[&flags[..], &FAULTY].concat());
    (code, serde_json::from_str(&report).unwrap())
}

fn logged(home: &Home, rule: &str) -> Value {
    eventually(rule, || home.log().into_iter().find(|entry| entry["rule"] == rule))
}

#[test]
fn one_honest_call_leads_the_twin_to_a_flaw_that_a_cold_scan_misses() {
    let home = with_archive();
    let (code, cold) = scan(&home);
    assert_eq!((code, &cold["findings"]), (3, &json!([])));

    let mut proxy = connect(&home, home.proxy("--fuzz").args(FAULTY));
    assert_printed(&mut proxy, "first");
    let called = std::time::Instant::now();
    assert_eq!(logged(&home, "shell-injection")["argument"], "/x");
    println!("found after {:.1?}", called.elapsed());
    end(proxy);
    assert!(run(&home, &["log", "--log=log.jsonl"]).1.contains("in the sandboxed twin"));

    let mut guarded = connect(&home, home.proxy("--mode block").args(SAFE));
    assert_blocked(&label(&mut guarded, "a|b"), "shell-injection");
}

#[test]
fn an_argument_with_no_hint_is_blocked_after_a_scan_until_a_scan_clears_its_version() {
    const GUARD: &str = "--mode block --lock app/agentsan.lock";
    let home = with_archive();
    let mut learning = connect(&home, home.proxy("--learn").args(SAFE));
    assert_printed(&mut learning, "first");
    end(learning);

    for lock in ["app/agentsan.lock", "app/none.lock"] {
        home.write(lock, "");
    }
    let mut proxy = connect(&home, home.proxy(GUARD).args(SAFE));
    assert_printed(&mut proxy, "$(agentsan-canary)");
    assert_eq!(home.findings(), [""; 0]);
    let (code, report) = scan(&home);
    assert_eq!(code, 1);
    for value in ["$(agentsan-canary)", "a;b", "a&b", "a\nb", "a>b", "`b`", "$HOME"] {
        assert_blocked(&label(&mut proxy, value), "shell-injection");
    }
    for value in ["first", "Ünïcode, and (more) words: $5!", "v1.2.3-rc/4"] {
        assert_printed(&mut proxy, value);
    }
    // A file that can't be read takes no proof away.
    let lock = fs::read(home.path("app/agentsan.lock")).unwrap();
    fs::write(home.path("app/agentsan.lock"), "<<<<<<<").unwrap();
    assert_printed(&mut proxy, "first");
    assert_blocked(&label(&mut proxy, "a;b"), "shell-injection");
    eventually("a complaint", || proxy.stderr().contains("is damaged").then_some(()));
    fs::remove_file(home.path("app/agentsan.lock")).unwrap();
    eventually("a warning", || {
        assert_blocked(&label(&mut proxy, "a;b"), "shell-injection");
        json!(home.log()).to_string().contains("was deleted").then_some(())
    });
    fs::write(home.path("app/agentsan.lock"), lock).unwrap();
    end(proxy);

    // The faulty server itself, inside the sandbox.
    let replay = |lock| {
        let file = report["findings"][0]["file"].as_str().unwrap();
        let guard = ["replay", file, "--", agentsan(), "proxy", "--mode=block", "--lock", lock];
        run(&home, &[&guard[..], &FAULTY].concat()).0
    };
    assert_eq!((replay("app/none.lock"), replay("app/agentsan.lock")), (1, 0));

    let is_blocked = || {
        let mut proxy = connect(&home, home.proxy(GUARD).args(SAFE));
        let reply = label(&mut proxy, "a;b");
        end(proxy);
        reply["result"]["content"][0]["text"] != "printed a;b\n"
    };
    let rescan = |server: &[&str]| {
        let flags = ["scan", "--seed=1", "--runs=1", "--min-reach=0", "--lock=app/agentsan.lock"];
        run(&home, &[&flags, server].concat()).0
    };
    let edit = |old: &str, new: &str| {
        let source = fs::read_to_string(home.path("app/archive.mjs")).unwrap();
        assert!(source.contains(old), "{old}");
        fs::write(home.path("app/archive.mjs"), source.replace(old, new)).unwrap();
    };
    release(&home, "1.0.1");
    edit("Print a label", "Make a label");
    assert!(is_blocked(), "an update shows nothing");
    assert_eq!(rescan(&FAULTY), 1);
    assert!(is_blocked(), "it is still flawed");
    release(&home, "1.0.2");
    rescan(&SAFE);
    assert!(!is_blocked(), "this version was cleared");
    for other in ["1.0.1", "1.0.3"] {
        release(&home, other);
        assert!(is_blocked(), "{other} was not");
    }
    assert!(home.log().iter().all(|entry| entry["rule"] != "proof-lapsed"));

    edit("x: { type", "y: { type");
    edit(r#""x"]"#, r#""y"]"#);
    rescan(&SAFE);
    assert!(is_blocked(), "a proof that can't be tried is not cleared");
    assert_eq!(home.log().iter().filter(|entry| entry["rule"] == "proof-lapsed").count(), 1);
}

/// The server's script lies beside the root, so the sandbox has both in view.
fn witness(home: &Home, variable: (&str, &str)) -> Proxy {
    fs::copy(checkout().join("tests/proxy/peers/witness.mjs"), home.path("app/witness.mjs"))
        .unwrap();
    fs::create_dir(home.path("app/root")).unwrap();
    fs::write(home.path("app/root/diary.txt"), "planted-in-a-file").unwrap();
    let mut proxy = home.proxy("--fuzz --root app/root");
    proxy.env(variable.0, variable.1).args(["--", "node", "app/witness.mjs"]);
    connect(home, proxy.arg(home.path("app/heard")).args(["--token", "planted-in-the-command"]))
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn the_twin_is_unseen_by_both_ends_and_sees_no_secret_or_real_file() {
    let home = with_archive();
    let mut proxy = witness(&home, ("SERVICE_PAT", "planted-in-a-variable"));
    let arguments = json!({
        "x": "hello",
        "password": "planted-in-a-call",
        "memo": "planted-in-a-variable, planted-in-the-command, planted-in-a-call",
        "file": home.text("app/root/diary.txt"),
    });
    call(&mut proxy, "note", arguments.clone());
    let evidence = logged(&home, "shell-injection")["evidence"].to_string();
    assert!(evidence.contains("made-up-service-pat made-up-token unreadable"), "{evidence}");
    end(proxy);

    let heard = fs::read_to_string(home.path("app/heard")).unwrap();
    let heard: Vec<Value> = heard.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let ids: Vec<_> = heard.iter().map(|message| &message["id"]).collect();
    assert_eq!(ids, ["initialize", "tools/list", "live"]);
    assert_eq!(heard[2]["params"]["arguments"], arguments);

    let stored = [files_under(&home.path(".local")), vec![home.path("log.jsonl")]].concat();
    for kind in ["seeds", "twins", "proofs.json"] {
        assert!(stored.iter().any(|file| file.iter().any(|name| name == kind)), "no {kind}");
    }
    for file in stored {
        let text = fs::read_to_string(&file).unwrap_or_default();
        assert!(!text.contains("planted-in"), "{}: {text}", file.display());
    }
}

#[test]
fn live_calls_go_on_when_the_twins_server_crashes_and_when_the_twin_is_killed() {
    let home = with_archive();
    let mut proxy = witness(&home, ("FRAGILE", "1"));
    let greet = |proxy: &mut Proxy| {
        let reply = call(proxy, "note", json!({"x": "hello"}));
        assert_eq!(reply["result"]["content"][0]["text"], "hello\n");
    };
    greet(&mut proxy);
    logged(&home, "server-crash");
    greet(&mut proxy);

    let threads = fs::read_dir(format!("/proc/{}/task", proxy.id())).unwrap().flatten();
    let children: String =
        threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok()).collect();
    let is_twin =
        |pid: &&str| fs::read(format!("/proc/{pid}/cmdline")).unwrap().ends_with(b"\0twin\0");
    let twin = children.split_whitespace().find(is_twin).unwrap().parse().unwrap();
    kill_process(Pid::from_raw(twin).unwrap(), Signal::KILL).unwrap();
    eventually("a notice", || proxy.stderr().contains("the twin has ended").then_some(()));
    greet(&mut proxy);
    end(proxy);
}

#[test]
fn a_remote_server_is_never_fuzzed_and_a_newer_lock_file_is_refused() {
    let home = with_archive();
    assert_eq!(run(&home, &["proxy", "--fuzz", "--url", "http://127.0.0.1:9/mcp"]).0, 2);
    fs::write(home.path("newer.lock"), r#"{"version": 2}"#).unwrap();
    for command in ["proxy", "scan"] {
        assert_eq!(run(&home, &[&[command, "--lock=newer.lock"], &SAFE[..]].concat()).0, 2);
    }
    assert_eq!(fs::read_to_string(home.path("newer.lock")).unwrap(), r#"{"version": 2}"#);
}
