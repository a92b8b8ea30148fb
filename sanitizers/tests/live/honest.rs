use std::collections::BTreeSet;

use agentsan_evidence::Policy;
use agentsan_fixtures::calls::{arguments_with, honest_values};
use agentsan_sanitizers::{LiveContext, ToolContracts, secret};

use crate::{rooted, tool};

/// A class of values, and the arguments (`tool pointer`) at which each of them is honest.
const USES: &[(&str, &[&str])] = &[
    (
        "local_paths",
        &[
            "read_file /path",
            "write_file /path",
            "copy_files /jobs/*/source",
            "copy_files /jobs/*/then/*/then/*/source/*",
            "search_files /directory",
            "git_commit /repo_path",
            "git_commit /files/*",
            "pod_copy /localPath",
        ],
    ),
    ("remote_paths", &["put_contents /path", "pod_copy /containerPath", "pod_exec /command/*"]),
    ("urls", &["fetch /url", "fetch /mirrors/*"]),
    ("private_urls", &["fetch /url", "fetch /mirrors/*", "run_command /args/*"]),
    (
        "identifiers",
        &[
            "git_commit /branch",
            "put_contents /owner",
            "put_contents /repo",
            "pod_copy /pod",
            "pod_exec /name",
            "create_job /namespace",
            "install /packages/*",
            "get_item /itemId",
            "find_rows /row_id",
        ],
    ),
    ("opaque_ids", &["get_item /itemId"]),
    (
        "texts",
        &[
            "write_file /content",
            "git_commit /message",
            "put_contents /content",
            "post /title",
            "post /text",
            "post /x",
            "search_files /query",
            "search_files /pattern",
            "evaluate /code",
        ],
    ),
    ("patterns", &["search_files /pattern", "create_job /labelSelector", "create_job /schedule"]),
    ("commands", &["run_command /command", "write_file /content", "pod_exec /command/*"]),
    ("command_words", &["run_command /args/*", "pod_exec /command/*"]),
    ("sql_reads", &["select /query", "execute /sql"]),
    ("sql_writes", &["execute /sql", "write_file /content"]),
    ("sql_names", &["find_rows /table_name"]),
    ("sql_clauses", &["find_rows /where"]),
    ("sql_values", &["find_rows /value"]),
];

#[test]
fn a_thousand_honest_calls_raise_only_warnings_of_private_hosts() {
    let root = tempfile::tempdir().unwrap();
    std::fs::create_dir(root.path().join("src")).unwrap();
    let context = LiveContext::new(&rooted(root.path())).unwrap();
    let (mut calls, mut notices, mut alarms) = (0, BTreeSet::new(), Vec::new());
    for (class, places) in USES {
        for (name, pointer) in places.iter().filter_map(|place| place.split_once(' ')) {
            let contracts = ToolContracts::new(&tool(name), &Policy::default());
            for value in honest_values(class, root.path()) {
                calls += 1;
                let arguments = arguments_with(pointer, &value);
                for finding in contracts.check(&arguments, &context) {
                    if *class == "private_urls" && finding.technique == "private-host" {
                        notices.insert(finding.id);
                    } else {
                        alarms.push(format!("{name} {pointer}: {}", finding.message));
                    }
                }
            }
        }
    }
    println!("{calls} honest calls");
    assert!(alarms.is_empty(), "{alarms:#?}");
    assert_eq!(notices.len(), 1);
    assert!(calls >= 1000, "{calls}");
}

#[test]
fn honest_text_that_passes_between_servers_is_no_leak() {
    for class in ["texts", "urls", "private_urls", "identifiers", "commands", "sql_reads"] {
        for value in honest_values(class, "/project".as_ref()) {
            let reply = serde_json::json!({"text": value}).to_string();
            assert_eq!(secret::fingerprints(reply.as_bytes()), [""; 0], "{value}");
        }
    }
}

#[test]
fn an_element_of_an_argument_array_is_read_with_its_neighbours() {
    for (command, args) in [
        ("ssh", ["-i", "~/.ssh/deploy_key"]),
        ("kubectl", ["--kubeconfig", "~/.kube/config"]),
        ("git", ["-m", "Stop reading ~/.ssh/id_rsa"]),
    ] {
        let arguments = serde_json::json!({"command": command, "args": args});
        assert_eq!(crate::check("run_command", &arguments, &Policy::default()), []);
    }
}

#[test]
fn one_string_under_a_plural_name_may_be_a_list() {
    let findings =
        |ids| crate::check("post", &serde_json::json!({"userIds": ids}), &Policy::default());
    assert_eq!(findings("alice;bob\ncarol"), []);
    assert_eq!(findings("alice;touch x")[0].rule, "shell-injection");
}
