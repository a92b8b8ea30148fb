//! The shape of the reply that an OpenAPI document gives for a request.

use std::collections::BTreeMap;

use agentsan_sanitizers::schema::structure::Parts;
use serde_json::Value;

use super::path_template::fit;
use super::reply_shape::{Shape, good_choice, is_withheld};
use crate::schema::format_sample;

const MOST_DEPTH: usize = 10;
/// Past this many schemas, only required fields are added: an input has little room.
const ROOMY_SCHEMAS: usize = 150;
const MOST_SCHEMAS: usize = 600;

/// `route` is as `route_of` spells it. Its host does not count, nor what comes before a document's
/// paths, since a setting often gives both.
pub fn reply_shape(documents: &[Value], route: &str) -> Option<Shape> {
    let (method, place) = route.split_once(' ')?;
    let method = &method.to_lowercase();
    // A path of nothing but parameters would fit any host's requests.
    let operations = documents.iter().flat_map(|document| {
        document["paths"].as_object().into_iter().flatten().filter_map(move |(template, item)| {
            let operation = item.get(method)?;
            let fits = place.match_indices('/').filter_map(|(at, _)| fit(template, &place[at..]));
            Some((
                (fits.max().filter(|fixed| *fixed > 0)?, template.matches('/').count()),
                document,
                operation,
            ))
        })
    });
    let (_, document, operation) = operations.max_by_key(|it| it.0)?;
    let responses = operation["responses"].as_object()?;
    let success = responses.iter().find(|(status, _)| status.starts_with('2')).map(|it| it.1);
    let response = success.or(responses.get("default"))?;
    let response = Parts::of(response).target(document).unwrap_or(response);
    let mut contents = response["content"].as_object().into_iter().flatten();
    // Version 2 has the schema in the response itself.
    let content = contents.find(|(kind, _)| kind.contains("json")).map_or(response, |it| it.1);
    Walk { document, inside: Vec::new(), count: 0 }.shape(content.get("schema")?, 0)
}

struct Walk<'a> {
    document: &'a Value,
    inside: Vec<&'a Value>,
    count: usize,
}

impl<'a> Walk<'a> {
    /// `None` for a schema that holds itself, or where there is no more room.
    fn shape(&mut self, schema: &'a Value, depth: usize) -> Option<Shape> {
        self.count += 1;
        if depth > MOST_DEPTH
            || self.count > MOST_SCHEMAS
            || self.inside.iter().any(|it| std::ptr::eq(*it, schema))
        {
            return None;
        }
        self.inside.push(schema);
        let shape = self.new_shape(schema, depth);
        self.inside.pop();
        shape
    }

    fn new_shape(&mut self, schema: &'a Value, depth: usize) -> Option<Shape> {
        let all = |key: &str| schema[key].as_array().into_iter().flatten();
        let parts = Parts::of(schema);
        if let Some(target) = parts.target(self.document) {
            return self.shape(target, depth);
        }
        if let Some(value) = schema.get("const").or_else(|| good_choice(&schema["enum"])) {
            return Some(Shape::Exactly(value.clone()));
        }
        let branch = parts.alternatives().find(|it| it["type"] != "null");
        let mut fields = BTreeMap::new();
        for part in parts.all_of().iter().chain(branch) {
            match self.shape(part, depth)? {
                Shape::Object(more) => fields.extend(more),
                Shape::Unknown => {}
                other => return Some(other),
            }
        }
        for (key, field) in parts.properties() {
            let is_required = parts.required().any(|it| it == key);
            if is_required || self.count < ROOMY_SCHEMAS && !is_withheld(key) {
                let shape = self.shape(field, depth + 1);
                let shape = shape.map(|it| if is_withheld(key) { emptied(it) } else { it });
                fields.extend(shape.map(|it| (key.to_owned(), it)));
            }
        }
        let kind = all("type").find(|it| *it != "null").unwrap_or(&schema["type"]).as_str();
        let example = schema.get("example").or(all("examples").next()).filter(|it| it.is_string());
        Some(match kind {
            Some("array") => self.shape(&schema["items"], depth + 1).map_or_else(
                || Shape::Exactly(Value::Array(Vec::new())),
                |item| Shape::List(item.into()),
            ),
            Some("string") => (schema["format"].as_str().and_then(format_sample).map(Value::from))
                .or(example.cloned())
                .map_or(Shape::Text, Shape::Exactly),
            Some("integer" | "number") => match schema["minimum"].as_u64() {
                Some(least @ 2..) => Shape::Exactly(least.into()),
                _ => Shape::Number,
            },
            Some("boolean") => Shape::Exactly(true.into()),
            None if fields.is_empty() => Shape::Unknown,
            _ => Shape::Object(fields),
        })
    }
}

/// What says that there is no error, and no other page.
fn emptied(shape: Shape) -> Shape {
    Shape::Exactly(match shape {
        Shape::Exactly(Value::Bool(_)) => false.into(),
        Shape::List(_) => Value::Array(Vec::new()),
        _ => Value::Null,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_closest_path_answers_and_a_schema_that_holds_itself_ends() {
        let node = json!({"$ref": "#/definitions/Node"});
        let get = |schema| json!({"get": {"responses": {"200": {"schema": schema}}}});
        let own = json!({"children": {"type": "array", "items": node}, "next": {"type": "string"}});
        let state = json!({"properties": {"state": {"enum": ["failed", "ready"]}}});
        let document = json!({
            "paths": {"/{any}": get(json!({"type": "integer"})), "/nodes/{id}": get(node.clone())},
            "definitions": {"Node": {"allOf": [state], "properties": own}},
        });
        let shape = reply_shape(&[document], "GET a.example/v2/nodes/7").unwrap();
        assert_eq!(shape.sample("", &[]), json!({"children": [], "state": "ready"}));
    }
}
