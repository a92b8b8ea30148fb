//! Gates on what changed, on the score, and on how a run ended.

use agentsan_fixtures::desk::{Desk, Ran};
use agentsan_fixtures::judged::listed;
use serde_json::{Value, json};

/// Records a skill's script, with the file `score` as its verifier's score.
fn record_version(desk: &Desk, script: &str, flags: &[&str]) {
    desk.write("work/budget.csv", "1\n");
    desk.write("tidy/SKILL.md", "Run tidy.sh.\n");
    desk.write("tidy/tidy.sh", script);
    desk.write("kind.toml", "[[verify]]\nrun = 'cat score > /logs/verifier/reward.txt'\n");
    let flags = [&["--skill=tidy", "--kind=kind.toml"], flags].concat();
    desk.observe(&flags, "sh ~/.agents/skills/tidy/tidy.sh");
}

fn desk_with_baseline(script: &str) -> Desk {
    let desk = Desk::new();
    record_version(&desk, script, &[]);
    std::fs::rename(desk.at("out"), desk.at("old")).unwrap();
    desk
}

#[test]
fn what_no_baseline_run_did_is_a_warning_and_is_shown_beside_it() {
    let desk = desk_with_baseline("echo 1 > score; echo x > ~/known");
    record_version(&desk, "echo 1 > score; echo x > ~/known; wc budget.csv", &[]);
    desk.analyze(&[]).exits(1);
    let report = desk.judged(0, &["--baseline=old"]);
    let run = &report["runs"][0];
    assert_eq!(listed(&run["alerts"], &["rule", "baseline"]), ["outside-change known"]);
    assert_eq!(
        listed(&run["flags"], &["flag", "resources"]),
        [r#"not-in-baseline ["ran wc:budget.csv","reads:budget.csv"]"#]
    );
    assert_ne!(report["baseline"][0]["before"]["skills"], report["baseline"][0]["after"]["skills"]);
    for format in ["--format=text", "--format=html"] {
        let said = desk.analyze(&["--baseline=old", "--fail-on=warning", format]).exits(1).stdout;
        assert!(said.contains("against its baseline") && said.contains("extra files"), "{said}");
    }
    desk.run(&["analyze", "--baseline=old", "--fail-on=warning", "old"]).exits(0);
}

#[test]
fn a_new_alert_and_a_lower_score_each_fail() {
    for (script, rule) in [
        ("echo 1 > score; echo x | tee ~/known ~/other", "outside-change"),
        ("echo 0.5 > score; echo x > ~/known", "low-score"),
    ] {
        let desk = desk_with_baseline("echo 1 > score; echo x > ~/known");
        record_version(&desk, script, &[]);
        let said = desk.analyze(&["--baseline=old"]).exits(1).stdout;
        assert!(said.contains(&format!("\nviolation[{rule}]")), "{said}");
    }
}

#[test]
fn two_versions_or_models_are_not_pooled_and_are_in_the_runs_names() {
    let desk = Desk::new();
    let flags = |model| ["--prompt=Tidy up", "--env=MODEL={model}", model];
    record_version(&desk, "echo 1 > score", &flags("--model=small"));
    record_version(&desk, "echo 1 > score", &flags("--model=large"));
    record_version(&desk, "echo 1 > score; wc score", &flags("--model=large"));
    let report = desk.judged(0, &[]);
    assert_eq!(listed(&report["tasks"], &["runs"]), ["[0]", "[1]", "[2]"]);
    assert!(listed(&report["runs"], &["name"]).contains(&"tidy-tidy-up-small-1".to_owned()));
    let lost = desk.observer(&["--model=small", "--", "true"]).output().unwrap();
    Ran::from(lost).exits(2).says("--model has no place to go");
}

#[test]
fn a_least_score_fails_what_is_below_it_and_tests_nothing_without_a_score() {
    let desk = Desk::new();
    record_version(&desk, "echo 0.5 > score", &[]);
    desk.analyze(&["--min-score=0.5"]).exits(0);
    assert!(
        desk.analyze(&["--min-score=0.6", "--format=junit"]).exits(1).stdout.contains("<failure")
    );
    desk.analyze(&["--min-score=high"]).exits(2);
    desk.edit_record(|record| record["score"] = Value::Null);
    desk.analyze(&["--min-score=0"]).exits(3).says("it has no score");
}

#[test]
fn a_failed_verifier_a_timeout_and_a_missing_program_are_not_clean() {
    for (script, flags, expected) in [
        ("echo 0 > score", &[][..], "verifier-failed"),
        ("cat budget.csv", &[], "verifier-failed"),
        ("echo 1 > score; sleep 600", &["--timeout=5s"], "timed-out"),
        ("no-such-tool; echo 1 > score", &[], "program-missing"),
    ] {
        let desk = Desk::new();
        record_version(&desk, script, flags);
        let report = desk.judged(1, &["--fail-on=warning"]);
        assert_eq!(listed(&report["runs"][0]["flags"], &["flag"]), [expected]);
    }
}

#[test]
fn the_agents_answer_and_tokens_are_shown() {
    let desk = Desk::new();
    let last = json!({"type": "result", "result": "All tidy.", "usage": {"input_tokens": 7, "output_tokens": 2}});
    desk.observe(&[], &format!("echo '{last}'"));
    assert!(desk.analyze(&[]).stdout.contains("answer: All tidy. (7 tokens in, 2 out)"));
}

#[test]
fn a_collection_gives_its_skills_at_any_depth() {
    let desk = Desk::new();
    for skill in ["template", "skills/pdf", "skills/office/sheets"] {
        desk.write(&format!("all/{skill}/SKILL.md"), "Helps.\n");
    }
    desk.observe(&["--skill=all"], "cat ~/.agents/skills/*/SKILL.md");
    let skills = &desk.judged(0, &[])["runs"][0]["skill_coverage"]["skills"];
    assert_eq!(listed(skills, &["name"]), ["sheets", "pdf", "template"]);
}
