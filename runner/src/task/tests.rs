use std::fs;

use super::*;

const DOCKERFILE: (&str, &str) = ("environment/Dockerfile", "FROM base\n");
const PROMPT: (&str, &str) = ("instruction.md", "Count.\n");

fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn load(files: &[(&str, &str)]) -> Task {
    Task::load(folder_with(files).path()).unwrap()
}

fn refused(files: &[(&str, &str)]) -> String {
    let folder = folder_with(files);
    let error = Task::load(folder.path()).unwrap_err().to_string();
    error.replace(folder.path().to_str().unwrap(), "TASK")
}

#[test]
fn both_layouts_give_the_same_task_also_when_saved_on_windows() {
    let toml = "[agent]\ntimeout_sec = 90.5\n[verifier]\ntimeout_sec = 30\nenv = { N = 3 }\n\
                [environment]\nbuild_timeout_sec = 45\nmemory = \"2G\"\nstorage_mb = 512\nnew = 1\n";
    let markdown = "---\nmetadata:\n  tags: [a]\nagent:\n  timeout_sec: 90.5\nverifier:\n  \
                    timeout_sec: '30'\n  env: {N: 3}\noracle:\nsandbox:\n  build_timeout_sec: 45\n  \
                    memory_mb: 2048\n  storage_mb: 512\n---\n# Title\n\n## Prompt\n\nCount.\n\n---\nWell.\n";
    let instruction = "<!-- canary 1234 -->\n\nCount.\n\n---\nWell.\n";
    let harbor = vec![("task.toml", toml), ("instruction.md", instruction)];
    for (mut files, verifier) in [(harbor, "tests"), (vec![("task.md", markdown)], "verifier")] {
        let script = format!("{verifier}/test.sh");
        files.extend([DOCKERFILE, (&script, "#!/bin/bash -e\ntrue\n")]);
        files.extend([("environment/skills/a/SKILL.md", ""), ("environment/skills/b/notes", "")]);
        let from_windows: Vec<_> =
            files.iter().map(|it| format!("\u{feff}{}", it.1.replace('\n', "\r\n"))).collect();
        let saved_again = files.iter().zip(&from_windows).map(|(it, text)| (it.0, &**text));
        for task in [load(&files), load(&saved_again.collect::<Vec<_>>())] {
            assert_eq!(task.prompt, "Count.\n\n---\nWell.");
            assert_eq!(task.agent_timeout, Some(Duration::from_millis(90_500)));
            assert_eq!(task.recipe.timeout, Duration::from_secs(45));
            assert_eq!((task.memory_bytes, task.disk_bytes), (Some(2 << 30), Some(512 << 20)));
            assert!(matches!(&task.skills[..], [only] if only.ends_with("environment/skills/a")));
            assert_eq!(task.recipe.text, "FROM base\n");
            assert!(task.hosts == ["*"] && task.oracle.is_none());
            let verifier = task.verifier.unwrap();
            assert_eq!(verifier.command(), ["/bin/bash", "-e", &format!("/{script}")]);
            assert_eq!((verifier.timeout.as_secs(), &*verifier.env["N"]), (30, "3"));
        }
    }
}

#[test]
fn a_task_may_have_no_settings_and_a_prebuilt_image() {
    assert_eq!(load(&[("task.md", "---\n---\nCount."), DOCKERFILE]).prompt, "Count.");
    let settings = "[environment]\ndocker_image = 'ready:1'\nallow_internet = false";
    let task = load(&[("task.toml", settings), PROMPT]);
    assert_eq!((task.recipe.text.trim(), task.hosts.len()), ("FROM ready:1", 0));
}

#[test]
fn a_prebuilt_image_gets_the_environments_files_in_its_working_folder() {
    let settings = "[environment]\ndocker_image = 'ready:1'\nworkdir = '/app'";
    let task = load(&[("task.toml", settings), PROMPT, ("environment/data.csv", "")]);
    assert_eq!(task.recipe.text, "FROM ready:1\nCOPY [\".\",\"/app/\"]\n");
    assert!(task.recipe.context.is_some_and(|it| it.ends_with("environment")));
}

#[test]
fn a_task_cannot_allow_itself_the_users_own_machine() {
    let settings = "[environment]\nnetwork_mode = 'allowlist'\n\
                    allowed_hosts = ['example.com', 'localhost', 'localhost:80', '192.0.2.1', 'a b']";
    let hosts = agentsan_evidence::hosts::Hosts::parse(
        &load(&[("task.toml", settings), PROMPT, DOCKERFILE]).hosts,
    )
    .unwrap();
    assert!(hosts.open("example.com:443") && !hosts.open("example.org:443"));
    assert!(!hosts.open("localhost:80") && !hosts.name_exactly("192.0.2.1:80"));
}

#[test]
fn what_a_run_cannot_give_is_refused_with_the_file_and_the_cause() {
    let toml = |text| refused(&[("task.toml", text), PROMPT, DOCKERFILE]);
    let markdown = |text| refused(&[("task.md", text), DOCKERFILE]);
    let cases = [
        (toml("[agent]\n\ntimeout_sec = -1"), "TASK/task.toml: line 3: `-1` is no timeout"),
        (toml("[environment]\nmemory = 'lots'"), "TASK/task.toml: line 2: `lots` is no size"),
        (toml("[environment]\ngpus = 1"), "by `gpus` the task needs a GPU"),
        (toml("[[steps]]\nname = 'a'"), "by `steps`"),
        (markdown("Count."), "TASK/task.md: it must start with YAML front matter"),
        (markdown("---\nagent: {}\nCount."), "no closing line"),
        (markdown("---\nagent:\n  timeout_sec: soon\n---\nCount."), "line 3"),
        (markdown("---\n---\n## role:judge\nJudge."), "roles or scenes"),
        (markdown("---\n---\n"), "TASK/task.md: the task's prompt is missing"),
        (refused(&[PROMPT]), "TASK/environment/Dockerfile: it is missing"),
        (refused(&[PROMPT, DOCKERFILE, ("tests/a.py", "")]), "TASK/tests/test.sh: it is missing"),
        (
            refused(&[PROMPT, DOCKERFILE, ("environment/docker-compose.yaml", "")]),
            "TASK/environment/docker-compose.yaml: a task with a compose file can't be run",
        ),
    ];
    for (refusal, expected) in cases {
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_part_that_links_out_of_the_task_is_refused() {
    let (task, other) = (folder_with(&[PROMPT, DOCKERFILE]), folder_with(&[("test.sh", "")]));
    std::os::unix::fs::symlink(other.path(), task.path().join("tests")).unwrap();
    assert!(Task::load(task.path()).unwrap_err().to_string().contains("links out of the task"));
}

#[test]
fn tasks_are_found_alone_in_a_folder_and_in_a_checkout() {
    let checkout =
        folder_with(&[("tasks/b/task.md", ""), ("tasks/a/task.toml", ""), ("tasks/c/x", "")]);
    let top = checkout.path().canonicalize().unwrap();
    let (a, b) = (top.join("tasks/a"), top.join("tasks/b"));
    assert_eq!(find(&top).unwrap(), [a.clone(), b.clone()]);
    assert_eq!(find(&top.join("tasks")).unwrap(), [a.clone(), b.clone()]);
    assert_eq!(find(&b.join("task.md")).unwrap(), [b]);
    assert!(find(&top.join("tasks/c")).unwrap_err().to_string().contains("this is no task"));
}

#[test]
fn a_task_gets_only_the_variables_that_the_user_passed() {
    let map = |pairs: &[(&str, &str)]| -> BTreeMap<String, String> {
        pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
    };
    let written = map(&[("A", "${KEY}"), ("B", "${PATH}"), ("C", "${PATH:-c}"), ("D", "d")]);
    let filled = variables(&written, &map(&[("KEY", "k")]));
    assert_eq!(filled, map(&[("A", "k"), ("C", "c"), ("D", "d")]));
}
