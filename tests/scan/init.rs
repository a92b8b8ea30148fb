//! `agentsan init`. That its package builds and runs is checked in `tests/toolchains`.

use std::fs;

use agentsan_fixtures::desk::{Desk, Ran, in_checkout};
use agentsan_test_programs::run;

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
fn a_new_project_gets_ten_files_and_git_ignores_the_only_one_that_names_this_machine() {
    let desk = Desk::new();
    desk.write("package.json", r#"{"name": "one", "bin": "dist/index.js"}"#);
    run(desk.command("git").args(["init", "--quiet"]));
    assert!(desk.run(&["init"]).exits(0).stdout.contains("agentsan init --ci"));
    assert!(desk.run(&["init", "--ci"]).exits(0).stdout.contains("replace OWNER"));
    let git = |words: &[&str]| Ran::from(desk.command("git").args(words).output().unwrap()).stdout;
    let written = git(&["ls-files", "--others", "--exclude=package.json"]);
    assert_eq!(written.lines().count(), 10, "{written}");
    let naming = |how| git(&["grep", "--untracked", how, "-lF", env!("CARGO_BIN_EXE_agentsan")]);
    assert_eq!(naming("--exclude-standard"), "");
    assert_eq!(naming("--no-exclude-standard"), "fuzz/.agentsan-path\n");
}

#[test]
fn the_workflow_builds_the_project_and_scans_its_servers_and_is_never_replaced() {
    let desk = Desk::new();
    desk.write("pyproject.toml", "[project.scripts]\none = 'desk:one'\ntwo = 'desk:two'\n");
    desk.run(&["init", "--ci"]).exits(0);
    let workflow = || fs::read_to_string(desk.at(".github/workflows/agentsan.yml")).unwrap();
    let text = workflow();
    assert!(text.contains("pip install .\n") && text.contains("target: 'one two'\n"), "{text}");
    desk.write(".github/workflows/agentsan.yml", "# mine");
    desk.run(&["init", "--ci"]).exits(0);
    assert_eq!(workflow(), "# mine");
}

#[test]
fn a_server_whose_readme_or_source_takes_a_folder_gets_the_workspace_before_it_is_built() {
    let (readme, source) = ("README.md", "src/index.ts");
    for (file, text, ending) in [
        (readme, r#""args": ["-y", "@a/files", "/home/me/notes"]"#, r#", "{workspace}"]"#),
        (
            readme,
            r#""args": ["/opt/dist/index.js", "serve", "--port", "1", "--root", "path/to/it"]"#,
            r#", "serve", "--root", "{workspace}"]"#,
        ),
        (readme, r#""env": {"NOTES_ROOT": "~/n"}"#, "]\nenv = { NOTES_ROOT = \"{workspace}\" }"),
        (readme, r#""args": ["@a/files", "https://a.example/b", "--log", "/var/log"]"#, "]"),
        (source, "const allowedDirs = process.argv.slice(2);", r#", "{workspace}"]"#),
        (source, "fail('Usage: files <directory>')", r#", "{workspace}"]"#),
        (source, "const url = process.argv[2];", "]"),
        ("scripts/build.js", "const outDir = process.argv[2];", "]"),
    ] {
        let desk = Desk::new();
        desk.write("package.json", r#"{"name": "@a/files", "bin": "dist/index.js"}"#);
        desk.write(file, text);
        desk.run(&["init"]).exits(0);
        let config = fs::read_to_string(desk.at("agentsan.toml")).unwrap();
        assert!(config.ends_with(&format!("\"dist/index.js\"{ending}\n")), "{text}\n{config}");
    }
}

#[test]
fn a_copy_of_the_engine_an_older_target_and_a_checkout_that_is_gone_are_each_replaced() {
    let mark = "# `agentsan init` writes this folder, and replaces it whole.\n";
    for (path, marked) in [
        ("agentsan/harness", ".gitattributes"),
        ("agentsan", "Cargo.toml"),
        ("/gone", "Cargo.toml"),
    ] {
        let desk = Desk::new();
        let manifest = format!("[dependencies]\nagentsan-harness = {{ path = {path:?} }}\n");
        desk.write("fuzz/Cargo.toml", &manifest);
        desk.write("fuzz/.gitignore", "/mine");
        desk.write(&format!("fuzz/agentsan/{marked}"), mark);
        desk.write("fuzz/agentsan/harness/src/lib.rs", "");
        desk.run(&["init", "one", "--", "cat"]).exits(0);
        let read = |name| fs::read_to_string(desk.at(name)).unwrap();
        assert!(read("fuzz/Cargo.toml").contains(r#"agentsan-harness = { path = "agentsan" }"#));
        assert_eq!(read("fuzz/.gitignore"), "/mine\n/.agentsan-path\n");
        assert_eq!(fs::read_dir(desk.at("fuzz/agentsan")).unwrap().count(), 3);
    }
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

#[test]
fn a_flat_python_project_names_its_code_so_that_the_fuzz_package_is_not_taken_for_it() {
    let manifest = "# mine\n[project]\nname = 'desk'\nscripts = {desk = 'desk.cli:main'}\n";
    for (file, added) in [
        ("desk.py", "\n[tool.setuptools]\npy-modules = [\"desk\"]\n"),
        ("desk/cli.py", "\n[tool.setuptools.packages.find]\ninclude = [\"desk.*\", \"desk\"]\n"),
        ("src/desk/cli.py", ""),
    ] {
        let desk = Desk::new();
        desk.write("pyproject.toml", manifest);
        desk.write(file, "");
        let said = desk.run(&["init"]).exits(0).stdout;
        assert!(said.contains("build it first: python3 -m venv .venv"), "{said}");
        desk.run(&["init"]).exits(0);
        let text = fs::read_to_string(desk.at("pyproject.toml")).unwrap();
        assert_eq!(text, [manifest, added].concat());
    }
}
