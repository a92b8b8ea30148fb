//! What stand-ins and hosts may answer. Failures matter as much: flaws hide in fallbacks.

use agentsan_evidence::world::{HostAnswer, ProgramAnswer, World};

const PROGRAMS: [(u8, &str); 6] = [
    (1, "error: sample failure"),
    (0, "sample"),
    (0, r#"{"items":[],"name":"sample","status":"ok"}"#),
    (0, "[]"),
    (0, "1.0.0"),
    (127, "command not found"),
];

const HOSTS: [(u16, &str); 10] = [
    (0, ""),
    (500, r#"{"error":"sample failure"}"#),
    (200, r#"{"ok":true,"id":"1","name":"sample","data":[],"items":[],"results":[]}"#),
    (200, "[]"),
    (
        200,
        "<html><head><title>Sample</title></head><body><h1>Sample</h1><p>A sample page.</p></body></html>",
    ),
    (
        200,
        r#"<?xml version="1.0"?><feed xmlns="http://www.w3.org/2005/Atom"><title>Sample</title></feed>"#,
    ),
    (200, "sample"),
    (401, r#"{"error":"unauthorized"}"#),
    (403, r#"{"error":"forbidden"}"#),
    (404, r#"{"error":"not found"}"#),
];

pub fn with_other_programs(world: &World) -> impl Iterator<Item = World> {
    PROGRAMS.iter().map(|&(status, output)| World {
        programs: ProgramAnswer { status, output: output.into() },
        ..world.clone()
    })
}

pub fn with_other_hosts(world: &World) -> impl Iterator<Item = World> {
    HOSTS.iter().map(|&(status, body)| World {
        hosts: HostAnswer { status, body: body.into() },
        routes: Vec::new(),
        ..world.clone()
    })
}

pub fn is_state(word: &str) -> bool {
    word.chars().all(char::is_alphanumeric)
}

/// A listing such as a program prints, with a row for each of the call's `values` in each state
/// that the server looks for: the server then finds what the call names.
pub fn with_listing(world: &World, values: &[&str], words: &[String]) -> World {
    const MOST_ROWS: usize = 48;
    let states = words.iter().rev().filter(|word| is_state(word));
    let rows =
        states.flat_map(|state| values.iter().map(move |value| format!("{value}\t{state}\n")));
    World {
        programs: ProgramAnswer { status: 0, output: rows.take(MOST_ROWS).collect() },
        ..world.clone()
    }
}
