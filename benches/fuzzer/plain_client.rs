//! The least that a client can do: write a line, read a line. Runs inside the sandbox.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use agentsan_harness::baseline::CALLS_FILE;
use serde_json::{Value, json};

pub const ROLE: &str = "--plain-client";

/// Prints calls per second.
pub fn main(command: &[String]) {
    let mut server = Command::new(&command[0])
        .args(&command[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .expect("start the server");
    let (mut stdin, stdout) =
        (server.stdin.take().expect("piped"), server.stdout.take().expect("piped"));
    let mut replies = BufReader::new(stdout).lines().map(|line| {
        serde_json::from_str::<Value>(&line.expect("read a reply")).unwrap_or_default()
    });
    let mut send = |mut message: Value, id: Option<usize>| {
        message["jsonrpc"] = "2.0".into();
        if let Some(id) = id {
            message["id"] = id.into();
        }
        stdin.write_all(format!("{message}\n").as_bytes()).expect("write a call");
        id.map(|id| replies.find(|reply| reply["id"] == id).expect("the server lives"))
    };
    let greeting = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "plain", "version": "1"}});
    send(json!({"method": "initialize", "params": greeting}), Some(0));
    send(json!({"method": "notifications/initialized"}), None);

    let calls = std::fs::read_to_string(CALLS_FILE).expect("read the calls");
    let calls: Vec<Value> =
        calls.lines().map(|line| serde_json::from_str(line).expect("a call")).collect();
    assert!(!calls.is_empty(), "the scan logged no calls");
    let (began, count) = (Instant::now(), calls.len());
    for (index, call) in calls.into_iter().enumerate() {
        send(call, Some(index + 1));
    }
    println!("{}", count as f64 / began.elapsed().as_secs_f64());
    server.kill().and_then(|()| server.wait()).expect("end the server");
}
