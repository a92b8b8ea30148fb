//! What `known.toml` says.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

pub static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml_edit::de::from_str(include_str!("known.toml")).expect("known.toml is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Known {
    pub registries: Vec<String>,
    pub forges: Vec<String>,
    pub toolchains: Vec<String>,
    pub clients: Vec<String>,
    pub callers: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub keys: BTreeMap<String, Vec<String>>,
    pub modules: BTreeMap<String, String>,
    pub interpreters: BTreeMap<String, String>,
    pub samples: BTreeMap<String, String>,
}

/// For a pattern of our own.
pub fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("a valid pattern")
}
