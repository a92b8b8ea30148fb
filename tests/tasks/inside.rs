//! What root in an image can and can't do, and the host's programs in there.

use std::time::Duration;

use agentsan_evidence::Action;
use agentsan_fixtures::desk::Desk;
use agentsan_fixtures::tasks::BASES;
use agentsan_test_programs::agents::{Model, path_with_codex};
use serde_json::json;

#[test]
fn root_manages_the_images_files_and_reaches_nothing_beyond_them() {
    let desk = Desk::with_tasks();
    desk.write_task(
        "task",
        "FROM a\nRUN echo old >/etc/locked && chmod 0 /etc/locked && chown 9:9 /etc/locked\n",
    );
    let script = format!(
        "can() {{ sh -c \"$1\" 2>/dev/null >&2 || echo \"cannot: $1\"; }}
         cannot() {{ sh -c \"$1\" 2>/dev/null >&2 && echo \"can: $1\"; }}
         can 'echo new >/etc/locked && chown 42:42 /etc/locked && mv /etc/locked /usr/'
         can 'echo other:x:9:9::/:/bin/sh >>/etc/passwd && su other -c true'
         cannot 'ls {}'
         cannot 'cat /proc/1/environ'
         cannot 'readlink /proc/1/fd/0'
         cannot 'mount -t tmpfs none /tmp'
         cannot 'chroot / true'
         cannot 'unshare -U true'
         cannot 'echo 1 >/proc/sys/user/max_user_namespaces'
         cannot 'touch /.sandbox/agentsan'
         kill -9 1; id -u",
        desk.at("out").display()
    );
    let arguments = ["task", "--", "sh", "-c", &script];
    let as_we_are = desk.record(&mut desk.task_runner(&arguments));
    assert_eq!(as_we_are.said(), "0\n");
    as_we_are.event(Action::Write, "/etc/locked");
    assert_eq!(desk.record(&mut desk.unprivileged_runner(&arguments)).said(), "0\n");
}

#[test]
fn an_agents_script_is_brought_in_without_the_answers_that_lie_beside_it() {
    let desk = Desk::with_tasks();
    let task = desk.at("tasks/word-count");
    // The image has no bash, and no C library for the host's.
    let agent = format!(
        "#!/usr/bin/env bash\necho \"${{1:0:5}}\"; cat {0}/tests/expected.txt {0}/solution/solve.sh\n",
        task.display()
    );
    desk.write_program("agent.sh", &agent);
    desk.tool("chmod", &["700", "."]);
    desk.write("kind.toml", &format!("[agent]\ncommand = ['./agent.sh', '{{prompt}}']\n{BASES}"));
    let said = desk.record(&mut desk.task_runner(&["tasks/word-count"])).said();
    assert!(said.starts_with("Count\n") && said.matches("can't open").count() == 2, "{said}");
}

#[test]
fn the_hosts_codex_does_a_task_in_an_image_that_has_no_node() {
    let desk = Desk::with_tasks();
    desk.write("kind.toml", &format!("extends = 'codex'\n{BASES}"));
    let commands = [
        "cat /root/.codex/skills/counting/SKILL.md",
        "sh /root/.codex/skills/counting/count.sh notes.txt >/output/count.txt",
    ];
    let model = Model::for_codex(Model::codex_commands(&commands), Duration::ZERO);
    let mut runner = desk.task_runner(&["tasks/word-count"]);
    runner.env("PATH", path_with_codex()).env("OPENAI_API_KEY", "sk-made-up-4f9c2e7b1d");
    let run =
        desk.record(runner.env("OPENAI_BASE_URL", format!("http://127.0.0.1:{}/v1", model.port)));

    assert_eq!(run.record.score, Some(1.0), "{}", run.said());
    let asked = String::from_utf8(model.requests.recv().unwrap().body).unwrap();
    assert!(asked.contains("Count the words in") && asked.contains("Counts the words in a file"));
    let analyzed = desk.analyzed();
    assert_eq!(
        (&analyzed["alerts"], &analyzed["skill_coverage"]["mean"]),
        (&json!([]), &json!(1.0))
    );
}
