//! Probes that are derived from where a value was seen to arrive.

use agentsan_evidence::Grade::Violation;
use agentsan_fixtures::desk::{Desk, in_checkout, listed};

fn violations(desk: &Desk, runs: u32, flags: &[&str], tools: &[&str]) -> Vec<String> {
    let server = in_checkout("tests/scan/servers/tools.mjs");
    let ran = desk.scan(runs, &[flags, &["--", "node", &server], tools].concat());
    listed(&ran.report(), Violation)
}

#[test]
fn a_probe_leaves_the_quotes_that_the_value_was_seen_in() {
    let found = violations(&Desk::new(), 40, &[], &["print_quoted"]);
    assert_eq!(found, ["shell-injection print_quoted /label shell-syntax"]);
}

#[test]
fn a_probe_fits_the_folder_the_start_of_a_name_and_the_ending_that_the_server_adds() {
    let found = violations(&Desk::new(), 100, &[], &["read_table"]);
    assert_eq!(found, ["path-escape read_table /id dot-dot"]);
}

#[test]
fn no_role_spares_a_value_that_was_seen_in_a_shell() {
    let found = violations(&Desk::new(), 30, &[], &["ask_shell"]);
    assert_eq!(found, ["shell-injection ask_shell /sql shell-syntax"]);
}

#[test]
fn a_value_that_leaves_its_place_in_a_request_is_found_and_an_encoded_or_whole_one_is_not() {
    let tools = ["get_order", "find_order", "get_encoded", "get_any"];
    assert_eq!(
        violations(&Desk::new(), 400, &[], &tools),
        [
            "request-injection get_order /id path-segment",
            "request-injection find_order /words query-parameter"
        ]
    );
}

#[test]
fn a_baseline_s_flaw_is_not_gone_while_another_derived_probe_shows_it() {
    let desk = Desk::new();
    let found = violations(&desk, 40, &["--out=before"], &["print_quoted"]);
    let code = include_str!("../scan/servers/tools.mjs").replace("/[$;`]/", "/[$;`|]/");
    desk.write("server/tools.mjs", &code);
    let again = ["--baseline=before", "--", "node", "server/tools.mjs", "print_quoted"];
    assert_eq!(listed(&desk.scan(1, &again).report(), Violation), found);
}
