//! Makes and mutates a call's arguments, always within their schema.

pub mod alternatives;
mod choices;
mod mutate;
pub(crate) mod samples;
mod scalars;
pub mod values;

use agentsan_evidence::input::{Link, Step};
use serde_json::{Map, Value, json};

use crate::schema::{Id, ListShape, ObjectShape, Shape, Site};
use crate::target::Target;
pub use choices::Choices;
use values::Values;

/// From here on, only what the schema demands is added.
const FULL_DEPTH: usize = 14;
const MOST_DEPTH: usize = 32;
/// A schema can demand more than any call could hold; past this, the call is given up.
const MOST_VALUES: usize = 5000;
const TRIES: usize = 8;

/// What a generator draws on.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub values: &'a Values,
    pub workspace: &'a str,
    /// The targets of the steps before this one, whose replies it may use.
    pub earlier: &'a [usize],
    /// The chance, in percent, of each optional property and of an unusual value.
    pub variety: usize,
}

pub struct Generator<'a, 'b> {
    choices: &'a mut Choices<'b>,
    target: &'a Target,
    sources: Sources<'a>,
    links: Vec<Link>,
    values: usize,
    /// Follows one chain of optional properties to its end, which chance alone would rarely do.
    diving: bool,
}

impl<'a, 'b> Generator<'a, 'b> {
    pub fn new(choices: &'a mut Choices<'b>, target: &'a Target, sources: Sources<'a>) -> Self {
        let diving = choices.percent(sources.variety);
        Self { choices, target, sources, links: Vec::new(), values: 0, diving }
    }

    pub fn step(mut self) -> Step {
        let arguments = self.value(&Site::root(self.target.shapes.root), 0);
        let mut step = self.target.step(if arguments.is_object() { arguments } else { json!({}) });
        step.links = self.links;
        step
    }

    fn value(&mut self, site: &Site, depth: usize) -> Value {
        let shapes = &self.target.shapes;
        let node = &shapes[site.shape];
        // Only these can come out invalid, and checking costs as much as making.
        let needs_check =
            node.not.is_some() || matches!(node.shape, Shape::Union { exclusive: true, .. });
        let links = self.links.len();
        for _ in 0..if needs_check { 4 * TRIES } else { 0 } {
            let value = self.unchecked_value(site, depth);
            if shapes.accepts(site.shape, &value) {
                return value;
            }
            self.links.truncate(links);
        }
        self.unchecked_value(site, depth)
    }

    fn unchecked_value(&mut self, site: &Site, depth: usize) -> Value {
        let shapes = &self.target.shapes;
        self.values += 1;
        if depth > MOST_DEPTH || self.values > MOST_VALUES {
            return Value::Null;
        }
        if let Some(known) = self.known_value(site) {
            return known;
        }
        match &shapes[site.shape].shape {
            Shape::Any => match self.choices.below(8) {
                5 => 1.into(),
                6 => true.into(),
                7 => json!({"name": "sample"}),
                _ => self.any_text(site).into(),
            },
            Shape::Boolean => self.choices.percent(50).into(),
            Shape::Choice(values) => self.choices.pick(values).cloned().unwrap_or_default(),
            Shape::Number(shape) => self.number(site, shape),
            Shape::Text(shape) => self.text(site, shape).into(),
            Shape::List(shape) => self.list(site, shape, depth),
            Shape::Object(shape) => self.object(site, shape, depth),
            Shape::Union { branches, .. } => {
                let Some(branch) = self.branch(branches, depth) else { return Value::Null };
                // Unions can form a cycle with no object in it.
                let is_union = matches!(shapes[branch].shape, Shape::Union { .. });
                self.value(&site.with_shape(branch), depth + usize::from(is_union))
            }
        }
    }

    fn branch(&mut self, branches: &[Id], depth: usize) -> Option<Id> {
        let shapes = &self.target.shapes;
        if depth >= FULL_DEPTH || self.choices.ran_dry() {
            return branches.iter().copied().min_by_key(|id| shapes[*id].height);
        }
        let possible: Vec<Id> =
            branches.iter().copied().filter(|id| !shapes.is_impossible(*id)).collect();
        let first = *self.choices.pick(&possible)?;
        // Null is much like leaving the property out, so it gets a smaller share.
        let is_null =
            matches!(&shapes[first].shape, Shape::Choice(values) if values == &[Value::Null]);
        if is_null { self.choices.pick(&possible).copied() } else { Some(first) }
    }

    fn list(&mut self, site: &Site, shape: &ListShape, depth: usize) -> Value {
        let wanted = match depth {
            FULL_DEPTH.. => 0,
            _ if self.choices.ran_dry() => 0,
            _ if !self.diving && self.choices.percent(self.sources.variety) => {
                self.choices.below(4)
            }
            _ => 1,
        };
        let wanted =
            wanted.max(shape.prefix.len()).max(shape.least).min(shape.most).min(MOST_VALUES);
        let mut items = Vec::new();
        for _ in 0..wanted * TRIES {
            if items.len() < wanted && self.values <= MOST_VALUES {
                items.extend(self.item(site, shape, &items, depth));
            }
        }
        items.into()
    }

    /// An item that may follow `items`.
    fn item(
        &mut self,
        site: &Site,
        shape: &ListShape,
        items: &[Value],
        depth: usize,
    ) -> Option<Value> {
        let id = Some(shape.at(items.len())).filter(|id| !self.target.shapes.is_impossible(*id))?;
        let item = self.value(&site.member(&items.len().to_string(), id), depth + 1);
        if !shape.unique || !items.contains(&item) {
            return Some(item);
        }
        let other = match item {
            Value::String(text) => format!("{text}{}", items.len()).into(),
            _ => items.len().into(),
        };
        (!items.contains(&other) && self.target.shapes.accepts(id, &other)).then_some(other)
    }

    fn object(&mut self, site: &Site, shape: &ObjectShape, depth: usize) -> Value {
        let Sources { variety, values, .. } = self.sources;
        let chance = match depth {
            0 => variety,
            FULL_DEPTH.. => 0,
            // A nested object with nothing in it reaches nothing.
            _ if self.diving => variety,
            _ => (variety + 20) / depth,
        };
        let required = shape.properties.iter().filter(|property| property.required).count();
        let (mut room, mut lacking) =
            (shape.most.saturating_sub(required), shape.least.saturating_sub(required));
        let favoured = (self.diving && depth < FULL_DEPTH || lacking > 0)
            .then(|| self.favourite(shape))
            .flatten();
        if favoured.is_some_and(|index| !shape.properties[index].required) && room > 0 {
            (room, lacking) = (room - 1, lacking.saturating_sub(1));
        }
        let (mut members, was_diving) = (Map::new(), self.diving);
        for (index, property) in shape.properties.iter().enumerate() {
            if !property.required && (favoured != Some(index) || shape.most <= required) {
                let is_configured = values.configured.contains_key(&property.name);
                // Beside a dive, only what is flat: the bytes must last to the bottom.
                let is_affordable = !was_diving || !self.nests(property.shape);
                let is_wanted = lacking > 0
                    || is_affordable
                        && self.choices.percent(if is_configured { 90 } else { chance });
                if room == 0 || !is_wanted || self.target.shapes.is_impossible(property.shape) {
                    continue;
                }
                (room, lacking) = (room - 1, lacking.saturating_sub(1));
            }
            self.diving = was_diving && favoured == Some(index);
            members.insert(
                property.name.clone(),
                self.value(&site.property(&property.name, property.shape), depth + 1),
            );
        }
        self.diving = was_diving;
        let is_map = shape.properties.is_empty()
            && (1..FULL_DEPTH).contains(&depth)
            && self.choices.percent(70);
        for count in 0..lacking.max(is_map.into()).min(room).min(MOST_VALUES) {
            members.extend(self.other_member(site, shape, count, depth));
        }
        members.into()
    }

    /// A property to include for sure: mostly one that has more below it.
    fn favourite(&mut self, shape: &ObjectShape) -> Option<usize> {
        let possible = (0..shape.properties.len())
            .filter(|index| !self.target.shapes.is_impossible(shape.properties[*index].shape));
        let (nesting, flat): (Vec<usize>, Vec<usize>) =
            possible.partition(|index| self.nests(shape.properties[*index].shape));
        let go_deeper = flat.is_empty() || !nesting.is_empty() && self.choices.percent(90);
        self.choices.pick(if go_deeper { &nesting } else { &flat }).copied()
    }

    /// Whether the shape is an object, or a list or a union with one right in it.
    fn nests(&self, id: Id) -> bool {
        let shape = |id: Id| &self.target.shapes[id].shape;
        let holds_objects = |id: Id| match shape(id) {
            Shape::List(list) => matches!(shape(list.item), Shape::Object(_) | Shape::Union { .. }),
            other => matches!(other, Shape::Object(_)),
        };
        match shape(id) {
            Shape::Union { branches, .. } => branches.iter().copied().any(holds_objects),
            _ => holds_objects(id),
        }
    }

    fn other_member(
        &mut self,
        site: &Site,
        shape: &ObjectShape,
        count: usize,
        depth: usize,
    ) -> Option<(String, Value)> {
        if self.target.shapes.is_impossible(shape.other) {
            return None;
        }
        let mut key =
            Value::from(if count == 0 { "sample".into() } else { format!("sample{count}") });
        if let Some(keys) = shape.other_keys.filter(|keys| !self.target.shapes.accepts(*keys, &key))
        {
            let links = self.links.len();
            key = self.value(&site.member("", keys), depth + 1);
            self.links.truncate(links);
        }
        let key = key.as_str().filter(|key| shape.property(key).is_none())?;
        Some((key.to_owned(), self.value(&site.member(key, shape.other), depth + 1)))
    }
}
