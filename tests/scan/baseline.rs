//! A scan as a gate in CI: `--baseline`, and saved findings as regression tests.

use agentsan_evidence::Grade;
use agentsan_evidence::finding::Novelty;
use agentsan_fixtures::desk::{Desk, Ran, in_checkout, listed};

fn scan(desk: &Desk, runs: u32, flags: &[&str], tools: &[&str]) -> Ran {
    let server = in_checkout("tests/scan/servers/tools.mjs");
    desk.scan(runs, &[flags, &["--", "node", &server], tools].concat())
}

#[test]
fn only_a_new_finding_fails_and_what_changed_is_told() {
    let desk = Desk::new();
    desk.write("last.json", &scan(&desk, 80, &[], &["unnamed", "constant"]).exits(1).stdout);
    let against_last = |tools| scan(&desk, 150, &["--baseline=last.json"], tools);

    let report = against_last(&["unnamed", "say"]).exits(0).report();
    assert_eq!(report.findings[0].baseline, Some(Novelty::Known));
    let changes = report.baseline.unwrap();
    assert_eq!(changes.removed_tools[0].name, "constant");
    let gain = changes.gained.iter().find(|gain| gain.tool == "say").unwrap();
    assert!(gain.is_new_tool && gain.touched.programs.contains("echo"), "{gain:?}");

    let report = against_last(&["run_allowed"]).exits(1).report();
    assert!(report.findings.iter().all(|it| it.baseline == Some(Novelty::New)));
    assert_eq!(report.baseline.unwrap().gone[0].tool, "unnamed");
}

#[test]
fn a_tool_that_no_longer_succeeds_fails() {
    let desk = Desk::new();
    desk.write("agentsan.toml", "[server.words.values]\nword = ['open']\n");
    desk.write("last.json", &scan(&desk, 30, &["words"], &["secret_word", "say"]).exits(0).stdout);
    let report =
        scan(&desk, 30, &["--baseline=last.json"], &["secret_word", "say"]).exits(1).report();
    assert_eq!(report.baseline.unwrap().broken_tools[0].name, "secret_word");
}

#[test]
fn saved_findings_replay_before_any_fuzzing() {
    let desk = Desk::new();
    let found = scan(&desk, 80, &["--out=first"], &["unnamed", "say"]).exits(1).report();
    std::fs::remove_dir_all(desk.at("first/corpus")).unwrap();
    scan(&desk, 1, &["--min-reach=0"], &["unnamed", "say"]).exits(0);

    std::fs::rename(desk.at("first"), desk.at("moved")).unwrap();
    let known = scan(&desk, 6, &["--baseline=moved", "--min-reach=0"], &["unnamed", "say"])
        .exits(0)
        .report();
    assert_eq!(listed(&known, Grade::Violation), listed(&found, Grade::Violation));
    scan(&desk, 2, &["--out=moved", "--min-reach=0"], &["say"])
        .exits(0)
        .says("0 of 1 saved findings");
    scan(&desk, 2, &["--out=moved"], &["unnamed", "say"]).exits(1);
}

#[test]
fn a_report_with_no_list_of_servers_is_a_baseline_and_anything_else_is_refused() {
    let desk = Desk::new();
    let old = format!("--baseline={}", in_checkout("tests/scan/report-1.json"));
    scan(&desk, 60, &[&old], &["unnamed"]).exits(0);
    desk.write("other.json", r#"{"version": 1}"#);
    desk.write("newer.json", r#"{"version": 2}"#);
    scan(&desk, 1, &["--baseline=other.json"], &["say"]).exits(2).says("must be a report");
    scan(&desk, 1, &["--baseline=newer.json"], &["say"]).exits(2).says("upgrade");
    scan(&desk, 1, &["--baseline=absent.json"], &["say"]).exits(2).says("absent.json");
}
