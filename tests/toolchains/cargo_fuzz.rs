//! The fuzz package, and the one that `init` writes, under the real cargo-fuzz on stable Rust.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use agentsan_fixtures::desk::{Desk, Ran, in_checkout, text_of, wait_until};
use agentsan_test_programs::{cargo, checkout};

/// Every package builds into one folder, so that libFuzzer is compiled once, and quickly.
fn cargo_fuzz(folder: &Path, verb: &str, rest: &[&str]) -> Ran {
    let mut command = cargo();
    command
        .args(["fuzz", verb, "--dev", "-s", "none", "--target-dir"])
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .env("AGENTSAN", env!("CARGO_BIN_EXE_agentsan"))
        .arg(checkout().join("fuzz/target"))
        .args(rest);
    command.current_dir(folder).output().expect("this test needs cargo-fuzz").into()
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn artifact(ran: &Ran) -> String {
    ran.stderr
        .lines()
        .find_map(|line| line.split_once("Test unit written to "))
        .unwrap_or_else(|| panic!("{}", ran.stderr))
        .1
        .to_owned()
}

#[test]
fn the_filesystem_target_stops_on_the_flaw_and_leaves_an_artifact_that_replays() {
    let desk = Desk::new();
    fs::create_dir(desk.at("corpus")).unwrap();
    let ran = cargo_fuzz(
        &checkout(),
        "run",
        &["filesystem", &text_of(&desk.at("corpus")), "--", "-seed=1", "-runs=5000"],
    );
    let replayed = desk.run(&["replay", &artifact(&ran.says("violation[path-escape]"))]).exits(1);
    assert!(replayed.stdout.contains("sibling-prefix"), "{}", replayed.stdout);
}

#[test]
fn a_package_from_init_runs_and_shrinks_and_the_target_s_own_edges_add_nothing() {
    let desk = Desk::new();
    let server = in_checkout("tests/scan/servers/tools.mjs");
    desk.run(&["init", "flawed", "--", "node", &server, "unnamed", "say"]).exits(0);
    desk.run(&["init", "constant", "--", "node", &server, "constant"]).exits(0);
    let folder = desk.at("");

    // Every call to this server does the same thing, while the target's own loops vary. A count of
    // a loop's turns would be a feature beside its edge. The stack's depth is the only such one.
    let ran = cargo_fuzz(&folder, "run", &["constant", "--", "-seed=1", "-runs=3000"]).exits(0);
    let done: Vec<_> = ran.stderr.split_once("DONE").unwrap().1.split_whitespace().collect();
    let [edges, features] = [1, 3].map(|at| done[at].parse::<usize>().unwrap());
    assert!(edges > 10 && features <= edges + 1, "{}", ran.stderr);
    let corpus = desk.at("fuzz/corpus/constant");
    let before = files(&corpus).len();
    assert!((1..=8).contains(&before), "{:?}", files(&corpus));
    let kept = fs::read_to_string(&files(&corpus)[0]).unwrap();
    for copy in 1..20 {
        desk.write(&format!("fuzz/corpus/constant/{copy}"), &(kept.clone() + &" ".repeat(copy)));
    }
    cargo_fuzz(&folder, "cmin", &["constant"]).exits(0);
    assert!((1..=before).contains(&files(&corpus).len()), "{:?}", files(&corpus));

    let found = artifact(&cargo_fuzz(&folder, "run", &["flawed", "--", "-seed=1", "-runs=5000"]));
    let mut padded: serde_json::Value = serde_json::from_slice(&fs::read(found).unwrap()).unwrap();
    let padding = serde_json::json!({"method": "tools/call", "params": {"name": "say", "arguments": {"message": "padding"}}});
    padded["steps"].as_array_mut().unwrap().push(padding);
    let padded = text_of(&desk.write("padded", &padded.to_string()));
    cargo_fuzz(&folder, "tmin", &["--runs=20", "flawed", &padded]).exits(0);
    let smallest = files(&desk.at("fuzz/artifacts/flawed"))
        .into_iter()
        .filter(|file| text_of(file).contains("minimized-from"));
    let smallest = smallest.min_by_key(|file| file.metadata().unwrap().len()).unwrap();
    assert!(!fs::read_to_string(&smallest).unwrap().contains("padding"));
    desk.run(&["replay", &text_of(&smallest)]).exits(1);
}

#[test]
fn a_target_finds_agentsan_or_says_why_not_and_nothing_outlives_it() {
    let desk = Desk::new();
    let server = desk.write("tools.mjs", include_str!("../scan/servers/tools.mjs"));
    desk.run(&["init", "lone", "--", "node", &text_of(&server), "constant"]).exits(0);
    cargo_fuzz(&desk.at(""), "build", &["lone"]).exits(0);
    let mut built =
        files(&checkout().join("fuzz/target")).into_iter().map(|it| it.join("debug/lone"));
    let built = built.find(|it| it.exists()).unwrap();
    let with = |program: &str| -> Ran {
        desk.command(&built).env("AGENTSAN", program).arg("-runs=5").output().unwrap().into()
    };
    with("/gone/agentsan").exits(3).says("this target needs agentsan");
    with("true").exits(2).says("run `agentsan init` again");

    // The child names the package, and the server its script.
    let running = || {
        let commands = files(Path::new("/proc")).into_iter().map(|it| it.join("cmdline"));
        let commands = commands.filter_map(|it| fs::read_to_string(it).ok());
        commands.filter(|it| it.contains(&text_of(&desk.at("")))).count()
    };
    with("").exits(0).says("Done 5 runs");
    wait_until(|| running() == 0);
    let mut command = desk.command(&built);
    let mut target = command.arg("-max_total_time=300").stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| running() >= 2);
    target.kill().unwrap();
    target.wait().unwrap();
    wait_until(|| running() == 0);
}
