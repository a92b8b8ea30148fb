//! Real releases, from an empty folder.

use agentsan_evidence::Grade;
use agentsan_evidence::scan::Feedback;
use agentsan_fixtures::desk::{Desk, Ran, listed, untested};

const FILESYSTEM: &str = "@modelcontextprotocol/server-filesystem";

#[test]
fn an_npm_release_gets_a_workspace_and_its_finding_replays_on_another_machine() {
    let desk = Desk::new();
    let report = desk.scan(1000, &[&format!("npm:{FILESYSTEM}@2025.3.28")]).exits(1).report();
    let violations = listed(&report, Grade::Violation);
    assert!(
        violations.contains(&"path-escape read_file /path sibling-prefix".into()),
        "{violations:?}"
    );
    assert!(violations.iter().all(|it| it.starts_with("path-escape")), "{violations:?}");
    assert_eq!((untested(&report), report.stats.feedback), (vec![], Feedback::Node));

    let elsewhere = Desk::new();
    std::fs::copy(report.findings[0].file.as_ref().unwrap(), elsewhere.at("finding.json")).unwrap();
    drop(desk);
    elsewhere.run(&["replay", "finding.json"]).exits(1);
    let fixed = format!("{FILESYSTEM}@2026.8.31");
    elsewhere.run(&["replay", "finding.json", "--", "npx", "-y", &fixed, "{workspace}"]).exits(0);
}

#[test]
fn the_latest_python_release_is_scanned_and_then_needs_no_registry() {
    let desk = Desk::new();
    let report = desk.scan(200, &["pypi:mcp-server-time"]).exits(0).report();
    assert_eq!((untested(&report), report.stats.feedback), (vec![], Feedback::Python));
    assert!(report.servers[0].package.as_ref().unwrap().version.is_some());

    let mut offline = desk.command(env!("CARGO_BIN_EXE_agentsan"));
    offline.env("PIP_NO_INDEX", "1").args(["scan", "--runs=200", "--", "uvx", "mcp-server-time"]);
    let ran = Ran::from(offline.output().unwrap()).exits(0).says("as last time");
    assert!(!ran.stderr.contains("installing"));
}

#[test]
fn an_old_release_gets_the_dependencies_of_its_day() {
    let ran = Desk::new().scan(100, &["pypi:mcp-server-time==2025.9.25"]).exits(0);
    assert_eq!(untested(&ran.says("the dependencies of its release day").report()), [""; 0]);
}

#[test]
fn a_well_known_install_script_raises_nothing() {
    let desk = Desk::new();
    let start = "(await import('dotenv')).config(); (await import('esbuild')).transformSync('1');";
    desk.npm_package("app", r#""dependencies": {"esbuild": "0.25.0", "dotenv": "16.4.7"},"#, start);
    let report = desk.scan(15, &["app.tgz", "--", "say"]).exits(0).report();
    assert!(report.servers[0].install.as_ref().unwrap().programs.contains("esbuild"));
    assert_eq!(report.findings, []);
}

#[test]
fn a_release_that_does_not_exist_is_named() {
    Desk::new().scan(15, &[&format!("npm:{FILESYSTEM}@0.0.999")]).exits(3).says("0.0.999");
}
