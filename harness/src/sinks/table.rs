//! Which library calls are sinks, from `table.toml`, which explains each field.

use std::collections::HashMap;
use std::sync::LazyLock;

use agentsan_evidence::scan::{Feedback, SinkKind};
use serde::{Deserialize, Serialize};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml_edit::de::from_str(include_str!("table.toml")).expect("table.toml is valid")
});

#[derive(Deserialize)]
pub struct Table {
    pub node: Vec<Group>,
    pub python: Vec<Group>,
    fixes: HashMap<String, HashMap<String, String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Group {
    pub kind: SinkKind,
    of: Vec<String>,
    pub names: String,
    pub operands: Option<usize>,
    pub with: Option<String>,
    #[serde(default)]
    pub cues: Vec<String>,
    #[serde(default)]
    except: Vec<String>,
}

impl Group {
    /// `owner` is a module, or else what the code calls the object.
    pub fn is_of(&self, owner: &str) -> bool {
        self.of.iter().any(|of| match of.strip_prefix('*') {
            Some(ending) => !owner.is_empty() && owner.to_lowercase().ends_with(ending),
            None => of == owner,
        })
    }
}

impl Table {
    pub fn fix(
        &self,
        language: Feedback,
        rule: &str,
        kind: SinkKind,
        call: &str,
    ) -> Option<String> {
        let [language, kind] = [serde_json::json!(language), serde_json::json!(kind)];
        let fixes = self.fixes.get(language.as_str()?)?;
        Some(fixes.get(&format!("{rule} {}", kind.as_str()?))?.replace("{call}", call))
    }
}
