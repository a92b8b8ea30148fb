//! Changes one thing in a call, so that the rest still passes the server's checks.

use agentsan_evidence::input::Step;
use serde_json::Value;

use super::{Generator, TRIES};
use crate::schema::{Shape, Site};

const FILLED_LEVELS: usize = 2;
const MOST_FILLED: usize = 64;

impl Generator<'_, '_> {
    pub fn mutate(mut self, step: &mut Step) {
        let shapes = &self.target.shapes;
        let original = step.clone();
        let sites = shapes.sites(original.arguments());
        for _ in 0..TRIES {
            let Some((site, value)) = self.choices.pick(&sites) else { return };
            let depth = site.pointer.matches('/').count();
            let resized = (depth == 0 || self.choices.percent(70))
                && self.resize(step, site, value, depth).is_some();
            if !resized {
                let value = self.value(site, depth);
                step.set(&site.pointer, value);
            }
            // A change inside one branch of a `oneOf` can make it fit another too.
            if step.params != original.params && shapes.accepts(shapes.root, step.arguments()) {
                step.links.append(&mut self.links);
                return;
            }
            self.links.clear();
            step.clone_from(&original);
        }
    }

    /// Gives `step` a value for the top-level property `name`.
    pub fn add_property(mut self, step: &mut Step, name: &str) -> Option<()> {
        let shapes = &self.target.shapes;
        let Shape::Object(shape) = &shapes[shapes.branch_of(shapes.root, step.arguments())].shape
        else {
            return None;
        };
        let value =
            self.value(&Site::root(shapes.root).property(name, shape.property(name)?.shape), 1);
        step.argument_mut("")?.as_object_mut()?.insert(name.to_owned(), value);
        step.links.append(&mut self.links);
        Some(())
    }

    /// Gives each object in `step` a value for each property that it lacks, two levels down.
    pub fn fill(mut self, step: &mut Step) {
        let shapes = &self.target.shapes;
        for _ in 0..FILLED_LEVELS {
            let arguments = step.arguments().clone();
            for (site, value) in shapes.sites(&arguments).into_iter().take(MOST_FILLED) {
                let Shape::Object(shape) = &shapes[shapes.branch_of(site.shape, value)].shape
                else {
                    continue;
                };
                let depth = site.pointer.matches('/').count() + 1;
                for property in shape.properties.iter().filter(|it| value[&it.name].is_null()) {
                    let member = site.property(&property.name, property.shape);
                    // An optional argument's default is often null or empty, which is like no value.
                    let mut tries = (0..TRIES).map(|_| self.value(&member, depth));
                    let added = tries.find(|it| !it.is_null() && *it != "");
                    let object = step.argument_mut(&site.pointer).and_then(Value::as_object_mut);
                    object.zip(added).map(|(object, it)| object.insert(property.name.clone(), it));
                }
            }
        }
    }

    /// Adds or removes one member of an object or a list.
    fn resize(&mut self, step: &mut Step, site: &Site, value: &Value, depth: usize) -> Option<()> {
        let shapes = &self.target.shapes;
        match (&shapes[shapes.branch_of(site.shape, value)].shape, value) {
            (Shape::Object(shape), Value::Object(members)) => {
                let optional: Vec<_> = shape
                    .properties
                    .iter()
                    .filter(|it| !it.required && !shapes.is_impossible(it.shape))
                    .collect();
                let property = self.choices.pick(&optional)?;
                let member = site.property(&property.name, property.shape);
                if members.contains_key(&property.name) {
                    return step.remove(&member.pointer);
                }
                let added = self.value(&member, depth + 1);
                step.argument_mut(&site.pointer)?
                    .as_object_mut()?
                    .insert(property.name.clone(), added);
            }
            (Shape::List(shape), Value::Array(items)) => {
                if !items.is_empty() && (items.len() > 3 || self.choices.percent(40)) {
                    return step.remove(&format!("{}/{}", site.pointer, items.len() - 1));
                }
                let added = self.item(site, shape, items, depth)?;
                step.argument_mut(&site.pointer)?.as_array_mut()?.push(added);
            }
            _ => return None,
        }
        Some(())
    }
}
