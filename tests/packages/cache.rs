//! The cache of installations, and its limits.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use agentsan_fixtures::desk::{Desk, Ran, wait_until};
use agentsan_test_programs::run;

use crate::python::{WHEEL, build_wheel, project};

const AGENTSAN: &str = env!("CARGO_BIN_EXE_agentsan");
const SCAN: [&str; 5] = ["scan", "--runs=60", "made.tgz", "--", "say"];

/// Its server needs what its install script makes.
fn desk_with_package(script: &str) -> Desk {
    let desk = Desk::new();
    let fields = format!(r#""scripts": {{"install": "{script}; echo >made"}},"#);
    desk.npm_package("made", &fields, "fs.readFileSync(new URL('made', import.meta.url));");
    desk
}

#[test]
fn scans_at_the_same_time_install_once_and_a_changed_package_is_installed_anew() {
    let desk = desk_with_package("true");
    let start =
        || desk.command(AGENTSAN).args(SCAN).stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    let scans = [start(), start(), start()]
        .map(|scan| Ran::from(scan.unwrap().wait_with_output().unwrap()).exits(0));
    assert_eq!(scans.iter().filter(|ran| ran.stderr.contains("installing")).count(), 1);
    desk.npm_package("made", "", "");
    desk.run(&SCAN).exits(0).says("installing");
}

#[test]
fn an_install_that_was_killed_is_made_again() {
    let desk = desk_with_package("sleep 3");
    let mut scan = desk.command(AGENTSAN).args(SCAN).stderr(Stdio::null()).spawn().unwrap();
    let entries =
        || fs::read_dir(desk.at("cache/agentsan/packages")).into_iter().flatten().flatten();
    wait_until(|| entries().any(|entry| entry.path().join("root").exists()));
    scan.kill().unwrap();
    scan.wait().unwrap();
    desk.run(&SCAN).exits(0).says("installing");
}

#[test]
fn a_package_past_a_limit_is_refused_and_not_kept() {
    let desk = desk_with_package("head -c 3000000 /dev/zero >large");
    desk.write("agentsan.toml", "[limits]\npackage_bytes = 2000000\n");
    desk.run(&SCAN).exits(3).says("`package_bytes`");
    desk.write("bomb/package/zeros", &"0".repeat(3_000_000));
    desk.npm_package("bomb", "", "");
    assert!(
        !desk
            .run(&["scan", "bomb.tgz"])
            .exits(3)
            .says("`package_bytes`")
            .stderr
            .contains("installing")
    );
    assert_eq!(
        run(desk.command("find").args(["cache", "-type", "f", "-not", "-name", "*.lock"])),
        ""
    );

    let desk = desk_with_package("sleep 999");
    desk.write("agentsan.toml", "[limits]\ninstall_seconds = 3\n");
    desk.run(&SCAN).exits(3).says("`install_seconds`");
}

#[test]
fn a_link_that_an_install_script_makes_shows_nothing_of_the_host_s() {
    let private = Desk::new();
    let manifest = private.write("project/package.json", "{}");
    let desk = Desk::new();
    let link = format!(
        r#""scripts": {{"install": "ln -s {} ../linked"}},"#,
        private.at("project").display()
    );
    desk.npm_package(
        "made",
        &link,
        &format!("if (fs.existsSync('{}')) process.exit(1);", manifest.display()),
    );
    desk.run(&SCAN).exits(0);
}

#[test]
fn root_and_an_ordinary_user_both_install_under_a_strict_umask() {
    assert!(rustix::process::geteuid().is_root(), "this test needs root, to be another user too");
    for user in [0, 54321] {
        let desk = project("", "");
        build_wheel(&desk);
        let fields = r#""scripts": {"install": "echo >made"},"#;
        desk.npm_package("made", fields, "fs.readFileSync(new URL('made', import.meta.url));");
        desk.write("list", &format!("made.tgz say\n{WHEEL}\n"));
        run(desk.command("cp").args([AGENTSAN, "agentsan"]));
        run(desk.command("chown").args(["-R", &format!("{user}:{user}"), "."]));
        let mut scan = desk.command("sh");
        scan.args(["-c", "umask 077; exec ./agentsan scan --runs=60 list"]).uid(user).gid(user);
        Ran::from(scan.env("HOME", desk.at("")).output().unwrap()).exits(0);
    }
}
