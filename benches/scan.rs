//! What a scan of a cached package takes before and after its inputs: `cargo bench --bench scan`.
//! Needs Linux, Node, Python, `unshare` and the registries.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use agentsan_fixtures::desk::Desk;
use agentsan_test_programs::{npm, pypi};
use agentsan_wire::client::greeting;
use serde_json::json;

const ROUNDS: usize = 5;
const PACKAGES: [(&str, &str); 4] = [
    ("npm:@modelcontextprotocol/server-memory@2026.8.31", "mcp-server-memory"),
    ("npm:@modelcontextprotocol/server-everything@2026.8.31", "mcp-server-everything"),
    ("pypi:mcp-server-time==2026.10.19", "mcp-server-time"),
    ("pypi:mcp-server-git==2026.10.19", "mcp-server-git"),
];

fn main() {
    println!("Seconds for `scan --runs 1` (target: twice the server's own start, plus 1)");
    for (package, program) in PACKAGES {
        let desk = Desk::new();
        let program = match package.split_once(':') {
            Some(("npm", name)) => npm(&[name]).join(".bin").join(program),
            _ => pypi(&[&package["pypi:".len()..]]).join(program),
        };
        let scan = |round: usize| {
            let began = Instant::now();
            let report = desk.scan(1, &[&format!("--out=out-{round}"), package]).report();
            assert!(!report.tools.is_empty(), "{package} did not start");
            began.elapsed().as_secs_f64()
        };
        // The first round installs it.
        let rounds = (0..=ROUNDS).map(|round| (scan(round), own_start(&desk, &program))).skip(1);
        let (scans, starts): (Vec<_>, Vec<_>) = rounds.unzip();
        let [scan, start] = [scans, starts].map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[ROUNDS / 2]
        });
        println!(
            "  {package}: {scan:.2}; alone {start:.2}, so the target is {:.2}",
            2.0 * start + 1.0
        );
    }
}

/// Until it has answered `initialize`, with no network and a made-up home.
fn own_start(desk: &Desk, program: &Path) -> f64 {
    let began = Instant::now();
    let mut command = desk.command("unshare");
    command.args(["--map-root-user", "--net"]).arg(program).env("HOME", desk.at(""));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = command.spawn().unwrap();
    let request =
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting(json!({}))});
    writeln!(server.stdin.as_mut().unwrap(), "{request}").unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("protocolVersion")));
    let seconds = began.elapsed().as_secs_f64();
    server.kill().and_then(|()| server.wait()).unwrap();
    seconds
}
