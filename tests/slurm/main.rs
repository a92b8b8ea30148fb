//! A list, scanned as an array on a real Slurm. Needs root, and Debian's `slurm-wlm` and `iproute2`.

#![cfg(target_os = "linux")]

use std::fs;

use agentsan_evidence::Grade;
use agentsan_evidence::scan::ScanReport;
use agentsan_fixtures::desk::{Desk, Ran, in_checkout};

const RELEASES: [&str; 5] = [
    "npm:@modelcontextprotocol/server-filesystem@2025.3.28",
    "npm:@modelcontextprotocol/server-filesystem@2026.8.31",
    "npm:@modelcontextprotocol/server-memory@2026.8.31",
    "npm:@modelcontextprotocol/server-sequential-thinking@2026.8.31",
    "pypi:mcp-server-time==2026.10.19",
];

fn findings(report: &ScanReport) -> Vec<(&str, &str, Grade)> {
    report.findings.iter().map(|it| (it.server.as_str(), it.id.as_str(), it.grade)).collect()
}

#[test]
fn ten_packages_as_an_array_with_a_requeued_task_give_the_findings_of_one_process() {
    let desk = Desk::new();
    let mut list: Vec<String> = RELEASES.map(Into::into).into();
    list.push(in_checkout("servers/examples/key-reader"));
    for tool in ["unnamed", "read_any", "fetch_listed", "say"] {
        list.push(format!("{} {tool}", desk.npm_package(tool, "", "").display()));
    }
    desk.write("packages.txt", &list.join("\n"));
    let flags = ["packages.txt", "--seed=1", "--runs=400", "--format=json"];
    // This also fills the cache, as it must for nodes with no network.
    let alone = desk.run(&[&["scan", "--out=alone"], &flags[..]].concat()).exits(1).report();
    assert_eq!(alone.servers.iter().filter(|it| it.error.is_none()).count(), 10);

    let mut cluster = desk.command("unshare");
    cluster.args(["--net", "--uts", "--pid", "--mount-proc", "--kill-child", "bash"]);
    cluster.args(["tests/slurm/cluster.sh", "packaging/slurm/scan-array.sh"].map(in_checkout));
    cluster.arg("results").args(flags).env("AGENTSAN", env!("CARGO_BIN_EXE_agentsan"));
    let job = Ran::from(cluster.output().unwrap()).exits(0).stdout;
    assert!(job.contains("Restarts=1"), "{job}");
    let log = fs::read_to_string(desk.at("slurm-1.out")).unwrap();
    assert!(log.contains("is done already"), "{log}");

    let merged = desk.run(&["merge", "--format=json", "--out=merged", "results"]).exits(1).report();
    assert_eq!(findings(&merged), findings(&alone));
    assert!(merged.servers.iter().map(|it| &it.name).eq(alone.servers.iter().map(|it| &it.name)));
    assert!(merged.servers.iter().all(|server| server.error.is_none()));
    let flawed = merged.servers.iter().filter(|it| merged.findings_of(&it.name).next().is_some());
    println!("{} findings in {} servers", merged.findings.len(), flawed.clone().count());
    assert!(flawed.count() >= 4);
}
