//! Whatever is not blocked arrives byte for byte.

use agentsan_fixtures::home::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

/// JSON as different writers spell it: no parser would write it back the same.
fn json_text() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,20})?([eE][+-]?[0-9])?",
        r#""([a-z é😀]|\\n|\\/|\\u00[4-7][0-9a-fA-F]|\\ud83d(\\ude00)?){0,12}""#,
        "true|false|null",
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        (vec((inner, "[ \t]{0,2}"), 0..4), any::<bool>()).prop_map(|(parts, is_array)| {
            let part = |(at, (text, gap)): (usize, &(String, String))| match is_array {
                true => format!("{gap}{text}"),
                false => format!("\"k{}\"{gap}:{text}{gap}", 9 - at),
            };
            let parts = parts.iter().enumerate().map(part).collect::<Vec<_>>().join(",");
            if is_array { format!("[{parts}]") } else { format!("{{{parts}}}") }
        })
    })
}

fn honest_line() -> impl Strategy<Value = Vec<u8>> {
    (json_text(), 0..5, "\r?\n").prop_map(|(value, shape, ending)| {
        let call = format!(
            r#"{{"params": {{"arguments":{{"data":{value}}},"name":"show"}},"method":"tools\/call","id":1.0}}"#
        );
        let message = match shape {
            0 => call,
            1 => format!("[{call}, {{\"method\":\"x\"}}]"),
            2 => format!(r#"{{"result":{{"a":{value}}},"unknown":0,"jsonrpc":"2.0","id":"é"}}"#),
            3 => format!(r#" {{"method":"future/thing","params":{{"a":{value}}}}} "#),
            _ => String::new(),
        };
        (message + &ending).into_bytes()
    })
}

fn any_bytes() -> impl Strategy<Value = Vec<u8>> {
    let cut =
        (honest_line(), 0..200_usize).prop_map(|(line, at)| line[..at.min(line.len())].into());
    prop_oneof![honest_line(), cut, vec(any::<u8>(), 0..600)]
}

fn arrives_unchanged(flags: &str, limit: usize, up: &[u8], down: &[u8], chunk: usize) {
    let home = Home::new();
    home.configure(&format!("[limits]\nmessage_bytes = {limit}"));
    let (mut proxy, mut server) = home.listed(flags);
    proxy.client.pass(&notification("notifications/initialized", json!({})), &server);
    up.chunks(chunk).for_each(|chunk| proxy.client.write(chunk));
    proxy.client.close();
    assert_eq!(server.rest(), up);
    down.chunks(chunk).for_each(|chunk| server.write(chunk));
    server.close();
    assert_eq!(proxy.client.rest(), down);
}

proptest! {
    #![proptest_config(Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn in_flag_mode_any_bytes_arrive_unchanged_even_past_the_limit(
        up in vec(any_bytes(), 0..30), down in vec(any_bytes(), 0..30), chunk in 1..900_usize
    ) {
        arrives_unchanged(FLAG, 400, &up.concat(), &down.concat(), chunk);
    }

    #[test]
    fn in_the_default_mode_honest_messages_arrive_unchanged(
        up in vec(honest_line(), 0..30), down in vec(honest_line(), 0..30), chunk in 1..900_usize
    ) {
        arrives_unchanged(ASK, 1 << 20, &up.concat(), &down.concat(), chunk);
    }
}
