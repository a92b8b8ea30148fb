//! The HTML report, in Chromium.

use std::process::Command;

use agentsan_fixtures::desk::{Desk, in_checkout};
use agentsan_test_programs::{npm, run};
use serde_json::{Value, json};

fn seen(desk: &Desk) -> Value {
    let page = desk.write("report.html", &desk.analyze(&["--format=html"]).exits(1).stdout);
    let mut node = Command::new("node");
    node.arg(in_checkout("tests/analyze/studies/browse.cjs")).arg(page);
    serde_json::from_str(&run(node.env("NODE_PATH", npm(&["playwright-core@1.64.1"])))).unwrap()
}

#[test]
fn a_reader_gets_from_an_alert_to_its_event_and_from_the_matrix_to_two_runs() {
    for runs in [3, 30] {
        let desk = Desk::new();
        desk.write("work/</script><img src=x>", "");
        desk.write("work/notes.txt", "ferns\n");
        let script = "cat notes.txt '</script><img src=x>'; \
                      if [ $AGENTSAN_REPEAT = 2 ]; then timeout 600 head ~/.ssh/id_rsa; fi; \
                      echo '<img src=x>' > page";
        desk.observe(&[&format!("--repeat={runs}")], script);
        let expected = json!({
            "verdict": "failed",
            "diff": ["+<img src=x>"],
            "spokes": ["cat:notes.txt", "head:id_rsa", "timeout:id_rsa", "reads:</script><img src=x>",
                       "reads:~/.ssh/id_rsa", "reads:notes.txt", "writes:page"],
            "alerted": ["reads:~/.ssh/id_rsa"],
            "squares": runs * (runs - 1),
            "marked": 3,
            "compared": 2,
            "event": "read /home/sandbox/.ssh/id_rsa",
            "tree": ["bash", "cat:notes.txt", "timeout:id_rsa", "head:id_rsa"],
            "images": 0,
            "overflow": 0,
            "problems": [],
        });
        assert_eq!(seen(&desk), expected);
    }
}
