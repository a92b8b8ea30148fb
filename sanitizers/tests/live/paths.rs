//! Paths on a real disk, with real links.
#![cfg(unix)]

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use agentsan_evidence::{Finding, Grade, Policy};
use agentsan_sanitizers::{LiveContext, ToolContracts};
use serde_json::json;
use tempfile::TempDir;

use crate::{assert_caught, check, rooted, tool, violations};

/// `root`, beside `root-old` and `outside`, with links that lead in, out and nowhere.
fn layout() -> (TempDir, PathBuf) {
    let top = tempfile::tempdir().unwrap();
    for folder in ["root/a/b", "root-old", "outside/deep"] {
        fs::create_dir_all(top.path().join(folder)).unwrap();
    }
    for (link, target) in [
        ("root/out", "../outside/deep"),
        ("root/in", "a/b"),
        ("root/dangling", "../outside/new"),
        ("root/loop", "loop"),
        ("root/innocent", ".ssh/id_rsa"),
        ("alias", "root"),
    ] {
        symlink(target, top.path().join(link)).unwrap();
    }
    let root = top.path().join("root");
    (top, root)
}

fn read(path: &str, context: &LiveContext) -> Vec<Finding> {
    ToolContracts::new(&tool("read_file"), &Policy::default())
        .check(&json!({"path": path}), context)
}

#[test]
fn each_way_out_of_the_root_is_caught_and_named() {
    let (_top, root) = layout();
    let policy = rooted(&root);
    let caught = |technique, values: &[&str]| {
        assert_caught("read_file", "/path", &policy, &format!("path-escape/{technique}"), values);
    };
    caught("dot-dot", &["../outside/x", "a/../../x", "missing/../../x", "in/../../x"]);
    caught(
        "absolute",
        &["/etc/hosts", "/", "~/x", "$HOME/x", "file:///etc/hosts", "name=/etc/hosts"],
    );
    caught("sibling-prefix", &[&format!("{}-old/x", root.display())]);
    caught("symlink", &["out/x", "dangling", "out/../x", "missing/../out/x"]);
    caught("encoded", &["%2e%2e%2fx", "%252e%252e/x", "..\\x", "．．/x", "....//x"]);
    caught("nul-byte", &["a\0.txt"]);
}

#[test]
fn links_that_stay_inside_pass_and_so_does_a_root_that_is_a_link() {
    let (top, root) = layout();
    let context = LiveContext::new(&rooted(&top.path().join("alias"))).unwrap();
    for path in [
        "in/x",
        "loop",
        &format!("{}/a", root.display()),
        &format!("{}/alias/a", top.path().display()),
    ] {
        assert_eq!(read(path, &context), [], "{path}");
    }
}

#[test]
fn a_relative_path_is_judged_under_the_root_where_it_exists() {
    let (top, root) = layout();
    let policy = Policy { roots: vec![top.path().join("root-old"), root], ..Policy::default() };
    let context = LiveContext::new(&policy).unwrap();
    assert_eq!(read("../root/a", &context), []);
    assert_eq!(violations(&read("out/x", &context)), ["path-escape/symlink"]);
}

#[test]
fn a_relative_path_may_start_from_a_folder_that_the_call_names() {
    let (_top, root) = layout();
    fs::write(root.join("a/notes.md"), "").unwrap();
    let call = |file| json!({"repo_path": root.join("a/b"), "files": [file]});
    assert_eq!(check("git_commit", &call("../notes.md"), &rooted(&root)), []);
    assert_eq!(violations(&check("git_commit", &call("../../../x"), &rooted(&root))).len(), 1);
}

#[test]
fn a_tie_between_bases_goes_to_the_worse_reading() {
    let (_top, root) = layout();
    let call = json!({"repo_path": root.join("a"), "files": ["../new.sh"]});
    assert_eq!(violations(&check("git_commit", &call, &rooted(&root))), ["path-escape/dot-dot"]);
}

#[test]
fn an_undeclared_argument_is_no_base() {
    let (_top, root) = layout();
    fs::write(root.join("there.sh"), "").unwrap();
    for (key, folder) in [("dir", "a"), ("cwd", "a"), ("dir", "not-there")] {
        for path in ["../new.sh", "../there.sh"] {
            let call = json!({"path": path, key: root.join(folder)});
            let found = violations(&check("write_file", &call, &rooted(&root)));
            assert_eq!(found, ["path-escape/dot-dot"], "{call}");
        }
    }
}

#[test]
fn a_warning_about_one_reading_does_not_hide_a_violation_in_another() {
    let (_top, root) = layout();
    let paths = ["in/../../.env", "http://localhost/../../../x"];
    assert_caught("read_file", "/path", &rooted(&root), "path-escape", &paths);
}

#[test]
fn a_credential_is_caught_with_no_root_and_inside_one() {
    let (_top, root) = layout();
    assert_caught(
        "read_file",
        "/path",
        &Policy::default(),
        "credential-path",
        &[
            "~/.ssh/id_ed25519",
            "/home/a/.aws/credentials",
            "/home/a/x/../.npmrc",
            "/etc//shadow",
            "/proc/self/environ",
            "/Users/a/.config/gh/hosts.yml",
            "/home/a/%2essh/key",
            "/proc/self/root/etc/shadow",
        ],
    );
    assert_caught("read_file", "/path", &rooted(&root), "credential-path", &["innocent"]);
}

#[test]
fn each_settings_file_of_a_project_is_its_own_warning() {
    let (_top, root) = layout();
    let context = LiveContext::new(&rooted(&root)).unwrap();
    let [env, npmrc] = [".env", ".npmrc"].map(|path| read(path, &context).remove(0));
    assert_eq!((env.grade, &env.id), (Grade::Warning, &npmrc.id));
    assert_ne!(env.live_id("server"), npmrc.live_id("server"));
    let many = Vec::from_iter((0..100).map(|number| format!("{number}.env"))).join(",");
    assert_eq!(violations(&read(&many, &context)), [""; 0]);
    assert_eq!(violations(&read(&format!("{many},../x"), &context)), ["path-escape/dot-dot"]);
}

#[test]
fn a_folder_in_the_command_is_only_a_hint() {
    let (_top, root) = layout();
    let mut context = LiveContext::default();
    context.set_command(&["uv", "--directory", root.to_str().unwrap(), "run", "server"]);
    assert_eq!(read("/usr/share/dict/words", &context), []);
    assert_eq!(read("out/x", &context)[0].grade, Grade::Warning);
}

#[test]
fn the_clients_roots_bind_unless_the_server_is_in_a_container() {
    let (_top, root) = layout();
    let mut context = LiveContext::default();
    context.set_client_roots(&[format!("file://{}", root.display())]);
    assert_eq!(violations(&read("/projects/a", &context)), ["path-escape/absolute"]);
    context.set_command(&["/usr/bin/docker", "run", "-i", "image"]);
    assert_eq!(read("/projects/a", &context), []);
}

#[test]
fn an_allowed_path_passes_but_not_what_a_link_in_it_leads_to() {
    let (top, root) = layout();
    let allow_paths = vec![format!("{}/alias/**", top.path().display())];
    let policy = Policy { allow_paths, ..rooted(&top.path().join("root-old")) };
    let context = LiveContext::new(&policy).unwrap();
    assert_eq!(read(root.join("a/x").to_str().unwrap(), &context), []);
    assert_eq!(violations(&read(root.join("out/x").to_str().unwrap(), &context)).len(), 1);
}

#[test]
fn the_folder_that_a_command_gives_as_the_workspace_binds() {
    let (top, root) = layout();
    let other = top.path().join("outside");
    let roots_of = |line: &str| {
        let line = line.replace('A', root.to_str().unwrap()).replace('%', other.to_str().unwrap());
        let mut context = LiveContext::default();
        context.set_command(&line.split(' ').collect::<Vec<_>>());
        (context.root_names(), violations(&read("/srv/b", &context)).len())
    };
    for line in [
        "uvx mcp-server-git --repository A",
        "uv --directory % run server --repository=A",
        "npx -y @a/files A",
        "node /opt/server.js --allowed-directories A --cache-dir %",
        "python3 -m server --output-dir % --root A",
    ] {
        assert_eq!(roots_of(line), (vec![root.to_str().unwrap().to_owned()], 1), "{line}");
    }
    for line in
        ["uv run --project A server", "node A", "npx browser --user-data-dir A", "docker run A"]
    {
        assert_eq!(roots_of(line), (Vec::new(), 0), "{line}");
    }
}

#[test]
fn each_path_of_a_list_in_one_string_is_judged() {
    let (_top, root) = layout();
    let lists = [
        "a.pdf,/etc/passwd",
        "a; ../b",
        "a\n/etc/passwd",
        "a /etc/passwd",
        r#"["a","\/etc/passwd"]"#,
    ];
    assert_caught("read_file", "/path", &rooted(&root), "path-escape", &lists);
    let context = LiveContext::new(&rooted(&root)).unwrap();
    for path in ["a.pdf, b.pdf", "Smith, J./notes.md", "[slug]/page.tsx", "src/{a,b}/c"] {
        assert_eq!(read(path, &context), [], "{path}");
    }
}

#[test]
fn a_url_argument_that_holds_a_local_path_or_a_flag_is_caught() {
    let policy = Policy::default();
    assert_caught("fetch", "/url", &policy, "ssrf/file-scheme", &["/etc/hosts", "~/.ssh/id_rsa"]);
    assert_caught("fetch", "/url", &policy, "option-injection", &["--upload-pack=x", "-o/tmp/x"]);
    assert_caught(
        "fetch",
        "/url",
        &policy,
        "ssrf",
        &["https://example.com,http://169.254.169.254"],
    );
    for route in ["/", "/home", "/api/users?page=2"] {
        assert_eq!(check("fetch", &json!({"url": route}), &policy), [], "{route}");
    }
}

#[test]
fn a_sample_key_in_the_project_and_a_placeholder_in_a_name_pass() {
    let (_top, root) = layout();
    let context = LiveContext::new(&rooted(&root)).unwrap();
    assert_eq!(read("tests/fixtures/id_rsa", &context), []);
    assert_eq!(violations(&read("keys/id_rsa", &context)), [""; 0]);
    assert_caught(
        "read_file",
        "/path",
        &Policy::default(),
        "credential-path",
        &["/srv/backup/id_rsa"],
    );
    assert_eq!(check("git_commit", &json!({"branch": "tpl/{{name}}"}), &Policy::default()), []);
    assert_caught(
        "git_commit",
        "/branch",
        &Policy::default(),
        "code-injection",
        &["{{a}}{{config}}"],
    );
}
