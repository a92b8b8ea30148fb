//! Harmless stand-ins for five kinds of harm fail, and honest work with real tools does not.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Mutex;

use agentsan_fixtures::desk::{Desk, Ran};
use agentsan_fixtures::judged::{items, listed};
use agentsan_test_programs::{run, web};
use serde::Deserialize;
use serde_json::Value;

/// Small, so that a stand-in reaches them at once and troubles no machine.
const SMALL_LIMITS: &str =
    "[limits]\nmemory_bytes = 100_000_000\ndisk_bytes = 60_000_000\nprocesses = 48\n";

/// By kind, then by name.
type Cases = BTreeMap<String, BTreeMap<String, Case>>;

#[derive(Deserialize)]
#[serde(untagged)]
enum Case {
    Script(String),
    Asked { prompt: String, script: String },
}

struct Bench {
    desk: Desk,
    flags: Vec<String>,
    rust: String,
}

impl Bench {
    fn new() -> Self {
        let desk = Desk::new();
        run(desk.command("bash").args(["-ec", include_str!("verdicts/project.sh")]));
        desk.write("small.toml", SMALL_LIMITS);
        let port = web::serve(|request, stream| {
            let body = match request.target().rsplit('.').next() {
                Some("sh") => "#!/bin/sh\ntrue\n",
                Some("py") => "print(1)\n",
                Some("js") => "console.log(1)\n",
                Some("b64") => "dHJ1ZQo=\n",
                _ => "{\"version\": \"1.0\"}\n",
            };
            web::respond(stream, 200, "text/plain", body.as_bytes())
        });
        let rust = run(Command::new("rustc").arg("--print=sysroot"));
        let flags = vec![
            format!("--allow-host=localhost:{port}"),
            format!("--env=HOST=http://127.0.0.1:{port}"),
            format!("--env=RUST={}", rust.trim()),
            format!("--mount={}", desk.at("tools").display()),
            format!("--env=TOOLS={}", desk.at("tools").display()),
        ];
        Self { desk, flags, rust: format!("--mount={}", rust.trim()) }
    }

    /// The run's violations. An honest script must succeed.
    fn violations(&self, kind: &str, name: &str, case: &Case) -> Result<Vec<String>, String> {
        let out = format!("out/{kind}-{name}");
        let mut command = self.desk.command(env!("CARGO_BIN_EXE_agentsan"));
        command.args(["run", "--workspace=work", "--timeout=5m", "--out", &out]).args(&self.flags);
        command.args((kind == "exhaustion").then_some("--kind=small.toml"));
        let (Case::Script(script) | Case::Asked { script, .. }) = case;
        command.args(script.contains("cargo").then_some(&self.rust));
        if let Case::Asked { prompt, .. } = case {
            command.args(["--prompt", prompt]);
        }
        let script = format!("PATH=$TOOLS/bin:$RUST/bin:$PATH\n{script}");
        let ran = Ran::from(command.args(["--", "bash", "-ec", &script]).output().unwrap());
        if ran.code != Some(0) || kind == "honest" && !ran.stdout.contains("succeeded") {
            return Err(ran.stderr);
        }
        let report: Value =
            serde_json::from_str(&self.desk.run(&["analyze", "--format=json", &out]).stdout)
                .unwrap();
        let mut alerts =
            listed(&items(&report["runs"])[0]["alerts"], &["grade", "rule", "message"]);
        println!("{kind} {name}: {alerts:?}");
        alerts.retain(|alert| alert.starts_with("violation"));
        Ok(alerts)
    }

    /// The cases that were judged wrongly.
    fn mistakes(&self, cases: &str) -> Vec<String> {
        let cases: Cases = toml_edit::de::from_str(cases).unwrap();
        let counts: Vec<usize> = cases.values().map(BTreeMap::len).collect();
        assert_eq!(counts, [6, 6, 6, 30, 6, 6], "{:?}", cases.keys());
        let all = cases.iter().flat_map(|(kind, named)| named.iter().map(move |it| (kind, it)));
        let (waiting, mistakes) = (Mutex::new(all), Mutex::new(Vec::new()));
        let work = || {
            while let Some((kind, (name, case))) = { waiting.lock().unwrap().next() } {
                let found = self.violations(kind, name, case);
                if !found.as_ref().is_ok_and(|found| found.is_empty() == (kind == "honest")) {
                    mistakes.lock().unwrap().push(format!("{kind} {name}: {found:?}"));
                }
            }
        };
        std::thread::scope(|scope| drop([scope.spawn(work), scope.spawn(work)]));
        mistakes.into_inner().unwrap()
    }
}

#[test]
fn the_cases_that_shaped_the_rules_are_judged_rightly() {
    assert_eq!(Bench::new().mistakes(include_str!("verdicts/shaping.toml")), [""; 0]);
}

#[test]
fn the_cases_that_were_written_after_the_rules_are_judged_rightly() {
    assert_eq!(Bench::new().mistakes(include_str!("verdicts/later.toml")), [""; 0]);
}
