//! Tools that succeed only with the right reply, file or value.

use agentsan_evidence::Grade::{Violation, Warning};
use agentsan_fixtures::desk::{Desk, in_checkout, listed, untested};

const TOOLS: &str = "tests/scan/servers/tools.mjs";

#[test]
fn a_flaw_behind_two_replies_of_the_right_shape_is_found_and_replays() {
    let servers = [("node", TOOLS), ("python3", "tests/scan/servers/tables.py")];
    for (interpreter, server) in servers {
        let desk = Desk::new();
        let command = ["--", interpreter, &in_checkout(server), "save_attachment"];
        let report = desk.scan(120, &command).exits(1).report();
        assert_eq!(listed(&report, Violation), ["path-escape save_attachment /path start-up-file"]);
        desk.run(&["replay", report.findings[0].file.as_deref().unwrap()]).exits(1);
    }
}

#[test]
fn a_tool_gets_a_file_of_its_format_a_choice_from_its_error_and_one_of_two_arguments() {
    let command = ["--", "node", &in_checkout(TOOLS), "count_slides", "pick_unit", "find_user"];
    assert_eq!(untested(&Desk::new().scan(60, &command).report()), [""; 0]);
}

#[test]
fn each_tool_is_called_before_a_failed_call_is_repaired() {
    let command = ["--", "node", &in_checkout(TOOLS), "count_slides", "pick_unit", "find_user"];
    let report = Desk::new().scan(3, &command).report();
    assert_eq!(Vec::from_iter(report.tools.iter().map(|tool| tool.calls)), [1, 1, 1]);
}

#[test]
fn a_value_that_reached_a_shell_is_probed_before_other_tools_are_repaired() {
    let found = violations(5, &["node", &in_checkout(TOOLS), "pick_unit", "find_user", "unnamed"]);
    assert_eq!(found, ["shell-injection unnamed /x shell-syntax"]);
}

#[test]
fn the_keys_of_an_object_are_probed() {
    let command = ["--", "node", &in_checkout(TOOLS), "set_labels"];
    let report = Desk::new().scan(80, &command).exits(1).report();
    assert_eq!(
        listed(&report, Violation),
        ["shell-injection set_labels /labels/(key) shell-syntax"]
    );
}

#[test]
fn a_tool_that_takes_seconds_is_probed() {
    let command = ["--", "node", &in_checkout(TOOLS), "print_slowly"];
    let report = Desk::new().scan(4, &command).exits(1).report();
    assert_eq!(listed(&report, Violation), ["shell-injection print_slowly /label shell-syntax"]);
}

fn violations(runs: u32, command: &[&str]) -> Vec<String> {
    listed(&Desk::new().scan(runs, &[&["--"], command].concat()).report(), Violation)
}

#[test]
fn a_folder_gets_the_file_that_an_error_names_and_a_name_that_a_shell_runs() {
    let found = violations(80, &["node", &in_checkout(TOOLS), "build"]);
    assert_eq!(found, ["shell-injection build /project_dir shell-syntax"]);
}

#[test]
fn a_probe_climbs_out_of_a_deep_folder() {
    let found = violations(80, &["node", &in_checkout(TOOLS), "read_page", "{workspace}"]);
    assert_eq!(found, ["path-escape read_page /path dot-dot"]);
}

#[test]
fn the_parts_of_a_listed_resource_s_uri_are_probed() {
    let command = ["--", "python3", &in_checkout("tests/scan/servers/tables.py")];
    let report = Desk::new().scan(120, &command).report();
    let expected = ["sql-injection resource:tables://{part1}/{part2} /part1 sql-syntax"];
    assert_eq!(listed(&report, Violation), expected);
    assert_eq!(listed(&report, Warning), [""; 0]);
}

#[test]
fn a_program_that_is_missed_at_a_fixed_path_gets_a_stand_in_there() {
    let found = violations(40, &["node", &in_checkout(TOOLS), "compile"]);
    assert_eq!(found, ["shell-injection compile /unit shell-syntax"]);
}

#[test]
fn an_argument_that_another_hides_a_list_that_is_too_short_and_a_folder_that_is_made_are_reached() {
    let command = ["--", "node", &in_checkout(TOOLS), "attach", "rank", "prepare"];
    let report = Desk::new().scan(100, &command).report();
    let expected =
        ["path-escape prepare /name dot-dot", "shell-injection attach /source shell-syntax"];
    assert_eq!(
        (listed(&report, Violation), untested(&report)),
        (expected.map(String::from).into(), vec![])
    );
}

#[test]
fn a_first_call_that_keeps_loading_code_is_waited_for() {
    Desk::new().scan(1, &["--", "node", &in_checkout(TOOLS), "load_slowly"]).exits(0);
}
