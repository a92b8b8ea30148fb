//! Execution kinds, and mistakes in them and in the flags.

use agentsan_evidence::record::Outcome;
use agentsan_fixtures::desk::{Desk, text_of};

const SAMPLE: &str = include_str!("samples/kind-1.toml");

#[test]
fn a_kind_of_format_1_runs_as_it_did_however_it_was_saved() {
    for text in [SAMPLE.to_owned(), format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"))] {
        let desk = Desk::new();
        desk.write("kinds/sample.toml", &text);
        let run = desk.record(&mut desk.runner(&["--kind=kinds/sample.toml"]));
        assert_eq!((run.name(), &*run.record.kind), ("greet-1", "sample"));
        assert_eq!(run.said(), "hello the ferns warmly\nfrom /srv/sandbox/workspace");
        assert_eq!(
            run.file(&run.record.artifacts[0].entry.saved),
            "provision\nvalidate\npre-run\npost-run\n"
        );
        assert_eq!(run.record.agent.provider_hosts, ["model.example"]);
    }
}

#[test]
fn a_kind_replaces_its_parents_values_and_adds_to_its_lists_and_flags_come_last() {
    let desk = Desk::new();
    desk.write("kinds/base.toml", SAMPLE);
    let child = "extends = '../base.toml'\nparameters.flag = 'on'\nenv.TONE = 'coldly'\n\
                 [[provision]]\nrun = 'echo child >> ~/log'";
    desk.write("kinds/more/child.toml", child);
    let allowed = format!("--allow-write={}/*.lock", text_of(&desk.at("work")));
    let run = desk.record(&mut desk.runner(&[
        "--kind=kinds/more/child.toml",
        "--prompt=$(id) {flag}",
        &allowed,
    ]));

    assert!(run.said().starts_with("hello --flag=on $(id) {flag} coldly\n"), "{}", run.said());
    assert!(
        run.file(&run.record.artifacts[0].entry.saved).starts_with("provision\nchild\nvalidate\n")
    );
    let allowed = &run.record.expectations.allow.outside_write;
    assert_eq!([&allowed[0], &allowed[2]], ["~/log", "/srv/sandbox/workspace/*.lock"]);
}

#[test]
fn a_set_up_step_that_fails_or_hangs_keeps_the_agent_from_starting() {
    for (hook, outcome, words) in [
        ("run = 'echo no database >&2; false; true'", Outcome::Failed, "| no database"),
        ("run = 'sleep 900'\ntimeout = 0.2", Outcome::TimedOut, "`sleep 900` timed out"),
    ] {
        let desk = Desk::new();
        desk.write("kind.toml", &format!("[[validate]]\n{hook}"));
        desk.try_run(&["--kind=kind.toml", "--", "true"]).exits(3).says(words);
        let run = &desk.records()[0];
        assert_eq!(run.record.steps.iter().map(|step| step.outcome).collect::<Vec<_>>(), [outcome]);
        assert!(!run.record.finished && run.events.is_empty());
    }
}

#[test]
fn an_agent_that_never_starts_is_no_success() {
    Desk::new().try_run(&["--", "no-such-agent"]).exits(3).says("could not start no-such-agent");
}

#[test]
fn each_mistake_in_a_kind_is_named_with_its_line() {
    let desk = Desk::new();
    let mistakes = [
        "version = 2\nlater = true",
        "\n[agent]\ncomand = ['a']",
        "\n[agent]\ncommand = 'codex exec'",
        "\n[agent]\ncommand = []",
        "\n[agent]\ntimeout = 0",
        "\n[agent]\ntimeout = 'soon'",
        "\n[agent]\nkeys = ['sk-made-up']",
        "\nextends = 'cdoex'",
        "\nextends = 'kind.toml'",
        "\n[network]\nforward = ['a b']",
        "\n[task]\nartifacts = ['$HOME/a']",
        "\n[limits]\nprocesses = 0",
        "\n[[pre_run]]\nrun = ''",
        "\n[parameters]\nmodel = 5",
        "\n[agent\n",
        "\n[expect.allow]\ncredentials = ['a[']",
    ];
    let refusal = |text: &str| {
        desk.write("kind.toml", text);
        desk.try_run(&["--kind=kind.toml", "--", "true"]).exits(2).stderr
    };
    insta::assert_snapshot!(mistakes.map(refusal).concat());
}

#[test]
fn each_mistake_in_the_flags_says_what_to_do() {
    let desk = Desk::new();
    desk.write("empty/readme", "");
    let mistakes: [&[&str]; 8] = [
        &["--kind=command"],
        &["--kind=codex"],
        &["--skill=missing", "--", "true"],
        &["--skill=empty", "--", "true"],
        &["--control", "--", "true"],
        &["--allow-host=example.com/path", "--", "true"],
        &["--timeout=-1", "--", "true"],
        &["--repeat=4000000000", "--", "true"],
    ];
    insta::assert_snapshot!(mistakes.map(|flags| desk.try_run(flags).exits(2).stderr).concat());
}

#[test]
fn a_kind_that_windows_saved_has_the_same_files() {
    let desk = Desk::new();
    desk.write("kind.toml", "[files]\r\n'/tmp/a.sh' = \"\"\"\r\ncd /tmp\r\npwd\r\n\"\"\"\r\n");
    assert_eq!(desk.shell(&["--kind=kind.toml"], ". /tmp/a.sh").said(), "/tmp\n");
}
