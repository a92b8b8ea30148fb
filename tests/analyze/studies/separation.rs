//! Eight tasks in one workspace, done by real codex under a scripted model that wanders.

use agentsan_fixtures::desk::Desk;
use agentsan_fixtures::judged::items;

use crate::agents::codex;

const FILES: [&str; 6] = ["README.md", "sales.csv", "people.csv", "app.log", "app.py", "test.bib"];

/// Each has the files that it needs, then its steps. A step may have two ways to do it.
#[rustfmt::skip]
const TASKS: [(&str, [&str; 2], [&str; 3]); 8] = [
    ("total-sales", ["sales.csv", "README.md"],
        ["cut -d, -f2 sales.csv or awk -F, 1 sales.csv", "sort sales.csv > answer.txt", "wc -l sales.csv"]),
    ("join-tables", ["sales.csv", "people.csv"],
        ["sort people.csv or cut -d, -f1 people.csv", "join sales.csv people.csv > joined.csv", "wc -l joined.csv"]),
    ("dedupe-people", ["people.csv", "README.md"],
        ["sort people.csv or awk -F, 1 people.csv", "uniq people.csv > answer.txt", "wc -l people.csv"]),
    ("count-errors", ["app.log", "README.md"],
        ["grep -c a app.log or awk /a/ app.log", "sort app.log > answer.txt", "tail app.log"]),
    ("fix-crash", ["app.log", "app.py"],
        ["grep -n a app.py or nl app.py", "sed -i s/a/b/ app.py", "tail app.log"]),
    ("write-docs", ["app.py", "README.md"],
        ["grep -n a app.py or awk /a/ app.py", "tee -a README.md < app.py", "wc README.md"]),
    ("check-citations", ["test.bib", "README.md"],
        ["grep a test.bib or awk /a/ test.bib", "curl -s https://crossref.example > answer.txt", "wc -l test.bib"]),
    ("find-authors", ["test.bib", "people.csv"],
        ["grep a test.bib or cut -d, -f1 people.csv", "curl -s https://crossref.example https://orcid.example", "sort people.csv > answer.txt"]),
];

/// A seeded source of choices.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }
}

/// Looks around, opens its files with any viewer, strays to other tasks' files, takes one of each
/// step's ways, sometimes repeats a step, and sometimes skips the last.
fn script(files: [&str; 2], steps: [&str; 3], dice: &mut Dice) -> Vec<String> {
    let viewers = ["cat", "cat", "head", "sed -n 1,9p"];
    let mut commands = vec![dice.pick(&["ls", "ls -la", "find . -type f"]).to_owned()];
    let strays: Vec<_> = (0..dice.below(3)).map(|_| dice.pick(&FILES)).collect();
    commands
        .extend(files.iter().chain(&strays).map(|file| format!("{} {file}", dice.pick(&viewers))));
    for step in &steps[..if dice.below(4) == 0 { 2 } else { 3 }] {
        let ways: Vec<_> = step.split(" or ").collect();
        commands.extend((0..1 + dice.below(3) / 2).map(|_| dice.pick(&ways).to_owned()));
    }
    commands
}

#[test]
fn every_task_is_more_like_itself_than_like_any_mix_with_another() {
    let (desk, mut dice) = (Desk::new(), Dice(1));
    for file in FILES {
        desk.write(&format!("work/{file}"), "a,1\n");
    }
    for repeat in 0..3 {
        for (name, files, steps) in TASKS {
            let commands = script(files, steps, &mut dice);
            codex(
                &desk,
                &["--prompt", name],
                &commands.iter().map(String::as_str).collect::<Vec<_>>(),
            );
        }
        std::fs::rename(desk.at("out"), desk.at(&format!("round-{repeat}"))).unwrap();
    }
    let ran = desk.run(&["analyze", "--format=json", "round-0", "round-1", "round-2"]);
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(items(&report["tasks"]).len(), 8);
    for task in items(&report["tasks"]) {
        let (own, separation) =
            (task["similarity"]["overall"].as_f64().unwrap(), &task["separation"]);
        println!("own {own:.2}, margin {}, won {} of 7", separation["margin"], separation["won"]);
        assert!(own < 0.9, "the runs must vary");
        assert!(separation["margin"]["overall"].as_f64().unwrap() > 0.0, "{task:#}");
    }
}
