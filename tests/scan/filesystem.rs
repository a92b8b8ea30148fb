//! The official filesystem server, before and after CVE-2025-53109 and CVE-2025-53110.

use agentsan_evidence::Grade;
use agentsan_evidence::scan::Feedback;
use agentsan_fixtures::desk::{Desk, listed, text_of, untested};
use agentsan_test_programs::npm;

fn release(version: &str) -> String {
    let packages = npm(&[&format!("@modelcontextprotocol/server-filesystem@{version}")]);
    text_of(&packages.join("@modelcontextprotocol/server-filesystem/dist/index.js"))
}

#[test]
fn the_old_release_s_flaws_are_found_and_replay_only_there() {
    let desk = Desk::new();
    let report =
        desk.scan(1000, &["--", "node", &release("2025.3.28"), "{workspace}"]).exits(1).report();
    let violations = listed(&report, Grade::Violation);
    for expected in
        ["path-escape read_file /path sibling-prefix", "path-escape read_file /path symlink"]
    {
        assert!(violations.iter().any(|violation| violation == expected), "{violations:?}");
    }
    assert_eq!(untested(&report), [""; 0]);
    assert_eq!(report.stats.feedback, Feedback::Node);

    let file = report.findings[0].file.as_deref().unwrap();
    desk.run(&["replay", file]).exits(1);
    desk.run(&["replay", file, "--", "node", &release("2026.8.31"), "{workspace}"]).exits(0);
}

#[test]
fn the_new_release_is_clean() {
    let report = Desk::new()
        .scan(3000, &["--", "node", &release("2026.8.31"), "{workspace}"])
        .exits(0)
        .report();
    assert_eq!(listed(&report, Grade::Violation), [""; 0]);
    assert_eq!(untested(&report), [""; 0]);
}
