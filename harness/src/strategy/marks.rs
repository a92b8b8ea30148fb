//! Sends each string as a word that nothing else holds. An honest value may be too short or too
//! common to be found again, and then its flows would stay unknown.

use std::collections::{HashMap, HashSet};

use agentsan_evidence::Action;
use agentsan_evidence::Input;
use agentsan_evidence::input::MARKER;
use agentsan_evidence::world::ATTACHMENT;
use agentsan_sanitizers::Role;
use serde_json::Value;

use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::knowledge::{Heard, Knowledge};
use crate::probed::{is_distinct, marked};

const MOST_MARKINGS: usize = 48;
const MOST_FIELDS: usize = 12;

#[derive(Default)]
pub struct Marks {
    queue: Queue<Input>,
    /// A target, the arguments of its call, and what that call did.
    seen: HashSet<(usize, Vec<String>, u64)>,
    counts: HashMap<usize, usize>,
    /// A target, and a secret that it takes or a key in the replies that it gets.
    fields: HashSet<(usize, String)>,
}

impl Strategy for Marks {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        self.queue.pop(priority, known)
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        self.mark_secrets(heard, known);
        let Some(arrivals) = heard.arrivals().filter(|_| heard.is_new_way && !heard.is_waiting)
        else {
            return;
        };
        let (target, strings) = (heard.run.target, known.targets.probed_strings(heard.step()));
        if strings.iter().any(|(_, value)| value.contains(MARKER)) {
            return;
        }
        self.mark_fields(heard);
        let count = self.counts.entry(target).or_default();
        let patterns = strings.iter().map(|(site, _)| site.pattern.clone()).collect();
        if *count == MOST_MARKINGS || !self.seen.insert((target, patterns, heard.effects())) {
            return;
        }
        *count += 1;
        let unclear = strings.iter().filter(|(site, _)| !is_distinct(&strings, &site.pointer));
        let unclear: Vec<_> = unclear.collect();
        // All at once is quickest, and one by one shows what a value that must be real hides.
        let together =
            marked(&heard.input, unclear.iter().map(|it| &*it.0.pointer), &known.targets);
        let priority = if *count <= 2 { Priority::Urgent } else { Priority::Open };
        together.map(|input| self.queue.push(priority, target, input));
        for (site, value) in &strings {
            let is_unclear = unclear.iter().any(|it| it.0.pointer == site.pointer);
            let arrives = is_unclear && (value.len() < 3 || !arrivals.flows_of(value).is_empty());
            if !is_unclear || unclear.len() > 1 {
                let priority = if arrives { Priority::Open } else { Priority::Spare };
                let alone = marked(&heard.input, [&*site.pointer], &known.targets);
                alone.map(|input| self.queue.push(priority, target, input));
            }
        }
    }
}

impl Marks {
    /// A password that is a common word could not be told in a log.
    fn mark_secrets(&mut self, heard: &Heard, known: &Knowledge) {
        let target = &known.targets.0[heard.run.target];
        let strings = heard.is_new_way.then(|| known.targets.strings(heard.step()));
        for (site, _) in
            strings.iter().flatten().filter(|it| target.role(&it.0) == Role::Credential)
        {
            if self.fields.insert((target.index, site.pattern.clone())) {
                let input = marked(&heard.input, [&*site.pointer], &known.targets);
                input.map(|input| self.queue.push(Priority::Open, target.index, input));
            }
        }
    }

    /// What a host says is no more the server's own than an argument is.
    fn mark_fields(&mut self, heard: &Heard) {
        let (target, outcome) = (heard.run.target, &heard.run.outcome);
        let mut later = outcome.events.iter().skip_while(|it| it.action != Action::Request);
        let acts =
            later.any(|it| matches!(it.action, Action::Write | Action::Delete | Action::Execute));
        if !acts {
            return;
        }
        let mut fields = vec![(ATTACHMENT, "notes.txt")];
        heard.input.world.routes.iter().for_each(|route| add_names("", &route.body, &mut fields));
        for (key, text) in fields.into_iter().take(MOST_FIELDS) {
            if self.fields.insert((target, key.to_owned())) {
                let mut input = Input::clone(&heard.input);
                let ending = text.rfind('.').map_or("", |at| &text[at..]);
                let last = input.steps.len() - 1;
                input.steps[last].replied.insert(key.to_owned(), format!("{MARKER}{ending}"));
                self.queue.push(Priority::Open, target, input);
            }
        }
    }
}

/// Each key whose text we made up freely. An id, a date or a link is the host's own.
fn add_names<'a>(key: &'a str, value: &'a Value, fields: &mut Vec<(&'a str, &'a str)>) {
    match value {
        Value::String(text) if matches!(&**text, "sample" | "notes.txt") => {
            fields.push((key, text))
        }
        Value::Array(items) => items.iter().for_each(|item| add_names(key, item, fields)),
        Value::Object(members) => members.iter().for_each(|(key, it)| add_names(key, it, fields)),
        _ => {}
    }
}
