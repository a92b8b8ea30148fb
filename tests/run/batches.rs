//! Many runs: repeats, jobs, shards and resuming.

use std::fs;

use agentsan_fixtures::desk::Desk;
use agentsan_fixtures::recorded::Recorded;

fn repeated(desk: &Desk, flags: &[&str]) -> agentsan_fixtures::desk::Ran {
    desk.write(
        "kind.toml",
        "task.name = 'count'\nagent.command = ['sh', '-c', 'echo $AGENTSAN_REPEAT >> a; cat a']",
    );
    desk.try_run(&[&["--kind=kind.toml", "--repeat=3"], flags].concat())
}

fn names(runs: &[Recorded]) -> Vec<&str> {
    runs.iter().map(Recorded::name).collect()
}

#[test]
fn each_repeat_starts_afresh_and_all_are_in_one_summary() {
    let desk = Desk::new();
    let summary = repeated(&desk, &["--jobs=2"]).exits(0).stdout;
    assert_eq!(desk.records().iter().map(Recorded::said).collect::<String>(), "1\n2\n3\n");
    let measured =
        |word: &str| word.parse::<f64>().is_ok_and(|number| number > 3.0 || word.contains('.'));
    let words: Vec<&str> =
        summary.split(' ').map(|word| if measured(word) { "N" } else { word }).collect();
    insta::assert_snapshot!(words.join(" "));
}

#[test]
fn shards_make_the_folders_of_one_process_between_them() {
    let desk = Desk::new();
    repeated(&desk, &["--shard=2/2"]).exits(0);
    assert_eq!(names(&desk.records()), ["count-2"]);
    repeated(&desk, &["--shard=1/2"]).exits(0);
    let runs = desk.records();
    assert_eq!(names(&runs), ["count-1", "count-2", "count-3"]);
    assert!(
        runs.iter()
            .enumerate()
            .all(|(index, run)| (run.record.batch.index, run.record.batch.planned) == (index, 3))
    );
    repeated(&desk, &["--shard=4/4"]).exits(3).says("none of the 3 runs");
}

#[test]
fn shards_from_two_machines_merge_into_one_study() {
    let desk = Desk::new();
    for shard in [1, 2] {
        repeated(&desk, &[&format!("--shard={shard}/2")]).exits(0);
        fs::rename(desk.at("out"), desk.at(&format!("machine-{shard}"))).unwrap();
    }
    desk.run(&["merge", "--out=partial", "machine-1"]).exits(3).says("1 of 3 runs are missing");
    desk.run(&["merge", "--out=out", "machine-1", "machine-2"]).exits(0);
    assert_eq!(desk.records().iter().map(Recorded::said).collect::<String>(), "1\n2\n3\n");
    desk.run(&["analyze", "out"]).exits(0);
}

#[test]
fn the_same_command_again_makes_only_what_is_not_finished() {
    let desk = Desk::new();
    repeated(&desk, &[]).exits(0);
    let json = fs::read_to_string(desk.at("out/count-2/run.json")).unwrap();
    desk.write(
        "out/count-2/run.json",
        &json.replace(r#""finished": true"#, r#""finished": false"#),
    );
    for run in ["count-1", "count-2"] {
        desk.write(&format!("out/{run}/witness"), "");
    }
    repeated(&desk, &[]).exits(0).says("count-1: kept");
    assert!(desk.at("out/count-1/witness").exists() && !desk.at("out/count-2/witness").exists());
    assert!(desk.records().iter().all(|run| run.record.finished));
}

#[test]
fn another_plan_never_replaces_a_record() {
    let desk = Desk::new();
    for text in ["first", "edited"] {
        desk.write("skill/SKILL.md", text);
        repeated(&desk, &["--skill=skill"]).exits(0);
    }
    assert_eq!(desk.records().len(), 6);
}

#[test]
fn a_newer_record_or_a_folder_that_is_no_record_is_left_alone() {
    for (file, text, cause) in [
        ("run.json", r#"{"version": 3}"#, "upgrade agentsan"),
        ("notes", "mine", "it is no record"),
    ] {
        let desk = Desk::new();
        let path = desk.write(&format!("out/count-1/{file}"), text);
        repeated(&desk, &[]).exits(2).says(cause);
        assert_eq!(fs::read_to_string(path).unwrap(), text);
    }
}
