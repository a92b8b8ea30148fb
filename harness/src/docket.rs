//! The order in which suspects are confirmed: the first of each kind of flaw before its repeats,
//! since one flawed helper shows in many tools and each confirmation costs a start of the server.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::mpsc::Receiver;

use crate::inquiry::Suspect;
use crate::stage::Stage;

pub type Case = (Suspect, Stage);

pub struct Docket {
    arriving: Receiver<Case>,
    waiting: Vec<Case>,
    /// How many were taken of each rule and technique, and of each tool.
    taken: HashMap<String, usize>,
}

impl Docket {
    pub fn new(arriving: Receiver<Case>) -> Self {
        Self { arriving, waiting: Vec::new(), taken: HashMap::new() }
    }

    /// Waits for a case. `None` when no more will come.
    pub fn take(&mut self) -> Option<Case> {
        if self.waiting.is_empty() {
            self.waiting.push(self.arriving.recv().ok()?);
        }
        self.waiting.extend(self.arriving.try_iter());
        let keys = |(suspect, _): &Case| {
            let finding = suspect.finding();
            [format!("{} {}", finding.rule, finding.technique), finding.tool.clone()]
        };
        let rank = |case: &Case| {
            let [kind, tool] = keys(case).map(|key| self.taken.get(&key).copied().unwrap_or(0));
            (kind > 0, Reverse(case.0.finding().grade), tool, kind)
        };
        let (first, _) = self.waiting.iter().enumerate().min_by_key(|(_, case)| rank(case))?;
        let case = self.waiting.remove(first);
        keys(&case).into_iter().for_each(|key| *self.taken.entry(key).or_default() += 1);
        Some(case)
    }
}
