//! The twins on the official SDKs, by their folders alone.

use std::collections::BTreeSet;

use agentsan_evidence::Grade;
use agentsan_fixtures::desk::{Desk, in_checkout};

fn check(folder: &str, more: &[&str]) {
    let (desk, folder) = (Desk::new(), in_checkout(folder));
    let report = desk.scan(200, &[&folder, "--", "faulty"]).exits(1).report();
    let violations = report.findings.iter().filter(|it| it.grade == Grade::Violation);
    let rules = [
        "broken-promise",
        "foreign-origin",
        "no-authentication",
        "secret-exposed",
        "session-mix-up",
    ];
    assert_eq!(
        BTreeSet::from_iter(violations.map(|it| &*it.rule)),
        rules.iter().chain(more).copied().collect()
    );
    let report = desk.scan(200, &[&folder, "--", "sound"]).exits(0).report();
    assert_eq!(report.findings, []);
    assert!(
        report.modes.iter().any(|it| it.transports == ["streamable-http"]),
        "{:?}",
        report.modes
    );
}

#[test]
fn on_the_node_sdk_the_faulty_twin_breaks_each_rule_and_the_sound_one_none() {
    check("servers/examples/help-desk-node", &["credential-forwarded"]);
}

#[test]
fn on_the_python_sdk_the_faulty_twin_breaks_each_rule_and_the_sound_one_none() {
    check("servers/examples/help-desk-python", &[]);
}
