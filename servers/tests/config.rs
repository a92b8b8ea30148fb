//! `agentsan.toml`, right and wrong.

#![cfg(unix)]

use std::fs;
use std::path::Path;

use agentsan_evidence::ContractKind;
use agentsan_servers::{Config, Mode};
use serde_json::json;

const SAMPLE: &str = include_str!("samples/version-1.toml");

fn read(folder: &Path, text: &str) -> Result<Config, String> {
    let path = folder.join("app [1]/agentsan.toml");
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    Config::for_proxy(Some(&path), &["path-escape"]).map_err(|error| error.to_string())
}

#[test]
fn a_file_of_version_1_opens_with_paths_relative_to_it() {
    let folder = tempfile::tempdir().unwrap();
    let (config, app) = (read(folder.path(), SAMPLE).unwrap(), folder.path().join("app [1]"));
    assert_eq!((config.limits.message_bytes, config.limits.json_depth), (1_000_000, 128));
    let files = &config.servers["files"];
    assert_eq!(files.command, [app.join("bin/files").to_str().unwrap(), "{workspace}"]);
    assert_eq!(files.policy.roots, [app.join("data"), "{workspace}".into()]);
    assert_eq!(files.mounts, [Path::new("/opt/files")]);
    assert_eq!(
        files.policy.allow_paths,
        [&format!("{}/shared/**", folder.path().display()), "**/*.md"]
    );
    assert_eq!(files.policy.allow_hosts, ["*.corp.example", "::1"]);
    assert_eq!(files.policy.overrides[0].kinds, [ContractKind::Shell, ContractKind::Option]);
    assert_eq!(files.policy.suppressions[0].tool.as_deref(), Some("stat"));
    assert_eq!(json!(files.values), json!({"limit": [1, 20], "owner": ["octo"]}));
    assert_eq!((files.mode, &*files.env["LEVEL"]), (Some(Mode::Block), "debug"));
    assert_eq!(config.servers["tracker"].headers["X-Team"], "blue");
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let saved = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    assert_eq!(read(folder.path(), &saved), read(folder.path(), SAMPLE));
}

#[test]
fn the_folders_name_is_literal_in_a_glob() {
    let folder = tempfile::tempdir().unwrap();
    let config = read(folder.path(), "server.a.allow_paths = ['./docs/*']").unwrap();
    let glob = globset::Glob::new(&config.servers["a"].policy.allow_paths[0]).unwrap();
    assert!(glob.compile_matcher().is_match(folder.path().join("app [1]/docs/a.md")));
}

#[test]
fn each_spelling_of_the_home_folder_is_the_home_folder() {
    let (folder, home) = (tempfile::tempdir().unwrap(), std::env::home_dir().unwrap());
    let spellings =
        "~ $HOME ${HOME} ${env:HOME} {env:HOME} ${userHome} %USERPROFILE% $env:UserProfile";
    for spelling in spellings.split(' ') {
        let text = format!(
            "[server.a]\nroots = ['{spelling}', '{spelling}/a']\nallow_paths = ['{spelling}/b/**']"
        );
        let policy = read(folder.path(), &text).unwrap().servers["a"].policy.clone();
        assert_eq!(policy.roots, [home.clone(), home.join("a")], "{spelling}");
        assert_eq!(policy.allow_paths, [home.join("b/**").to_str().unwrap()]);
    }
}

#[test]
fn a_name_that_only_looks_like_a_variable_is_a_name() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("app [1]/$RECYCLE.BIN")).unwrap();
    let text = "[server.a]\nroots = ['$RECYCLE.BIN/a', '/srv/C$', '/srv/a%20b%20c', 'a~b']\n\
                allow_paths = ['routes/$id.tsx', '**/[$]ID']";
    let config = read(folder.path(), text).unwrap();
    assert_eq!(config.servers["a"].policy.roots[0], folder.path().join("app [1]/$RECYCLE.BIN/a"));
}

#[test]
fn each_mistake_is_an_error_with_its_line() {
    let folder = tempfile::tempdir().unwrap();
    for (right, wrong, cause) in [
        ("version = 1", "version = 2\nfuture = 1", "upgrade agentsan"),
        ("version = 1", "version = '1'", "must be the number 1"),
        ("[limits]", "[limit]", "unknown field `limit`"),
        ("1_000_000", "0", "above 0"),
        ("message_bytes", "bytes", "unknown field `bytes`"),
        ("[server.tracker]", "[server.'track*']", "named in full"),
        ("[server.tracker]", "[server.'*']", "belong to one server"),
        ("[\"./bin/files\", \"{workspace}\"]", "[]", "start with a program"),
        ("[\"./bin/files\", \"{workspace}\"]", "'node a.js'", "expected a sequence"),
        ("\"block\"", "\"deny\"", "there is no mode `deny`"),
        ("\"block\"", "block", "must be quoted"),
        ("roots", "root", "unknown field `root`"),
        ("\"data\"", "\"\"", "path is empty"),
        ("\"data\"", "\"C:\\temp\"", "single quotes"),
        ("\"data\"", "'$PROJECTS/a'", "`$PROJECTS` is not filled in"),
        ("\"data\"", "'$projects/a'", "`$projects` is not filled in"),
        ("\"data\"", "'$HOME2/a'", "`$HOME2` is not filled in"),
        ("\"data\"", "'/home/$USER/a'", "`$USER` is not filled in"),
        ("\"data\"", "'~/${TEAM}'", "`${TEAM}` is not filled in"),
        ("\"data\"", "'${workspaceFolder}'", "`${workspaceFolder}` is not filled in"),
        ("\"data\"", "'$(pwd)'", "`$(pwd)` is not filled in"),
        ("\"data\"", r"'%APPDATA%\a'", "`%APPDATA%` is not filled in"),
        ("\"data\"", "'~ann/a'", "`~ann` is not filled in"),
        ("**/*.md", "**/$USER/*", "`$USER` is not filled in"),
        ("*.Corp.example", "${DB_HOST}", "`${DB_HOST}` is not filled in"),
        ("[\"octo\"]", "[]", "at least one sample"),
        ("\"kubectl\"", "\"bin/kubectl\"", "bare name"),
        ("**/*.md", "**/[.md", "is no glob"),
        ("*.Corp.example", "https://corp.example", "host alone"),
        ("*.Corp.example", "localhost:3000", "host alone"),
        ("\"/targets/*\"", "\"targets\"", "JSON pointer"),
        ("\"option\"", "\"flag\"", "unknown variant `flag`"),
        ("\"path-escape\"", "\"path\"", "no rule `path`; the rules are path-escape"),
        ("tool = \"stat\"", "id = \"12\"", "12 of the characters"),
        ("It only shows metadata.", " ", "needs a reason"),
        ("rule = \"path-escape\"\ntool = \"stat\"\n", "", "needs an `id`"),
        ("https://tracker", "tracker", "http://"),
        ("X-Team", "'X Team'", "can't name a header"),
        ("\"blue\"", "\"a\\r\\nB: c\"", "one line"),
    ] {
        let line = SAMPLE[..SAMPLE.find(right).unwrap()].matches('\n').count() + 1;
        let error = read(folder.path(), &SAMPLE.replacen(right, wrong, 1)).unwrap_err();
        assert!(
            error.contains(&format!("line {line}: ")) && error.contains(cause),
            "{wrong}: {error}"
        );
    }
}

#[test]
fn a_named_file_must_exist() {
    let error = Config::for_scan(Some(Path::new("missing.toml")), &[]).unwrap_err();
    assert!(error.to_string().starts_with("can't read missing.toml"));
}
