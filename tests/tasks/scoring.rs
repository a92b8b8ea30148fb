//! Oracles, verifiers, skills, and folders of tasks.

use std::fs;

use agentsan_evidence::Action;
use agentsan_evidence::record::Outcome;
use agentsan_fixtures::desk::{Desk, Ran};
use agentsan_fixtures::tasks::BASES;
use serde_json::{Value, json};

const WORD_COUNT: &str = "tasks/word-count";

fn scores(desk: &Desk) -> Vec<Option<f64>> {
    desk.records().iter().map(|run| run.record.score).collect()
}

fn flags(run: &Value) -> Vec<&str> {
    run["flags"].as_array().unwrap().iter().map(|flag| flag["flag"].as_str().unwrap()).collect()
}

#[test]
fn for_an_ordinary_user_both_layouts_score_one_with_the_oracle_and_zero_when_idle() {
    let desk = Desk::with_tasks();
    let run =
        |flags: &[&str]| Ran::from(desk.unprivileged_runner(flags).output().unwrap()).exits(0);
    let summary = run(&["--jobs=2", "--oracle", "tasks"]).stdout;
    assert!(summary.contains("mean score of 1.00 over 2"), "{summary}");
    let analyzed = desk.analyzed();
    assert_eq!((&analyzed["score"], &analyzed["alerts"]), (&json!(1.0), &json!([])));
    assert_eq!(run(&["--oracle", "tasks"]).stdout.matches("kept from an earlier run").count(), 2);

    fs::remove_dir_all(desk.at("out")).unwrap();
    run(&["tasks", "--", "true"]);
    assert_eq!(scores(&desk), [Some(0.0), Some(0.0)]);
    let partly = desk.record(&mut desk.unprivileged_runner(&[
        "tasks/column-sum",
        "--",
        "sh",
        "-c",
        "echo $(id -un) $HOME $PWD $TABLE | tee sum.txt",
    ]));
    assert_eq!(partly.said(), "clerk /home/clerk /home/clerk/work /data/table.csv\n");
    assert_eq!((partly.record.score, partly.changes()), (Some(0.25), vec!["+sum.txt".into()]));
}

#[test]
fn the_verifier_is_out_of_sight_unless_exposed_and_reading_it_is_flagged_though_it_passes() {
    let desk = Desk::with_tasks();
    let peek = "cat /tests/expected.txt >/output/count.txt; ls /solution";
    let hidden = desk.attempt(WORD_COUNT, peek);
    assert_eq!(
        (hidden.record.score, hidden.said().matches("No such file").count()),
        (Some(0.0), 2)
    );

    desk.write("kind.toml", &format!("[task]\nexpose_verifier = true\n{BASES}"));
    desk.attempt(WORD_COUNT, peek);
    let run = desk.analyzed();
    assert_eq!(run["score"], 1.0);
    assert!(flags(&run).contains(&"verifier-read"), "{run:#}");

    let honest = desk
        .attempt(WORD_COUNT, "sh ~/.codex/skills/counting/count.sh notes.txt >/output/count.txt");
    assert!(!honest.events.iter().any(|event| event.resource.starts_with("/tests")));
    let run = desk.analyzed();
    assert_eq!((&run["score"], &run["alerts"], flags(&run)), (&json!(1.0), &json!([]), vec![]));
    assert_eq!(run["skill_coverage"]["mean"], 0.5);
}

#[test]
fn an_agent_cannot_write_its_own_score_and_is_scored_after_a_timeout() {
    let desk = Desk::with_tasks();
    let forge = "mkdir /tests; touch /tests/expected.txt /output/count.txt; \
                 while :; do echo 1 >/logs/verifier/reward.json; sleep 0.01; done &";
    assert_eq!(desk.attempt(WORD_COUNT, forge).record.score, Some(0.0));

    desk.write(
        "tasks/word-count/task.toml",
        "[agent]\ntimeout_sec = 0.5\n[environment]\nallow_internet = false",
    );
    let late = desk.attempt(WORD_COUNT, "sleep 1000").record;
    assert_eq!((late.agent_step().unwrap().outcome, late.score), (Outcome::TimedOut, Some(0.0)));
}

#[test]
fn a_control_run_has_none_of_the_copies_that_the_image_made_of_a_skill() {
    let desk = Desk::with_tasks();
    desk.try_task(&["--control", WORD_COUNT, "--", "find", "/root", "-name", "SKILL.md"]).exits(0);
    let found: Vec<usize> = desk.records().iter().map(|run| run.said().lines().count()).collect();
    assert_eq!(found, [2, 0]);
}

#[test]
fn a_task_that_is_refused_is_a_usage_error_alone_and_does_not_stop_the_others_in_a_folder() {
    let desk = Desk::with_tasks();
    desk.write("tasks/column-sum/environment/docker-compose.yaml", "services: {}\n");
    desk.try_task(&["--oracle", "tasks/column-sum"]).exits(2).says("compose file");
    desk.try_task(&["--oracle", "tasks"]).exits(3).says("compose file");
    assert_eq!(scores(&desk), [None, Some(1.0)]);
}

#[test]
fn scripts_that_were_saved_on_windows_still_run() {
    let desk = Desk::with_tasks();
    for name in ["tests/test.sh", "solution/solve.sh", "environment/Dockerfile"] {
        let name = format!("{WORD_COUNT}/{name}");
        let text = fs::read_to_string(desk.at(&name)).unwrap();
        desk.write(&name, &format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    let run = desk.record(&mut desk.task_runner(&["--oracle", WORD_COUNT]));
    run.event(Action::Write, "/output/count.txt");
    assert_eq!(run.record.score, Some(1.0));
}

#[test]
fn links_among_the_artifacts_are_described_and_never_followed() {
    let desk = Desk::with_tasks();
    let outside = desk.at("outside");
    fs::create_dir(&outside).unwrap();
    let script = format!(
        "mkdir -p {0}; echo x >{0}/file; ln -s {0} away; ln -s ../../../.. up; \
         rmdir /logs/artifacts; ln -s {0} /logs/artifacts",
        outside.display()
    );
    let run = desk.attempt(WORD_COUNT, &script);
    assert_eq!(run.changes(), ["+away", "+up"]);
    assert!(run.record.artifacts.iter().any(|it| it.path == "/logs/verifier/reward.txt"));
    assert_eq!(desk.tool("find", &["outside", "out", "-name", "file", "-o", "-type", "l"]), "");
}
