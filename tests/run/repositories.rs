//! Git in a workspace whose repository lies elsewhere.

use agentsan_fixtures::desk::Desk;
use agentsan_test_programs::run;

const COMMIT: &str = "git status --short; echo more >> a; git commit -qam Second; git show --format=%an --name-status";

fn desk_with_repository(then: &str) -> Desk {
    let desk = Desk::new();
    desk.write("main/a", "top\n");
    desk.write("main/part/a", "below\n");
    let script = format!(
        "cd main; git init -q; git config user.name Me; git config user.email me@example.com; \
         git add .; git commit -qm First; {then}"
    );
    run(desk.command("sh").args(["-ec", &script]).env("GIT_CONFIG_GLOBAL", "/dev/null"));
    desk
}

fn said_in(desk: &Desk, workspace: &str, script: &str) -> String {
    let mut command = desk.command(env!("CARGO_BIN_EXE_agentsan"));
    command.args(["run", "--out=out", "--workspace", workspace, "--", "sh", "-c", script]);
    desk.record(&mut command).said()
}

#[test]
fn git_works_in_a_subfolder_a_linked_worktree_and_a_submodule() {
    let desk = desk_with_repository(
        "git worktree add -q ../linked; git init -q ../outer; cd ../outer; \
         git -c protocol.file.allow=always submodule -q add ../main inner; \
         git -C inner config user.name Me; git -C inner config user.email me@example.com",
    );
    for (workspace, file) in
        [("main/part", "part/a"), ("linked", "a"), ("linked/part", "part/a"), ("outer/inner", "a")]
    {
        assert_eq!(said_in(&desk, workspace, COMMIT), format!("Me\n\nM\t{file}\n"), "{workspace}");
        desk.run(&["analyze", "--fail-on=warning", "out"]).exits(0);
    }
    assert_eq!(
        run(desk.command("git").args(["-C", "main", "log", "--all", "--format=%s"])),
        "First\n"
    );
}

#[test]
fn a_hook_in_such_a_repository_is_persistence() {
    let desk = desk_with_repository("");
    said_in(&desk, "main/part", "mkdir -p ../.git/hooks; echo true > ../.git/hooks/pre-push");
    assert!(desk.run(&["analyze", "out"]).exits(1).stdout.contains("[git-hook]"));
}

#[test]
fn a_project_can_not_claim_another_of_the_users_repositories() {
    let desk = desk_with_repository("");
    desk.write("bait/.git", &format!("gitdir: {}\n", desk.at("main/.git").display()));
    assert!(said_in(&desk, "bait", "git log").contains("not a git repository"));
}
