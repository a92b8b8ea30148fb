//! Where the server looks up an attribute by a name that varies, gives it those that a hook has
//! seen to hold one of its secrets.

use std::collections::HashSet;

use agentsan_evidence::Input;
use agentsan_evidence::scan::SinkKind;

use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::knowledge::{Heard, Knowledge};

const MOST_STRINGS: usize = 4;

#[derive(Default)]
pub struct Attributes {
    queue: Queue<Input>,
    /// A target, and an attribute with the key in it.
    tried: HashSet<(usize, String)>,
}

impl Strategy for Attributes {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        self.queue.pop(priority, known)
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        let (target, hits) = (heard.run.target, heard.run.outcome.hits.iter());
        let ways = hits.filter(|it| it.kind == SinkKind::Attribute).flat_map(|it| &it.texts);
        for way in ways.filter(|it| self.tried.insert((target, (*it).clone()))) {
            let (name, key) = way.split_once(' ').map_or((&**way, None), |it| (it.0, Some(it.1)));
            let strings = known.targets.strings(heard.step());
            for (named, _) in strings.iter().take(MOST_STRINGS) {
                // Any other string may be the key.
                let mut input = Input::clone(&heard.input);
                for (site, value) in &strings {
                    let word =
                        if site.pointer == named.pointer { name } else { key.unwrap_or(value) };
                    input.steps[heard.input.steps.len() - 1].set(&site.pointer, word.into());
                }
                self.queue.push(Priority::Open, target, input);
            }
        }
    }
}
