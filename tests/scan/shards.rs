//! `--shard`, going on after a kill, and `merge`.

use std::fs;
use std::process::Stdio;

use agentsan_evidence::Shard;
use agentsan_evidence::record::{Batch, Record, VERSION};
use agentsan_evidence::scan::ScanReport;
use agentsan_fixtures::desk::{Desk, Ran, in_checkout, wait_until};

fn desk_with(tools: &[&str]) -> Desk {
    let (desk, server) = (Desk::new(), in_checkout("tests/scan/servers/tools.mjs"));
    let table = |tool| format!("[server.{tool}]\ncommand = ['node', '{server}', '{tool}']\n");
    desk.write("agentsan.toml", &tools.iter().map(table).collect::<String>());
    desk
}

fn ids(report: &ScanReport) -> Vec<(&str, &str)> {
    report.findings.iter().map(|it| (it.server.as_str(), it.id.as_str())).collect()
}

fn merge(desk: &Desk, rest: &[&str]) -> Ran {
    desk.run(&[&["merge", "--format=json"], rest].concat())
}

#[test]
fn merged_shards_give_what_one_process_does_and_replay_from_there() {
    let desk = desk_with(&["unnamed", "say", "run_allowed"]);
    let whole = desk.scan(60, &["agentsan.toml"]).exits(1).report();
    desk.scan(60, &["agentsan.toml", "--shard=1/2", "--out=one"]).exits(1);
    desk.scan(60, &["agentsan.toml", "--shard=2/2", "--out=two"]).exits(0);
    fs::rename(desk.at("one"), desk.at("fetched")).unwrap();

    let merged = merge(&desk, &["--out=all", "two", "fetched", "two"]).exits(1).report();
    assert_eq!((ids(&merged), &merged.tools), (ids(&whole), &whole.tools));
    fs::remove_dir_all(desk.at("fetched")).unwrap();
    desk.run(&["replay", merged.findings[0].file.as_deref().unwrap()]).exits(1);
    for server in fs::read_dir(desk.at("all/servers")).unwrap() {
        assert!(fs::read_dir(server.unwrap().path().join("corpus")).unwrap().next().is_some());
    }
    merge(&desk, &["--baseline=all", "all"]).exits(0);
}

#[test]
fn a_missing_shard_is_never_a_pass() {
    let desk = desk_with(&["say", "constant"]);
    desk.scan(15, &["say", "constant", "--shard=1/2", "--out=out"]).exits(0);
    merge(&desk, &["out"]).exits(3).says("constant: shard 2/2 is missing");
    desk.scan(15, &["constant", "say", "--shard=2/2", "--out=out"]).exits(0);
    merge(&desk, &["out"]).exits(3).says("is missing");
    desk.scan(15, &["say", "constant", "--shard=2/2", "--out=out"]).exits(0);
    merge(&desk, &["out"]).exits(0);
    merge(&desk, &["absent"]).exits(2);
    desk.write("empty/notes.txt", "");
    merge(&desk, &["out", "empty"]).exits(3).says("holds no scan");
}

#[test]
fn shards_of_one_server_fuzz_it_with_different_seeds() {
    let desk = desk_with(&["say"]);
    let seeds = ["0", "1"].map(|index| {
        let mut scan = desk.command(env!("CARGO_BIN_EXE_agentsan"));
        scan.args("scan say --seed=1 --runs=15 --format=json --out=out --shard=auto/2".split(' '));
        Ran::from(scan.env("JOB_COMPLETION_INDEX", index).output().unwrap())
            .exits(0)
            .report()
            .stats
            .seed
    });
    assert!(seeds[0] == 1 && seeds[1] != 1);
    let merged = merge(&desk, &["out"]).exits(0).report();
    assert_eq!((merged.servers.len(), merged.stats.inputs), (1, 30));
}

#[test]
fn a_killed_scan_goes_on_with_the_servers_that_are_left() {
    let desk = desk_with(&["unnamed"]);
    let server = in_checkout("tests/scan/servers/tools.mjs");
    let gate = desk.at("gate/open").display().to_string();
    desk.write(
        "list",
        &format!("unnamed\n-- sh -c 'test -e {gate} || sleep 999; node {server} say'"),
    );
    desk.write("gate/keep", "");
    let flags = ["list", "--mount=gate", "--out=out"];
    let mut scan = desk.command(env!("CARGO_BIN_EXE_agentsan"));
    scan.args(["scan", "--seed=1", "--runs=60"]).args(flags).stderr(Stdio::null());
    let mut scan = scan.spawn().unwrap();
    wait_until(|| {
        fs::read_to_string(desk.at("out/unfinished.json")).is_ok_and(|it| it.contains("unnamed"))
    });
    scan.kill().unwrap();
    scan.wait().unwrap();
    merge(&desk, &["out"]).exits(3).says("did not finish");

    desk.write("gate/open", "");
    let report = desk.scan(60, &flags).exits(1).says("unnamed is done already").report();
    assert_eq!((report.servers.len(), report.findings.len()), (2, 1));
    assert!(!desk.scan(60, &flags).exits(1).stderr.contains("done already"));
}

#[test]
fn a_version_1_folder_still_merges_and_goes_on() {
    let desk = desk_with(&["say"]);
    let samples = in_checkout("tests/scan/out-1");
    agentsan_test_programs::run(desk.command("cp").args(["-r", &samples, "out"]));
    let report = merge(&desk, &["out"]).exits(1).report();
    assert_eq!((report.servers.len(), report.findings.len()), (4, 1));
    assert!(report.servers[1].error.as_ref().unwrap().contains("shard 2/2"));
    desk.scan(15, &["say", "--shard=2/2", "--out=out"]).exits(0);
    desk.write("out/unfinished.json", r#"{"version": 2}"#);
    desk.scan(15, &["say", "--out=out"]).exits(2).says("upgrade");
}

#[test]
fn run_records_are_gathered_and_a_lost_one_is_missed() {
    let desk = Desk::new();
    let record = |folder: &str, index: usize, finished| {
        let batch = Batch { planned: 2, index, shard: Shard::new(index as u32 + 1, 2) };
        let record = Record { version: VERSION, finished, batch, ..Record::default() };
        desk.write(&format!("{folder}/run.json"), &serde_json::to_string(&record).unwrap());
        desk.write(&format!("{folder}/files/report.json"), "the agent's own");
    };
    record("a/task-1", 0, true);
    record("b/task-2", 1, false);
    merge(&desk, &["--out=all", "a", "b"]).exits(3).says("1 of 2 runs are missing");
    record("b/task-2", 1, true);
    merge(&desk, &["--out=all", "a", "b"]).exits(0);
    assert_eq!(fs::read_dir(desk.at("all")).unwrap().count(), 2);
    assert!(desk.at("all/task-2/files/report.json").is_file());
}
