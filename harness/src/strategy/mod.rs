//! The sources of inputs, and whose turn it is. Each strategy is one file, and owns its state.

mod answers;
mod explore;
mod first_call;
mod first_success;
mod interface;
mod marks;
mod mutate;
mod probe;
mod queue;
mod repair;
mod replies;
mod reply_shape;
mod seeds;
mod substitute;
mod world;

use agentsan_evidence::Input;

use crate::feedback::reads::Read;
use crate::generate::Choices;
use crate::knowledge::{Heard, Knowledge};
use crate::subject::Subject;
use interface::{Priority, Strategy, Turn};

/// The share of inputs that planned work takes while there is any. The rest are mutations.
const PLANNED_PERCENT: usize = 85;

pub struct Strategies {
    /// Each with how many inputs in a row it may offer. Urgent work goes in this order.
    all: Vec<(usize, Box<dyn Strategy>)>,
    /// Whose turn it is, and how much of it is used.
    turn: (usize, usize),
    /// Every strategy was asked for the last input, at every priority, and had none.
    is_idle: bool,
}

impl Strategies {
    pub fn new(subject: &Subject, is_twin: bool) -> Self {
        let seeds = subject.proxy_files.as_ref().map(|files| files.seeds.clone());
        let all: Vec<(usize, Box<dyn Strategy>)> = vec![
            (1, Box::new(seeds::Seeds::new(seeds, is_twin))),
            (1, Box::new(first_call::FirstCall::new(is_twin))),
            (1, Box::<world::Worlds>::default()),
            (2, Box::<replies::Replies>::default()),
            (1, Box::<repair::Repair>::default()),
            (1, Box::new(first_success::FirstSuccess::new(is_twin))),
            (1, Box::<explore::Explore>::default()),
            (5, Box::<probe::Probes>::default()),
            (1, Box::<marks::Marks>::default()),
            (0, Box::new(substitute::Substitute::new(subject))),
        ];
        Self { all, turn: (0, 0), is_idle: false }
    }

    /// `parents` are what libFuzzer chose from the corpus.
    pub fn next(&mut self, known: &Knowledge, choices: &mut Choices, parents: Vec<Input>) -> Input {
        let planned = self.planned(known, choices);
        let mut input = planned.unwrap_or_else(|| mutate::mutated(known, choices, parents));
        self.all.iter().for_each(|(_, strategy)| strategy.amend(&mut input));
        input
    }

    pub fn tell(&mut self, heard: &Heard, known: &Knowledge) {
        self.all.iter_mut().for_each(|(_, strategy)| strategy.hear(heard, known));
    }

    pub fn tell_reads(&mut self, input: &Input, target: usize, reads: &[Read], known: &Knowledge) {
        self.all.iter_mut().for_each(|(_, it)| it.hear_reads(input, target, reads, known));
    }

    pub fn is_idle(&self) -> bool {
        self.is_idle
    }

    pub fn troubles(&mut self) -> Vec<String> {
        self.all.iter_mut().filter_map(|(_, strategy)| strategy.trouble()).collect()
    }

    fn planned(&mut self, known: &Knowledge, choices: &mut Choices) -> Option<Input> {
        use Priority::{Immediate, Likely, Possible, Seen, Urgent};
        self.is_idle = false;
        let urgent = [Immediate, Urgent].into_iter().find_map(|priority| {
            self.all.iter_mut().find_map(|(_, it)| it.offer(Turn { priority, known, choices }))
        });
        if urgent.is_some() || !choices.percent(PLANNED_PERCENT) {
            return urgent;
        }
        // Mostly in order, but no priority starves.
        let order = match choices.below(10) {
            0 => [Possible, Likely, Seen],
            1 | 2 => [Likely, Seen, Possible],
            _ => [Seen, Likely, Possible],
        };
        let (count, (first, used)) = (self.all.len(), self.turn);
        let mut askings =
            order.into_iter().flat_map(|it| (0..count).map(move |at| (it, (first + at) % count)));
        let offered = askings.find_map(|(priority, index)| {
            let (share, strategy) = &mut self.all[index];
            let input = strategy.offer(Turn { priority, known, choices })?;
            let used = if index == first { used + 1 } else { 1 };
            self.turn = if used < *share { (index, used) } else { ((index + 1) % count, 0) };
            Some(input)
        });
        self.is_idle = offered.is_none();
        offered
    }
}
