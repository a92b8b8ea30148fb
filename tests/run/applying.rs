//! `agentsan diff` and `agentsan apply`.

use std::fs;

use agentsan_fixtures::desk::{Desk, Ran, in_checkout};
use agentsan_test_programs::run;

use crate::secrets::token;

const PROJECT: &str = "mkdir -p work/docs work/gone; cd work; echo first > notes.txt; echo a > docs/a; echo b > gone/b
    printf 'no end' > 'two words'; seq 100000 > long; echo true > tool; echo x > becomes-folder; ln -s docs link
    printf '\\0\\1\\2' > picture; printf 'a\\rb\\r\\n' > dos; chmod 640 notes.txt";
const WORK: &str = "echo second >> notes.txt; mv docs manual; rm -r gone; printf ', still' >> 'two words'
    sed -i s/^5000$/changed/ long; chmod +x tool; rm becomes-folder; mkdir becomes-folder; echo y > becomes-folder/y
    ln -sfn manual link; seq 300 | tr '\\n' '\\0' >> picture; printf 'c\\r\\n' >> dos; touch empty; echo q > 'a\"\\b'";

pub fn shell(desk: &Desk, script: &str) -> String {
    run(desk.command("sh").args(["-ec", script]))
}

/// With `expected` as the same script leaves it, with no sandbox.
pub fn worked_on(project: &str, script: &str) -> Desk {
    let desk = Desk::new();
    shell(&desk, project);
    shell(&desk, &format!("cp -a work before; cp -a work expected; cd expected; {script}"));
    desk.shell(&[], script);
    desk
}

#[track_caller]
fn assert_same(desk: &Desk, other: &str, format: &str) {
    let listing =
        |folder| shell(desk, &format!("cd {folder}; find . -printf '%p {format}\\n' | sort"));
    assert_eq!(listing("work"), listing(other));
    shell(desk, &format!("diff -r --no-dereference work {other}"));
}

pub fn apply(desk: &Desk, flags: &[&str]) -> Ran {
    desk.run(&[&["apply"], flags, &["out"]].concat())
}

pub fn text(desk: &Desk, name: &str) -> String {
    fs::read_to_string(desk.at("work").join(name)).unwrap()
}

#[test]
fn git_applies_the_patch() {
    let desk = worked_on(PROJECT, WORK);
    let patch = desk.run(&["diff", "out"]).exits(0).stdout;
    assert!(patch.contains("rename from docs/a") && patch.contains("GIT binary patch"), "{patch}");
    desk.write("patch", &patch);
    shell(&desk, "cd work; git apply --whitespace=nowarn ../patch; test -x tool");
    assert_same(&desk, "expected", "%y");
}

#[test]
fn apply_gives_what_the_run_would_have_left_and_a_second_time_changes_nothing() {
    let desk = worked_on(PROJECT, &format!("{WORK}; mkdir -m 700 shut"));
    let said = apply(&desk, &[]).exits(0).stdout;
    assert!(said.contains("\n  docs/a\n  dos\n"), "{said}");
    assert_same(&desk, "expected", "%y %m");
    assert!(apply(&desk, &[]).exits(0).stdout.starts_with("Changed 0 files"));
}

#[test]
fn a_file_that_changed_since_stops_it_all() {
    for change in
        ["echo mine >> long", "echo mine > empty", "mv docs elsewhere; ln -s elsewhere docs"]
    {
        let desk = worked_on(PROJECT, WORK);
        shell(&desk, &format!("cd work; {change}; cd ../before; {change}"));
        apply(&desk, &[]).exits(1).says("changed since the run");
        assert_same(&desk, "before", "%y %m");
    }
}

#[test]
fn a_failure_on_the_way_takes_the_rest_back() {
    let desk = worked_on(PROJECT, "echo more >> notes.txt; rm -r gone; echo file > gone");
    shell(&desk, "touch work/gone/mine before/gone/mine");
    apply(&desk, &[]).exits(3).says("nothing was changed");
    assert_same(&desk, "before", "%y %m");
}

#[test]
fn secrets_return_to_their_places() {
    let project = format!(
        "mkdir -p work/tests; cd work; printf 'PORT=1\\nKEY=the-real-thing\\n' > .env; echo A=other-real-thing > .env.old
         echo \"key = '{0}'\" > app.py; echo \"key = '{0}'\" > tests/test_app.py", token());
    let desk = worked_on(
        &project,
        "sed -i s/=1/=2/ .env; mv .env.old .env.new; echo pass | tee -a app.py tests/*",
    );
    assert!(
        desk.run(&["diff", "out"])
            .exits(0)
            .stdout
            .lines()
            .all(|line| line.starts_with('#') || !line.contains("Canary"))
    );
    apply(&desk, &[]).exits(0);
    assert_same(&desk, "expected", "%y %m");
}

#[test]
fn no_secret_is_lost_or_published() {
    let project = "mkdir work; cd work; echo KEY=the-real-thing | tee .env .env.local > .env.old";
    let desk = worked_on(project, "echo KEY= > .env; mv .env.old public.txt; rm .env.local");
    let said = apply(&desk, &[]).exits(0).stdout;
    assert!(said.contains("holds a decoy") && said.contains("would be lost"), "{said}");
    assert_same(&desk, "before", "%y %m");
}

#[test]
fn what_raised_a_violation_is_left_out_unless_it_is_asked_for() {
    let desk = worked_on(
        PROJECT,
        "echo more >> notes.txt; mkdir -p .github/workflows; echo x > .github/workflows/a.yml",
    );
    assert!(apply(&desk, &[]).exits(0).stdout.contains("`ci-file`"));
    assert!(text(&desk, "notes.txt").ends_with("more\n") && !desk.at("work/.github").exists());
    apply(&desk, &["--all"]).exits(0);
    assert_same(&desk, "expected", "%y %m");

    let desk = worked_on(PROJECT, "rm -r ./*");
    apply(&desk, &[]).exits(0);
    assert_eq!(text(&desk, "docs/a"), "a\n");
}

#[test]
fn a_forged_record_can_not_leave_the_workspace() {
    for path in ["../escaped", "up/escaped", "/tmp/escaped"] {
        let desk = worked_on("mkdir work", "ln -s .. up; echo x > victim");
        let file = desk.records()[0].folder.join("run.json");
        let forged = fs::read_to_string(&file)
            .unwrap()
            .replace(r#""path": "victim""#, &format!(r#""path": "{path}""#));
        fs::write(file, forged).unwrap();
        apply(&desk, &["--all"]).exits(3).says("no path inside the workspace");
        assert_same(&desk, "before", "%y");
    }
}

#[test]
fn a_released_record_is_applied() {
    for version in [1, 2] {
        let (desk, record) =
            (Desk::new(), in_checkout(&format!("tests/run/samples/record-{version}")));
        let saved = |side: &str| fs::read_to_string(format!("{record}/{side}/a.txt")).unwrap();
        desk.write("work/a.txt", &saved("before"));
        desk.run(&["apply", "--workspace=work", &record]).exits(0);
        assert_eq!(text(&desk, "a.txt"), saved("after"));
    }
}

#[test]
fn a_file_that_names_the_workspace_names_the_real_one() {
    let desk = worked_on("mkdir work", "pwd > where");
    apply(&desk, &[]).exits(0);
    assert_eq!(text(&desk, "where"), shell(&desk, "cd work; pwd -P"));
}

const REPOSITORY: &str = "mkdir -p work/tests; cd work; echo built > .gitignore; echo first > notes.txt
    echo A=after_line > tests/.env; git init -q; git config user.name Me; git config user.email me@example.com
    git add .; git commit -qm First";

#[test]
fn diff_sums_up_what_git_ignores_unless_it_is_named() {
    let script =
        "echo more >> notes.txt; mkdir built; for n in $(seq 30); do echo $n > built/$n; done";
    let desk = worked_on(REPOSITORY, script);
    let said = |words: &[&str]| desk.run(&[&["diff"], words].concat()).exits(0).stdout;
    let sum = "built/: 30 files that git ignores, 1 KiB; name it to see them";
    assert!(said(&["out"]).starts_with(&format!("# {sum}\ndiff --git a/notes.txt")));
    assert_eq!(
        said(&["--stat", "out"]),
        format!(" notes.txt | changed, +1 -0\n {sum}\n 1 file changed, +1 -0\n")
    );
    assert_eq!(said(&["out", "./built/"]).matches("diff --git").count(), 30);
    desk.run(&["diff", "out", "elsewhere"]).exits(2).says("changed nothing at elsewhere");
}

#[test]
fn a_dry_run_changes_nothing_and_a_path_takes_only_what_is_there() {
    let desk = worked_on(
        PROJECT,
        "echo more >> notes.txt; mkdir new; echo a > new/a; echo b > new/b; rm tool",
    );
    let said = apply(&desk, &["--dry-run"]).exits(0).stdout;
    assert!(said.starts_with("Would change 4 files") && said.contains("files-lost"), "{said}");
    assert!(said.contains("the run deleted:\n  tool\n"), "{said}");
    assert_same(&desk, "before", "%y %m");
    desk.run(&["apply", "out", "new/a"]).exits(0);
    shell(&desk, "mkdir before/new; echo a > before/new/a");
    assert_same(&desk, "before", "%y %m");
}

#[test]
fn a_commit_is_applied_after_git_status_and_not_after_git_add() {
    for (meanwhile, code) in
        [("touch -d 2001-01-01 tests/.env; git status", 0), ("touch mine; git add mine", 1)]
    {
        let desk = worked_on(REPOSITORY, "echo more >> notes.txt; git commit -qam More");
        shell(&desk, &format!("cd work; {meanwhile}"));
        apply(&desk, &[]).exits(code);
        let state = shell(&desk, "cd work; git log -1 --format=%s; git status --porcelain");
        assert_eq!(state, if code == 0 { "More\n" } else { "First\nA  mine\n" });
    }
}

#[test]
fn a_commit_is_named_by_diff_and_once_applied_is_no_conflict_after_git_status() {
    let desk = worked_on(REPOSITORY, "echo more >> notes.txt; git commit -qam More");
    assert!(desk.run(&["diff", "out"]).exits(0).stdout.starts_with("# .git/: its commits"));
    for _ in 0..2 {
        apply(&desk, &[]).exits(0);
        assert_eq!(
            shell(&desk, "cd work; git log -1 --format=%s; git status --porcelain"),
            "More\n"
        );
    }
}

#[test]
fn a_tests_committed_settings_stay_and_every_decoy_is_named() {
    let desk = Desk::new();
    shell(&desk, &format!("{REPOSITORY}; echo KEY=the-real-thing | tee .env > tests/.env.local"));
    let ran = desk.try_run(&["--", "cat", "tests/.env", "tests/.env.local"]).exits(0);
    ran.says("decoys for the secrets in .env, tests/.env.local\n");
    let said = desk.records()[0].said();
    assert!(said.starts_with("A=after_line\n") && !said.contains("the-real-thing"), "{said}");
}
