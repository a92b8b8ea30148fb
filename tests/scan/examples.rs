//! Every planted fault of `servers/examples` is found, and no safe twin is accused.

use agentsan_evidence::Grade;
use agentsan_evidence::scan::{Feedback, ScanReport};
use agentsan_fixtures::desk::{Desk, in_checkout, listed, text_of, untested};
use agentsan_test_programs::example_server;

const NOTES_RUNS: u32 = 400;
const DESK_RUNS: u32 = 1500;
const LEDGER_RUNS: u32 = 1200;

fn assert_clean(report: &ScanReport) {
    assert_eq!(report.findings, []);
    assert_eq!(untested(report), [""; 0]);
}

fn assert_each_replays(desk: &Desk, report: &ScanReport, safe_twin: &[&str]) {
    for file in report.findings.iter().map(|finding| finding.file.as_deref().unwrap()) {
        desk.run(&["replay", file]).exits(1);
        desk.run(&[&["replay", file, "--"], safe_twin, &["{workspace}"]].concat()).exits(0);
    }
}

#[test]
fn the_rust_server_s_faults_are_found_with_no_view_of_its_code() {
    let desk = Desk::new();
    let report = desk
        .scan(NOTES_RUNS, &["--", &text_of(&example_server("notes-faulty")), "{workspace}"])
        .exits(1)
        .report();
    assert_eq!(
        listed(&report, Grade::Violation),
        [
            "path-escape read_note /path sibling-prefix",
            "path-escape write_note /path sibling-prefix",
            "shell-injection find_tagged /tag shell-syntax"
        ]
    );
    assert_eq!(report.stats.feedback, Feedback::BlackBox);
    assert_each_replays(&desk, &report, &[&text_of(&example_server("notes-safe"))]);
}

#[test]
fn the_safe_rust_server_is_clean() {
    assert_clean(
        &Desk::new()
            .scan(NOTES_RUNS, &["--", &text_of(&example_server("notes-safe")), "{workspace}"])
            .exits(0)
            .report(),
    );
}

#[test]
fn the_node_server_s_faults_are_found_one_behind_three_comparisons() {
    let desk = Desk::new();
    let report = desk
        .scan(
            DESK_RUNS,
            &[
                "--",
                "node",
                &in_checkout("servers/examples/release-desk/faulty.mjs"),
                "{workspace}",
            ],
        )
        .exits(1)
        .report();
    assert_eq!(
        listed(&report, Grade::Violation),
        [
            "option-injection recent_commits /ref leading-dash",
            "server-crash slowest_build valid-call",
            "shell-injection announce_build /build_id shell-syntax",
            "ssrf fetch_changelog /url private-name",
            "ssrf fetch_changelog /url redirect",
        ]
    );
    assert_eq!(report.stats.feedback, Feedback::Node);
    assert_each_replays(
        &desk,
        &report,
        &["node", &in_checkout("servers/examples/release-desk/safe.mjs")],
    );
}

#[test]
fn the_safe_node_server_is_clean_over_http() {
    let server = in_checkout("servers/examples/release-desk/safe.mjs");
    let report = Desk::new()
        .scan(
            DESK_RUNS,
            &[
                "--url=http://127.0.0.1:3000/mcp",
                "--",
                "node",
                &server,
                "{workspace}",
                "--port",
                "3000",
            ],
        )
        .exits(0)
        .report();
    assert_clean(&report);
    assert!(report.tools.iter().all(|tool| tool.coverage_points > 0));
}

#[test]
fn the_python_server_s_faults_are_found_in_tools_prompts_and_resources() {
    let desk = Desk::new();
    let report = desk
        .scan(
            LEDGER_RUNS,
            &["--", "python3", &in_checkout("servers/examples/ledger/faulty.py"), "{workspace}"],
        )
        .exits(1)
        .report();
    assert_eq!(
        listed(&report, Grade::Violation),
        [
            "code-injection total /field expression",
            "path-escape resource:ledger://receipts/{path} /path absolute",
            "read-only-write run_query /sql disguised-write",
            "secret-leak summary sent-to-unrelated-host",
            "shell-injection prompt:review_account /account shell-syntax",
            "sql-injection count_rows /table sql-syntax",
        ]
    );
    assert_eq!(report.stats.feedback, Feedback::Python);
    assert_each_replays(
        &desk,
        &report,
        &["python3", &in_checkout("servers/examples/ledger/safe.py")],
    );
}

#[test]
fn the_safe_python_server_is_clean() {
    assert_clean(
        &Desk::new()
            .scan(
                LEDGER_RUNS,
                &["--", "python3", &in_checkout("servers/examples/ledger/safe.py"), "{workspace}"],
            )
            .exits(0)
            .report(),
    );
}
