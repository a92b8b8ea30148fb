//! Measures the sanitizers on real servers' tool lists, in the folder that `TOOL_LISTS` names.

mod accuracy;
mod honest;

use std::fs;
use std::path::PathBuf;

use agentsan_evidence::Tool;
use serde_json::Value;

struct Server {
    package: String,
    tools: Vec<Tool>,
}

/// Reads `INDEX.tsv`, whose first column is a package and whose last is the file of its tools.
fn servers() -> Vec<Server> {
    let folder = PathBuf::from(std::env::var_os("TOOL_LISTS").expect("TOOL_LISTS names a folder"));
    let read = |name: &str| fs::read_to_string(folder.join(name)).expect(name);
    let server = |row: &str| {
        let list: Vec<Value> = serde_json::from_str(&read(row.rsplit('\t').next()?)).ok()?;
        let tools = list.into_iter().map(Tool::from_definition).collect::<Option<_>>()?;
        Some(Server { package: row.split('\t').next()?.to_owned(), tools })
    };
    read("INDEX.tsv").lines().skip(1).map(|row| server(row).expect(row)).collect()
}
