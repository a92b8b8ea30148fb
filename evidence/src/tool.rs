//! Tools as a server lists them, and calls as a client sends them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// One entry of `tools/list`, kept whole so that unknown fields survive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Tool {
    definition: Value,
}

impl Tool {
    /// Gives `None` for an entry without a name, which no client could call.
    pub fn from_definition(definition: Value) -> Option<Self> {
        definition["name"].is_string().then_some(Self { definition })
    }

    pub fn definition(&self) -> &Value {
        &self.definition
    }

    pub fn name(&self) -> &str {
        self.definition["name"].as_str().unwrap_or_default()
    }

    pub fn description(&self) -> &str {
        self.definition["description"].as_str().unwrap_or_default()
    }

    /// `Null` when the server declared none.
    pub fn input_schema(&self) -> &Value {
        &self.definition["inputSchema"]
    }

    pub fn output_schema(&self) -> Option<&Value> {
        self.definition.get("outputSchema").filter(|schema| schema.is_object())
    }

    pub fn declares_read_only(&self) -> bool {
        self.definition["annotations"]["readOnlyHint"] == true
    }
}

/// A JSON-RPC request without its id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub method: String,
    pub params: Value,
}

impl Call {
    pub fn to_tool(name: &str, arguments: Value) -> Self {
        Self { method: "tools/call".into(), params: json!({"name": name, "arguments": arguments}) }
    }
}
