//! What a tool says of itself, which a reviewer reads and a baseline remembers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::tool::Tool;

/// Each annotation, with the value that is worth telling and the word for it.
const MARKS: [(&str, bool, &str); 6] = [
    ("readOnlyHint", true, "read-only"),
    ("destructiveHint", true, "destructive"),
    ("destructiveHint", false, "not destructive"),
    ("idempotentHint", true, "idempotent"),
    ("openWorldHint", true, "open world"),
    ("openWorldHint", false, "closed world"),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Declared {
    pub description: String,
    pub marks: Vec<String>,
    /// The names of its arguments, of any type.
    pub arguments: BTreeSet<String>,
}

impl Declared {
    pub fn of(tool: &Tool) -> Self {
        let annotations = &tool.definition()["annotations"];
        let marks = MARKS.iter().filter(|(key, value, _)| annotations[key] == *value);
        // The protocol gives these no meaning for a tool that only reads.
        let is_moot = |key: &str| {
            tool.declares_read_only() && ["destructiveHint", "idempotentHint"].contains(&key)
        };
        let arguments = tool.input_schema()["properties"].as_object().into_iter().flatten();
        Self {
            description: tool.description().to_owned(),
            marks: marks.filter(|it| !is_moot(it.0)).map(|it| it.2.to_owned()).collect(),
            arguments: arguments.map(|(name, _)| name.clone()).collect(),
        }
    }

    /// A phrase for each way in which this differs from `old`.
    pub(super) fn changes_since(&self, old: &Self) -> Vec<String> {
        let new = self
            .arguments
            .difference(&old.arguments)
            .map(|it| format!("takes the new argument `{it}`"));
        let gained = self.marks.iter().filter(|it| !old.marks.contains(it));
        let lost = old.marks.iter().filter(|it| !self.marks.contains(it));
        new.chain(gained.map(|it| format!("is now marked {it}")))
            .chain(lost.map(|it| format!("is no longer marked {it}")))
            .chain((self.description != old.description).then(|| "has another description".into()))
            .collect()
    }
}
