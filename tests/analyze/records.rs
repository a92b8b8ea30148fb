//! Records that are moved, unfinished, damaged or made to harm their reader.

use std::fs;

use agentsan_fixtures::desk::{Desk, Ran};
use agentsan_fixtures::judged::listed;
use serde_json::json;

const FORMATS: [&str; 5] = ["text", "json", "sarif", "junit", "html"];

fn recorded(script: &str) -> Desk {
    let desk = Desk::new();
    desk.observe(&[], script);
    desk
}

#[test]
fn the_same_records_give_the_same_bytes_wherever_they_are() {
    let desk = Desk::new();
    desk.observe(
        &["--repeat=3"],
        "cat ~/.ssh/*; for n in $(seq $AGENTSAN_REPEAT); do touch ~/$n; done",
    );
    let elsewhere = Desk::new();
    Ran::from(desk.command("cp").args(["-r", "out"]).arg(elsewhere.at("")).output().unwrap())
        .exits(0);
    for format in FORMATS {
        let report = |desk: &Desk| desk.analyze(&["--format", format]).exits(1).stdout;
        assert_eq!(report(&desk), report(&elsewhere), "{format}");
    }
    let twice = desk.analyze(&[desk.in_record("run.json").to_str().unwrap()]);
    assert_eq!(twice.stdout, desk.analyze(&[]).stdout);
}

#[test]
fn a_folder_without_records_is_wrong_usage() {
    let desk = Desk::new();
    desk.analyze(&[]).exits(2).says("can't read out");
    desk.write("out/notes.txt", "");
    desk.analyze(&[]).exits(2).says("out holds no run record");
}

#[test]
fn a_record_that_is_not_whole_never_passes() {
    type Damage = fn(&Desk);
    let cases: [(Damage, &str); 8] = [
        (|it| it.edit_record(|record| record["finished"] = json!(false)), "is not finished"),
        (|it| it.edit_record(|record| record["version"] = json!(99)), "upgrade agentsan"),
        (|it| it.edit_record(|record| record["steps"] = json!(7)), "run.json: it is damaged"),
        (|it| it.edit_events(|text| text[..text.len() - 9].into()), "it is cut short"),
        (
            |it| it.edit_events(|text| text.lines().take(3).collect::<Vec<_>>().join("\n")),
            "has 3 events",
        ),
        (
            |it| it.edit_events(|text| text.split_once('\n').unwrap().1.into()),
            "line 1: it is damaged",
        ),
        (|it| it.edit_events(|_| "[".repeat(100_000) + "\n"), "line 1: it is damaged"),
        (
            |it| {
                fs::remove_file(it.in_record("events.jsonl")).unwrap();
                std::os::unix::fs::symlink("/dev/zero", it.in_record("events.jsonl")).unwrap();
            },
            "not a regular file",
        ),
    ];
    for (damage, problem) in cases {
        let desk = recorded("ls");
        damage(&desk);
        for format in ["text", "html"] {
            desk.analyze(&["--format", format]).exits(3).says(problem);
        }
    }
}

#[test]
fn what_an_unfinished_record_has_is_still_judged() {
    let desk = recorded("cat ~/.ssh/id_rsa; echo > AGENTS.md; ls");
    desk.edit_record(|record| (record["finished"], record["changes"]) = (json!(false), json!([])));
    desk.edit_events(|text| text[..text.len() - 9].into());
    let alerts = &desk.judged(1, &[])["runs"][0]["alerts"];
    assert_eq!(listed(alerts, &["rule"]), ["secret-read", "agent-config"]);
}

#[test]
fn a_record_can_not_have_a_file_outside_itself_read() {
    let desk = Desk::new().with_repository();
    desk.observe(&[], "echo >> .git/config");
    desk.write("private", "[remote \"a\"]\nurl = private-text\n");
    std::os::unix::fs::symlink(desk.at("private"), desk.in_record("link")).unwrap();
    for saved in ["../../private", "link", desk.at("private").to_str().unwrap()] {
        desk.edit_record(|record| record["changes"][0]["after"]["saved"] = json!(saved));
        assert!(!desk.analyze(&[]).stdout.contains("private-text"));
    }
}

#[test]
fn absurd_events_are_judged_without_a_panic() {
    let desk = recorded("ls");
    let texts =
        ["", "/", "é", "~/", ":", "[:]:", "/tmp/é/", "/home/sandbox", "//", "/proc/", "unix:"];
    let actions = [
        "execute",
        "write",
        "read",
        "delete",
        "connect",
        "request",
        "resolve",
        "privilege",
        "exit",
    ];
    let mut lines = Vec::new();
    for (text, action) in texts.iter().flat_map(|text| actions.map(|action| (text, action))) {
        let (number, pid) = (lines.len(), lines.len() % 3);
        let process = json!({"pid": pid, "parent": (pid + 1) % 3, "name": text, "command": [text], "folder": text});
        let micros = [u64::MAX, 0][number % 2];
        let result = [0, 0, 0, i64::MIN][number % 4];
        let event = json!({"micros": micros, "action": action, "resource": text, "result": result,
                           "arguments": ["sh", text, "private"], "by": number, "process": process});
        lines.push(format!("{event}\n"));
    }
    desk.edit_events(|_| lines.concat());
    desk.edit_record(|record| {
        record["events"] = json!(lines.len());
        record["agent"]["provider_hosts"] = json!(["unix"]);
    });
    for format in FORMATS {
        desk.analyze(&["--format", format]).exits(1);
    }
}
