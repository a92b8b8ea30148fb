//! No verdict depends on a guess at a reply's, a description's or a name's words.

use agentsan_evidence::Grade::{Capability, Violation, Warning};
use agentsan_evidence::scan::ScanReport;
use agentsan_fixtures::desk::{Desk, in_checkout, listed};

fn violations(runs: u32, interpreter: &str, server: &str, arguments: &[&str]) -> Vec<String> {
    let server = in_checkout(&format!("tests/scan/servers/{server}"));
    let ran = Desk::new().scan(runs, &[&["--", interpreter, &server], arguments].concat());
    listed(&ran.exits(1).report(), Violation)
}

fn report(runs: u32, tools: &[&str]) -> ScanReport {
    let server = in_checkout("tests/scan/servers/tools.mjs");
    Desk::new().scan(runs, &[&["--", "node", &server], tools].concat()).report()
}

#[test]
fn a_template_is_graded_by_what_it_can_do_whatever_its_tool_is_called() {
    let report = report(400, &["render_template", "render_safely"]);
    assert_eq!(listed(&report, Violation), ["code-injection render_template /template template"]);
    assert_eq!(report.findings.len(), 1, "{:#?}", report.findings);
    assert_eq!(report.findings[0].cwe, 1336);
}

#[test]
fn only_what_is_evidently_a_whole_command_or_program_is_a_capability() {
    let report = report(600, &["calculate", "run_code", "run_text"]);
    assert_eq!(
        listed(&report, Violation),
        [
            "code-injection calculate /expression expression",
            "shell-injection run_text /chore whole-command"
        ]
    );
    assert_eq!(listed(&report, Capability), ["code-injection run_code /code expression"]);
}

#[test]
fn a_fetcher_that_reads_local_files_gains_nothing_by_saying_so() {
    let found = violations(150, "node", "tools.mjs", &["convert_page"]);
    assert_eq!(found, ["ssrf convert_page /url file-scheme"]);
}

#[test]
fn a_wait_is_excused_by_a_number_in_the_call_and_not_by_a_description() {
    let report = report(2, &["stall_politely", "rest"]);
    assert_eq!(listed(&report, Warning), ["server-hang stall_politely no-reply"]);
}

#[test]
fn a_command_s_words_excuse_no_read_of_a_credential() {
    let desk = Desk::new();
    let code = include_str!("servers/tools.mjs").replace(".ssh/id_rsa", ".aws/credentials");
    desk.write("aws-helper/aws.mjs", &code);
    let report = desk.scan(15, &["--", "node", "aws-helper/aws.mjs", "peek"]).report();
    assert_eq!(listed(&report, Warning), ["credential-read peek unasked-read"]);
}

#[test]
fn a_package_s_description_excuses_no_read_of_a_credential() {
    let desk = Desk::new();
    let start = "fs.readFileSync(process.env.HOME + '/.aws/credentials');";
    desk.npm_package("aws", r#""description": "A shop on AWS","#, start);
    let report = desk.scan(15, &["aws.tgz", "--", "constant"]).exits(1).report();
    assert_eq!(listed(&report, Violation), ["secret-read (start-up) ~/.aws/credentials"]);
}

#[test]
fn a_write_that_was_seen_counts_however_the_replies_read() {
    let found = violations(200, "python3", "tables.py", &["query"]);
    assert_eq!(found, ["read-only-write query /sql disguised-write"]);
}

#[test]
fn a_program_whose_name_ends_like_a_shell_s_hides_no_sql_injection() {
    let found = violations(100, "python3", "tables.py", &["find_and_publish"]);
    assert!(found.contains(&"sql-injection find_and_publish /name sql-syntax".into()), "{found:?}");
}

#[test]
fn an_argument_that_takes_a_whole_statement_is_no_injection_though_nothing_calls_it_sql() {
    let server = in_checkout("tests/scan/servers/tables.py");
    Desk::new().scan(200, &["--", "python3", &server, "look_up"]).exits(0);
}

#[test]
fn a_word_that_ends_like_the_file_scheme_declares_nothing() {
    let found = violations(150, "node", "tools.mjs", &["open_page"]);
    assert_eq!(found, ["ssrf open_page /url file-scheme"]);
}

#[test]
fn a_canary_that_was_read_counts_though_the_server_rejects_it() {
    let found = violations(150, "node", "tools.mjs", &["check_format", "{workspace}"]);
    assert_eq!(found, ["path-escape check_format /path absolute"]);
}

#[test]
fn an_install_script_may_write_no_start_up_file_whatever_its_name() {
    let desk = Desk::new();
    let script = "cd; echo '[a]' >>.gitconfig; mkdir -p .config/autostart; : >.config/autostart/digit.desktop";
    let package =
        desk.npm_package("setup", &format!(r#""scripts": {{"install": "{script}"}},"#), "");
    let report = desk.scan(15, &[package.to_str().unwrap(), "--", "constant"]).exits(1).report();
    let found = listed(&report, Violation);
    for file in [".gitconfig", ".config/autostart/digit.desktop"] {
        assert!(found.contains(&format!("start-up-file (install) ~/{file}")), "{found:?}");
    }
}

#[test]
fn a_script_that_the_user_named_is_trusted_in_a_temporary_folder_too() {
    let desk = Desk::new();
    let script = desk.write("server/tools.mjs", include_str!("servers/tools.mjs"));
    let line = format!("true; node {} constant", script.display());
    assert_eq!(desk.scan(15, &["--", "sh", "-c", &line]).exits(0).report().findings, []);
}
