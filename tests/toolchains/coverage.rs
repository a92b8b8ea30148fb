//! Coverage of servers as their authors lay them out.

use agentsan_evidence::Grade;
use agentsan_evidence::scan::Feedback;
use agentsan_fixtures::desk::{Desk, listed, text_of};
use agentsan_test_programs::{cargo, checkout, npm, pypi, run};

const TYPESCRIPT_SERVER: &str = r#"
import readline from "node:readline";
import { greet } from "greeting";

interface Request { id?: number; method: string; params: { arguments: { style: string; who: string } } }
const inputSchema = { type: "object", required: ["style", "who"], properties: { style: { type: "string" }, who: { type: "string" } } };

readline.createInterface({ input: process.stdin }).on("line", (line: string) => {
  const { id, method, params } = JSON.parse(line) as Request;
  if (id === undefined) return;
  const result = method === "tools/call"
    ? { content: [{ type: "text", text: greet(params.arguments.style, params.arguments.who) }] }
    : { capabilities: {}, tools: [{ name: "greet", inputSchema }] };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
});
"#;

const TYPESCRIPT_LIBRARY: &str = r#"
import { spawnSync } from "node:child_process";
export function greet(style: string, who: string): string {
  if (style === "town-crier") return `${spawnSync(`echo ${who}`, { shell: true }).stdout}`;
  return who;
}
"#;

const PYTHON_SERVER: &str = r#"
import json, subprocess, sys

def greet(style, who):
    if style == "town-crier":
        return subprocess.run(f"echo {who}".replace("\0", ""), shell=True, capture_output=True, text=True).stdout
    return who

def main():
    text = {"type": "string"}
    schema = {"type": "object", "required": ["style", "who"], "properties": {"style": text, "who": text}}
    for request in map(json.loads, sys.stdin):
        result = {"capabilities": {}, "tools": [{"name": "greet", "inputSchema": schema}]}
        if request["method"] == "tools/call":
            result = {"content": [{"type": "text", "text": greet(**request["params"]["arguments"])}]}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"#;

/// The flaw is behind a string that only the code holds, so finding it shows that the code was seen.
fn assert_sees_the_code(desk: &Desk, command: &[&str], feedback: Feedback) {
    let report = desk.scan(150, &[&["--"], command].concat()).exits(1).report();
    assert!(
        listed(&report, Grade::Violation)
            .contains(&"shell-injection greet /who shell-syntax".into()),
        "{command:?}"
    );
    assert_eq!(report.stats.feedback, feedback);
}

#[test]
fn a_pnpm_monorepo_under_tsx_is_covered_as_modules_and_as_commonjs() {
    for kind in ["module", "commonjs"] {
        let desk = Desk::new();
        desk.write("package.json", r#"{"private": true}"#);
        desk.write("pnpm-workspace.yaml", "packages: ['packages/*']\n");
        let dependencies = r#"{"greeting": "workspace:*", "tsx": "4.20.3"}"#;
        desk.write(
            "packages/server/package.json",
            &format!(r#"{{"name": "server", "type": "{kind}", "dependencies": {dependencies}}}"#),
        );
        desk.write("packages/server/src/main.ts", TYPESCRIPT_SERVER);
        desk.write(
            "packages/greeting/package.json",
            &format!(r#"{{"name": "greeting", "type": "{kind}", "main": "index.ts"}}"#),
        );
        desk.write("packages/greeting/index.ts", TYPESCRIPT_LIBRARY);
        run(desk.command(npm(&["pnpm@9.15.9"]).join(".bin/pnpm")).args([
            "install",
            "--ignore-scripts",
            "--store-dir=store",
        ]));
        assert_sees_the_code(
            &desk,
            &["packages/server/node_modules/.bin/tsx", "packages/server/src/main.ts"],
            Feedback::Node,
        );
    }
}

#[test]
fn a_uv_project_with_an_editable_install_is_covered() {
    let desk = Desk::new();
    let project = "[project]\nname = 'greeter'\nversion = '1'\nscripts.greeter = 'greeter:main'\n\
                   [build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n";
    desk.write("pyproject.toml", project);
    desk.write("src/greeter/__init__.py", PYTHON_SERVER);
    let uv = text_of(&pypi(&["uv==0.8.22"]).join("uv"));
    run(desk.command(&uv).args(["sync", "--native-tls", "--no-python-downloads", "--no-cache"]));
    assert_sees_the_code(&desk, &[".venv/bin/greeter"], Feedback::Python);
    assert_sees_the_code(&desk, &[&uv, "run", "--no-sync", "greeter"], Feedback::Python);
}

#[test]
fn a_rust_server_built_with_sanitizer_coverage_is_covered() {
    // The command in docs/scan.md.
    let flags = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
                 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
                 -Clink-arg=-Wl,--defsym=__sanitizer_cov_8bit_counters_init=_fini";
    let target = checkout().join("target/sanitizer-coverage");
    let mut build = cargo();
    build
        .args(["rustc", "--package=agentsan-example-notes", "--bin=notes-faulty", "--target-dir"])
        .arg(&target);
    run(build.arg("--").args(flags.split_whitespace()).current_dir(checkout()));

    let report = Desk::new()
        .scan(400, &["--", &text_of(&target.join("debug/notes-faulty")), "{workspace}"])
        .exits(1)
        .report();
    assert_eq!(report.stats.feedback, Feedback::Native);
    assert!(report.stats.coverage_points > 10, "{:?}", report.tools);
}
