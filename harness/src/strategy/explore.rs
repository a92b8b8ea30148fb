//! Varies a call with each word that the server's code compares against or its errors suggest.

use std::collections::HashSet;

use agentsan_evidence::Input;

use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::embedded;
use crate::knowledge::{Heard, Knowledge};
use crate::schema::Site;

/// Each new word is tried in each string of the call, up to this many inputs at a time.
const MOST_WORD_TRIES: usize = 120;

#[derive(Default)]
pub struct Explore {
    queue: Queue<Input>,
    /// An argument's name, and a word that some tool was given in it.
    tried: HashSet<(String, String)>,
    /// A target, an argument that has held JSON, and whether that call succeeded.
    took_json: HashSet<(usize, String, bool)>,
}

impl Strategy for Explore {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        self.queue.pop(priority, known)
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        if heard.is_waiting {
            return;
        }
        let (target, strings) = (heard.run.target, known.targets.strings(heard.step()));
        self.try_words(heard, known, &heard.new_words, &strings);
        // What was tried as a whole argument has not been tried inside its JSON.
        for string @ (site, value) in &strings {
            if embedded::inner(value) != *value
                && self.took_json.insert((
                    target,
                    site.pattern.clone(),
                    heard.run.outcome.succeeded(),
                ))
            {
                self.try_words(
                    heard,
                    known,
                    &known.values.tools[target].words,
                    std::slice::from_ref(string),
                );
            }
        }
    }
}

impl Explore {
    fn try_words(
        &mut self,
        heard: &Heard,
        known: &Knowledge,
        words: &[String],
        strings: &[(Site, &str)],
    ) {
        let target = &known.targets.0[heard.run.target];
        let pairs = words.iter().flat_map(|word| {
            strings.iter().map(move |(site, value)| (site, embedded::with_inner(value, word)))
        });
        for (place, (site, word)) in pairs.take(MOST_WORD_TRIES).enumerate() {
            // The first comparisons usually choose the tool's path. A word that another tool was
            // given already is from code that they share.
            let is_new = self.tried.insert((site.name.clone(), word.clone()));
            let priority = if is_new && place < 16 { Priority::Open } else { Priority::Spare };
            let word = word.into();
            if target.shapes.accepts(site.shape, &word) {
                let mut varied = Input::clone(&heard.input);
                varied.steps[heard.input.steps.len() - 1].set(&site.pointer, word);
                self.queue.push(priority, target.index, varied);
            }
        }
    }
}
