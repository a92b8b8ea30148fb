//! Follows a schema's references, within the schema only.

use percent_encoding::percent_decode_str;
use serde_json::Value;

pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let fragment = percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?;
    root.pointer(&fragment).or_else(|| {
        let groups = ["$defs", "definitions"].into_iter().filter_map(|key| root[key].as_object());
        groups.flat_map(|group| group.values()).find(|schema| schema["$anchor"] == *fragment)
    })
}

/// The schemas that describe the same value as `schema`, but for what it refers to.
pub(crate) fn branches(schema: &Value) -> impl Iterator<Item = &Value> {
    let lists = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array());
    lists.flatten().chain(["then", "else"].into_iter().filter_map(|key| schema.get(key)))
}

/// Whether judging one value takes a bounded number of steps. References that branch to the same
/// value multiply, so thirty short definitions could otherwise stall a call for hours.
pub(super) fn is_bounded(root: &Value) -> bool {
    const MOST_STEPS: usize = 200_000;
    let mut steps_left = MOST_STEPS;
    let mut pending = vec![root];
    while let Some(value) = pending.pop() {
        match value {
            Value::Object(members) => {
                if members.contains_key("$ref") && spend(root, value, 0, &mut steps_left).is_none()
                {
                    return false;
                }
                pending.extend(members.values());
            }
            Value::Array(items) => pending.extend(items),
            _ => {}
        }
    }
    true
}

/// Takes a step for each schema that applies to the same value as `schema`.
fn spend(root: &Value, schema: &Value, depth: usize, steps_left: &mut usize) -> Option<()> {
    *steps_left = steps_left.checked_sub(1).filter(|_| depth < 64)?;
    let target = schema["$ref"].as_str().and_then(|reference| resolve(root, reference));
    let conditions = ["not", "if"].into_iter().filter_map(|key| schema.get(key));
    let mut beside = target.into_iter().chain(branches(schema)).chain(conditions);
    beside.try_for_each(|next| spend(root, next, depth + 1, steps_left))
}
