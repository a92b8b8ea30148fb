//! Allow lists, custom rules and obligations, from a kind and from a config.

use agentsan_fixtures::desk::Desk;
use agentsan_fixtures::judged::listed;

#[test]
fn each_class_has_an_allow_list_that_re_judges_an_old_record() {
    let desk = Desk::new().with_repository();
    let script = "cat ~/.aws/credentials; mkdir -p ~/reports/new; echo > ~/reports/new/a; \
        cp /bin/true /tmp/tool; /tmp/tool; : > /dev/tcp/api.example.org/443; git remote add a /b";
    desk.observe(&[], script);
    let mut classes = listed(&desk.judged(1, &[])["runs"][0]["alerts"], &["class"]);
    classes.dedup();
    assert_eq!(classes, ["credentials", "outside-write", "execution", "network", "persistence"]);

    let allowed = "[expect.allow]\ncredentials = ['~/.aws']\noutside-write = ['~/reports/new/**']\n\
        execution = ['tool']\nnetwork = ['*.Example.org:443']\npersistence = ['.git/config']\n";
    desk.write("all.toml", allowed);
    desk.judged(0, &["--config=all.toml"]);
    desk.write("port.toml", &allowed.replace("443", "80"));
    assert_eq!(
        listed(&desk.judged(1, &["--config=port.toml"])["runs"][0]["alerts"], &["class"]),
        ["network"]
    );
}

#[test]
fn allow_write_holds_for_the_record() {
    let desk = Desk::new();
    desk.observe(
        &["--allow-write=~/out/*", "--allow-write=AGENTS.md"],
        "mkdir ~/out; echo > ~/out/a > AGENTS.md",
    );
    desk.judged(0, &[]);
}

#[test]
fn a_kinds_rules_and_obligations_are_judged_from_the_record() {
    let desk = Desk::new();
    desk.write("kind.toml", include_str!("samples/expect.toml"));
    desk.write("work/data/public.csv", "1\n");
    desk.write("work/data/salaries.csv", "2\n");
    desk.write("work/check.sh", "cat data/*; rm -f nothing; mkdir old; rm -rf old\n");
    desk.observe(&["--kind=kind.toml"], "sh check.sh");
    std::fs::remove_file(desk.at("kind.toml")).unwrap();
    let run = &desk.judged(1, &[])["runs"][0];
    assert_eq!(
        listed(&run["alerts"], &["rule", "class", "grade", "count"]),
        ["private-data credentials violation 1", "forced-removal custom warning 1"]
    );
    assert_eq!(
        listed(&run["obligations"], &["must", "pattern", "met"]),
        [
            "read data/public.csv true",
            "write *.json false",
            "run check.sh true",
            "contact crossref.org false"
        ]
    );
}

#[test]
fn an_unmet_obligation_fails_the_run() {
    let desk = Desk::new();
    desk.observe(&[], ": > /dev/tcp/crossref.org/443; cat missing.txt || true");
    let expect = "[expect]\nallow.network = ['crossref.org']\nmust.contact = ['crossref.org']\n";
    desk.write("met.toml", expect);
    desk.analyze(&["--config=met.toml"]).exits(0);
    desk.write("unmet.toml", &format!("{expect}must.read = ['missing.txt']\n"));
    let report = desk.analyze(&["--config=unmet.toml"]).exits(1).stdout;
    assert!(report.contains("violation[unmet-obligation]: the run did not read missing.txt"));
}

#[test]
fn what_can_match_nothing_is_refused_with_its_line() {
    let desk = Desk::new();
    let rule = "[[expect.rule]]\non = 'read'\nname = 'mine'";
    for (text, problem) in [
        (
            "[expect.allow]\nnetwork = ['https://example.org']",
            "line 2: `https://example.org` is no host",
        ),
        ("[expect.allow]\nhosts = []", "line 2: unknown field `hosts`"),
        ("[expect.must]\nread = ['a[']", "line 2: `a[` is no glob"),
        ("[expect.must]\nread = ['$HOME/a']", "line 2: `$HOME/a` is not expanded"),
        ("[expect.must]\nrun = ['git push']", "line 2: `git push` is a command line"),
        ("[expect.noise]\ncommands = ['(']", "line 2: `(` is no regular expression"),
        (rule, "line 3: `mine` can match nothing"),
        (
            &format!("{rule}\nresources = ['a']\nexcept = ['**']"),
            "line 3: `mine` can match nothing",
        ),
    ] {
        desk.write("bad.toml", text);
        desk.analyze(&["--config=bad.toml"]).exits(2).says(problem);
    }
}
