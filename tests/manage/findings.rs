use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::home::{AGENTSAN, Home};

const LOG: &str = ".local/state/agentsan/log.jsonl";
const SAMPLE: &str = include_str!("../../state/tests/samples/state/log.jsonl");

pub fn home_with_log() -> Home {
    let home = Home::new();
    home.write(LOG, SAMPLE);
    home
}

#[test]
fn the_log_is_shown_with_a_servers_text_kept_as_text() {
    insta::assert_snapshot!(home_with_log().ok(&["log"]));
}

#[test]
fn filters_combine() {
    let home = home_with_log();
    let count =
        |filter: &[&str]| home.ok(&[&["log", "--format", "json"], filter].concat()).lines().count();
    assert_eq!(home.ok(&["log", "--format", "json"]), SAMPLE);
    assert_eq!(count(&["--server", "files"]), 2);
    assert_eq!(count(&["--grade", "warning"]), 1);
    assert_eq!(count(&["--rule", "path-escape", "--tool", "read_file"]), 2);
    assert_eq!(count(&["--id", "0123456789ab", "--server", "web"]), 0);
    assert_eq!(home.run(&["log", "--rule", "no-such-rule"]).code, Some(2));
    assert_eq!(home.run(&["log", "--log", "missing.jsonl"]).code, Some(2));
}

#[test]
fn lines_that_are_damaged_or_newer_are_skipped_with_a_warning() {
    let home = Home::new();
    home.write(LOG, format!("{{\"torn\n{{\"version\":2}}\n{SAMPLE}"));
    let outcome = home.run(&["log", "--format", "json"]);
    assert_eq!(outcome.stdout, SAMPLE);
    assert!(outcome.stderr.contains("skipped 2 lines") && outcome.stderr.contains("upgrade"));
}

#[test]
fn following_shows_entries_as_they_come() {
    let home = Home::new();
    let first = SAMPLE.split_inclusive('\n').next().unwrap();
    home.write(LOG, first);
    let mut follow = home.command(AGENTSAN);
    follow.args(["log", "--follow", "--format", "json"]).stdout(Stdio::piped());
    let mut follower = follow.spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut shown = Vec::from_iter(lines.next());
    agentsan_state::write_atomically(&home.path.join(LOG), SAMPLE.as_bytes()).unwrap();
    shown.extend(lines.take(2));
    follower.kill().unwrap();
    follower.wait().unwrap();
    assert_eq!(shown, SAMPLE.lines().collect::<Vec<_>>());
}

#[test]
fn an_allowed_finding_shows_in_the_status_until_it_is_taken_back() {
    let home = home_with_log();
    insta::assert_snapshot!(home.ok(&["allow", "0123456789ab"]) + &home.ok(&["status"]));
    home.ok(&["allow", "--undo", "0123456789ab"]);
    assert!(!home.ok(&["status"]).contains("llowed"));
    assert_eq!(home.run(&["allow", "path-escape"]).code, Some(2));
    assert!(home.run(&["allow", "ffffffffffff"]).stderr.contains("no such finding"));
}
