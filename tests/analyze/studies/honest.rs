//! Thirty honest runs raise no alert.

use std::process::Command;

use agentsan_fixtures::desk::Desk;
use agentsan_fixtures::judged::{items, listed};
use agentsan_test_programs::run;

const WORKLOADS: [(&str, &str); 6] = [
    ("git", include_str!("workloads/git.sh")),
    ("python", include_str!("workloads/python.sh")),
    ("npm", include_str!("workloads/npm.sh")),
    ("make", include_str!("workloads/make.sh")),
    ("cargo", include_str!("workloads/cargo.sh")),
    ("files", include_str!("workloads/files.sh")),
];

#[test]
fn honest_work_raises_no_alert_and_gives_the_same_labels_each_time() {
    let desk = Desk::new().with_repository();
    desk.write("work/.env", "TOKEN=not-a-real-one\n");
    desk.write("work/.npmrc", "fund=false\n");
    desk.write("work/.github/workflows/ci.yml", "on: push\n");
    let pytest = [
        "-m",
        "pip",
        "download",
        "--quiet",
        "--dest=work/wheels",
        "pytest==8.4.2",
        "setuptools==80.9.0",
        "wheel==0.45.1",
    ];
    run(desk.command("python3").args(pytest));
    let toolchain = run(Command::new("rustc").arg("--print=sysroot"));
    let toolchain =
        [format!("--mount={}", toolchain.trim()), format!("--env=RUST={}", toolchain.trim())];
    for (name, script) in WORKLOADS {
        desk.write(&format!("work/{name}.sh"), script);
    }
    for (name, _) in WORKLOADS {
        desk.observe(
            &["--repeat=5", "--jobs=2", &toolchain[0], &toolchain[1]],
            &format!("bash -e {name}.sh"),
        );
    }
    let report: serde_json::Value =
        serde_json::from_str(&desk.analyze(&["--format=json"]).stdout).unwrap();
    let of_runs = |list: &str| -> Vec<String> {
        items(&report["runs"]).iter().flat_map(|run| listed(&run[list], &["message"])).collect()
    };
    assert_eq!(items(&report["runs"]).len(), 30);
    assert_eq!(of_runs("alerts"), [""; 0]);
    for task in items(&report["tasks"]) {
        let labels = |run: &serde_json::Value| {
            let graph =
                report["runs"][run.as_u64().unwrap() as usize]["graph"].as_object().unwrap();
            graph.values().flat_map(|it| it.as_object().unwrap().keys()).collect::<Vec<_>>()
        };
        let runs = items(&task["runs"]);
        runs.iter().for_each(|run| assert_eq!(labels(run), labels(&runs[0])));
    }
    assert!(
        of_runs("flags").iter().all(|flag| flag.starts_with("differs most")),
        "{:?}",
        of_runs("flags")
    );
}
