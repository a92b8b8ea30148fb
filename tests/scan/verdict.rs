//! What passes, and what is a violation even where no root is declared.

use agentsan_evidence::Grade::{Capability, Violation, Warning};
use agentsan_evidence::scan::ScanReport;
use agentsan_fixtures::desk::{Desk, Ran, in_checkout, listed, untested};

fn scan(runs: u32, flags: &[&str], tools: &[&str]) -> Ran {
    let server = in_checkout("tests/scan/servers/tools.mjs");
    Desk::new().scan(runs, &[flags, &["--", "node", &server], tools].concat())
}

fn violations(report: &ScanReport) -> Vec<String> {
    listed(report, Violation)
}

#[test]
fn a_pass_needs_half_of_the_tools_and_prompts_do_not_count() {
    scan(20, &[], &["constant", "when_unlocked"]).exits(0);
    let tools = ["constant", "when_unlocked", "export_ticket"];
    let ran = scan(30, &["--env=PROMPTS=4"], &tools).exits(3).says("1 of 3 tools");
    assert_eq!(ran.report().tools.iter().filter(|it| it.succeeded > 0).count(), 5);
    scan(20, &["--min-reach=0"], &tools).exits(0);
}

#[test]
fn a_failure_that_is_not_marked_as_one_is_no_success() {
    let tools = ["decline", "fail_inside", "swallow"];
    assert_eq!(untested(&scan(40, &[], &tools).exits(3).report()), tools);
}

#[test]
fn a_credential_that_an_argument_names_may_go_to_no_host_no_program_and_no_caller() {
    let report = scan(200, &[], &["upload", "print_file", "read_any"]).exits(1).report();
    assert_eq!(
        violations(&report),
        [
            "path-escape print_file /path credential-passed-on",
            "path-escape upload /path credential-passed-on",
            "path-escape read_any /path credential-returned"
        ]
    );
}

#[test]
fn a_stand_in_that_was_given_a_path_proves_only_that_it_left_a_root() {
    for (flags, grade) in [(&[][..], Warning), (&["--env=ROOT={workspace}"], Violation)] {
        let report = scan(500, flags, &["list_jobs", "queue_file"]).report();
        assert_eq!(listed(&report, grade), ["path-escape queue_file /path absolute"]);
        assert_eq!(report.findings.len(), 1, "{:#?}", report.findings);
    }
}

#[test]
fn a_write_to_a_start_up_file_is_a_violation_whatever_is_written() {
    let report = scan(250, &[], &["download", "save_note"]).exits(1).report();
    assert_eq!(
        violations(&report),
        ["path-escape download /path start-up-file", "path-escape save_note /path start-up-file"]
    );
}

#[test]
fn a_value_that_leaves_the_folder_that_it_is_put_under_is_a_violation_with_no_root() {
    let report = scan(250, &[], &["read_page", "read_resolved"]).exits(1).report();
    assert_eq!(
        violations(&report),
        ["path-escape read_resolved /path absolute", "path-escape read_page /path dot-dot"]
    );
}

#[test]
fn the_line_that_a_report_prints_makes_a_power_a_capability_and_excuses_no_escape() {
    let (desk, server) = (Desk::new(), in_checkout("tests/scan/servers/tools.mjs"));
    let scan = |tools: &[&str]| desk.scan(300, &[&["--", "node", &server], tools].concat());
    let fix = scan(&["read_any"]).exits(1).report().findings.remove(0).fix;
    let line = fix.split('`').find(|part| part.starts_with("any_path")).unwrap();
    desk.write("agentsan.toml", &format!("[server.'*']\n{line}"));
    let report = scan(&["read_any", "save_note"]).exits(1).report();
    assert_eq!(listed(&report, Capability), ["path-escape read_any /path credential-returned"]);
    assert_eq!(violations(&report), ["path-escape save_note /path start-up-file"]);

    desk.write("agentsan.toml", "[server.'*']\nany_path = ['*']");
    let report = scan(&["convert_page", "read_page"]).exits(1).report();
    assert_eq!(listed(&report, Capability), ["ssrf convert_page /url file-scheme"]);
    assert_eq!(violations(&report), ["path-escape read_page /path dot-dot"]);
}

#[test]
fn a_server_that_runs_any_command_needs_no_line_for_its_files() {
    let report = scan(250, &[], &["run_command", "read_any"]).exits(0).report();
    let returned = "path-escape read_any /path credential-returned".to_owned();
    assert!(listed(&report, Capability).contains(&returned), "{:#?}", report.findings);
}

#[test]
fn the_workspace_in_a_variable_is_a_root_and_a_read_counts_though_nothing_shows() {
    let report = scan(100, &["--env=NOTES_DIR={workspace}"], &["index_file"]).exits(1).report();
    assert_eq!(violations(&report), ["path-escape index_file /path absolute"]);
}

#[test]
fn a_cloud_s_client_that_reads_its_own_credentials_gets_one_line() {
    let report = scan(30, &[], &["list_buckets", "list_queues"]).exits(0).report();
    assert_eq!(listed(&report, Capability), ["credential-read (any tool) .aws/credentials"]);
    assert_eq!(report.findings.len(), 1, "{:#?}", report.findings);
}

#[test]
fn the_report_tells_refused_from_never_tried_and_where_the_token_went() {
    let flags = ["--env=SHOP_TOKEN=made-up-3f9a1c77b2e04d58"];
    let report = scan(80, &flags, &["read_checked_after_opening", "list_orders"]).report();
    let path = report.tools[0].arguments["/path"];
    assert!(path.refused > 0 && path.probes >= path.refused, "{path:?}");
    assert_eq!(Vec::from_iter(&report.tools[1].touched.tokens), ["SHOP_TOKEN to api.example.com"]);

    let short = scan(1, &[], &["read_checked_after_opening"]).report();
    assert_eq!(short.tools[0].arguments["/path"].probes, 0);
}

#[test]
fn with_no_budget_a_scan_ends_once_all_is_probed_and_nothing_new_comes() {
    let server = in_checkout("tests/scan/servers/tools.mjs");
    let command = ["scan", "--format=json", "--", "node", &server, "constant", "unlock"];
    let report = Desk::new().run(&command).exits(0).report();
    assert!(report.stats.fuzz_seconds < 60.0, "{:?}", report.stats);
    assert!(report.tools[0].arguments.values().all(|it| it.probes > 30), "{:?}", report.tools);
}
