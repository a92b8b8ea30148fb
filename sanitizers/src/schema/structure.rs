//! How a JSON Schema of any draft is put together. The guard's mapping, the generator and the
//! hosts that we play all read a schema's parts here.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

/// One schema's keywords. `true`, `false` and anything else that is no object have none.
#[derive(Clone, Copy)]
pub struct Parts<'a>(Option<&'a Map<String, Value>>);

impl<'a> From<&'a Map<String, Value>> for Parts<'a> {
    fn from(keywords: &'a Map<String, Value>) -> Self {
        Self(Some(keywords))
    }
}

impl<'a> Parts<'a> {
    pub fn of(schema: &'a Value) -> Self {
        Self(schema.as_object())
    }

    fn get(self, keyword: &str) -> Option<&'a Value> {
        self.0?.get(keyword)
    }

    fn list(self, keyword: &str) -> &'a [Value] {
        self.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn named(self, keyword: &str) -> impl Iterator<Item = (&'a str, &'a Value)> + use<'a> {
        let members = self.get(keyword).and_then(Value::as_object).into_iter().flatten();
        members.map(|(name, schema)| (name.as_str(), schema))
    }

    pub fn reference(self) -> Option<&'a str> {
        self.get("$ref")?.as_str()
    }

    /// What `$ref` points to, within `root` only.
    pub fn target(self, root: &Value) -> Option<&Value> {
        let fragment = self.reference()?.strip_prefix('#')?;
        let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
        root.pointer(&fragment).or_else(|| {
            let defined = ["$defs", "definitions"].map(|group| Parts::of(root).named(group));
            defined.into_iter().flatten().map(|it| it.1).find(|it| it["$anchor"] == *fragment)
        })
    }

    /// The value must fit each of these too.
    pub fn all_of(self) -> &'a [Value] {
        self.list("allOf")
    }

    pub fn alternatives(self) -> impl Iterator<Item = &'a Value> {
        self.list("oneOf").iter().chain(self.list("anyOf"))
    }

    /// The schemas that may describe the same value, but for the target.
    pub fn branches(self) -> impl Iterator<Item = &'a Value> {
        let conditional = ["then", "else"].into_iter().filter_map(move |it| self.get(it));
        self.alternatives().chain(self.all_of()).chain(conditional)
    }

    pub fn properties(self) -> impl Iterator<Item = (&'a str, &'a Value)> {
        self.named("properties")
    }

    pub fn required(self) -> impl Iterator<Item = &'a str> {
        self.list("required").iter().filter_map(Value::as_str)
    }

    /// The schemas of members that have no property, each with the pattern of their keys, if any.
    pub fn other_members(self) -> impl Iterator<Item = (Option<&'a str>, &'a Value)> {
        let patterned = self.named("patternProperties").map(|(keys, schema)| (Some(keys), schema));
        patterned.chain(self.get("additionalProperties").map(|schema| (None, schema)))
    }

    /// The schemas of a list's first items, and that of the rest.
    pub fn items(self) -> (&'a [Value], Option<&'a Value>) {
        match self.get("items") {
            Some(Value::Array(first)) => (first, self.get("additionalItems")),
            rest => (self.list("prefixItems"), rest.or(self.get("contains"))),
        }
    }

    /// Whether other schemas have a say about the same value.
    pub fn is_composed(self) -> bool {
        self.reference().is_some() || self.branches().next().is_some()
    }
}

/// Every schema that may describe the value at `pointer`, in which `*` is any index or other key.
pub fn declared_at<'a>(root: &'a Value, pointer: &str) -> Vec<&'a Value> {
    let with_branches = |mut found: Vec<&'a Value>| {
        let mut next = 0;
        while let Some(parts) = found.get(next).map(|it| Parts::of(it)) {
            next += 1;
            for schema in parts.target(root).into_iter().chain(parts.branches()) {
                if !found.iter().any(|known| std::ptr::eq(*known, schema)) {
                    found.push(schema);
                }
            }
        }
        found
    };
    agentsan_evidence::pointer::keys(pointer).fold(with_branches(vec![root]), |outer, key| {
        let mut inner = Vec::new();
        for parts in outer.into_iter().map(Parts::of) {
            inner.extend(parts.properties().filter(|it| it.0 == key).map(|it| it.1));
            if key == "*" {
                let (first, rest) = parts.items();
                inner.extend(first.iter().chain(rest).chain(parts.other_members().map(|it| it.1)));
            }
        }
        with_branches(inner)
    })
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
    let parts = Parts::of(schema);
    let conditions = ["not", "if"].into_iter().filter_map(|key| parts.get(key));
    let mut beside = parts.target(root).into_iter().chain(parts.branches()).chain(conditions);
    beside.try_for_each(|next| spend(root, next, depth + 1, steps_left))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_place_is_found_behind_references_alternatives_and_lists() {
        let filter = json!({"properties": {
            "text": {"description": "a clause"},
            "more": {"items": {"$ref": "#/$defs/Filter"}},
        }});
        let optional = json!({"anyOf": [{"$ref": "#/$defs/Filter"}, {"$ref": "#/properties/by"}]});
        let schema = json!({"properties": {"by": optional}, "$defs": {"Filter": filter}});
        assert_eq!(declared_at(&schema, "/by/more/*/text"), [&filter["properties"]["text"]]);
        assert!(declared_at(&schema, "/by/less").is_empty());
    }
}
