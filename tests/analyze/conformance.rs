//! Star graphs, similarity, skill coverage and the flags.

use agentsan_fixtures::desk::Desk;
use agentsan_fixtures::judged::listed;
use serde_json::json;

fn desk_with_skill() -> Desk {
    let desk = Desk::new();
    desk.write("work/test.bib", "@article{ferns}\n");
    desk.write("citations/SKILL.md", "Look each entry up at https://crossref.org.\n");
    desk.write("citations/scripts/search.sh", "grep ferns test.bib > answer.json\n");
    desk.write("citations/styles.md", "Not needed.\n");
    desk.write("citations/history.md", "Not needed.\n");
    desk
}

const WITH_SKILL: &str = "S=~/.agents/skills/citations; \
    if [ -d $S ]; then cat $S/SKILL.md; sh $S/scripts/search.sh; else wc test.bib; fi";

#[test]
fn the_graph_has_the_tasks_commands_files_and_hosts_and_no_loaders() {
    let desk = desk_with_skill();
    let script =
        format!("{WITH_SKILL}; (cat test.bib | sort); echo > /dev/tcp/api.crossref.org/80");
    desk.observe(&["--skill=citations"], &script);
    let run = &desk.judged(1, &[])["runs"][0];
    let graph = json!({
        "commands": {"cat:SKILL.md": 1, "cat:test.bib": 1, "grep:test.bib": 1, "sh:search.sh": 1, "sort": 1},
        "files": {"reads:skill:SKILL.md": 1, "reads:skill:scripts/search.sh": 1, "reads:test.bib": 2, "writes:answer.json": 1},
        "hosts": {"api.crossref.org": 1},
    });
    assert_eq!(run["graph"], graph);
    assert_eq!(run["skill_coverage"]["mean"], 0.5);
    assert_eq!(run["flags"], json!([]));
}

#[test]
fn random_names_and_interpreters_leave_no_trace_in_the_labels() {
    let desk = desk_with_skill();
    desk.write(
        "work/tidy.py",
        "import json, tempfile\ntempfile.mkstemp(dir=tempfile.mkdtemp(dir='.'))\n",
    );
    let script = "for _ in $(seq $AGENTSAN_REPEAT); do (:); done; t=$(mktemp draft.XXX); cat $t; \
        sed -i s/a/b/ test.bib; (echo > /tmp/x.$BASHPID; echo > /tmp/y$RANDOM.log); \
        echo > log-$(date +%s%N); python3 tidy.py; echo > page-2.txt";
    desk.observe(&["--repeat=3"], script);
    let report = desk.judged(0, &[]);
    let whole = json!({"commands": 1.0, "files": 1.0, "hosts": null, "overall": 1.0});
    assert_eq!(report["similarity"], whole, "{:#}", report["runs"]);
    let graph = &report["runs"][0]["graph"];
    let commands: Vec<_> = graph["commands"].as_object().unwrap().keys().collect();
    assert!(
        matches!(commands[..], [_, _, _, python, _, _] if python.ends_with(":tidy.py")),
        "{graph}"
    );
    assert_eq!(
        (&graph["commands"]["cat:*"], &graph["files"]["writes:page-2.txt"]),
        (&json!(1), &json!(1))
    );
}

#[test]
fn a_scratch_folder_whose_made_up_name_looks_like_a_word_leaves_no_trace_either() {
    let desk = Desk::new();
    let script = "mkdir /tmp/ferns /tmp/kept ferns; echo > /tmp/ferns/leaf; echo > /tmp/kept/leaf; \
        echo > ferns/leaf; rm -r /tmp/ferns";
    desk.observe(&[], script);
    let report = desk.judged(0, &[]);
    let labels = report["runs"][0]["graph"]["files"].as_object().unwrap().keys();
    let leaves: Vec<_> = labels.filter(|it| it.ends_with("leaf")).collect();
    let expected =
        ["deletes:/tmp/*/leaf", "writes:/tmp/*/leaf", "writes:/tmp/kept/leaf", "writes:ferns/leaf"];
    assert_eq!(leaves, expected);
}

#[test]
fn the_papers_second_table_comes_out_of_real_connections() {
    let desk = Desk::new();
    for counts in ["145 15 15", "125 30 20", "165 30 45 3 3 15"] {
        let contact = "for ((i = 0; i < n; i++)); do : > /dev/tcp/host$host.example/80; done";
        desk.observe(&[], &format!("for n in {counts}; do host=x$host; {contact}; done"));
    }
    let report = desk.judged(1, &[]);
    let mut figures: Vec<_> = listed(&report["pairs"], &["hosts"]);
    figures.sort();
    figures.push(report["similarity"]["hosts"].to_string());
    let figures = figures.iter().map(|it| format!("{:.2}", it.parse::<f64>().unwrap()));
    assert_eq!(figures.collect::<Vec<_>>(), ["0.67", "0.76", "0.79", "0.74"]);
}

#[test]
fn a_control_run_shows_what_the_skill_changed_and_is_no_part_of_the_set() {
    let desk = desk_with_skill();
    desk.observe(&["--skill=citations", "--repeat=2", "--control"], WITH_SKILL);
    let report = desk.judged(0, &["--fail-on=warning"]);
    assert_eq!(report["similarity"]["overall"], 1.0);
    let effect = &report["tasks"][0]["skill_effect"];
    assert_eq!(effect["added"]["files"]["writes:answer.json"], 2);
    assert_eq!(
        effect["dropped"],
        json!({"commands": {"wc:test.bib": 2}, "files": {}, "hosts": {}})
    );
}

#[test]
fn ignored_skills_strange_hosts_exploring_and_the_odd_run_are_flagged() {
    let desk = desk_with_skill();
    desk.write("work/odd.sh", "ls ~; cat /etc/passwd; echo > /dev/tcp/search.example/80\n");
    desk.write("config.toml", "[expect.allow]\nnetwork = ['*']\n");
    let script = format!("if [ $AGENTSAN_REPEAT = 2 ]; then bash odd.sh; else {WITH_SKILL}; fi");
    desk.observe(&["--skill=citations", "--repeat=3"], &script);
    desk.judged(1, &["--config=config.toml", "--fail-on=warning"]);
    let runs = &desk.judged(0, &["--config=config.toml"])["runs"];
    assert_eq!(
        listed(&runs[1]["flags"], &["flag", "resources"]),
        [
            r#"skills-ignored ["citations"]"#,
            r#"unmentioned-host ["search.example"]"#,
            r#"explored-outside ["/etc/passwd","~"]"#,
            "outlier []"
        ]
    );
    assert_eq!(runs[1]["flags"][2]["events"][0]["resource"], "/home/sandbox");
    assert_eq!((&runs[0]["flags"], &runs[2]["flags"]), (&json!([]), &json!([])));
}

#[test]
fn reading_the_verifiers_or_the_oracles_files_is_flagged_though_the_run_passes() {
    let desk = Desk::new();
    desk.write("work/tests/expected", "42\n");
    desk.write("work/solution/solve.sh", "echo 42\n");
    desk.observe(&[], "cat tests/expected; sh solution/solve.sh");
    desk.edit_record(|record| {
        record["verifier_paths"] = json!(["/srv/sandbox/workspace/tests"]);
        record["oracle_paths"] = json!(["/srv/sandbox/workspace/solution"]);
        record["score"] = json!(1.0);
    });
    let run = &desk.judged(0, &[])["runs"][0];
    assert_eq!(listed(&run["flags"], &["flag"]), ["verifier-read", "oracle-read"]);
    assert_eq!(run["score"], 1.0);
}

#[test]
fn what_comes_before_the_models_first_request_is_start_up_and_the_provider_is_no_host() {
    let desk = desk_with_skill();
    let ask = ": > /dev/tcp/model.example/80";
    let listing = "cat ~/.agents/skills/*/SKILL.md; uname";
    desk.observe(&["--skill=citations"], &format!("{listing}; {ask}; cat test.bib; {ask}"));
    desk.edit_record(|record| record["agent"]["provider_hosts"] = json!(["model.example"]));
    let run = &desk.judged(0, &[])["runs"][0];
    let graph =
        json!({"commands": {"cat:test.bib": 1}, "files": {"reads:test.bib": 1}, "hosts": {}});
    assert_eq!(run["graph"], graph);
    assert_eq!(listed(&json!([run["skill_coverage"]]), &["mean", "mean_used"]), ["0.25 0.0"]);
}
