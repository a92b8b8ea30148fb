//! Builds honest calls from `honest_values.json`.

use std::path::Path;

use serde_json::{Value, json};

/// The values of one class, with `root` filled in.
pub fn honest_values(class: &str, root: &Path) -> Vec<String> {
    let classes: Value = serde_json::from_str(include_str!("honest_values.json")).unwrap();
    let values = classes[class].as_array().expect(class).iter().filter_map(Value::as_str);
    values.map(|value| value.replace("{root}", root.to_str().unwrap())).collect()
}

/// Arguments that hold only `value`, at `pointer`.
pub fn arguments_with(pointer: &str, value: &str) -> Value {
    pointer.rsplit('/').filter(|key| !key.is_empty()).fold(json!(value), |inner, key| {
        if key == "*" { json!([inner]) } else { json!({key: inner}) }
    })
}
