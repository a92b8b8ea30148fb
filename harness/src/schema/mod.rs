//! A JSON Schema, reduced to the shapes that its values can have.

mod compile;
pub mod examples;
pub mod formats;
pub mod inferred;
mod text;

use agentsan_evidence::input::{
    HEADER, HEADER_PATTERN, KEY_PATTERN, LAST_KEY, REPLY_FIELD, REPLY_PATTERN,
};
use agentsan_evidence::pointer::{escape_key, keys};
use serde_json::{Number, Value};

pub use text::{TextShape, format_sample, matching, pump};

/// An index into [`Shapes`]. Schemas can be cyclic, so shapes refer to each other by these.
pub type Id = usize;

pub struct Shapes {
    nodes: Vec<Node>,
    pub root: Id,
}

#[derive(Default)]
pub struct Node {
    pub shape: Shape,
    /// Values of this shape are excluded.
    pub not: Option<Id>,
    /// The default and the examples.
    pub examples: Vec<Value>,
    /// Values that the description gives as examples.
    pub mentioned: Vec<String>,
    /// The sample files of the formats that the description speaks of.
    pub formats: Vec<&'static str>,
    /// How deep the smallest value nests. Steers generation out of cycles.
    pub height: usize,
}

#[derive(Default)]
pub enum Shape {
    #[default]
    Any,
    Boolean,
    /// `enum`, `const` or null. With no values, nothing is valid.
    Choice(Vec<Value>),
    Number(NumberShape),
    Text(Box<TextShape>),
    List(ListShape),
    Object(ObjectShape),
    Union {
        branches: Vec<Id>,
        exclusive: bool,
    },
}

pub struct NumberShape {
    pub integer: bool,
    /// Both inclusive.
    pub least: f64,
    pub most: f64,
    pub step: Option<f64>,
}

pub struct ListShape {
    pub prefix: Vec<Id>,
    pub item: Id,
    pub least: usize,
    pub most: usize,
    pub unique: bool,
}

pub struct ObjectShape {
    pub properties: Vec<Property>,
    /// The shape of values under any other key.
    pub other: Id,
    pub other_keys: Option<Id>,
    pub least: usize,
    pub most: usize,
}

pub struct Property {
    pub name: String,
    pub shape: Id,
    pub required: bool,
}

/// One value inside a call's arguments.
#[derive(Clone, Debug)]
pub struct Site {
    pub pointer: String,
    /// The pointer with `*` for each index or free key, as contracts name an argument.
    pub pattern: String,
    /// The nearest property's name.
    pub name: String,
    pub shape: Id,
}

impl Site {
    pub fn root(shape: Id) -> Self {
        Self { pointer: String::new(), pattern: String::new(), name: String::new(), shape }
    }

    pub fn property(&self, name: &str, shape: Id) -> Self {
        let token = escape_key(name);
        let (pointer, pattern) =
            (format!("{}/{token}", self.pointer), format!("{}/{token}", self.pattern));
        Self { pointer, pattern, name: name.to_owned(), shape }
    }

    pub fn member(&self, key: &str, shape: Id) -> Self {
        let (pointer, pattern) =
            (format!("{}/{}", self.pointer, escape_key(key)), format!("{}/*", self.pattern));
        Self { pointer, pattern, name: self.name.clone(), shape }
    }

    pub fn last_key(&self) -> Self {
        let (pointer, pattern) =
            (self.pointer.clone() + LAST_KEY, self.pattern.clone() + KEY_PATTERN);
        Self { pointer, pattern, name: "key".into(), shape: self.shape }
    }

    pub fn reply_field(key: &str, shape: Id) -> Self {
        let (pointer, pattern) = (format!("{REPLY_FIELD}{key}"), format!("{REPLY_PATTERN}{key}"));
        Self { pointer, pattern, name: key.to_owned(), shape }
    }

    pub fn header(name: &str, shape: Id) -> Self {
        let (pointer, pattern) = (format!("{HEADER}{name}"), format!("{HEADER_PATTERN}{name}"));
        Self { pointer, pattern, name: name.to_owned(), shape }
    }

    pub fn with_shape(&self, shape: Id) -> Self {
        Self { shape, ..self.clone() }
    }
}

/// The top-level argument that a pointer leads into.
pub fn top_name(pointer: &str) -> Option<String> {
    keys(pointer).next()
}

impl std::ops::Index<Id> for Shapes {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

/// Unions that refer to each other never reach a value; past this many, nothing matches.
const MOST_UNION_DEPTH: usize = 8;
/// Shapes that share their parts have more places than any report could list.
const MOST_DECLARED: usize = 2000;

impl Shapes {
    pub fn is_impossible(&self, id: Id) -> bool {
        self[id].height == usize::MAX
    }

    pub fn accepts(&self, id: Id, value: &Value) -> bool {
        self.accepts_within(id, value, MOST_UNION_DEPTH)
    }

    fn accepts_within(&self, id: Id, value: &Value, room: usize) -> bool {
        let Some(room) = room.checked_sub(1) else { return false };
        let fits = match (&self[id].shape, value) {
            (Shape::Any, _) | (Shape::Boolean, Value::Bool(_)) => true,
            (Shape::Choice(values), _) => values.contains(value),
            (Shape::Number(shape), Value::Number(number)) => shape.accepts(number),
            (Shape::Text(shape), Value::String(text)) => shape.accepts(text),
            (Shape::List(shape), Value::Array(items)) => {
                (shape.least..=shape.most).contains(&items.len())
                    && items.iter().enumerate().all(|(index, item)| {
                        self.accepts(shape.at(index), item)
                            && !(shape.unique && items[..index].contains(item))
                    })
            }
            (Shape::Object(shape), Value::Object(members)) => {
                (shape.least..=shape.most).contains(&members.len())
                    && shape
                        .properties
                        .iter()
                        .all(|it| !it.required || members.contains_key(&it.name))
                    && members.iter().all(|(key, member)| match shape.property(key) {
                        Some(property) => self.accepts(property.shape, member),
                        None => {
                            self.accepts(shape.other, member)
                                && shape
                                    .other_keys
                                    .is_none_or(|keys| self.accepts(keys, &key.as_str().into()))
                        }
                    })
            }
            (Shape::Union { branches, exclusive }, _) => {
                let mut fitting =
                    branches.iter().filter(|branch| self.accepts_within(**branch, value, room));
                fitting.next().is_some() && !(*exclusive && fitting.next().is_some())
            }
            _ => false,
        };
        fits && self[id].not.is_none_or(|not| !self.accepts_within(not, value, room))
    }

    /// The values of an enum or a boolean, but for null. None for any other shape.
    pub fn options(&self, id: Id) -> Vec<Value> {
        let own = |id: &Id| match &self[*id].shape {
            Shape::Boolean => vec![false.into(), true.into()],
            Shape::Choice(values) => values.iter().filter(|it| !it.is_null()).cloned().collect(),
            _ => Vec::new(),
        };
        match &self[id].shape {
            Shape::Union { branches, .. } => branches.iter().flat_map(own).collect(),
            _ => own(&id),
        }
    }

    /// The shape that `value` has, with unions looked through.
    pub fn branch_of(&self, mut id: Id, value: &Value) -> Id {
        for _ in 0..MOST_UNION_DEPTH {
            let Shape::Union { branches, .. } = &self[id].shape else { break };
            let Some(branch) = branches.iter().find(|branch| self.accepts(**branch, value)) else {
                break;
            };
            id = *branch;
        }
        id
    }

    /// Every place that the schema declares, outermost first, and once for each branch of a union.
    /// A shape that holds itself is not entered again.
    pub fn declared(&self) -> Vec<Site> {
        let mut sites = vec![(Site::root(self.root), Vec::new())];
        let mut next = 0;
        while let Some((site, mut within)) =
            sites.get(next).cloned().filter(|_| next < MOST_DECLARED)
        {
            next += 1;
            within.push(site.shape);
            let inner: Vec<Site> = match &self[site.shape].shape {
                Shape::Union { branches, .. } => {
                    branches.iter().map(|it| site.with_shape(*it)).collect()
                }
                Shape::List(list) => {
                    list.prefix.iter().chain([&list.item]).map(|it| site.member("*", *it)).collect()
                }
                Shape::Object(object) => {
                    let named =
                        object.properties.iter().map(|it| site.property(&it.name, it.shape));
                    named.chain([site.member("*", object.other)]).collect()
                }
                _ => Vec::new(),
            };
            let inner = inner.into_iter().filter(|it| !within.contains(&it.shape));
            sites.extend(inner.map(|it| (it, within.clone())));
        }
        sites.into_iter().map(|(site, _)| site).collect()
    }

    /// Every value in `arguments`, outermost first.
    pub fn sites<'a>(&self, arguments: &'a Value) -> Vec<(Site, &'a Value)> {
        let mut sites = vec![(Site::root(self.root), arguments)];
        let mut next = 0;
        while let Some((site, value)) = sites.get(next).cloned() {
            next += 1;
            match (&self[self.branch_of(site.shape, value)].shape, value) {
                (Shape::List(shape), Value::Array(items)) => {
                    sites.extend((items.iter().enumerate()).map(|(index, item)| {
                        (site.member(&index.to_string(), shape.at(index)), item)
                    }))
                }
                (Shape::Object(shape), Value::Object(members)) => {
                    sites.extend(members.iter().map(|(key, member)| match shape.property(key) {
                        Some(property) => (site.property(key, property.shape), member),
                        None => (site.member(key, shape.other), member),
                    }));
                }
                _ => {}
            }
        }
        sites
    }
}

impl NumberShape {
    pub fn accepts(&self, number: &Number) -> bool {
        number.as_f64().is_some_and(|number| {
            (self.least..=self.most).contains(&number)
                && (!self.integer || number.fract() == 0.0)
                && self
                    .step
                    .is_none_or(|step| ((number / step).round() - number / step).abs() < 1e-9)
        })
    }
}

impl ListShape {
    pub fn at(&self, index: usize) -> Id {
        self.prefix.get(index).copied().unwrap_or(self.item)
    }
}

impl ObjectShape {
    pub fn property(&self, name: &str) -> Option<&Property> {
        self.properties.iter().find(|property| property.name == name)
    }
}
