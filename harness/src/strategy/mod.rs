//! The sources of inputs, and whose turn it is. Each strategy is one file, and owns its state.

mod answers;
mod attributes;
mod blind;
mod botocore;
mod combinations;
mod explore;
mod first_call;
mod first_success;
mod flows;
mod followed;
mod headers;
mod interface;
mod marks;
mod mutate;
mod openapi;
mod pairs;
mod path_template;
mod queue;
mod repair;
mod replies;
mod reply_shape;
mod samples;
mod seeds;
mod substitute;
mod world;

use std::time::Duration;

use agentsan_evidence::Input;

use crate::driver::StepRun;
use crate::feedback::reads::Read;
use crate::generate::Choices;
use crate::knowledge::{Heard, Knowledge};
use crate::subject::Subject;
pub use followed::Followed;
use interface::{Priority, Strategy, Turn};

/// The share of inputs that planned work takes while there is any. The rest are mutations.
const PLANNED_PERCENT: usize = 90;
const SPARE_PERCENT: usize = 15;
const LEAST_RATION: Duration = Duration::from_secs(1);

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
            (12, Box::<flows::Flows>::default()),
            (1, Box::new(first_call::FirstCall::new(is_twin))),
            (1, Box::<marks::Marks>::default()),
            (1, Box::<headers::Headers>::default()),
            (1, Box::<attributes::Attributes>::default()),
            (1, Box::<world::Worlds>::default()),
            (2, Box::<replies::Replies>::default()),
            (1, Box::<repair::Repair>::default()),
            (1, Box::new(first_success::FirstSuccess::new(is_twin))),
            (2, Box::<combinations::Combinations>::default()),
            (1, Box::<explore::Explore>::default()),
            (1, Box::<samples::Samples>::default()),
            (1, Box::<pairs::Pairs>::default()),
            (4, Box::<blind::Blind>::default()),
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

    pub fn tell_probe(&mut self, input: &Input, runs: &[StepRun]) {
        self.all.iter_mut().for_each(|(_, strategy)| strategy.hear_probe(input, runs));
    }

    pub fn followed(&self) -> impl Iterator<Item = &Followed> {
        self.all.iter().flat_map(|(_, strategy)| strategy.followed())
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
        use Priority::{Open, Spare};
        self.is_idle = false;
        // The open questions of quick tools come before those of a tool that has had its share.
        let spent = known.progress.iter().map(|it| it.spent);
        let mean = spent.clone().sum::<Duration>() / known.progress.len().max(1) as u32;
        let ration = (2 * mean).max(LEAST_RATION);
        if spent.max() > Some(ration) {
            known.ration.set(Some(ration));
            let quick =
                self.urgent(known, choices).or_else(|| self.in_turn(&[Open], known, choices));
            known.ration.set(None);
            if quick.is_some() {
                return quick;
            }
        }
        let urgent = self.urgent(known, choices);
        if urgent.is_some() || !choices.percent(PLANNED_PERCENT) {
            return urgent;
        }
        // So that neither starves.
        let order = if choices.percent(SPARE_PERCENT) { [Spare, Open] } else { [Open, Spare] };
        let offered = self.in_turn(&order, known, choices);
        self.is_idle = offered.is_none();
        offered
    }

    fn urgent(&mut self, known: &Knowledge, choices: &mut Choices) -> Option<Input> {
        let mut all = self.all.iter_mut();
        all.find_map(|(_, it)| it.offer(Turn { priority: Priority::Urgent, known, choices }))
    }

    fn in_turn(
        &mut self,
        order: &[Priority],
        known: &Knowledge,
        choices: &mut Choices,
    ) -> Option<Input> {
        let (count, (first, used)) = (self.all.len(), self.turn);
        let mut askings =
            order.iter().flat_map(|it| (0..count).map(move |at| (*it, (first + at) % count)));
        askings.find_map(|(priority, index)| {
            let (share, strategy) = &mut self.all[index];
            let input = strategy.offer(Turn { priority, known, choices })?;
            let used = if index == first { used + 1 } else { 1 };
            self.turn = if used < *share { (index, used) } else { ((index + 1) % count, 0) };
            Some(input)
        })
    }
}
