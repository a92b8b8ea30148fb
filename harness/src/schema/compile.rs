//! From a JSON Schema of any draft to [`Shapes`]. What it does not model, the validator filters.

use std::collections::HashMap;

use agentsan_sanitizers::schema::structure::Parts;
use serde_json::{Map, Value, json};

use super::examples::mentioned;
use super::text::{TextShape, count};
use super::{Id, ListShape, Node, NumberShape, ObjectShape, Property, Shape, Shapes};

type Keywords = Map<String, Value>;

const ANY: Id = 0;
const NOTHING: Id = 1;
/// Combinators can multiply a small schema without end. Past these, the rest is "anything".
const MOST_NODES: usize = 20_000;
const MOST_DEPTH: usize = 64;
const MOST_MERGES: usize = 64;
/// Past this, a JSON number no longer holds every integer.
const LARGEST: f64 = 9_007_199_254_740_991.0;

impl Shapes {
    pub fn new(schema: &Value) -> Self {
        let nothing = Node { shape: Shape::Choice(Vec::new()), ..Node::default() };
        let mut compiler = Compiler {
            document: schema,
            nodes: vec![Node::default(), nothing],
            seen: HashMap::new(),
        };
        // Arguments are an object, whether or not the schema says so.
        let mut top = schema.as_object().cloned().unwrap_or_default();
        top.insert("type".into(), "object".into());
        let root = compiler.compile(&top.into(), 0);
        let mut shapes = Self { nodes: compiler.nodes, root };
        shapes.measure_heights();
        shapes
    }

    fn measure_heights(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.height = usize::MAX);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for id in (0..self.nodes.len()).rev() {
                let height = self.height_of(&self[id]);
                changed |= height < self[id].height;
                self.nodes[id].height = height;
            }
        }
    }

    fn height_of(&self, node: &Node) -> usize {
        let above = |needed: &mut dyn Iterator<Item = Id>| {
            needed.map(|id| self[id].height).max().unwrap_or(0).saturating_add(1)
        };
        match &node.shape {
            _ if node.not == Some(ANY) => usize::MAX,
            Shape::Choice(values) if values.is_empty() => usize::MAX,
            Shape::List(list) => {
                above(&mut (0..list.least.min(list.prefix.len() + 1)).map(|index| list.at(index)))
            }
            Shape::Object(object) => {
                above(&mut object.properties.iter().filter(|it| it.required).map(|it| it.shape))
            }
            Shape::Union { branches, .. } => branches
                .iter()
                .map(|id| self[*id].height)
                .min()
                .unwrap_or(usize::MAX)
                .saturating_add(1),
            _ => 0,
        }
    }
}

struct Compiler<'a> {
    document: &'a Value,
    nodes: Vec<Node>,
    /// Schemas with a `$ref`, by their text: meeting one again closes a cycle.
    seen: HashMap<String, Id>,
}

impl Compiler<'_> {
    fn compile(&mut self, schema: &Value, depth: usize) -> Id {
        let keywords = match schema {
            Value::Bool(false) => return NOTHING,
            Value::Object(keywords)
                if !keywords.is_empty() && depth < MOST_DEPTH && self.nodes.len() < MOST_NODES =>
            {
                keywords
            }
            _ => return ANY,
        };
        let id = self.nodes.len();
        if keywords.contains_key("$ref") {
            let known = *self.seen.entry(schema.to_string()).or_insert(id);
            if known != id {
                return known;
            }
        }
        self.nodes.push(Node::default());
        let mut keywords = self.flatten(keywords.clone());
        let not = keywords.remove("not").map(|not| self.compile(&not, depth + 1));
        let listed = keywords.get("examples").and_then(Value::as_array).into_iter().flatten();
        let examples =
            (keywords.get("default").into_iter().chain(keywords.get("example")).chain(listed))
                .cloned()
                .collect();
        let description = keywords.get("description").and_then(Value::as_str).unwrap_or_default();
        let (mentioned, formats) = (mentioned(description), super::formats::named_in(description));
        let shape = self.shape(keywords, depth + 1);
        self.nodes[id] = Node { shape, not, examples, mentioned, formats, height: 0 };
        id
    }

    /// Folds `$ref` and `allOf` into the schema that holds them.
    fn flatten(&self, mut keywords: Keywords) -> Keywords {
        let mut parts = Vec::new();
        for _ in 0..MOST_MERGES {
            let own = Parts::from(&keywords);
            parts.extend(own.target(self.document).into_iter().chain(own.all_of()).cloned());
            keywords.remove("$ref");
            keywords.remove("allOf");
            let Some(part) = parts.pop() else { break };
            merge(&mut keywords, &part);
        }
        keywords
    }

    fn shape(&mut self, mut keywords: Keywords, depth: usize) -> Shape {
        keywords.retain(|keyword, _| !["$defs", "definitions"].contains(&keyword.as_str()));
        if let Some(value) = keywords.remove("const") {
            return Shape::Choice(vec![value]);
        }
        if let Some(Value::Array(mut values)) = keywords.remove("enum") {
            values.retain(|value| {
                keywords.get("type").is_none_or(|declared| has_type(value, declared))
            });
            return Shape::Choice(values);
        }
        let alternatives =
            match keywords.get("type") {
                Some(Value::Array(types)) => {
                    let types = types.iter().map(|name| json!({"type": name})).collect();
                    keywords.remove("type");
                    Some((types, false))
                }
                _ => [("oneOf", true), ("anyOf", false)].into_iter().find_map(
                    |(keyword, exclusive)| match keywords.remove(keyword)? {
                        Value::Array(branches) => Some((branches, exclusive)),
                        _ => None,
                    },
                ),
            };
        if let Some((branches, exclusive)) = alternatives {
            let branches = branches.iter().map(|branch: &Value| {
                let mut merged = keywords.clone();
                merge(&mut merged, branch);
                self.compile(&merged.into(), depth)
            });
            return Shape::Union { branches: branches.collect(), exclusive };
        }

        let has = |names: &[&str]| names.iter().any(|name| keywords.contains_key(*name));
        match keywords.get("type").and_then(Value::as_str) {
            Some("null") => Shape::Choice(vec![Value::Null]),
            Some("boolean") => Shape::Boolean,
            Some("integer") => Shape::Number(number(&keywords, true)),
            Some("number") => Shape::Number(number(&keywords, false)),
            Some("string") => Shape::Text(TextShape::new(&keywords).into()),
            Some("array") => self.list(&keywords, depth),
            Some("object") => self.object(&keywords, depth),
            _ if has(&["properties", "required", "additionalProperties"]) => {
                self.object(&keywords, depth)
            }
            _ if has(&["items", "prefixItems"]) => self.list(&keywords, depth),
            _ if has(&["pattern", "format", "minLength", "maxLength"]) => {
                Shape::Text(TextShape::new(&keywords).into())
            }
            _ if has(&["minimum", "maximum"]) => Shape::Number(number(&keywords, false)),
            _ => Shape::Any,
        }
    }

    fn list(&mut self, keywords: &Keywords, depth: usize) -> Shape {
        let (prefix, item) = Parts::from(keywords).items();
        let prefix: Vec<Id> = prefix.iter().map(|it| self.compile(it, depth)).collect();
        let item = item.map_or(ANY, |item| self.compile(item, depth));
        let most = if item == NOTHING { prefix.len() } else { usize::MAX };
        Shape::List(ListShape {
            least: count(keywords, "minItems").unwrap_or(keywords.contains_key("contains").into()),
            most: count(keywords, "maxItems").map_or(most, |stated| stated.min(most)),
            unique: keywords.get("uniqueItems") == Some(&Value::Bool(true)),
            prefix,
            item,
        })
    }

    fn object(&mut self, keywords: &Keywords, depth: usize) -> Shape {
        let parts = Parts::from(keywords);
        let required: Vec<&str> = parts.required().collect();
        let (pattern, other) = parts.other_members().next().unzip();
        let other = other.map_or(ANY, |other| self.compile(other, depth));
        let mut other_keys = keywords.get("propertyNames").and_then(Value::as_object).cloned();
        if let Some(pattern) = pattern.flatten() {
            other_keys.get_or_insert_default().insert("pattern".into(), pattern.into());
        }
        let other_keys = other_keys.map(|mut keys| {
            keys.insert("type".into(), "string".into());
            self.compile(&keys.into(), depth)
        });

        let mut properties: Vec<Property> = parts
            .properties()
            .map(|(name, schema)| Property {
                name: name.to_owned(),
                shape: self.compile(schema, depth),
                required: required.contains(&name),
            })
            .collect();
        for name in required {
            if properties.iter().all(|property| property.name != name) {
                properties.push(Property { name: name.to_owned(), shape: other, required: true });
            }
        }
        let (least, most) = (count(keywords, "minProperties"), count(keywords, "maxProperties"));
        Shape::Object(ObjectShape {
            properties,
            other,
            other_keys,
            least: least.unwrap_or(0),
            most: most.unwrap_or(usize::MAX),
        })
    }
}

fn number(keywords: &Keywords, integer: bool) -> NumberShape {
    let get = |keyword| keywords.get(keyword).and_then(Value::as_f64);
    let margin = if integer { 0.5 } else { 1e-6 };
    let bound = |inclusive, exclusive, inward: f64| {
        // Draft 4 marks the inclusive bound with a boolean instead.
        let marked =
            (keywords.get(exclusive) == Some(&Value::Bool(true))).then(|| get(inclusive)).flatten();
        [get(inclusive), get(exclusive).or(marked).map(|bound| bound + inward)]
            .into_iter()
            .flatten()
    };
    let least = bound("minimum", "exclusiveMinimum", margin).fold(-LARGEST, f64::max);
    let most = bound("maximum", "exclusiveMaximum", -margin).fold(LARGEST, f64::min);
    let (least, most) = if integer { (least.ceil(), most.floor()) } else { (least, most) };
    NumberShape {
        integer,
        least,
        most: most.max(least),
        step: get("multipleOf").filter(|step| *step > 0.0),
    }
}

fn has_type(value: &Value, declared: &Value) -> bool {
    match (declared, value) {
        (Value::Array(types), _) => types.iter().any(|one| has_type(value, one)),
        (_, Value::Null) => declared == "null",
        (_, Value::Bool(_)) => declared == "boolean",
        (_, Value::Number(_)) => declared == "number" || declared == "integer",
        (_, Value::String(_)) => declared == "string",
        (_, Value::Array(_)) => declared == "array",
        (_, Value::Object(_)) => declared == "object",
    }
}

/// Makes `into` ask for all that `part` asks for too.
fn merge(into: &mut Keywords, part: &Value) {
    if *part == Value::Bool(false) {
        into.insert("enum".into(), json!([]));
    }
    for (keyword, added) in part.as_object().into_iter().flatten() {
        let Some(held) = into.get_mut(keyword) else {
            into.insert(keyword.clone(), added.clone());
            continue;
        };
        match (keyword.as_str(), held, added) {
            ("properties", Value::Object(held), Value::Object(added)) => {
                for (name, schema) in added {
                    let both = held
                        .get(name)
                        .map_or_else(|| schema.clone(), |own| json!({"allOf": [own, schema]}));
                    held.insert(name.clone(), both);
                }
            }
            ("required" | "allOf", Value::Array(held), Value::Array(added)) => {
                held.extend(added.iter().cloned())
            }
            ("enum", Value::Array(held), Value::Array(added)) => {
                held.retain(|value| added.contains(value))
            }
            ("items", held @ Value::Object(_), Value::Object(_)) => {
                *held = json!({"allOf": [held, added]})
            }
            ("type", held, Value::String(added))
                if held.is_array() || *held == "number" && added == "integer" =>
            {
                *held = added.as_str().into();
            }
            ("type", Value::String(held), Value::String(added))
                if held != added && (held.as_str(), added.as_str()) != ("integer", "number") =>
            {
                into.insert("enum".into(), json!([]));
            }
            (_, held @ Value::Number(_), Value::Number(_)) => {
                let is_lower_bound = keyword.starts_with("min") || keyword == "exclusiveMinimum";
                if (added.as_f64() > held.as_f64()) == is_lower_bound {
                    *held = added.clone();
                }
            }
            _ => {}
        }
    }
}
