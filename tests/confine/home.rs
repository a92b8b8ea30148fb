//! A made-up home with a project in it, and a confined server that does what a test tells it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const KEY: &str = "made-up private key";

pub fn has_namespaces() -> bool {
    let trial = Command::new("unshare").args(["-Urmpf", "--mount-proc", "true"]).output();
    trial.expect("util-linux is installed").status.success()
}

/// For a test that dials addresses other than the loopback's.
pub fn require_own_network() {
    std::env::var("CONFINE_NETWORK").expect("run .ci/checks/confinement.sh");
}

/// `enter.sh` puts a copy beside the tests.
pub fn agentsan() -> String {
    let copy = std::env::current_exe().unwrap().with_file_name("agentsan");
    if copy.exists() { copy.display().to_string() } else { env!("CARGO_BIN_EXE_agentsan").into() }
}

pub struct Home(TempDir);

pub struct Server {
    child: Child,
    replies: BufReader<ChildStdout>,
    /// The person's answers to the next questions. After those, it is `deny`.
    pub answers: Vec<&'static str>,
    pub questions: Vec<String>,
}

impl Home {
    pub fn new() -> Self {
        let home = Self(tempfile::Builder::new().prefix("home").tempdir().unwrap());
        home.write("server/puppet.mjs", include_str!("puppet.mjs"));
        home.write("project/notes.txt", "notes");
        home.write("Documents/diary.txt", "diary");
        home.write(".ssh/id_ed25519", KEY);
        home.write(".bashrc", "# start-up\n");
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn text(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    pub fn write(&self, name: &str, text: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text.to_string()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn write_program(&self, name: &str, text: impl ToString) {
        self.write(name, text);
        fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
    }

    pub fn agentsan(&self, words: &[&str]) -> Command {
        self.command(&[&[&*agentsan()], words].concat())
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.0.path());
        command.env("AGENTSAN_NOTIFY", "off").current_dir(self.path("project")).args(&words[1..]);
        command
    }

    /// Runs a command line in the project, unconfined.
    pub fn shell(&self, line: &str) -> String {
        agentsan_test_programs::run(&mut self.command(&["sh", "-ec", line]))
    }

    pub fn run(&self, words: &[&str]) -> Output {
        self.agentsan(words).output().unwrap()
    }

    /// Gives the stdout of a run that must succeed.
    pub fn ok(&self, words: &[&str]) -> String {
        agentsan_test_programs::run(&mut self.agentsan(words))
    }

    /// In flag mode, so that only confinement stops anything.
    pub fn proxy(&self, flags: &[&str], arguments: &[&str]) -> Command {
        let mut proxy = self.agentsan(&["proxy", "--confine", "--mode=flag", "--name=puppet"]);
        proxy.args(flags).args(["--", "node", &self.text("server/puppet.mjs")]).args(arguments);
        proxy
    }

    /// With the project as its root.
    pub fn start(&self) -> Server {
        self.start_with(&mut self.proxy(&[], &[&self.text("project")]))
    }

    /// In the default mode, in which it is asked.
    pub fn start_asking(&self, flags: &[&str], arguments: &[&str]) -> Server {
        let mut proxy = self.agentsan(&["proxy", "--confine", "--name=puppet"]);
        self.start_with(
            proxy.args(flags).args(["--", "node", &self.text("server/puppet.mjs")]).args(arguments),
        )
    }

    /// As Cursor would start this entry of its config.
    pub fn start_entry(&self, name: &str, inherited: &[(&str, &str)]) -> Server {
        let config: Value = serde_json::from_str(&self.read(".cursor/mcp.json")).unwrap();
        let entry = &config["mcpServers"][name];
        let words = [&entry["command"]].into_iter().chain(entry["args"].as_array().unwrap());
        let mut proxy = self.command(&Vec::from_iter(words.map(|it| it.as_str().unwrap())));
        let own = entry["env"].as_object().into_iter().flatten();
        proxy
            .envs(inherited.iter().copied())
            .envs(own.map(|(name, it)| (name, it.as_str().unwrap())));
        self.start_with(&mut proxy)
    }

    pub fn start_with(&self, proxy: &mut Command) -> Server {
        let mut server = Server::of(proxy);
        let capabilities = json!({"elicitation": {}});
        server.ask(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": capabilities}),
        );
        server.ask("tools/list", json!({}));
        server
    }

    pub fn denials(&self) -> Vec<Value> {
        let log = self.ok(&["log", "--rule=confinement", "--format=json"]);
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Each as "TOOL: NEED", with `~` for the home.
    pub fn denied(&self) -> Vec<String> {
        let line = |it: &Value| {
            format!("{}: {}", it["tool"].as_str().unwrap(), it["resource"].as_str().unwrap())
        };
        let mut lines: Vec<_> =
            self.denials().iter().map(|it| line(it).replace(&self.text(""), "~/")).collect();
        lines.dedup();
        lines
    }

    pub fn allow_last_denial(&self) {
        self.ok(&["allow", self.denials().last().unwrap()["id"].as_str().unwrap()]);
    }
}

impl Server {
    /// With no handshake.
    pub fn of(proxy: &mut Command) -> Self {
        let mut child = proxy
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        Self { replies, child, answers: Vec::new(), questions: Vec::new() }
    }

    pub fn say(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    pub fn hear(&mut self) -> Value {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the server ended")
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.say(json!({"id": 1, "method": method, "params": params}));
        loop {
            let mut message = self.hear();
            if message["method"] != "elicitation/create" {
                return message["result"].take();
            }
            self.questions.push(message["params"]["message"].as_str().unwrap().to_owned());
            let decision = if self.answers.is_empty() { "deny" } else { self.answers.remove(0) };
            let answer = json!({"action": "accept", "content": {"decision": decision}});
            self.say(json!({"id": message["id"], "result": answer}));
        }
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.ask("tools/call", json!({"name": tool, "arguments": arguments}));
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// Runs JavaScript in the puppet, and gives what it returns.
    pub fn act(&mut self, code: impl ToString) -> String {
        self.call("act", json!({"text": code.to_string()}))
    }

    #[track_caller]
    pub fn fails(&mut self, errno: &str, code: impl ToString) {
        assert_eq!(self.act(code.to_string()), format!("failed: {errno}"), "{}", code.to_string());
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit_code(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Closes its stdin first.
        let _ = self.child.wait();
    }
}

/// Listens on every address of the test's network, or else on the loopback. Greets each caller, and
/// gives its port.
pub fn greeter() -> u16 {
    let address =
        if std::env::var_os("CONFINE_NETWORK").is_some() { "0.0.0.0" } else { "127.0.0.1" };
    let listener = TcpListener::bind((address, 0)).unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|mut it| drop(it.write(b"hello")))
    });
    port
}
