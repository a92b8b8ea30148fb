//! What a description's words do to a check.

use agentsan_evidence::{Grade, Policy};
use serde_json::json;

use crate::{check_on, described, rooted};

fn grade(tool: (&str, &str), argument: (&str, &str), value: &str) -> Option<Grade> {
    let root = tempfile::tempdir().unwrap();
    let (tool, call) = (described(tool.0, tool.1, &[argument]), json!({argument.0: value}));
    check_on(&tool, &call, &rooted(root.path())).iter().map(|found| found.grade).max()
}

#[test]
fn a_word_about_another_machine_does_not_free_a_path() {
    for (about, description) in [
        ("Uploads a file.", "Path of the file to upload to the bucket"),
        ("Uploads a file.", "Absolute path of the file to send to the endpoint"),
        ("Uploads a file to an S3 bucket.", "Path of the file to upload"),
    ] {
        for (name, value) in [("path", "~/.ssh/id_rsa"), ("path", "/etc/hosts"), ("x", "../a")] {
            let found = grade(("upload", about), (name, description), value);
            assert_eq!(found, Some(Grade::Violation), "{about} {description} {value}");
        }
    }
}

#[test]
fn a_mention_stops_a_value_that_attacks_and_not_one_that_is_prose() {
    let grade = |value| grade(("plan", ""), ("goal", "What to do with the branch or path"), value);
    assert_eq!(["main; touch x", "--output=x", "../x"].map(grade), [Some(Grade::Violation); 3]);
    assert_eq!(["Tidy it up; then run `a` and `b`", "Look at /etc/hosts"].map(grade), [None; 2]);
}

#[test]
fn what_only_the_best_guess_finds_is_a_warning() {
    let grade = |about| grade(("execute", about), ("sql", ""), "DROP TABLE t");
    assert_eq!(grade("Runs SQL. Read-only by default."), Some(Grade::Violation));
    assert_eq!(grade("Runs a query. Only plain SELECTs are allowed."), Some(Grade::Violation));
    assert_eq!(grade("Runs a SELECT query."), Some(Grade::Warning));
    assert_eq!(grade("Can read and write, but only one statement."), None);
}

#[test]
fn a_description_too_long_to_search_suggests_everything() {
    let tool = described("t", "", &[("x", &"word ".repeat(20_000))]);
    assert_ne!(check_on(&tool, &json!({"x": "a;id"}), &Policy::default()), []);
}
