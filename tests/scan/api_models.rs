//! A host's replies come from the model of its API that the server has.

use agentsan_evidence::Grade::Violation;
use agentsan_fixtures::desk::{Desk, in_checkout, listed};

#[track_caller]
fn assert_found_and_replays(tool: &str) {
    let (desk, server) = (Desk::new(), in_checkout("tests/scan/models/server.py"));
    let report = desk.scan(60, &["--", "python3", &server, tool]).exits(1).report();
    assert_eq!(listed(&report, Violation), [format!("shell-injection {tool} /label shell-syntax")]);
    desk.run(&["replay", report.findings[0].file.as_deref().unwrap()]).exits(1);
}

#[test]
fn a_fault_behind_two_operations_of_a_botocore_model_is_found_and_replays() {
    assert_found_and_replays("print_cloud");
}

#[test]
fn a_fault_behind_a_reply_of_an_openapi_document_is_found_and_replays() {
    assert_found_and_replays("print_api");
}
