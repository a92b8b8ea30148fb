//! Calls each tool that may store a value with markers in it, and then each other tool, in one
//! input: files are put back between two inputs, and a value may travel through one.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use agentsan_evidence::input::{Link, MARKER};
use agentsan_evidence::{Action, Input};

use super::interface::{MOST_STEPS, Priority, Strategy, Turn};
use crate::generate::values::key_of;
use crate::knowledge::{Heard, Knowledge};
use crate::probed::{is_distinct, marked};

const MOST_PAIRS: usize = 600;

#[derive(Default)]
pub struct Pairs {
    /// For each tool that may store, its successful call that has most strings.
    writers: BTreeMap<usize, (usize, Rc<Input>)>,
    /// A writer and a reader.
    waiting: VecDeque<(usize, usize)>,
    planned: usize,
}

impl Strategy for Pairs {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        let is_ready = |(writer, reader): &(usize, usize)| {
            known.progress[*reader].best.is_some()
                && !known.is_paused(*writer)
                && !known.is_paused(*reader)
        };
        // A few tools make few pairs, and many would keep the flows waiting.
        let own = if known.progress.len() <= 12 { Priority::Open } else { Priority::Spare };
        while priority == own && !known.has_uncalled() {
            let (writer, reader) = self.waiting.remove(self.waiting.iter().position(is_ready)?)?;
            if let Some(input) = joined(&self.writers[&writer].1, writer, reader, known) {
                return Some(input);
            }
        }
        None
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        let (writer, outcome) = (heard.run.target, &heard.run.outcome);
        // What goes to a host that we play is gone.
        let may_store = outcome.tried(Action::Write) || !outcome.tried(Action::Request);
        let is_short = heard.input.steps.len() < MOST_STEPS;
        if !heard.is_new_way || !outcome.succeeded() || !may_store || !is_short {
            return;
        }
        let count = known.targets.probed_strings(heard.step()).len();
        if count <= self.writers.get(&writer).map_or(0, |(most, _)| *most) {
            return;
        }
        self.writers.insert(writer, (count, heard.input.clone()));
        for reader in (0..known.progress.len()).filter(|reader| *reader != writer) {
            if self.planned < MOST_PAIRS && !self.waiting.contains(&(writer, reader)) {
                self.planned += 1;
                match outcome.tried(Action::Write) {
                    true => self.waiting.push_front((writer, reader)),
                    false => self.waiting.push_back((writer, reader)),
                }
            }
        }
    }
}

/// The reader asks for what the writer was given: by the same name, by its id, or by its first string.
fn joined(written: &Input, writer: usize, reader: usize, known: &Knowledge) -> Option<Input> {
    let strings = known.targets.probed_strings(written.steps.last()?);
    let plain = strings.iter().filter(|(site, value)| {
        !is_distinct(&strings, &site.pointer) || value.contains(' ') || value.contains(MARKER)
    });
    let marked = marked(written, plain.map(|it| &*it.0.pointer), &known.targets);
    let mut input = marked.unwrap_or_else(|| written.clone());
    let (index, given) = (input.steps.len() - 1, input.steps.last()?.clone());
    let given = known.targets.strings(&given);
    let (best, target) = (known.progress[reader].best.as_ref()?, &known.targets.0[reader]);
    let mut step = best.steps.last()?.clone();
    step.links.clear();
    for (site, _) in target.shapes.sites(best.steps.last()?.arguments()) {
        let fits = |value: &serde_json::Value| target.shapes.accepts(site.shape, value);
        let key = key_of(&site.name);
        let mut replied = known.values.tools[writer].replied.iter();
        let id = replied.find(|it| key == "id" && it.key == key && fits(&it.value));
        let same = given.iter().find(|it| it.0.name == site.name);
        let first = given.first().filter(|_| step.text_at(&site.pointer) == Some("sample"));
        match (same, id, first) {
            (None, Some(id), _) => {
                step.set(&site.pointer, id.value.clone());
                step.links.push(Link {
                    argument: site.pointer,
                    step: index,
                    source: id.source.clone(),
                });
            }
            (Some((_, text)), ..) | (_, _, Some((_, text))) if fits(&(*text).into()) => {
                step.set(&site.pointer, (*text).into())
            }
            _ => {}
        }
    }
    input.world.routes.extend(best.world.routes.iter().cloned());
    input.steps.push(step);
    Some(input)
}
