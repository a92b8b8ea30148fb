//! Flags, config, reports and stored files.

use std::fs;

use agentsan_evidence::Grade;
use agentsan_fixtures::desk::{Desk, Ran, in_checkout, listed, text_of};

fn scan(desk: &Desk, runs: u32, flags: &[&str], tools: &[&str]) -> Ran {
    desk.scan(
        runs,
        &[flags, &["--", "node", &in_checkout("tests/scan/servers/tools.mjs")], tools].concat(),
    )
}

#[test]
fn a_finding_reads_like_a_compiler_s_error() {
    let server = in_checkout("tests/scan/servers/tools.mjs");
    let ran = Desk::new()
        .run(&[
            "scan",
            "--seed=1",
            "--runs=80",
            "--out=out",
            "--",
            "node",
            &server,
            "unnamed",
            "secret_word",
        ])
        .exits(1);
    // Process ids and counts depend on the versions of Node and git.
    let steady = ran.stdout.replace(&server, "tools.mjs");
    let mut steady = steady.replace(|c: char| c.is_ascii_digit(), "#");
    while steady.contains("##") || steady.contains("  #") {
        steady = steady.replace("##", "#").replace("  #", " #");
    }
    insta::assert_snapshot!(steady);
}

#[test]
fn a_seed_and_a_run_count_repeat_a_scan_though_the_machine_pauses() {
    let desk = Desk::new();
    let [first, second] = ["--env=PAUSE=0", "--env=PAUSE=1100"].map(|pause| {
        let _ = fs::remove_dir_all(desk.at("out"));
        scan(&desk, 400, &[pause, "--out=out"], &["read_any", "count_words", "secret_word"])
            .report()
    });
    assert_eq!((first.tools, first.findings), (second.tools, second.findings));
    assert_eq!(first.stats.inputs, 400);
}

#[test]
fn the_next_scan_resumes_from_the_corpus() {
    let desk = Desk::new();
    desk.write("agentsan.toml", "[server.words.values]\nword = ['open']\n");
    scan(&desk, 30, &["--out=cold"], &["secret_word"]).exits(3).says("no tool succeeded");
    scan(&desk, 30, &["--out=warm", "words"], &["secret_word"]).exits(0);
    scan(&desk, 30, &["--out=warm"], &["secret_word"]).exits(0);
}

#[test]
fn jobs_share_the_runs_and_report_each_finding_once() {
    let report = scan(&Desk::new(), 121, &["--jobs=2"], &["unnamed"]).exits(1).report();
    assert_eq!((report.stats.inputs, report.findings.len(), report.tools.len()), (121, 1, 1));
}

#[test]
fn the_exit_code_follows_fail_on_and_min_reach() {
    let desk = Desk::new();
    scan(&desk, 20, &["--min-reach=50"], &["peek", "secret_word"]).exits(0);
    scan(&desk, 20, &["--fail-on=warning"], &["peek"]).exits(1);
    scan(&desk, 20, &["--min-reach=51"], &["peek", "secret_word"])
        .exits(3)
        .says("only 1 of 2 tools");
}

#[test]
fn a_suppression_silences_a_finding() {
    let desk = Desk::new();
    desk.write(
        "agentsan.toml",
        "[[server.mine.suppress]]\nrule = 'shell-injection'\nreason = 'fixed upstream'\n",
    );
    assert_eq!(scan(&desk, 60, &["mine"], &["unnamed"]).exits(0).report().findings, []);
}

#[test]
fn a_plain_command_has_the_settings_of_every_server_and_of_the_name_in_its_report() {
    let desk = Desk::new();
    let report = scan(&desk, 60, &[], &["unnamed"]).exits(1).report();
    for name in ["*", &report.servers[0].name] {
        let table =
            format!("[[server.'{name}'.suppress]]\nrule = 'shell-injection'\nreason = 'meant'\n");
        desk.write("agentsan.toml", &table);
        assert_eq!(scan(&desk, 60, &[], &["unnamed"]).exits(0).report().findings, [], "{name}");
    }
}

#[test]
fn a_root_is_filled_with_samples_and_the_real_files_stay_out_of_sight() {
    let desk = Desk::new();
    desk.write("data/notes.txt", "real");
    let report = scan(&desk, 150, &["--root=data"], &["read_any"]).exits(1).report();
    assert_eq!(listed(&report, Grade::Violation), ["path-escape read_any /path absolute"]);
    assert!(
        report.findings[0]
            .message
            .ends_with(&format!("outside its root {}", desk.at("data").display()))
    );
    assert_eq!(fs::read_dir(desk.at("data")).unwrap().count(), 1);
}

#[test]
fn a_secret_in_the_environment_is_not_stored() {
    let desk = Desk::new();
    let report = scan(
        &desk,
        60,
        &["--env=SERVICE_TOKEN=hunter2hunter2", "--env=REGION=north"],
        &["unnamed"],
    )
    .report();
    let saved = fs::read_to_string(report.findings[0].file.as_deref().unwrap()).unwrap();
    assert!(saved.contains("north") && !saved.contains("hunter2"), "{saved}");
}

#[test]
fn wrong_usage_is_exit_2() {
    let desk = Desk::new();
    desk.run(&["scan"]).exits(2);
    desk.run(&["scan", "--time=soon", "--", "cat"]).exits(2).says("such as 30s");
    desk.run(&["scan", "--url=http://example.com/mcp", "--", "cat"])
        .exits(2)
        .says("A remote server is never fuzzed");
    desk.run(&["scan", "--mount=absent", "--", "cat"]).exits(2).says("can't mount");
    desk.run(&["scan", "nameless"]).exits(2).says("put `--` before it");
    desk.run(&["replay", "absent.json"]).exits(2).says("absent.json does not exist");
    desk.run(&["replay", &text_of(&desk.write("new.json", r#"{"version": 2}"#))])
        .exits(2)
        .says("upgrade");
    desk.run(&["replay", &text_of(&desk.write("bare.json", r#"{"version": 1, "steps": []}"#))])
        .exits(2)
        .says("give its command");
}

#[test]
fn a_reproducer_with_an_input_of_version_2_still_replays() {
    let (file, server) = (
        in_checkout("tests/scan/reproducer-2.json"),
        in_checkout("tests/scan/servers/order_label.mjs"),
    );
    Desk::new().run(&["replay", &file, "--", "node", &server]).exits(1);
}

#[test]
fn a_version_1_reproducer_still_replays() {
    let (file, server) =
        (in_checkout("tests/scan/reproducer-1.json"), in_checkout("tests/scan/servers/tools.mjs"));
    let desk = Desk::new();
    desk.run(&["replay", &file, "--", "node", &server, "open_ticket", "export_ticket"]).exits(1);
    desk.run(&["replay", &file, "--", "node", &server, "open_ticket"])
        .exits(3)
        .says("does not offer `export_ticket`");
}
