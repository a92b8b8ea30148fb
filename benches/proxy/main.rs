//! What the proxy costs: `cargo bench --bench proxy`. Needs Linux, Node, `unshare` and `ip`.
//!
//! The contenders take turns in short bursts, so that a busy machine slows them alike.

mod client;
mod echo;
mod soak;
mod twin;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use agentsan_test_programs::{checkout, npm, pypi, run, scale};
use tempfile::TempDir;

use client::Client;

const PEER: &str = "mcp-proxy@6.7.19";
const COMPILED_GUARD: &str = "armorer-guard==0.4.1";
/// As many as the largest real server lists.
const MANY_TOOLS: usize = 188;
const ROUNDS: usize = 60;
const BURST: usize = 200;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [role, tools] if role == "--serve" => echo::serve(tools),
        [role, peer, guard] if role == "--isolated" => {
            run(Command::new("ip").args(["link", "set", "lo", "up"]));
            let bench = Bench::new();
            bench.round_trips(Path::new(peer), Path::new(guard));
            bench.start_up();
            bench.memory();
            bench.large_replies();
        }
        [part, other, ..] if part == "against" => Bench::new().against(Path::new(other)),
        [part, ..] if part == "twin" => twin::run(),
        [role, minutes] if role == "--soaking" => {
            run(Command::new("ip").args(["link", "set", "lo", "up"]));
            soak::run(&Bench::new(), Duration::from_mins(minutes.parse().expect("whole minutes")));
        }
        [part, rest @ ..] if part == "soak" => {
            let minutes = rest.iter().find(|word| !word.starts_with('-'));
            isolated("--soaking", &[minutes.map_or("60", String::as_str)])
        }
        _ => {
            // Its own program, since the one on the PATH starts Python first.
            let find = "import armorer_guard as it; print(it.__path__[0] + '/bin/armorer-guard')";
            let guard =
                run(Command::new(pypi(&[COMPILED_GUARD]).join("python")).args(["-c", find]));
            isolated("--isolated", &[npm(&[PEER]).join(".bin/mcp-proxy"), guard.trim().into()])
        }
    }
}

/// Runs this program again in a network namespace of its own.
fn isolated(role: &str, arguments: &[impl AsRef<std::ffi::OsStr>]) {
    let mut isolated = Command::new("unshare");
    isolated.args(["--map-root-user", "--net"]).arg(std::env::current_exe().unwrap());
    assert!(isolated.arg(role).args(arguments).status().expect("run unshare").success());
}

struct Bench {
    folder: TempDir,
    /// The arguments of an honest call, which both the path and the URL check must look at.
    arguments: String,
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}

fn command(words: &[PathBuf]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

fn through_cat(server: &[PathBuf]) -> Command {
    let mut relay = Command::new("sh");
    relay.args(["-c", r#"cat | "$@" | cat"#, "sh"]).args(server);
    relay
}

impl Bench {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("root/notes/today.txt");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, "").unwrap();
        for count in [1, MANY_TOOLS * scale()] {
            fs::write(folder.path().join(count.to_string()), echo::tools(count).to_string())
                .unwrap();
        }
        let url = "https://example.com/docs/page?part=2&lang=en";
        let mut arguments = serde_json::json!({"path": file, "url": url});
        if scale() > 1 {
            let more = arguments.to_string().len() * (scale() - 1);
            arguments["note"] = "a note, ".repeat(more / 8).into();
        }
        Self { arguments: arguments.to_string(), folder }
    }

    fn native_server(&self, tools: usize) -> [PathBuf; 3] {
        let tools = self.folder.path().join(tools.to_string());
        [std::env::current_exe().unwrap(), "--serve".into(), tools]
    }

    fn proxy(&self, flags: &str, server: &[PathBuf]) -> Command {
        self.proxy_at(Path::new(env!("CARGO_BIN_EXE_agentsan")), flags, server)
    }

    fn proxy_at(&self, program: &Path, flags: &str, server: &[PathBuf]) -> Command {
        let mut proxy = Command::new(program);
        proxy.args(["proxy", "--root", "root", "--state", "state", "--log", "log"]);
        proxy.args(flags.split_whitespace()).arg("--").args(server);
        proxy.env("XDG_CONFIG_HOME", self.folder.path()).env("AGENTSAN_NOTIFY", "off");
        proxy.current_dir(self.folder.path());
        proxy
    }

    /// The median round trip of each client, in microseconds.
    fn race<const N: usize>(&self, clients: [Client; N]) -> [f64; N] {
        self.race_with(clients, |_| self.arguments.clone())
    }

    /// `arguments` gives those of a client's first call, its second, and so on.
    fn race_with<const N: usize>(
        &self,
        mut clients: [Client; N],
        arguments: impl Fn(usize) -> String,
    ) -> [f64; N] {
        let mut times = [(); N].map(|()| Vec::new());
        for round in 0..ROUNDS {
            for (client, times) in clients.iter_mut().zip(&mut times) {
                times.extend((0..BURST).map(|at| client.call(&arguments(round * BURST + at))));
            }
        }
        // The first rounds warm Node up.
        times.map(|times| median(times[10 * BURST..].to_vec()) * 1e6)
    }

    fn node_server(&self) -> [PathBuf; 3] {
        ["node".into(), checkout().join("benches/proxy/echo.cjs"), self.folder.path().join("1")]
    }

    fn against(&self, other: &Path) {
        println!("Median round trip against {} (target: 1.1 times)", other.display());
        let other = &std::path::absolute(other).unwrap();
        for (name, server) in [("Node", self.node_server()), ("native", self.native_server(1))] {
            for (calls, is_new) in [("the same call", false), ("a new host each time", true)] {
                let proxies = [self.proxy_at(other, "", &server), self.proxy("", &server)];
                let clients = proxies.map(|mut it| Client::over_stdio(&mut it));
                let [theirs, ours] = self.race_with(clients, |at| {
                    let host = format!("{name}{}.example", at * usize::from(is_new));
                    self.arguments.replace("example", &host.to_lowercase())
                });
                let ratio = ours / theirs;
                println!("  {name} server, {calls}: {ours:.1} µs against {theirs:.1} ({ratio:.2})");
            }
        }
    }

    fn round_trips(&self, peer: &Path, guard: &Path) {
        let node = self.node_server();
        println!("Median round trip over stdio (target: 1.3 times cat, and 1.6 at ten times)");
        for (name, server) in [("Node", &node), ("native", &self.native_server(1))] {
            let (flag, ask) = (self.proxy("--mode flag", server), self.proxy("", server));
            let mut other = Command::new(guard);
            other.args(["mcp-proxy", "--"]).args(server).env("HOME", self.folder.path());
            let relays = [command(server), through_cat(server), flag, ask, other];
            let [direct, cat, flag, ask, other] =
                self.race(relays.map(|mut r| Client::over_stdio(&mut r)));
            println!(
                "  {name} server: direct {direct:.0} µs, cat {cat:.0} µs, flag {flag:.0} µs ({:.2}), \
                 ask {ask:.0} µs ({:.2})",
                flag / cat,
                ask / cat
            );
            let share = (ask - direct) / (other - direct);
            println!(
                "    {COMPILED_GUARD} {other:.0} µs; ask adds {share:.2} of that (target: 0.2)"
            );
        }
        let mut other = Command::new(peer);
        other.args(["--host", "127.0.0.1", "--port", "8003", "--"]).args(&node);
        let [flag, ask, other] = self.race([
            Client::over_http(&mut self.proxy("--mode flag --listen 8001", &node), 8001),
            Client::over_http(&mut self.proxy("--listen 8002", &node), 8002),
            Client::over_http(&mut other, 8003),
        ]);
        println!("Median round trip with an HTTP front (target: 0.1 times {PEER})");
        println!(
            "  Node server: {PEER} {other:.0} µs, flag {flag:.0} µs ({:.3}), ask {ask:.0} µs ({:.3})",
            flag / other,
            ask / other
        );
        assert_eq!(fs::read_to_string(self.folder.path().join("log")).unwrap(), "");
    }

    fn start_up(&self) {
        println!(
            "Median time added from spawn to the first call's answer (target: 10 ms; 15 with no pins)"
        );
        for tools in [1, MANY_TOOLS * scale()] {
            let server = self.native_server(tools);
            let mut times = [(); 5].map(|()| Vec::new());
            for _ in 0..21 {
                let (flag, ask) =
                    (|| self.proxy("--mode flag", &server), || self.proxy("", &server));
                let starts = [command(&server), flag(), flag(), ask(), ask()];
                for (at, mut start) in starts.into_iter().enumerate() {
                    // Each mode runs first with no pins, and then with them.
                    if at % 2 == 1 {
                        let _ = fs::remove_dir_all(self.folder.path().join("state"));
                    }
                    let began = Instant::now();
                    let mut client = Client::over_stdio(&mut start);
                    client.call(&self.arguments);
                    times[at].push(began.elapsed());
                }
            }
            let [direct, first_flag, flag, first_ask, ask] = times.map(|t| median(t) * 1e3);
            println!(
                "  {tools} tools: flag {:.1} ms ({:.1} on the very first run), ask {:.1} ms ({:.1})",
                flag - direct,
                first_flag - direct,
                ask - direct,
                first_ask - direct
            );
        }
    }

    fn memory(&self) {
        println!("Resident memory (target: under 15 MiB, and flat)");
        for (tools, calls) in [(1, 100_000 * scale()), (MANY_TOOLS * scale(), 100_000)] {
            let mut client = Client::over_stdio(&mut self.proxy("", &self.native_server(tools)));
            let [early, late] = [10_000, calls - 10_000].map(|calls| {
                for _ in 0..calls {
                    client.call(&self.arguments);
                }
                client.memory("VmRSS")
            });
            let (peak, own) = (client.memory("VmHWM"), client.memory("RssAnon"));
            println!(
                "  {tools} tools: {early:.1} MiB after 10000 calls, {late:.1} after {calls}, peak {peak:.1}; \
                 its own: {own:.1}"
            );
        }
    }

    fn large_replies(&self) {
        println!("One large reply, and the call after it (target: time and memory in proportion)");
        let server = self.native_server(1);
        let size = 3 * scale();
        let arguments = self.arguments.replacen('{', &format!("{{\"mebibytes\":{size},"), 1);
        let relays = [through_cat(&server), self.proxy("", &server)];
        let mut clients = relays.map(|mut relay| Client::over_stdio(&mut relay));
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..7 {
            for (client, times) in clients.iter_mut().zip(&mut times) {
                // The second call waits for the checks that ran behind the first.
                times.push(client.call(&arguments) + client.call(&self.arguments));
            }
        }
        let [cat, proxy] = times.map(|times| median(times) * 1e3);
        let (peak, after) = (clients[1].memory("VmHWM"), clients[1].memory("VmRSS"));
        println!(
            "  {size} MiB: cat {cat:.0} ms, ask {proxy:.0} ms, peak {peak:.0} MiB, afterwards {after:.0} MiB"
        );
    }
}
