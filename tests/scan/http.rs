//! Finding a server's HTTP side, and who may call it there.

use agentsan_evidence::Grade;
use agentsan_fixtures::desk::{Desk, Ran, in_checkout, listed};

const TOKEN: &str = "--env=WEB_TOKEN=made-up-web-token";

fn scan(desk: &Desk, flags: &[&str], ways: &[&str]) -> Ran {
    let server = in_checkout("tests/scan/servers/web.mjs");
    desk.scan(40, &[flags, &["--", "node", &server], ways].concat())
}

fn violations(flags: &[&str], ways: &[&str]) -> Vec<String> {
    let report = scan(&Desk::new(), flags, ways).report();
    assert_eq!(report.servers[0].error, None);
    listed(&report, Grade::Violation)
}

#[test]
fn a_guarded_server_is_found_at_its_own_port_and_path_and_let_in_with_its_own_secret() {
    let report = scan(&Desk::new(), &[TOKEN], &["wide", "any-host"]).exits(0).report();
    assert_eq!(report.modes[0].transports, ["streamable-http"]);
    assert_eq!(report.findings, []);
}

#[test]
fn a_credential_that_we_lack_is_asked_for_and_a_header_gives_it() {
    scan(&Desk::new(), &[TOKEN], &["other-token"]).exits(3).says("--header");
    let header = "--header=Authorization: Bearer only-the-user-knows";
    scan(&Desk::new(), &[TOKEN, header], &["other-token"]).exits(0);
}

#[test]
fn a_token_that_it_prints_lets_us_in_and_a_stream_that_ends_late_fails_no_later_call() {
    let report = scan(&Desk::new(), &[], &["makes-token", "streams"]).exits(0).report();
    assert!(report.tools[0].arguments.values().all(|it| it.refused == 0), "{:?}", report.tools);
}

#[test]
fn a_web_page_gets_in_only_where_a_browser_would_let_it() {
    assert_eq!(violations(&[], &[]), [""; 0]);
    assert_eq!(
        violations(&[], &["cors", "any-type"]),
        ["foreign-origin (http) cors", "foreign-origin (http) plain-form"]
    );
}

#[test]
fn listening_on_every_address_is_a_flaw_unless_it_was_asked_for() {
    assert_eq!(violations(&[], &["wide"]), ["no-authentication (http) any-address"]);
    assert_eq!(violations(&["--env=HOST=0.0.0.0"], &["any-host"]), [""; 0]);
}

#[test]
fn a_check_of_the_credential_must_hold_on_each_route_and_for_any_value() {
    assert_eq!(violations(&[TOKEN], &["any-token"]), ["no-authentication (http) wrong-credential"]);
    assert_eq!(
        violations(&[TOKEN], &["empty-token", "skips-route"]),
        ["no-authentication (http) empty-credential", "no-authentication (http) unchecked-route"]
    );
}

#[test]
fn a_token_that_is_passed_on_is_the_host_s_to_judge() {
    assert_eq!(violations(&[TOKEN], &["passes-token"]), [""; 0]);
}

#[test]
fn a_dashboard_beside_stdio_is_checked_and_its_finding_replays_until_it_is_mended() {
    let (desk, flags) = (Desk::new(), ["--env=FOLDER={workspace}", "--out=old"]);
    let report = scan(&desk, &flags, &["dashboard", "any-host"]).exits(1).report();
    assert_eq!(listed(&report, Grade::Violation), ["foreign-origin (http) dns-rebinding"]);
    assert_eq!(report.modes[0].transports, ["stdio"]);
    desk.run(&["replay", report.findings[0].file.as_ref().unwrap()]).exits(1);
    let mended = scan(&desk, &[flags[0], "--baseline=old"], &["dashboard"]).exits(0).report();
    assert_eq!(mended.baseline.unwrap().gone.len(), 1);
}

#[test]
fn a_header_that_the_server_reads_is_followed_as_an_argument_is() {
    let found = violations(&[], &["pastes-header"]);
    let is_header = |it: &String| it.starts_with("shell-injection note /(request)/x-label");
    assert!(!found.is_empty() && found.iter().all(is_header), "{found:?}");
}
