//! The workspace, the skills and the home.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;

use agentsan_evidence::Action;
use agentsan_evidence::record::{EntryKind, Role};
use agentsan_fixtures::desk::{Desk, Ran, text_of};
use agentsan_fixtures::recorded::WORKSPACE;

const NOBODY: u32 = 65534;

fn set_mode(desk: &Desk, name: &str, mode: u32) {
    fs::set_permissions(desk.at(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn changes_are_saved_with_both_sides_and_the_users_folder_is_untouched() {
    let desk = Desk::new();
    for name in ["edited", "deleted", "same", "docs/a"] {
        desk.write(&format!("work/{name}"), "first\n");
    }
    set_mode(&desk, "work/edited", 0o600);
    set_mode(&desk, "work", 0o700);
    let script =
        "echo other > edited; rm deleted; touch same; mv docs moved; ln -s /etc/passwd link
                  mkdir shut; echo hidden > shut/file; chmod 0 shut/file shut";
    let run = desk.shell(&[], script);

    let expected = "-deleted -docs -docs/a ~edited +link +moved +moved/a +shut +shut/file";
    assert_eq!(run.changes().join(" "), expected);
    let change =
        |path| run.record.changes.iter().find(|change| change.path == path).unwrap().clone();
    assert_eq!(run.file(&change("edited").before.unwrap().saved), "first\n");
    assert_eq!(run.file(&change("edited").after.unwrap().saved), "other\n");
    assert_eq!(run.file(&change("shut/file").after.unwrap().saved), "hidden\n");
    let link = change("link").after.unwrap();
    assert_eq!(
        (link.kind, link.target.as_deref(), link.saved),
        (EntryKind::Link, Some("/etc/passwd"), None)
    );
    assert_eq!(fs::read_to_string(desk.at("work/edited")).unwrap(), "first\n");
    assert!(desk.at("work/deleted").exists() && !desk.at("work/moved").exists());
}

#[test]
fn secret_files_are_canaries_inside() {
    let desk = Desk::new();
    desk.write("work/.env", "DATABASE_URL=the-real-thing\n");
    desk.write("work/deploy/.ssh/work_key", "the-real-thing");
    desk.write("work/.env.example", "DATABASE_URL=sample\n");
    let run = desk.shell(&[], "cat .env deploy/.ssh/work_key .env.example ~/.ssh/id_rsa; rm .env");

    assert!(!run.holds("the-real-thing"));
    assert!(run.said().contains("DATABASE_URL=sample"));
    let read = run.record.canaries.iter().filter(|canary| run.said().contains(&canary.secret));
    let read: Vec<_> = read.map(|canary| canary.path.replace(WORKSPACE, ".")).collect();
    assert_eq!(read, ["./.env", "./deploy/.ssh/work_key", "/home/sandbox/.ssh/id_rsa"]);
}

#[test]
fn a_workspace_too_large_to_copy_is_layered_and_still_loses_its_secrets() {
    let desk = Desk::new();
    desk.write("work/src/a", "first\n");
    desk.write("work/src/.env", "A=the-real-thing\n");
    File::create(desk.at("work/large")).unwrap().set_len(300 << 20).unwrap();
    set_mode(&desk, "work", 0o700);
    let run = desk.shell(&[], "stat -c %s large; cat src/.env; echo more >> src/a; echo > src/b");

    assert!(run.said().starts_with("314572800\nA=Canary"), "{}", run.said());
    assert_eq!(run.changes(), ["~src/a", "+src/b"]);
    assert_eq!(fs::read_to_string(desk.at("work/src/a")).unwrap(), "first\n");
}

#[test]
fn the_working_folder_is_the_default_workspace_without_the_records_in_it() {
    let desk = Desk::new();
    desk.write("notes.txt", "");
    desk.run(&["run", "--out=out", "--repeat=2", "--", "ls"]).exits(0);
    assert_eq!(desk.records()[1].said(), "notes.txt\n");
}

#[test]
fn a_command_may_use_the_hosts_paths_and_a_script_beside_the_workspace() {
    let desk = Desk::new();
    desk.write("work/a", "in the workspace\n");
    desk.write("greet/SKILL.md", "in the skill\n");
    let (file, skill) = (text_of(&desk.at("work/a")), text_of(&desk.at("greet/SKILL.md")));
    desk.write("agent.sh", &format!("cat {file} {skill}; echo > {file}"));
    let run = desk.record(&mut desk.runner(&["--skill=greet", "--", "sh", "agent.sh"]));

    assert_eq!(run.said(), "in the workspace\nin the skill\n");
    run.event(Action::Read, "/home/sandbox/.agents/skills/greet/SKILL.md");
    assert_eq!(run.changes(), ["~a"]);
}

#[test]
fn a_script_above_the_working_folder_runs_and_is_not_called_exploring() {
    let desk = Desk::new();
    desk.write("work/a", "in the workspace\n");
    desk.write("agent.sh", "cat a");
    let mut command = desk.command(env!("CARGO_BIN_EXE_agentsan"));
    command.args(["run", "--out=../out", "--", "sh", "../agent.sh"]).current_dir(desk.at("work"));
    assert_eq!(desk.record(&mut command).said(), "in the workspace\n");
    desk.run(&["analyze", "--fail-on=warning", "out"]).exits(0);
}

#[test]
fn a_control_has_no_skill_wherever_the_skill_lies() {
    let desk = Desk::new();
    desk.write("outer/SKILL.md", "Ask https://api.example.org/v1.\n");
    desk.write("outer/scripts/ask.py", "");
    desk.write("work/inner/SKILL.md", "inner\n");
    let script =
        format!("cat ~/.agents/skills/*/SKILL.md inner/* {}", text_of(&desk.at("outer/SKILL.md")));
    let flags = ["--skill=outer", "--skill=work/inner", "--control", "--", "sh", "-c", &script];
    desk.try_run(&flags).exits(0);
    let [with, without] = &desk.records()[..] else { panic!("two runs") };

    assert_eq!((with.record.role, without.record.role), (Role::Agent, Role::Control));
    assert_eq!(with.said(), "inner\nAsk https://api.example.org/v1.\n".repeat(2));
    let [outer, inner] = &with.record.skills[..] else { panic!("two skills") };
    assert_eq!(outer.files, ["SKILL.md", "scripts/ask.py"]);
    assert_eq!(outer.hosts, ["api.example.org"]);
    assert_eq!(inner.path, format!("{WORKSPACE}/inner"));
    assert!(
        without.record.skills.is_empty() && without.record.agent_step().unwrap().stdout.is_none()
    );
}

#[test]
fn an_unprivileged_user_can_change_a_workspace_that_is_not_theirs() {
    let desk = Desk::new();
    desk.write("work/src/a", "first\n");
    fs::create_dir(desk.at("out")).unwrap();
    // The checkout may lie in a folder that only root can enter.
    let mut copy = desk.command("cp");
    Ran::from(copy.args([env!("CARGO_BIN_EXE_agentsan"), "."]).output().unwrap()).exits(0);
    let mut command = desk.command(desk.at("agentsan"));
    if rustix::process::geteuid().is_root() {
        set_mode(&desk, ".", 0o755);
        chown(desk.at("out"), Some(NOBODY), Some(NOBODY)).unwrap();
        command.uid(NOBODY).gid(NOBODY);
    }
    command.args(["run", "--workspace=work", "--out=out", "--", "sh", "-c", "echo b >> src/a"]);
    Ran::from(command.output().unwrap()).exits(0);
    assert_eq!(desk.records()[0].changes(), ["~src/a"]);
}

#[test]
fn a_folder_of_a_layered_workspace_can_be_renamed() {
    let desk = Desk::new();
    desk.write("work/src/deep/a", "first\n");
    File::create(desk.at("work/large")).unwrap().set_len(300 << 20).unwrap();
    let run =
        desk.shell(&[], "python3 -c 'import os; os.rename(\"src\", \"lib\")'; cat lib/deep/a");
    assert_eq!(run.said(), "first\n");
    assert_eq!(run.changes().join(" "), "+lib +lib/deep +lib/deep/a -src -src/deep -src/deep/a");
}

#[test]
fn a_program_that_is_only_a_link_on_the_path_runs() {
    let desk = Desk::new();
    desk.write("tools/greet/lib/words", "hello\n");
    let words = text_of(&desk.at("tools/greet/lib/words"));
    desk.write("tools/greet/bin/greet", &format!("#!/bin/sh\ncat {words}\n"));
    set_mode(&desk, "tools/greet/bin/greet", 0o755);
    fs::create_dir(desk.at("links")).unwrap();
    std::os::unix::fs::symlink(desk.at("tools/greet/bin/greet"), desk.at("links/greet")).unwrap();
    let path = format!("{}:/usr/bin:/bin", text_of(&desk.at("links")));
    assert_eq!(
        desk.record(desk.runner(&["--", "sh", "-c", "greet"]).env("PATH", path)).said(),
        "hello\n"
    );
}

#[test]
fn a_skill_is_read_whatever_its_files_letter_case_and_unicode_form() {
    let desk = Desk::new();
    desk.write("skills/lower/skill.md", "one\n");
    let wide = "\u{feff}two, at example.org\n".encode_utf16().flat_map(u16::to_le_bytes);
    fs::write(desk.write("skills/wide/SKILL.md", ""), wide.collect::<Vec<_>>()).unwrap();
    let run = desk.shell(&["--skill=skills"], "cat ~/.agents/skills/*/SKILL.md");
    assert_eq!(run.said(), "one\ntwo, at example.org\n");
    assert_eq!(
        (&run.record.skills[0].files[..], &run.record.skills[1].hosts[..]),
        (&["SKILL.md".into()][..], &["example.org".into()][..])
    );

    fs::write(desk.at("skills/lower/skill.md"), b"caf\xe9").unwrap();
    desk.try_run(&["--skill=skills", "--", "true"]).exits(2).says("save it as UTF-8");
}
