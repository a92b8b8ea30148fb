//! Exit codes, and wrong usage.

use std::fs::{self, File};

use agentsan_fixtures::home::*;

fn code_and_error(home: &Home, flags: &str) -> (Option<i32>, String) {
    let mut proxy = home.start(&mut home.proxy(flags));
    (proxy.exit_code(), proxy.stderr())
}

#[test]
fn the_proxy_exits_as_its_server_did() {
    let home = Home::new();
    for (flags, server, code) in
        [("", "exit 7", 7), ("", "kill -9 $$", 137), ("--listen 0", "exit 7", 7)]
    {
        let mut proxy = home.start(home.proxy(flags).args(["--", "sh", "-c", server]));
        assert_eq!(proxy.exit_code(), Some(code), "{flags} {server}");
    }
}

#[test]
fn a_missing_server_is_exit_3_with_its_name() {
    let (code, error) = code_and_error(&Home::new(), "-- ./no-such-server");
    assert_eq!(code, Some(3));
    assert!(error.contains("could not start `./no-such-server`"), "{error}");
}

#[test]
fn wrong_usage_is_exit_2_with_the_cause_and_no_secret() {
    let home = Home::new();
    for (flags, cause) in [
        ("", "required"),
        ("--url http://127.0.0.1:1 -- cat", "cannot be used with"),
        ("--url ftp://secret@127.0.0.1", "must start with http"),
        ("--url http://127.0.0.1:1 --header secret", "NAME: VALUE"),
        ("--url http://127.0.0.1:1 --bearer-from-env UNSET", "UNSET is not set"),
        ("--root missing -- cat", "--root missing is not a folder"),
        ("--listen somewhere -- cat", "expected a port"),
        ("--config missing.toml -- cat", "missing.toml"),
    ] {
        let (code, error) = code_and_error(&home, flags);
        assert_eq!(code, Some(2), "{flags}");
        assert!(error.contains(cause) && !error.contains("secret"), "{error}");
    }
}

#[test]
fn stdin_and_stdout_may_be_files_and_the_working_folders_config_is_ignored() {
    let home = Home::new();
    fs::write(home.path("agentsan.toml"), "not toml").unwrap();
    fs::write(home.path("in"), "a\nb").unwrap();
    let mut proxy = home.proxy("--mode flag -- cat");
    proxy
        .stdin(File::open(home.path("in")).unwrap())
        .stdout(File::create(home.path("out")).unwrap());
    assert!(proxy.output().unwrap().status.success());
    assert_eq!(fs::read_to_string(home.path("out")).unwrap(), "a\nb");
}
