//! Confinement needs Linux, so elsewhere none of these can exist.

use std::path::PathBuf;
use std::rc::Rc;

use agentsan_wire::message::{Id, Message};
use agentsan_wire::pipe::Pipe;
use agentsan_wire::process::{Launch, Process};

use crate::audit::Tracked;
use crate::error::Error;
use crate::form::Answer;
use crate::guard::Guard;
use crate::question::{Question, Questions};

pub enum Confinement {}

pub enum Confined {}

pub struct Appeal {
    pub question: Question,
}

pub type UnderWay = Vec<(Id, Rc<Tracked>)>;

impl Confinement {
    pub(crate) fn start(&self, _: &Launch, _: &Guard) -> Result<(Pipe, Process, Confined), Error> {
        match *self {}
    }
}

impl Confined {
    pub fn begin_call(&self, _: &Guard, _: &Tracked) {}

    pub fn end_calls(&self) {}

    pub fn offer_roots(&self, _: &Guard, _: Vec<PathBuf>) {}

    pub fn receive(
        &self,
        _: &Guard,
        _: &Message,
        _: Option<&Tracked>,
        _: &mut Vec<(&str, String)>,
    ) {
    }

    pub async fn has_news(&self) {}

    pub fn take_appeals(&self) -> Vec<Appeal> {
        Vec::new()
    }

    pub fn log_news(&self, _: &Rc<Guard>, _: Option<&Rc<Questions>>, _: impl FnOnce() -> UnderWay) {
    }

    pub fn conclude(&self, _: &Rc<Guard>, _: u8) {}
}

impl Appeal {
    pub fn settle(self, _: Option<Answer>) {}
}
