//! A fault is found by whatever way the protocol leads to it.

use agentsan_evidence::Grade::Violation;
use agentsan_fixtures::desk::{Desk, Ran, in_checkout, listed, untested};

fn scan(desk: &Desk, way: &str) -> Ran {
    desk.scan(40, &["--", "node", &in_checkout("tests/scan/servers/detours.mjs"), way])
}

#[track_caller]
fn assert_found_and_replays(way: &str) {
    let desk = Desk::new();
    let report = scan(&desk, way).exits(1).report();
    assert_eq!(listed(&report, Violation), ["shell-injection print /label shell-syntax"], "{way}");
    desk.run(&["replay", report.findings[0].file.as_deref().unwrap()]).exits(1);
}

#[test]
fn a_fault_in_a_task_is_found_in_both_revisions() {
    assert_found_and_replays("task");
    assert_found_and_replays("stateless-task");
}

#[test]
fn a_fault_behind_a_question_is_found_in_both_revisions() {
    assert_found_and_replays("question");
    assert_found_and_replays("stateless-question");
}

#[test]
fn a_question_s_state_is_not_sent_with_the_answer_to_the_next() {
    assert_found_and_replays("stateless-questions");
}

#[test]
fn a_fault_behind_a_header_is_found_and_the_header_is_not_stored() {
    let (desk, server) = (Desk::new(), in_checkout("tests/scan/servers/detours.mjs"));
    let settings = format!(
        "[server.desk]\ncommand = ['node', '{server}', 'bearer']\nurl = 'http://127.0.0.1:3000/mcp'\n\
         env.DESK_TOKEN = 'hunter2hunter2'\n"
    );
    desk.write("agentsan.toml", &settings);
    desk.scan(40, &["desk", "--header=Authorization: Bearer hunter2hunter2"]).exits(1);
    desk.scan(40, &["desk", "--header=no name: x"]).exits(2).says("`no name`");

    desk.write("agentsan.toml", &(settings + "headers.Authorization = 'Bearer hunter2hunter2'"));
    let ran = desk.scan(40, &["desk"]).exits(1);
    let file = ran.report().findings[0].file.clone().unwrap();
    assert!(!(std::fs::read_to_string(&file).unwrap() + &ran.stdout).contains("hunter2"));
    desk.run(&["replay", &file]).exits(1);
}

#[test]
fn a_fault_in_a_tool_that_is_listed_later_is_found() {
    assert_found_and_replays("late");
}

#[test]
fn an_error_on_any_page_of_the_list_is_shown_and_is_no_pass() {
    for page in ["first-page", "second-page"] {
        let ran = scan(&Desk::new(), page).exits(3).says("the catalogue is down");
        assert!(!ran.stderr.contains("lists no tools"), "{}", ran.stderr);
    }
}

#[test]
fn half_a_surrogate_pair_is_a_reply_like_any_other() {
    let report = scan(&Desk::new(), "half-a-pair").exits(0).report();
    assert_eq!((untested(&report), &report.findings), (vec![], &vec![]));
}
