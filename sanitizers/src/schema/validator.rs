//! Compiles a schema that a stranger wrote.

use agentsan_evidence::text;
use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

use super::structure::is_bounded;

/// Keeps one pattern from taking much of the proxy's memory.
const PATTERN_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("the schema can't be used: {0}")]
pub struct Unusable(String);

/// Nothing is fetched, and patterns run in linear time. A pattern that can't (look-around, a
/// back reference) is left out, and so is `format`, which is only a hint.
pub fn validator(schema: &Value) -> Result<Validator, Unusable> {
    if !is_bounded(schema) {
        return Err(Unusable("its references loop or multiply".into()));
    }
    build(schema).or_else(|_| {
        let mut simpler = schema.clone();
        drop_slow_patterns(&mut simpler);
        build(&simpler)
    })
}

fn build(schema: &Value) -> Result<Validator, Unusable> {
    let patterns = PatternOptions::regex().size_limit(PATTERN_BYTES).dfa_size_limit(PATTERN_BYTES);
    jsonschema::options()
        .offline()
        .should_validate_formats(false)
        .with_pattern_options(patterns)
        .build(schema)
        .map_err(|error| Unusable(text::printable(&text::clipped(&error.to_string(), 200))))
}

fn drop_slow_patterns(schema: &mut Value) {
    match schema {
        Value::Object(members) => {
            let pattern = members.get("pattern").filter(|pattern| pattern.is_string());
            if pattern
                .is_some_and(|pattern| build(&serde_json::json!({"pattern": pattern})).is_err())
            {
                members.remove("pattern");
            }
            members.values_mut().for_each(drop_slow_patterns);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_slow_patterns),
        _ => {}
    }
}
