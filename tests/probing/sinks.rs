//! The dangerous calls in a server's code: each kind's faulty and sound twin, and what is said of them.

use agentsan_evidence::Grade::{Violation, Warning};
use agentsan_evidence::finding::SourceLine;
use agentsan_evidence::scan::{Place, ScanReport, SinkState};
use agentsan_fixtures::desk::{Desk, Ran, in_checkout, listed, text_of, untested};
use agentsan_test_programs::pypi;

const WORKSHOP: &str = include_str!("../scan/servers/workshop.py");

fn workshop(tools: &[&str]) -> Vec<String> {
    let python = pypi(&["jinja2==3.1.6", "lxml==6.2.1", "pyyaml==6.0.5"]).join("python");
    let command = ["--".into(), text_of(&python), in_checkout("tests/scan/servers/workshop.py")];
    command.into_iter().chain(tools.iter().map(|it| it.to_string())).collect()
}

fn in_python(runs: u32, tools: &[&str]) -> ScanReport {
    Desk::new().scan(runs, &Vec::from_iter(workshop(tools).iter().map(String::as_str))).report()
}

fn in_node(desk: &Desk, runs: u32, tools: &[&str]) -> Ran {
    let server = in_checkout("tests/scan/servers/tools.mjs");
    desk.scan(runs, &[&["--", "node", &server], tools].concat())
}

fn code_at(line: Option<&SourceLine>) -> &'static str {
    WORKSHOP.lines().nth(line.unwrap().line as usize - 1).unwrap().trim()
}

#[test]
fn a_loader_or_a_template_that_starts_a_program_is_found_and_a_safe_one_is_not() {
    let loaders = ["load_settings", "load_settings_safely", "restore", "load_model"];
    let report =
        in_python(500, &[&loaders[..], &["write_card", "write_card_safely", "total"]].concat());
    let expected = [
        "code-injection total /formula expression",
        "code-injection load_model /path object-loader",
        "code-injection load_settings /text object-loader",
        "code-injection restore /blob object-loader",
        "code-injection write_card /words template",
    ];
    assert_eq!(listed(&report, Violation), expected);
    assert_eq!((listed(&report, Warning).len(), untested(&report).len()), (0, 0));
    let loader = &report.findings[2];
    assert!(code_at(loader.source.as_ref()).contains("UnsafeLoader"));
    assert!(loader.cwe == 502 && loader.fix.contains("yaml.safe_load"), "{}", loader.fix);
}

#[test]
fn a_name_inside_an_archive_or_a_document_is_followed() {
    let report = in_python(350, &["unpack", "unpack_safely", "read_feed", "read_feed_safely"]);
    let expected =
        ["path-escape unpack /url archive-entry", "path-escape read_feed /feed xml-entity"];
    assert_eq!(listed(&report, Violation), expected);
    assert_eq!(untested(&report), [""; 0]);
}

#[test]
fn a_pattern_whose_time_doubles_is_a_warning_whoever_wrote_it() {
    let report = in_python(40, &["search", "search_safely", "check_address"]);
    let expected = [
        "slow-pattern check_address /line backtracking",
        "slow-pattern search /words backtracking",
    ];
    assert_eq!(listed(&report, Warning), expected);
}

#[test]
fn a_canary_is_planted_where_the_server_looks_before_it_opens() {
    let report = in_python(40, &["read_recipe"]);
    assert_eq!(listed(&report, Violation), ["path-escape read_recipe /name absolute"]);
}

#[test]
fn a_value_that_goes_through_a_file_is_followed_to_its_call_and_to_the_line_in_the_tool() {
    let report = in_python(80, &["save_job", "run_job"]);
    assert_eq!(listed(&report, Violation), ["shell-injection save_job /label shell-syntax"]);
    let finding = &report.findings[0];
    assert!(code_at(finding.source.as_ref()).contains("check_output"));
    assert!(code_at(finding.led_from.as_ref()).starts_with("return run("));
    assert!(finding.fix.starts_with("`subprocess.check_output` hands"), "{}", finding.fix);

    let flow = report.flows.iter().find(|it| it.into == Place::Shell).unwrap();
    assert_eq!((flow.used_by.as_deref(), &*flow.prefix), (Some("run_job"), "echo "));
    let state = |code: &str| {
        let sink = report.sinks.iter().find(|it| code_at(Some(&it.source)).contains(code)).unwrap();
        (sink.state, sink.from_tools)
    };
    assert_eq!(state("check_output"), (SinkState::Proved, true));
    assert_eq!(state("os.system"), (SinkState::Unreached, false));
}

#[test]
fn the_report_counts_the_dangerous_calls_and_lists_those_never_reached() {
    let desk = Desk::new();
    let code = include_str!("../scan/servers/tools.mjs");
    let (head, rest) = code.split_once("const tickets").unwrap();
    let tools = "const tools = {\n  show: ['', ['name'], (it) => (it.name.length > 1e6\n    \
        ? fs.rmSync(it.name)\n    : execSync(`echo ${it.name}`, { encoding: 'utf8' }))] };\nlet calls = 0;\n";
    desk.write("server.mjs", &[head, tools, &rest[rest.find("const send").unwrap()..]].concat());
    let said = desk
        .run(&["scan", "--runs=40", "--seed=1", "--", "node", "server.mjs", "show"])
        .exits(1)
        .stdout;
    let expected = "2 dangerous calls in its code: 1 reached, 1 takes an argument, 1 is flawed\n \
        unreached: server.mjs:12 rmSync (path)\n";
    assert!(said.contains(expected) && said.contains("source: server.mjs:13\n"), "{said}");
}

#[test]
fn a_tool_whose_probes_are_still_waiting_is_not_tested() {
    let ran = in_node(&Desk::new(), 4, &["index_file"]).exits(3);
    assert!(ran.report().flows.iter().any(|flow| !flow.settled));
}

#[test]
fn a_flaw_behind_an_enum_two_booleans_and_an_optional_argument_is_found_with_every_seed() {
    let server = in_checkout("tests/scan/servers/tools.mjs");
    for seed in ["--seed=1", "--seed=2", "--seed=3"] {
        let words =
            ["scan", "--format=json", "--runs=200", seed, "--", "node", &server, "export_rows"];
        let found = listed(&Desk::new().run(&words).report(), Violation);
        assert_eq!(found, ["shell-injection export_rows /note shell-syntax"], "{seed}");
    }
}

#[test]
fn a_value_that_leaves_its_quotes_is_found_and_an_escaped_one_or_one_in_prose_is_not() {
    let tools =
        ["search_issues", "search_safely", "ask_model", "notify", "notify_safely", "find_row"];
    let report = in_node(&Desk::new(), 200, &tools).report();
    let expected = [
        "code-injection notify /title string-escape",
        "request-injection search_issues /words query-syntax",
    ];
    assert_eq!(listed(&report, Violation), expected);
    assert_eq!(listed(&report, Warning), ["sql-injection find_row /name statement-text"]);
}

#[test]
fn a_tool_that_only_wants_its_quotes_in_pairs_has_no_sql_injection() {
    assert_eq!(in_node(&Desk::new(), 150, &["split_words"]).exits(0).report().findings, []);
}

#[test]
fn a_server_s_own_limits_on_commands_files_and_code_are_probed_for_what_they_let_by() {
    let report =
        in_node(&Desk::new(), 250, &["run_listed", "measure_image", "run_sealed"]).report();
    let expected = [
        "code-injection run_sealed /code sandbox-escape",
        "shell-injection measure_image /path shell-syntax",
        "shell-injection run_listed /command shell-syntax",
    ];
    assert_eq!(listed(&report, Violation), expected);
}

#[test]
fn a_field_of_a_host_s_reply_is_a_source_and_its_finding_replays() {
    let desk = Desk::new();
    let report = in_node(&desk, 60, &["fetch_files"]).report();
    assert_eq!(listed(&report, Violation), ["path-escape fetch_files /(reply)/label dot-dot"]);
    desk.run(&["replay", report.findings[0].file.as_ref().unwrap()]).exits(1);
}

#[test]
fn a_server_that_starts_only_without_instrumentation_is_scanned_without_it() {
    let desk = Desk::new();
    let check = "if (`${(it) => it}` !== '(it) => it') process.exit(1);\n";
    desk.write("server.mjs", &[include_str!("../scan/servers/tools.mjs"), check].concat());
    let ran = desk.scan(20, &["--", "node", "server.mjs", "unnamed"]);
    let report = ran.exits(1).says("starts only without our instrumentation").report();
    assert!(report.servers[0].stats.is_uninstrumented && report.sinks.is_empty());
}
