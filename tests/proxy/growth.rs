//! Memory stays within ten times a message, whatever is in it.

use std::fs;

use agentsan_fixtures::home::*;
use serde_json::json;

const SIZE: usize = 6 << 20;

fn peak_bytes(proxy: &Proxy) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", proxy.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
}

#[test]
fn no_shape_of_argument_takes_ten_times_its_size() {
    let repeated = |piece: &str| piece.repeat(SIZE / piece.len());
    for arguments in [
        format!(r#"{{"command":"{}"}}"#, repeated("a b;")),
        format!(r#"{{"sql":"{}"}}"#, repeated("1,")),
        format!(r#"{{"path":"{0}","url":"{0}","branch":"{0}"}}"#, &repeated("a/,(")[..SIZE / 3]),
        format!(r#"{{"data":[{}0]}}"#, repeated("0,")),
        format!(r#"{{"data":[{}0]}}"#, repeated(r#"{"a":[]},"#)),
    ] {
        let home = Home::new();
        let (mut proxy, mut server) = home.scripted(ASK);
        proxy.list(&mut server, &json!([{"name": "read_only"}]));
        let before = peak_bytes(&proxy);
        let params = format!(r#"{{"name":"read_only","arguments":{arguments}}}"#);
        proxy.client.write(format!("{{\"id\":1,\"method\":\"tools/call\",\"params\":{params}}}\n"));
        proxy.client.say(&request(2, "ping", json!({})));
        while !server.line().contains("ping") {}
        let growth = (peak_bytes(&proxy) - before) as f64 / SIZE as f64;
        assert!(growth < 10.0, "{growth:.1} times for {}", &arguments[..30]);
    }
}
