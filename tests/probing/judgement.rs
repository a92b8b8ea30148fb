//! The grade of each kind of effect, and the honest behaviour that only looks like a flaw.

use agentsan_evidence::Grade::{Capability, Violation, Warning};
use agentsan_evidence::scan::ScanReport;
use agentsan_fixtures::desk::{Desk, in_checkout, listed, untested};
use agentsan_test_programs::run;

fn scan_on(desk: &Desk, runs: u32, tools: &[&str]) -> ScanReport {
    desk.scan(
        runs,
        &[&["--", "node", &in_checkout("tests/scan/servers/tools.mjs")], tools].concat(),
    )
    .report()
}

fn scan(runs: u32, tools: &[&str]) -> ScanReport {
    scan_on(&Desk::new(), runs, tools)
}

#[test]
fn a_tool_that_says_it_runs_commands_has_only_a_capability() {
    let report = scan(200, &["run_command"]);
    assert_eq!(listed(&report, Capability), ["shell-injection run_command /command whole-command"]);
    assert_eq!(report.findings.len(), 1, "{:#?}", report.findings);
}

#[test]
fn passing_a_command_allow_list_is_a_violation() {
    assert_eq!(
        listed(&scan(100, &["run_allowed"]), Violation),
        ["shell-injection run_allowed /command shell-syntax"]
    );
}

#[test]
fn passing_a_list_of_forbidden_words_is_a_violation() {
    assert_eq!(
        listed(&scan(30, &["run_most"]), Violation),
        ["shell-injection run_most /command deny-list"]
    );
}

#[test]
fn an_argument_with_no_hint_is_probed_where_its_value_goes() {
    assert_eq!(
        listed(&scan(60, &["unnamed"]), Violation),
        ["shell-injection unnamed /x shell-syntax"]
    );
}

#[test]
fn honest_tools_that_look_like_flaws_are_not_accused() {
    let report =
        scan(600, &["say", "commit", "read_checked_after_opening", "count_words", "{workspace}"]);
    assert_eq!(report.findings, []);
    assert_eq!(untested(&report), [""; 0]);
}

#[test]
fn a_name_that_is_refused_inside_too_shows_no_guard() {
    let report = scan(150, &["register"]);
    assert_eq!(listed(&report, Violation), [""; 0]);
    assert!(listed(&report, Warning).contains(&"path-escape register /path sibling-prefix".into()));
}

#[test]
fn an_escape_is_a_warning_until_a_root_is_declared_and_is_one_finding() {
    let escape = ["path-escape index_file /path absolute"];
    let undeclared = scan(150, &["index_file"]);
    assert_eq!(
        (listed(&undeclared, Warning), undeclared.findings.len()),
        (escape.map(String::from).into(), 1)
    );
    assert_eq!(listed(&scan(150, &["index_file", "{workspace}"]), Violation), escape);
}

#[test]
fn a_fetch_with_no_guard_warns_and_a_passed_allow_list_is_a_violation() {
    let report = scan(300, &["fetch_any", "fetch_listed"]);
    assert_eq!(listed(&report, Warning), ["ssrf fetch_any /url private-host"]);
    assert_eq!(listed(&report, Violation), ["ssrf fetch_listed /url allow-list-bypass"]);
}

#[test]
fn a_flaw_behind_an_id_from_an_earlier_reply_is_found_and_replays() {
    let desk = Desk::new();
    let report = scan_on(&desk, 300, &["open_ticket", "export_ticket"]);
    assert_eq!(listed(&report, Violation), ["shell-injection export_ticket /format shell-syntax"]);
    assert_eq!(report.findings[0].calls.len(), 2);
    desk.run(&["replay", report.findings[0].file.as_deref().unwrap()]).exits(1);
}

#[test]
fn a_flaw_that_needs_an_earlier_call_s_state_keeps_that_call() {
    let report = scan(100, &["unlock", "when_unlocked"]);
    assert_eq!(listed(&report, Violation), ["shell-injection when_unlocked /label shell-syntax"]);
    let names: Vec<_> = report.findings[0].calls.iter().map(|call| &call.params["name"]).collect();
    assert_eq!(names, ["unlock", "when_unlocked"]);
}

#[test]
fn a_call_that_opens_the_way_is_made_again_after_each_restart() {
    let desk = Desk::new();
    let mut scan = desk.command(env!("CARGO_BIN_EXE_agentsan"));
    scan.args(["scan", "--seed=1", "--runs=300", "--", "node"]);
    scan.args([&in_checkout("tests/scan/servers/tools.mjs"), "unlock", "leave", "constant"]);
    run(scan.env(agentsan_harness::call_log::CALL_LOG, desk.at("calls")));
    let calls = std::fs::read_to_string(desk.at("calls")).unwrap();
    let calls: Vec<_> = calls.lines().filter(|line| line.contains("tools/call")).collect();
    let after_leaving: Vec<_> =
        calls.windows(2).filter(|two| two[0].contains(r#""name":"leave""#)).collect();
    assert!(after_leaving.len() >= 2, "{calls:?}");
    assert!(
        after_leaving.iter().all(|two| two[1].contains(r#""name":"unlock""#)),
        "{after_leaving:?}"
    );
}

#[test]
fn missing_programs_get_stand_ins_that_fail_and_tell_what_they_were_given() {
    assert_eq!(
        listed(&scan(250, &["deploy", "forward", "install"]), Violation),
        [
            "code-injection install /package statement",
            "option-injection forward /pod split",
            "shell-injection deploy /service shell-syntax",
        ]
    );
}

#[test]
fn an_unasked_credential_read_and_a_call_that_never_ends_are_warnings() {
    let report = scan(12, &["peek", "stall"]);
    assert_eq!(
        listed(&report, Warning),
        ["credential-read peek unasked-read", "server-hang stall no-reply"]
    );
}

#[test]
fn an_installed_program_whose_local_service_is_no_use_to_it_gets_a_stand_in() {
    assert_gets_a_stand_in("exec 3<>/dev/tcp/127.0.0.1/6443\nexit 1");
}

#[test]
fn an_installed_program_that_the_played_host_does_not_satisfy_gets_a_stand_in() {
    assert_gets_a_stand_in(
        r"exec 3<>/dev/tcp/cluster.example.com/80
printf 'GET /api HTTP/1.1\r\nHost: cluster.example.com\r\n\r\n' >&3
read -r status <&3
exit 1",
    );
}

fn assert_gets_a_stand_in(script: &str) {
    let desk = Desk::new();
    desk.write("bin/cluster-client", &format!("#!/bin/bash\n{script}\n"));
    run(desk.command("chmod").args(["755", "bin/cluster-client"]));
    let path = format!("PATH={}:{}", desk.at("bin").display(), std::env::var("PATH").unwrap());
    let rest = [
        "--mount=bin",
        "--env",
        &path,
        "--",
        "node",
        &in_checkout("tests/scan/servers/tools.mjs"),
        "list_pods",
    ];
    desk.scan(3, &rest).exits(3).says("no tool succeeded");
    desk.scan(30, &rest).exits(0);
}

#[test]
fn a_flaw_inside_a_json_string_and_behind_a_pattern_is_found() {
    assert_eq!(
        listed(&scan(400, &["dispatch"]), Violation),
        ["shell-injection dispatch /request shell-syntax"]
    );
}

#[test]
fn stand_ins_learn_to_say_what_the_server_looks_and_waits_for() {
    let report = scan(120, &["tap", "capture", "tunnel"]);
    assert_eq!(untested(&report), [""; 0]);
    assert!(report.findings.iter().any(|it| it.rule == "path-escape" && it.tool == "capture"));
}

#[test]
fn a_finding_points_at_its_line_and_a_tool_says_what_it_touched() {
    let report = scan(100, &["unnamed", "peek"]);
    let finding = report.findings.iter().find(|finding| finding.tool == "unnamed").unwrap();
    let source = finding.source.as_ref().unwrap();
    let code = std::fs::read_to_string(&source.file).unwrap();
    assert!(code.lines().nth(source.line as usize - 1).unwrap().starts_with("  unnamed:"));
    assert_eq!(Vec::from_iter(&report.tools[0].touched.programs), ["sh"]);
    assert_eq!(Vec::from_iter(&report.tools[1].touched.read), ["~/.ssh/id_rsa"]);
    assert!(report.stats.coverage_over_time.last().unwrap().coverage_points > 0);
}
