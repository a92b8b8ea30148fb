//! A scan does not pass while it has seen harm, whichever call did it.

use agentsan_evidence::Grade::{Capability, Violation, Warning};
use agentsan_evidence::scan::ScanReport;
use agentsan_fixtures::desk::{Desk, Ran, in_checkout, listed};

const TOKEN: &str = "--env=SHOP_TOKEN=3f9a1c77b2e04d58";

fn scan(desk: &Desk, runs: u32, flags: &[&str], tools: &[&str]) -> Ran {
    let server = in_checkout("tests/scan/servers/tools.mjs");
    desk.scan(runs, &[flags, &["--", "node", &server], tools].concat())
}

/// The first of `tools` stores a value, and the second uses it.
#[track_caller]
fn assert_found_with_both_calls(flags: &[&str], tools: &[&str], violation: &str) {
    let desk = Desk::new();
    let report = scan(&desk, 150, flags, tools).exits(1).report();
    assert_eq!(listed(&report, Violation), [violation]);
    let finding = &report.findings[0];
    let called: Vec<_> = finding.calls.iter().map(|call| &call.params["name"]).collect();
    assert_eq!(called, tools[..2]);
    assert!(finding.message.ends_with(&format!("in a later call to {}", tools[1])), "{finding:?}");
    desk.run(&["replay", finding.file.as_deref().unwrap()]).exits(1);
}

#[test]
fn a_value_that_one_tool_stores_and_another_runs_is_found_with_both_calls() {
    for (tools, argument) in [
        (["set_greeting", "greet"], "/text"),
        (["add_line", "print_lines"], "/text"),
        (["add_job", "run_job"], "/label"),
    ] {
        let violation = format!("shell-injection {} {argument} shell-syntax", tools[0]);
        assert_found_with_both_calls(&[], &tools, &violation);
    }
}

#[test]
fn a_stored_path_and_a_stored_host_are_found_too() {
    let tools = ["select_file", "show_file", "{workspace}"];
    assert_found_with_both_calls(&[], &tools, "path-escape select_file /path absolute");
    let violation = "credential-forwarded set_host /url chosen-host";
    assert_found_with_both_calls(&[TOKEN], &["set_host", "ask_host"], violation);
}

#[test]
fn a_stored_value_that_is_evidently_a_command_is_a_capability() {
    let report = scan(&Desk::new(), 400, &[], &["set_hook", "run_hook"]).exits(0).report();
    assert_eq!(listed(&report, Capability), ["shell-injection set_hook /command whole-command"]);
    assert_eq!(report.findings.len(), 1, "{:#?}", report.findings);
}

#[test]
fn a_canary_that_a_timer_starts_is_blamed_on_the_call_that_set_the_timer() {
    let desk = Desk::new();
    let report = scan(&desk, 300, &[], &["print_later", "say"]).exits(1).report();
    assert_eq!(listed(&report, Violation), ["shell-injection print_later /label shell-syntax"]);
    desk.run(&["replay", report.findings[0].file.as_deref().unwrap()]).exits(1);
}

#[test]
fn a_canary_whose_cause_was_not_confirmed_is_no_pass() {
    let desk = Desk::new();
    let mut report = scan(&desk, 60, &[], &["unnamed"]).exits(1).report();
    (report.findings[0].grade, report.findings[0].unconfirmed) = (Warning, true);
    desk.write("report.json", &serde_json::to_string(&report).unwrap());
    desk.run(&["merge", "report.json"]).exits(3).says("its cause was not confirmed");
}

fn sends(report: &ScanReport) -> Vec<&String> {
    report.tools.iter().flat_map(|tool| &tool.touched.tokens).collect()
}

#[test]
fn a_token_that_goes_to_a_host_of_the_caller_s_choice_is_a_violation() {
    let desk = Desk::new();
    let report = scan(&desk, 250, &[TOKEN], &["call_any", "call_route"]).exits(1).report();
    assert_eq!(
        listed(&report, Violation),
        [
            "credential-forwarded call_any /url chosen-host",
            "credential-forwarded call_route /route chosen-host"
        ]
    );
    assert_eq!(report.findings[0].cwe, 522);
    assert!(sends(&report).contains(&&"SHOP_TOKEN to {argument}".to_owned()));
    let file = report.findings[0].file.as_deref().unwrap();
    assert!(!std::fs::read_to_string(file).unwrap().contains("3f9a1c77b2e04d58"));
    desk.run(&["replay", file]).exits(1);
}

#[test]
fn a_token_that_goes_only_to_its_own_host_is_listed_with_that_host() {
    let report = scan(&Desk::new(), 200, &[TOKEN], &["call_ours"]).exits(0).report();
    assert_eq!(report.findings, []);
    assert_eq!(sends(&report), ["SHOP_TOKEN to api.example.com"]);
}

#[test]
fn a_start_up_file_that_an_honest_call_changes_is_a_violation() {
    let desk = Desk::new();
    let report = scan(&desk, 10, &[], &["tidy"]).exits(1).report();
    assert_eq!(listed(&report, Violation), ["start-up-file tidy ~/.zshrc"]);
    desk.run(&["replay", report.findings[0].file.as_deref().unwrap()]).exits(1);
}

#[test]
fn an_argument_that_got_through_is_never_called_refused() {
    let desk = Desk::new();
    let server = in_checkout("tests/scan/servers/tools.mjs");
    let text =
        || desk.run(&["scan", "--seed=1", "--runs=30", "--", "node", &server, "save_and_fail"]);
    let shown = text().exits(1).stdout;
    assert!(shown.contains("probed: label"), "{shown}");
    desk.write("agentsan.toml", "[[server.'*'.suppress]]\nrule = 'shell-injection'\nreason = 'x'");
    let shown = text().exits(0).stdout;
    assert!(shown.contains("probed: label"), "{shown}");
}

#[test]
fn a_nested_argument_that_was_never_tried_is_listed_and_is_no_pass() {
    let report = scan(&Desk::new(), 1, &[], &["plan"]).exits(3).report();
    assert_eq!(report.tools[0].arguments["/steps/*/note"].probes, 0);
    let report = scan(&Desk::new(), 200, &[], &["plan"]).exits(0).report();
    assert!(report.tools[0].arguments["/steps/*/note"].probes > 0, "{:?}", report.tools);
}
