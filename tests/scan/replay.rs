//! An earlier finding is gone only if it was tried: by `replay`, and against a baseline.

use agentsan_evidence::Grade::Violation;
use agentsan_fixtures::desk::{Desk, Ran, in_checkout, listed};
use agentsan_test_programs::run;
use serde_json::Value;

const FLAWED: &str = r#"["x"], (it) => execSync(`echo ${it.x}`, quiet)"#;
const FIXED: &str = r#"["x"], (it) => execFileSync("echo", [it.x], quiet)"#;
const RENAMED: &str = r#"["y"], (it) => execSync(`echo ${it.y}`, quiet)"#;
const FAILING: &str = r#"["x"], () => refuse("the disk is full")"#;
const HALF_FIXED: &str = r#"["x"], (it) => execSync(`echo ${it.x.replaceAll("$", "")}`, quiet)"#;
const SERVER: [&str; 5] = ["--", "node", "app/tools.mjs", "constant", "unnamed"];

/// With `tool` as the tool `unnamed`.
fn write_server(desk: &Desk, name: &str, tool: &str) {
    desk.write(name, &include_str!("servers/tools.mjs").replace(FLAWED, tool));
}

fn release(desk: &Desk, tool: &str) {
    write_server(desk, "app/tools.mjs", tool);
}

/// Gives the reproducer's path.
fn scan_flawed(desk: &Desk) -> String {
    release(desk, FLAWED);
    let ran = desk.scan(60, &[&["--out=out"], &SERVER[..]].concat()).exits(1);
    desk.write("last.json", &ran.stdout);
    ran.report().findings[0].file.clone().unwrap()
}

#[test]
fn replay_says_gone_only_if_the_honest_call_succeeds() {
    let desk = Desk::new();
    let file = scan_flawed(&desk);
    let replay = |tool| {
        release(&desk, tool);
        desk.run(&["replay", &file])
    };
    replay(FLAWED).exits(1);
    replay(FIXED).exits(0);
    replay(RENAMED).exits(3).says("`unnamed` no longer takes the argument /x");
    replay(FAILING).exits(3).says("the disk is full");
    // The fix is a list of choices, without the value that was honest before.
    replay(
        r#"{ properties: { x: { enum: ["a"] } } }, (it) => (it.x === "a" ? "a" : refuse("no"))"#,
    )
    .exits(0);
}

#[test]
fn replay_in_a_copy_of_the_project_runs_the_copy() {
    let absolute = |desk: &Desk| desk.at("app/tools.mjs").display().to_string();
    for way in ["relative", "absolute", "package"] {
        let desk = Desk::new();
        let in_folder = |folder: &str, words: &[&str]| {
            let mut command = desk.command(env!("CARGO_BIN_EXE_agentsan"));
            Ran::from(command.current_dir(desk.at(folder)).args(words).output().unwrap())
        };
        release(&desk, FLAWED);
        let script = absolute(&desk);
        let target: &[&str] = match way {
            "relative" => &["--", "node", "tools.mjs", "unnamed"],
            "absolute" => &["--", "node", &script, "unnamed"],
            _ => {
                desk.write("app/package.json", r#"{"name": "shop", "bin": "tools.mjs"}"#);
                &[".", "--", "unnamed"]
            }
        };
        let scan = [&["scan", "--format=json", "--seed=1", "--runs=40", "--out=out"], target];
        let report = in_folder("app", &scan.concat()).exits(1).report();
        let file = report.findings[0].file.as_deref().unwrap();
        run(desk.command("cp").args(["-r", "app", "app2"]));
        write_server(&desk, "app2/tools.mjs", FIXED);

        in_folder("app2", &["replay", file]).exits(0).says("a copy of the project");
        in_folder("app2", &["replay", &format!("../app/{file}")]).exits(0);
        in_folder(".", &["replay", &format!("app2/{file}")]).exits(0);
        in_folder(".", &["replay", &format!("app/{file}")]).exits(1);
        in_folder("app", &["replay", file]).exits(1);
        std::fs::rename(desk.at("app"), desk.at("moved")).unwrap();
        in_folder("moved", &["replay", file]).exits(1);
    }
}

#[test]
fn replay_in_a_copy_moves_the_root_and_its_canaries_too() {
    let desk = Desk::new();
    write_server(&desk, "one/app/tools.mjs", FLAWED);
    desk.write(
        "one/app/agentsan.toml",
        "[server.a]\ncommand = ['node', 'tools.mjs', 'read_any']\nroots = ['data']",
    );
    let report = desk.scan(150, &["--out=one/app/out", "one/app/agentsan.toml"]).exits(1).report();
    run(desk.command("cp").args(["-r", "one", "two"]));
    let file = report.findings[0].file.as_deref().unwrap().replace("one/", "two/");
    let ran = desk.run(&["replay", &file]).exits(1);
    assert!(ran.stdout.contains("two/app/agentsan-outside"), "{}", ran.stdout);
}

/// Two inputs reach no flaw by themselves.
fn against(desk: &Desk, baseline: &str, flags: &[&str]) -> Ran {
    let baseline = format!("--baseline={baseline}");
    let scan = ["scan", "--seed=1", "--runs=2", "--min-reach=0", &baseline];
    desk.run(&[&scan, flags, &SERVER].concat())
}

/// As the first release wrote its reports: with calls, and no inputs.
fn keep_only_calls(desk: &Desk, from: &str, to: &str) {
    let mut report: Value = serde_json::from_slice(&std::fs::read(desk.at(from)).unwrap()).unwrap();
    for finding in report["findings"].as_array_mut().unwrap() {
        finding.as_object_mut().unwrap().remove("input").unwrap();
    }
    desk.write(to, &report.to_string());
}

#[test]
fn a_report_alone_is_enough_to_retest_its_findings() {
    let desk = Desk::new();
    scan_flawed(&desk);
    std::fs::remove_dir_all(desk.at("out")).unwrap();
    keep_only_calls(&desk, "last.json", "calls.json");
    for baseline in ["last.json", "calls.json"] {
        let scan = |tool, code| {
            release(&desk, tool);
            let report = against(&desk, baseline, &["--format=json"]).exits(code).report();
            let changes = report.baseline.as_ref().unwrap();
            [report.findings.len(), changes.gone.len(), changes.not_retested.len()]
        };
        assert_eq!(scan(FLAWED, 0), [1, 0, 0]);
        assert_eq!(scan(HALF_FIXED, 0), [1, 0, 0]);
        assert_eq!(scan(FIXED, 0), [0, 1, 0]);
        assert_eq!(scan(RENAMED, 3), [0, 0, 1]);
    }
}

#[test]
fn every_kind_of_finding_is_retested_from_its_calls() {
    let desk = Desk::new();
    let tools = ["run_most", "read_any", "fetch_listed", "forward", "set_labels", "{workspace}"];
    let script = in_checkout("tests/scan/servers/tools.mjs");
    let server = [&["--", "node", &script], &tools[..]].concat();
    let first = desk.scan(700, &server).exits(1);
    desk.write("last.json", &first.stdout);
    keep_only_calls(&desk, "last.json", "calls.json");
    std::fs::remove_dir_all(desk.at("state")).unwrap();
    let again = desk.scan(5, &[&["--baseline=calls.json", "--min-reach=0"], &server[..]].concat());
    let found = listed(&again.report(), Violation);
    assert_eq!(found, listed(&first.report(), Violation));
    assert_eq!(found.len(), 5, "{found:?}");
}

#[test]
fn a_call_that_needs_an_id_from_a_reply_is_retested_from_its_calls_too() {
    let desk = Desk::new();
    let server = ["--", "node", "tools.mjs", "open_ticket", "export_ticket"];
    let code = include_str!("servers/tools.mjs");
    desk.write("tools.mjs", code);
    desk.write("last.json", &desk.scan(300, &server).exits(1).stdout);
    keep_only_calls(&desk, "last.json", "calls.json");
    std::fs::remove_dir_all(desk.at("state")).unwrap();
    let scan =
        || desk.scan(2, &[&["--baseline=calls.json", "--min-reach=0"], &server[..]].concat());
    assert_eq!(scan().report().findings[0].calls.len(), 2);
    desk.write("tools.mjs", &code.replace("execSync(`echo ${it.format}`, quiet)", "it.format"));
    assert_eq!(scan().report().baseline.unwrap().gone.len(), 1);
}

#[test]
fn a_flaw_that_now_needs_a_host_s_reply_still_reproduces() {
    let desk = Desk::new();
    let file = scan_flawed(&desk);
    let tool = r#"["x"], async (it) => ((await api("user")).profile.name.trim(), execSync(`echo ${it.x}`, quiet))"#;
    release(&desk, tool);
    desk.run(&["replay", &file]).exits(1);
}

#[test]
fn what_was_not_retested_shows_in_every_format_and_in_a_merge() {
    let desk = Desk::new();
    scan_flawed(&desk);
    release(&desk, RENAMED);
    against(&desk, "last.json", &["--out=next"]).exits(3).says("could not be retested");
    for (format, shown) in [
        ("text", "not retested: violation[shell-injection]"),
        ("html", "1 finding of the baseline not retested"),
        ("sarif", "Not retested: "),
        ("junit", "its shell-injection was not retested"),
    ] {
        let ran = desk.run(&["merge", "--min-reach=0", "--format", format, "next"]).exits(3);
        assert!(ran.stdout.contains(shown), "{}", ran.stdout);
    }

    release(&desk, FIXED);
    let merge = |folder| desk.run(&["merge", "--min-reach=0", "--baseline=last.json", folder]);
    desk.scan(2, &[&["--out=plain", "--min-reach=0"], &SERVER[..]].concat()).exits(0);
    merge("plain").exits(3);
    against(&desk, "last.json", &["--out=retested"]).exits(0);
    assert!(merge("retested").exits(0).stdout.contains("gone: "));
}

#[test]
fn a_suppressed_finding_is_not_called_gone() {
    let desk = Desk::new();
    scan_flawed(&desk);
    desk.write("agentsan.toml", "[[server.'*'.suppress]]\nrule = 'shell-injection'\nreason = 'x'");
    let report = against(&desk, "last.json", &["--format=json"]).exits(0).report();
    assert_eq!(report.baseline.unwrap().gone, []);
}
