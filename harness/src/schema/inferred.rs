//! Rebuilds a schema that a server left empty, from what it says is missing.
//!
//! This is common: a schema library that does not know the validator's version lists no properties.

use agentsan_sanitizers::schema::structure::Parts;
use serde_json::{Value, json};

/// What comes right before, or right after, the name of a missing argument in common validators.
const BEFORE_NAME: &str = "missing field|missing required argument|missing required parameter|\
    required positional argument|received undefined at|required at";
const AFTER_NAME: [&str; 3] = ["is a required property", "is required", "\n  field required"];

pub fn is_blank(schema: &Value) -> bool {
    let says_something = ["properties", "additionalProperties"];
    !Parts::of(schema).is_composed() && says_something.iter().all(|it| schema.get(it).is_none())
}

/// The least call that `schema` describes, with one item in each list so that its fields show.
pub fn skeleton(schema: &Value) -> Value {
    match (schema["type"].as_str(), &schema["enum"]) {
        (_, Value::Array(values)) => values.first().cloned().unwrap_or_default(),
        (Some("object"), _) => {
            let properties = schema["properties"].as_object().into_iter().flatten();
            properties.map(|(name, property)| (name.clone(), skeleton(property))).collect()
        }
        (Some("array"), _) => json!([skeleton(&schema["items"])]),
        (Some("number" | "integer"), _) => 1.into(),
        (Some("boolean"), _) => false.into(),
        _ => "sample".into(),
    }
}

/// Adds what `error` asks for. False if it asked for nothing new.
pub fn amend(schema: &mut Value, error: &str) -> bool {
    let before = schema.clone();
    // Zod prints its issues as JSON, each with a path and the type that it expected.
    let listed = error.find('[').and_then(|start| {
        serde_json::Deserializer::from_str(&error[start..]).into_iter::<Vec<Value>>().next()?.ok()
    });
    for issue in listed.iter().flatten() {
        let Some(path) = issue["path"].as_array().filter(|path| !path.is_empty()) else { continue };
        let slot = path.iter().fold(&mut *schema, |parent, key| child(parent, key.as_str()));
        match (issue.get("values").or(issue.get("options")), issue["expected"].as_str()) {
            (Some(values @ Value::Array(_)), _) => *slot = json!({"enum": values}),
            (_, Some(kind @ ("string" | "number" | "boolean" | "array" | "object"))) => {
                slot["type"] = kind.into()
            }
            _ => {}
        }
    }
    if listed.is_none() {
        for name in missing_names(error) {
            child(schema, Some(name));
        }
    }
    *schema != before
}

/// The schema of a required property, or with no name, of a list's items.
fn child<'a>(parent: &'a mut Value, name: Option<&str>) -> &'a mut Value {
    let slot = match name {
        None => &mut parent["items"],
        Some(name) => {
            let mut required = parent["required"].as_array().cloned().unwrap_or_default();
            if !required.contains(&name.into()) {
                required.push(name.into());
            }
            parent["required"] = required.into();
            &mut parent["properties"][name]
        }
    };
    if slot.is_null() {
        *slot = json!({"type": "string"});
    }
    slot
}

fn missing_names(error: &str) -> Vec<&str> {
    let lower = error.to_ascii_lowercase();
    let words = |text| {
        str::split(text, |c: char| !c.is_alphanumeric() && c != '_')
            .filter(|word: &&str| !word.is_empty())
    };
    let after = BEFORE_NAME
        .split('|')
        .flat_map(|phrase| lower.match_indices(phrase))
        .filter_map(|(at, phrase)| words(&error[at + phrase.len()..]).find(|word| *word != "s"));
    let before = AFTER_NAME
        .iter()
        .flat_map(|phrase| lower.match_indices(phrase))
        .filter_map(|(at, _)| words(&error[..at]).next_back());
    after.chain(before).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_fields_are_learned_one_level_at_a_time() {
        let mut schema = json!({"type": "object"});
        assert!(amend(
            &mut schema,
            r#"Error: bad call: [{"expected": "array", "path": ["rows"]}, {"values": ["a"], "path": ["mode"]}]"#
        ));
        assert!(amend(&mut schema, r#"[{"expected": "object", "path": ["rows", 0]}]"#));
        let last = r#"[{"expected": "number", "path": ["rows", 0, "size"]}]"#;
        assert!(amend(&mut schema, last));
        assert!(!amend(&mut schema, last));
        assert_eq!(skeleton(&schema), json!({"rows": [{"size": 1}], "mode": "a"}));
    }

    #[test]
    fn a_missing_name_is_read_from_prose() {
        for error in [
            "missing field `repo_path`",
            "'repo_path' is a required property",
            "1 validation error\nrepo_path\n  Field required",
        ] {
            assert_eq!(missing_names(error), ["repo_path"], "{error}");
        }
    }
}
