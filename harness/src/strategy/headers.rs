//! Over HTTP, sends each header and parameter that the server's code reads, as a marked value.

use std::collections::HashSet;

use agentsan_evidence::Input;
use agentsan_evidence::input::MARKER;

use super::interface::{Priority, Strategy, Turn};
use super::queue::Queue;
use crate::knowledge::{Heard, Knowledge};

/// A header acts before any tool does, so a few tools of each kind of effect show it.
const MOST_TOOLS: usize = 6;

#[derive(Default)]
pub struct Headers {
    queue: Queue<Input>,
    /// What the calls did that were sent again.
    effects: HashSet<u64>,
}

impl Strategy for Headers {
    fn offer(&mut self, Turn { priority, known, .. }: Turn) -> Option<Input> {
        self.queue.pop(priority, known)
    }

    fn hear(&mut self, heard: &Heard, known: &Knowledge) {
        let is_due = !known.headers.is_empty() && heard.step().headers.is_empty();
        if !is_due || self.effects.len() == MOST_TOOLS || !self.effects.insert(heard.effects()) {
            return;
        }
        let priority = if heard.arrivals().is_some() { Priority::Urgent } else { Priority::Open };
        for name in &known.headers {
            for value in [MARKER.to_owned(), format!("https://{MARKER}.example.com")] {
                let mut input = Input::clone(&heard.input);
                input.steps[heard.input.steps.len() - 1].headers.insert(name.clone(), value);
                self.queue.push(priority, heard.run.target, input);
            }
        }
    }
}
