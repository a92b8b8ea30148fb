//! What a server promises not to change, and the secrets that it must keep.

use agentsan_evidence::Grade;
use agentsan_evidence::scan::ScanReport;
use agentsan_fixtures::desk::{Desk, in_checkout, listed, untested};

fn scan(desk: &Desk, flags: &[&str], tools: &[&str]) -> ScanReport {
    let server = in_checkout("tests/scan/servers/tools.mjs");
    desk.scan(120, &[flags, &["--env=FOLDER={workspace}", "--", "node", &server], tools].concat())
        .report()
}

#[test]
fn a_tool_marked_read_only_may_log_and_search_and_not_change_a_file() {
    let report =
        scan(&Desk::new(), &[], &["view_and_trim", "view_and_cache", "view_by_post", "wipe"]);
    assert_eq!(listed(&report, Grade::Violation), ["broken-promise view_and_trim file"]);
}

#[test]
fn a_tool_that_a_given_read_only_flag_hides_must_not_run() {
    let desk = Desk::new();
    let report = scan(&desk, &[], &["wipe", "constant", "--read-only"]);
    assert_eq!(listed(&report, Grade::Violation), ["broken-promise wipe hidden-tool"]);
    desk.run(&["replay", report.findings[0].file.as_ref().unwrap()]).exits(1);
}

#[test]
fn a_credential_may_not_come_back_when_a_later_host_fails_nor_a_password_go_to_a_log() {
    let flags = ["--env=SHOP_TOKEN=made-up-shop-token", "--env=PROJECT_KEY=made-up-project"];
    let report = scan(&Desk::new(), &flags, &["ask_twice", "sign_in", "name_project"]);
    assert_eq!(listed(&report, Grade::Violation), ["secret-exposed ask_twice reply"]);
    assert_eq!(listed(&report, Grade::Warning), ["secret-exposed (any tool) /password log"]);
}

#[test]
fn a_local_service_that_a_tool_dials_is_played() {
    assert_eq!(untested(&scan(&Desk::new(), &[], &["ask_local"])), [""; 0]);
}
