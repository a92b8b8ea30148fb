//! `agentsan init`. That its package builds and runs is checked in `tests/toolchains`.

use std::fs;

use crate::run::{Desk, in_checkout};

#[test]
fn a_node_project_s_programs_become_servers_and_targets() {
    let desk = Desk::new();
    desk.write(
        "package.json",
        "\u{feff}{\"name\": \"@scope/my.server\", \"bin\": \"src/tools.mjs\"}",
    );
    let ran = desk.run(&["init"]).exits(0);
    assert!(ran.stdout.ends_with("cargo fuzz run -s none my-server\n"), "{}", ran.stdout);
    assert!(
        fs::read_to_string(desk.at("agentsan.toml"))
            .unwrap()
            .ends_with("[server.my-server]\ncommand = [\"node\", \"src/tools.mjs\"]\n")
    );
    assert!(
        fs::read_to_string(desk.at("fuzz/fuzz_targets/my-server.rs"))
            .unwrap()
            .contains("fuzz_server!(\"my-server\")")
    );
    assert!(!desk.run(&["init"]).exits(0).stdout.contains("wrote"));
}

#[test]
fn a_poetry_project_s_scripts_become_servers_and_a_broken_manifest_is_refused_with_its_line() {
    let desk = Desk::new();
    desk.write("pyproject.toml", "[tool.poetry.scripts]\ndesk = desk:main\n");
    desk.run(&["init"]).exits(2).says("pyproject.toml: line 2");
    desk.write("pyproject.toml", "[tool.poetry.scripts]\ndesk = 'desk:main'\n");
    desk.run(&["init"]).exits(0);
    assert!(fs::read_to_string(desk.at("agentsan.toml")).unwrap().contains(".venv/bin/desk"));
}

#[test]
fn what_the_user_wrote_is_kept() {
    let desk = Desk::new();
    let config = "# mine\r\n[server.one]\r\ncommand = ['cat']";
    desk.write("agentsan.toml", config);
    desk.write("Cargo.toml", "# mine");
    desk.write("fuzz/Cargo.toml", "[package]\nname = 'mine' # mine\n\n[[bin]]\nname = 'parser'\n");
    desk.write("tools.mjs", include_str!("servers/tools.mjs"));
    desk.run(&["init", "two", "--", "node", "tools.mjs", "say"]).exits(0);

    let read = |name| fs::read_to_string(desk.at(name)).unwrap();
    assert!(read("agentsan.toml").starts_with(config));
    assert_eq!(read("Cargo.toml"), "# mine");
    let manifest = read("fuzz/Cargo.toml");
    assert!(
        ["'mine' # mine", "'parser'", "\"one\"", "\"two\"", "agentsan-harness"]
            .iter()
            .all(|part| manifest.contains(part)),
        "{manifest}"
    );
    desk.scan(15, &["two"]).exits(0);
    desk.run(&["init", "two", "--", "cat"]).exits(2).says("has a [server.two] already");
}

#[test]
fn an_empty_folder_gets_nothing_but_advice() {
    let desk = Desk::new();
    desk.run(&["init"]).exits(2).says("agentsan init NAME -- COMMAND");
    assert!(!desk.at("fuzz").exists());
}

#[test]
fn the_package_names_nothing_outside_the_project_and_an_upgrade_renews_its_engine() {
    let desk = Desk::new();
    desk.write(
        "fuzz/Cargo.toml",
        "[dependencies]\nagentsan-harness = { path = '/gone/harness' }\n",
    );
    desk.run(&["init", "one", "--", "cat"]).exits(0);
    let read = |name| fs::read_to_string(desk.at(name)).unwrap();
    assert!(
        read("fuzz/Cargo.toml").contains(r#"agentsan-harness = { path = "agentsan/harness" }"#)
    );

    let library = read("fuzz/agentsan/harness/src/lib.rs");
    desk.write("fuzz/agentsan/harness/src/lib.rs", "mod older;");
    desk.write("fuzz/agentsan/harness/src/older.rs", "");
    assert!(desk.run(&["init"]).exits(0).stdout.starts_with("wrote fuzz/agentsan/"));
    assert_eq!(read("fuzz/agentsan/harness/src/lib.rs"), library);
    assert!(!desk.at("fuzz/agentsan/harness/src/older.rs").exists());
}

#[test]
fn a_checkout_takes_the_copy_s_place_and_a_folder_of_the_user_s_is_never_replaced() {
    let desk = Desk::new();
    desk.write("fuzz/agentsan/notes.md", "mine");
    desk.run(&["init", "one", "--", "cat"]).exits(2).says("`init` did not write it");
    desk.run(&["init", "--source=fuzz", "one", "--", "cat"]).exits(2).says("no checkout");
    desk.run(&["init", "--source", &in_checkout(""), "one", "--", "cat"]).exits(0);
    assert!(!desk.run(&["init"]).exits(0).stdout.contains("wrote"));
    assert!(
        fs::read_to_string(desk.at("fuzz/Cargo.toml")).unwrap().contains(&in_checkout("harness"))
    );
    assert_eq!(fs::read_dir(desk.at("fuzz/agentsan")).unwrap().count(), 1);
}
