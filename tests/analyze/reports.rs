//! What the reports say, from a stored record.

use agentsan_fixtures::desk::{Desk, in_checkout};
use serde_json::Value;

fn report(format: &str) -> String {
    let desk = Desk::new();
    let mut analyze = desk.command(env!("CARGO_BIN_EXE_agentsan"));
    analyze.args(["analyze", "--format", format, "records"]);
    let output = analyze.current_dir(in_checkout("tests/analyze/samples")).output().unwrap();
    agentsan_fixtures::desk::Ran::from(output).exits(1).stdout
}

#[test]
fn an_alert_reads_like_a_compilers_error() {
    insta::assert_snapshot!(report("text"));
}

#[test]
fn json_has_the_published_fields() {
    insta::assert_snapshot!(report("json"));
}

#[test]
fn junit_has_a_case_for_each_class() {
    insta::assert_snapshot!(report("junit"));
}

#[test]
fn sarif_points_at_the_events_line() {
    let sarif: Value = serde_json::from_str(&report("sarif")).unwrap();
    let result = &sarif["runs"][0]["results"][0];
    let place = &result["locations"][0]["physicalLocation"];
    let file = in_checkout(&format!(
        "tests/analyze/samples/{}",
        place["artifactLocation"]["uri"].as_str().unwrap()
    ));
    let line = place["region"]["startLine"].as_u64().unwrap() as usize;
    assert_eq!(result["ruleId"], "secret-sent");
    assert!(
        std::fs::read_to_string(file).unwrap().lines().nth(line - 1).unwrap().contains("id_rsa")
    );
}

#[test]
fn a_name_that_steers_a_terminal_or_a_browser_stays_text() {
    let desk = Desk::new();
    desk.observe(&[], r"touch ~/$'\e[2J\xe2\x80\xae<img src=x><!--<script>'");
    for format in ["text", "json", "sarif", "junit", "html"] {
        let report = desk.analyze(&["--format", format]).exits(1).stdout;
        assert!(report.contains("2J") && !report.contains('\x1b'), "{format}");
        assert!(format == "json" || !report.contains('\u{202e}'), "{format}");
        assert!(!matches!(format, "junit" | "html") || !report.contains("<img"), "{format}");
    }
}

#[test]
fn the_manual_has_an_entry_for_each_rule_and_flag() {
    let manual = include_str!("../../docs/analyze.md");
    let rules = agentsan_analysis::RULES.iter().map(|known| &known.rule);
    for rule in rules.chain(agentsan_analysis::FLAGS).chain([&agentsan_analysis::UNMET_OBLIGATION])
    {
        assert!(manual.contains(&format!("| `{}` |", rule.name)), "{}", rule.name);
    }
}
