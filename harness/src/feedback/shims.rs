//! Puts the coverage shims into a server's runtime.

use std::collections::BTreeMap;

use agentsan_evidence::world::Planted;

use crate::sinks::table::TABLE;

pub const SHIMS: &str = "/.sandbox/shims";
const NODE_SHIM: &str = "/.sandbox/shims/node.cjs";
const PYTHON_SHIMS: &str = "/.sandbox/shims/python";

pub fn files() -> impl Iterator<Item = Planted> {
    let table = serde_json::json!(TABLE.python).to_string();
    let files = [
        ("node.cjs", include_str!("node.cjs")),
        ("replies.cjs", include_str!("replies.cjs")),
        ("hooks.cjs", include_str!("hooks.cjs")),
        ("python/sitecustomize.py", include_str!("sitecustomize.py")),
        ("python/agentsan_replies.py", include_str!("agentsan_replies.py")),
        ("python/agentsan_sinks.py", include_str!("agentsan_sinks.py")),
        ("python/sinks.json", &table),
    ];
    files.map(|(name, text)| Planted::text(format!("{SHIMS}/{name}"), text)).into_iter()
}

pub fn preload(env: &mut BTreeMap<String, String>) {
    for (name, ours, separator) in [
        ("NODE_OPTIONS", format!("--require {NODE_SHIM}"), ' '),
        ("PYTHONPATH", PYTHON_SHIMS.into(), ':'),
    ] {
        let value = env
            .get(name)
            .map_or_else(|| ours.clone(), |theirs| format!("{ours}{separator}{theirs}"));
        env.insert(name.to_owned(), value);
    }
}
