//! Compares a live call with its schema.

use agentsan_evidence::finding::Resource;
use agentsan_evidence::{Finding, Grade, text};
use jsonschema::Validator;
use serde_json::{Map, Value};

use super::rules::SCHEMA_MISMATCH;
use crate::secret::redaction::redact;

/// Only ever a warning: servers accept more than they declare.
pub(crate) fn check(tool: &str, validator: &Validator, arguments: &Value) -> Option<Finding> {
    let none = Value::Object(Map::new());
    let arguments = if arguments.is_null() { &none } else { arguments };
    if validator.is_valid(arguments) {
        return None;
    }
    let error = validator.validate(arguments).err()?;
    let steps = error.instance_path().as_str().split('/');
    let general = steps.map(|step| if step.parse::<usize>().is_ok() { "*" } else { step });
    let argument = redact(&general.collect::<Vec<_>>().join("/")).into_owned();
    // The masked form leaves the value out, which may be large or secret.
    let problem = error.masked_with("the value").to_string();
    let problem = text::printable(&text::clipped(&redact(&problem), 200));
    let message = format!("the call does not fit the tool's schema: {problem}");
    // Each way of not fitting is its own news.
    let resource = Resource::new(String::new(), &[tool, &argument, &problem].join("\0"));
    let finding =
        Finding::new(&SCHEMA_MISMATCH, Grade::Warning, tool, &argument, "mismatch", message);
    Some(Finding { resource, ..finding })
}
