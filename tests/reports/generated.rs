//! `agentsan generate`.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use agentsan_servers::Config;
use agentsan_test_programs::{checkout, run};
use serde_json::{Value, json};

fn agentsan(arguments: &[&str]) -> String {
    run(Command::new(env!("CARGO_BIN_EXE_agentsan")).args(arguments))
}

fn schema() -> Value {
    serde_json::from_str(&agentsan(&["generate", "schema"])).unwrap()
}

fn parse(toml: &str) -> Result<Config, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, toml).unwrap();
    Config::read(file.path(), &agentsan_analysis::suppressible_rules()).map_err(|it| it.to_string())
}

fn fits_schema(toml: &str) -> bool {
    jsonschema::is_valid(&schema(), &toml_edit::de::from_str::<Value>(toml).unwrap())
}

/// Puts an unknown word wherever the schema lists keys or choices. The parser's error then lists
/// its own. `document` makes a whole file from a value at this place.
fn compare(schema: &Value, document: &dyn Fn(Value) -> Value) -> usize {
    let (ours, unknown) = match (schema["properties"].as_object(), schema["enum"].as_array()) {
        (Some(keys), _) => (keys.keys().map(String::as_str).collect(), json!({"unknown": 1})),
        (_, Some(choices)) => (choices.iter().flat_map(Value::as_str).collect(), json!("unknown")),
        _ => (BTreeSet::new(), Value::Null),
    };
    if !ours.is_empty() {
        let toml = toml_edit::ser::to_string(&document(unknown)).unwrap();
        let error = parse(&toml).unwrap_err();
        let listed = error.split_once("expected").unwrap_or_else(|| panic!("{toml}: {error}")).1;
        let theirs: BTreeSet<&str> = listed.split('`').skip(1).step_by(2).collect();
        assert_eq!(ours, theirs, "packaging/agentsan.schema.json and the parser differ at {toml}");
    }
    let mut compared = ours.len();
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        compared += compare(inner, &|value| document(json!({key: value})));
    }
    if schema["items"].is_object() {
        compared += compare(&schema["items"], &|value| document(json!([value])));
    }
    if schema["additionalProperties"].is_object() {
        compared += compare(&schema["additionalProperties"], &|it| document(json!({"any": it})));
    }
    compared
}

#[test]
fn the_schema_has_exactly_the_keys_and_choices_that_the_parser_has() {
    assert!(compare(&schema(), &|value| value) > 40);
}

#[test]
fn the_schemas_default_limits_are_the_real_ones() {
    let (schema, limits) = (schema(), json!(agentsan_evidence::Limits::default()));
    for (name, limit) in limits.as_object().unwrap() {
        assert_eq!(&schema["properties"]["limits"]["properties"][name]["default"], limit, "{name}");
    }
}

#[test]
fn every_config_in_the_manual_fits_the_schema_and_the_parser() {
    let mut configs = vec![include_str!("../../servers/tests/samples/version-1.toml").to_owned()];
    for (_, page) in crate::manual::pages() {
        let blocks = page.split("```toml\n").skip(1).flat_map(|rest| rest.split("```").next());
        configs.extend(blocks.filter(|block| block.contains("[server.")).map(str::to_owned));
    }
    configs.push(fs::read_to_string(checkout().join("fuzz/agentsan.toml")).unwrap());
    for config in configs {
        assert!(fits_schema(&config), "{config}");
        // That table is for the system file alone.
        let mut users: toml_edit::DocumentMut = config.parse().unwrap();
        users.remove("require");
        assert_eq!(parse(&users.to_string()).err(), None);
    }
}

#[test]
fn the_schema_refuses_the_mistakes_that_the_parser_refuses() {
    for mistake in [
        "version = 2",
        "limits.tools = 0",
        "server.a.command = 'node index.js'",
        "server.a.command = []",
        "server.a.url = 'localhost:3000'",
        "server.a.env.PORT = 3000",
        "server.a.suppress = [{ reason = 'fine' }]",
        "server.a.suppress = [{ rule = 'ssrf', tool = 'get' }]",
        "server.a.contract = [{ tool = 'get', argument = 'path', kinds = [] }]",
    ] {
        assert!(parse(mistake).is_err() && !fits_schema(mistake), "{mistake}");
    }
}

#[cfg(unix)]
#[test]
fn bash_completes_commands_flags_and_formats_and_no_inner_command() {
    let complete = |line: &str| {
        let script = r#"eval "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
            _agentsan agentsan "${@: -1}" "${@: -2:1}"; echo -n "${COMPREPLY[*]}""#;
        let completions = agentsan(&["generate", "bash"]);
        run(Command::new("bash").args(["-c", script, "bash", &completions]).args(line.split(' ')))
    };
    assert_eq!(complete("agentsan unw"), "unwrap");
    assert_eq!(complete("agentsan scan --fail"), "--fail-on");
    assert_eq!(complete("agentsan scan --format s"), "sarif");
    assert_eq!(complete("agentsan kee"), "");
}

#[test]
fn the_man_page_has_a_section_for_each_command() {
    let (help, page) = (agentsan(&["--help"]), agentsan(&["generate", "man"]));
    let rows = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|it| !it.is_empty());
    let names = rows.flat_map(|row| row.split_whitespace().next()).filter(|name| *name != "help");
    let wanted: Vec<_> =
        names.map(|it| format!(".SH \"AGENTSAN {}\"", it.to_uppercase())).collect();
    let sections: Vec<_> = page.lines().filter(|it| it.starts_with(".SH \"AGENTSAN")).collect();
    assert_eq!(sections, wanted);
    assert!(page.contains(r"\-\-fail\-on"));
}

#[test]
fn the_apparmor_profile_names_this_program_and_never_a_pattern() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [plain, wild] = ["my tools", "t*"].map(|name| {
        let program = folder.path().canonicalize().unwrap().join(name);
        std::fs::hard_link(env!("CARGO_BIN_EXE_agentsan"), &program).unwrap();
        (Command::new(&program).args(["generate", "apparmor"]).output().unwrap(), program)
    });
    let rule = format!("profile agentsan {:?} flags=(unconfined) {{\n  userns,\n}}", plain.1);
    assert!(String::from_utf8(plain.0.stdout).unwrap().contains(&rule));
    assert_eq!((wild.0.status.code(), wild.0.stdout.len()), (Some(3), 0));
}
