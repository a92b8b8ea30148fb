//! What a strategy is asked, and told.

use agentsan_evidence::Input;

use super::followed::Followed;
use crate::driver::StepRun;
use crate::feedback::reads::Read;
use crate::generate::Choices;
use crate::knowledge::{Heard, Knowledge};

pub const MOST_STEPS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd)]
pub enum Priority {
    /// It may open the way for much else, or is a flow's first probe.
    Urgent,
    /// It settles a flow, or may reach a sink.
    Open,
    Spare,
}

pub struct Turn<'a, 'b> {
    pub priority: Priority,
    pub known: &'a Knowledge,
    pub choices: &'a mut Choices<'b>,
}

pub trait Strategy {
    /// The next input that it wants run at this priority.
    fn offer(&mut self, turn: Turn) -> Option<Input>;

    /// Takes each honest step, whoever offered it.
    fn hear(&mut self, _: &Heard, _: &Knowledge) {}

    /// Takes each input that had a probe.
    fn hear_probe(&mut self, _: &Input, _: &[StepRun]) {}

    /// The flows that it follows.
    fn followed(&self) -> &[Followed] {
        &[]
    }

    /// Takes how the server read its replies, in an input that studied them for this target.
    fn hear_reads(&mut self, _: &Input, _target: usize, _: &[Read], _: &Knowledge) {}

    /// Adds to an input that is about to run, whoever offered it.
    fn amend(&self, _: &mut Input) {}

    /// Something that the user should know, once.
    fn trouble(&mut self) -> Option<String> {
        None
    }
}
