//! Turns a denial into a question, or into a line of the log.

use std::path::Path;

use agentsan_evidence::confinement::{Denial, DenialKind, Need};
use agentsan_sandbox::parts::lock;

use super::files::Files;
use super::halt::{Halt, Try};
use super::referee::Reply;
use super::shared::Watch;
use crate::grant::Extra;
use crate::grant::areas::holds;

/// Of each kind, and of questions, between the starts of two calls.
const MOST_DENIALS: usize = 8;
/// Libraries look for the machine's own facts there, and do without.
const MACHINES_OWN: [&str; 3] = ["/run", "/var", "/etc"];

impl Watch {
    /// True if the server has what it needs by now.
    pub fn appeal(&self, mut denial: Denial, how: Try) -> Result<bool, Halt> {
        let (is_launching, is_question, is_named) = {
            let state = lock(&self.state);
            (
                !state.launching.is_over,
                state.files.is_worth_asking(&denial),
                state.files.is_named(&denial.need),
            )
        };
        if is_launching && denial.kind == DenialKind::Ordinary {
            denial.kind = DenialKind::Launcher;
        }
        if self.take_allowances(&denial) {
            return Ok(true);
        }
        let is_settled = || {
            let docket = lock(&self.docket);
            docket.reported[denial.kind as usize].contains(&denial.need)
        };
        if is_settled() {
            return Ok(false);
        }
        let may_ask = || {
            let docket = lock(&self.docket);
            docket.questions < MOST_DENIALS && (is_named || !docket.refused.contains(&denial.need))
        };
        if !is_question || !may_ask() {
            self.report(denial);
            return Ok(false);
        }
        how.wait()?;
        let asked = lock(&self.docket).questions;
        let _turn = lock(&self.asking);
        // The answer that it waited behind may be its own too.
        if lock(&self.docket).questions != asked {
            return Ok(true);
        }
        let reply = self.referee.ask(denial.clone());
        let is_granted = matches!(reply, Reply::Once | Reply::Always);
        if is_granted {
            self.lend(&denial.need, reply == Reply::Once);
        }
        let mut docket = lock(&self.docket);
        docket.questions += 1;
        if !is_granted {
            docket.reported[denial.kind as usize].insert(denial.need.clone());
        }
        if reply == Reply::No {
            docket.questions = MOST_DENIALS;
            docket.refused.insert(denial.need);
        }
        Ok(is_granted)
    }

    pub fn report(&self, denial: Denial) {
        let reported = &mut lock(&self.docket).reported[denial.kind as usize];
        if reported.len() < MOST_DENIALS && reported.insert(denial.need.clone()) {
            self.referee.denied(denial);
        }
    }

    /// False if that adds nothing.
    pub fn lend(&self, need: &Need, is_loan: bool) -> bool {
        let files = &mut lock(&self.state).files;
        match files.grant.wish_of(need) {
            Some((path, share)) => files.give(Extra { path, share, is_loan }),
            // One that lasts is among the allowances, and can be taken back there.
            None => lock(&self.docket).lent.insert(need.clone()),
        }
    }

    fn take_allowances(&self, denial: &Denial) -> bool {
        let covers = |allowed: &Need| match (allowed, &denial.need) {
            (Need::Read(top) | Need::Write(top), Need::Read(path) | Need::Write(path)) => {
                holds(top, denial.asked.as_deref().map_or(path, Path::new))
            }
            (Need::Connect(name), Need::Connect(address)) => address
                .strip_prefix(name)
                .is_some_and(|port| port.is_empty() || port.starts_with(':')),
            (allowed, need) => allowed == need,
        };
        let allowed = self.referee.allowed();
        allowed.iter().filter(|it| covers(it)).filter(|it| self.lend(it, false)).count() > 0
    }
}

impl Files {
    fn is_worth_asking(&self, denial: &Denial) -> bool {
        self.is_in_call
            && match &denial.need {
                Need::Read(path) | Need::Write(path) => {
                    let is_top = path.parent() == Some(Path::new("/"));
                    let is_machines = (is_top
                        || MACHINES_OWN.iter().any(|it| path.starts_with(it)))
                        && !path.starts_with(&self.grant.home.path)
                        && !self.projects.contains(path);
                    self.can_give(path)
                        && (!is_machines || self.is_named(&denial.need))
                        && !self.is_left_over(path)
                }
                // Nothing listens there. It may only be waiting for a program of its own.
                Need::Connect(_) => denial.kind != DenialKind::Ordinary,
                Need::Run(_) => true,
                Need::Send(_) => false,
            }
    }

    /// Whether it is more than a file that the server came across.
    fn is_named(&self, need: &Need) -> bool {
        match need {
            Need::Read(path) | Need::Write(path) => self.named.iter().any(|it| holds(path, it)),
            _ => true,
        }
    }
}
