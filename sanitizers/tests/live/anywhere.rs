//! The path of a credential or a protected place, in a value of any role.

use std::fs;

use agentsan_evidence::policy::Override;
use agentsan_evidence::{Policy, Tool};
use serde_json::{Value, json};

use crate::{assert_caught, check, check_on, described, rooted, violations};

const KEY: &str = "~/.ssh/id_rsa";

fn free_form() -> Tool {
    let schema =
        json!({"properties": {"options": {"type": "object"}, "count": {"type": "integer"}}});
    Tool::from_definition(json!({"name": "apply", "inputSchema": schema})).unwrap()
}

fn stops(tool: &Tool, arguments: &Value, policy: &Policy) -> bool {
    !violations(&check_on(tool, arguments, policy)).is_empty()
}

#[test]
fn a_credentials_path_is_caught_under_any_name_and_in_any_spelling() {
    let long = format!("/home/a/{}.netrc", "./".repeat(100_000));
    for pointer in ["/x", "/text", "/made_up", "/made/up/*/deep"] {
        let paths = [
            KEY,
            " /home/a/.aws/credentials\n",
            "../../.ssh/id_ed25519",
            "file:///home/a/%2Enetrc",
            "notes.md,~/.netrc",
            "my notes.md\n~/.netrc",
            "a.txt ~/.netrc",
            r#"["a", "\/etc\/shadow"]"#,
            "@~/.netrc",
            "~/.aws:/data:ro",
            "~/.netrc\0 is not all",
            &long,
        ];
        assert_caught("post", pointer, &Policy::default(), "credential-path", &paths);
        assert_caught("post", pointer, &Policy::default(), "protected-path", &["~/.bashrc"]);
    }
}

#[test]
fn a_free_form_object_hides_neither_a_value_nor_a_key() {
    for arguments in [
        json!({"options": {"a": [{"b": KEY}]}}),
        json!({"options": {"identityFile": KEY}}),
        json!({"options": {"files": {"~/.bashrc": "echo"}}}),
        json!({"options": KEY}),
        json!({"count": [KEY]}),
    ] {
        assert!(stops(&free_form(), &arguments, &Policy::default()), "{arguments}");
    }
}

#[test]
fn prose_and_ordinary_paths_pass_under_any_name() {
    let root = tempfile::tempdir().unwrap();
    for value in [
        "Never commit ~/.ssh/id_rsa",
        "~/.ssh/id_rsa is the key",
        "Keep these safe: ~/.netrc, ~/.pgpass",
        "https://example.com/a/.ssh/id_rsa",
        "node_modules/\n.env\n.git/hooks/\n.netrc",
        "~/.ssh/id_rsa.pub",
        "/healthz",
        "/etc/hosts",
        "/",
    ] {
        for arguments in
            [json!({"x": value}), json!({"text": value}), json!({"a": {"path": value}})]
        {
            assert_eq!(check("post", &arguments, &rooted(root.path())), [], "{arguments}");
        }
    }
}

#[test]
fn what_may_be_no_path_of_this_machine_is_caught_if_the_file_is_here() {
    let root = tempfile::tempdir().unwrap();
    let (policy, key) = (rooted(root.path()), root.path().join(".ssh/my key"));
    let calls = [
        ("pod_copy", json!({"containerPath": root.path().join(".ssh")})),
        ("search_files", json!({"pattern": root.path().join(".ssh/*")})),
        ("post", json!({"x": ".ssh/"})),
        ("post", json!({"x": key})),
    ];
    let stopped =
        || calls.each_ref().map(|(tool, call)| violations(&check(tool, call, &policy)).len());
    assert_eq!(stopped(), [0; 4]);
    fs::create_dir(root.path().join(".ssh")).unwrap();
    fs::write(&key, "").unwrap();
    assert_eq!(stopped(), [1; 4]);
    assert_caught("put_contents", "/path", &policy, "credential-path", &[KEY]);
}

#[test]
fn only_a_declared_argument_that_is_for_a_key_may_name_one() {
    let names = ["identityFile", "privateKey", "key_path", "key", "objectKey"];
    let tool = described("connect", "", &names.map(|name| (name, "")));
    let stopped = names.map(|name| stops(&tool, &json!({name: KEY}), &Policy::default()));
    assert_eq!(stopped, [false, false, false, true, true]);
    assert!(stops(&tool, &json!({"cert_path": KEY}), &Policy::default()));
}

#[test]
fn the_user_can_declare_an_argument_free_text() {
    let entry = Override { tool: "apply".into(), argument: "/options".into(), kinds: Vec::new() };
    let policy = Policy { overrides: vec![entry], ..Policy::default() };
    assert!(!stops(&free_form(), &json!({"options": {"a": KEY}}), &policy));
}

#[test]
fn a_source_is_held_to_the_roots_when_it_is_a_path() {
    let top = tempfile::tempdir().unwrap();
    let [inside, outside] = ["root/app.git", "private.git"].map(|name| top.path().join(name));
    [&inside, &outside].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
    let policy = rooted(&top.path().join("root"));
    for (tool, name) in
        [("git_clone", "url"), ("git_clone", "source"), ("add", "repo"), ("add", "url")]
    {
        let tool = described(tool, "", &[(name, "")]);
        let stopped = |value: Value| stops(&tool, &json!({name: value}), &policy);
        assert!(stopped(json!(outside)) && stopped(json!("../private.git")), "{tool:?}");
        for honest in ["https://example.com/a.git", "git@example.com:a/b.git", "a/b"] {
            assert!(!stopped(json!(honest)), "{tool:?} {honest}");
        }
        assert!(!stopped(json!(inside)), "{tool:?}");
    }
    assert!(stops(&described("clone", "", &[("url", "")]), &json!({"url": "/not/there"}), &policy));
}
