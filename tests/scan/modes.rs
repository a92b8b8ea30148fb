//! A server's other modes.

use agentsan_evidence::Grade;
use agentsan_evidence::mode::ModeState;
use agentsan_evidence::scan::ScanReport;
use agentsan_fixtures::desk::{Desk, Ran, listed};

/// A tool with a flaw is in one back end, and another behind a switch that says what it does.
const SERVER: &str = "const store = process.env.SHOP_STORE ?? 'memory';
    if (store === 'shell') process.argv.push('unnamed');
    if (process.env.SHOP_UNSAFE === 'true') process.argv.push('run_text');
    process.argv.push('constant');
    await import('./tools.mjs');";

fn scan(desk: &Desk, flags: &[&str]) -> Ran {
    desk.write("tools.mjs", include_str!("servers/tools.mjs"));
    desk.write("server.mjs", SERVER);
    desk.scan(120, &[flags, &["--", "node", "server.mjs"]].concat())
}

fn state(report: &ScanReport, name: &str) -> Option<ModeState> {
    report.modes.iter().find(|it| it.name == name).map(|it| it.state)
}

#[test]
fn a_command_is_scanned_as_given_and_the_report_names_the_other_modes() {
    let report = scan(&Desk::new(), &[]).exits(0).report();
    assert_eq!(state(&report, "SHOP_STORE=shell"), Some(ModeState::NotTried));
    let kinds: Vec<_> = report.not_examined.iter().map(|it| &*it.kind).collect();
    assert_eq!(kinds, ["modes", "transports", "sinks", "flaws", "flaws"]);
}

#[test]
fn a_finding_carries_its_mode_into_its_reproducer_and_a_baseline() {
    let desk = Desk::new();
    let report = scan(&desk, &["--modes=all", "--out=old"]).exits(1).report();
    let [finding] = &report.findings[..] else { panic!("{:?}", listed(&report, Grade::Violation)) };
    assert_eq!((&*finding.tool, &*finding.mode), ("unnamed", "SHOP_STORE=shell"));
    assert_eq!(state(&report, "SHOP_STORE=shell"), Some(ModeState::Fuzzed));
    assert_eq!(state(&report, "SHOP_UNSAFE"), Some(ModeState::NotTried));
    desk.run(&["replay", finding.file.as_ref().unwrap()]).exits(1);

    let again = scan(&desk, &["--baseline=old"]).exits(0).report();
    assert_eq!(listed(&again, Grade::Violation), listed(&report, Grade::Violation));
}
