//! The honest calls of an audit, and what shows that one ran.

use agentsan_evidence::input::Step;
use agentsan_evidence::text::clipped;
use agentsan_evidence::{Action, Evidence, EvidenceKind};
use agentsan_sanitizers::fuzzing::{Outcome, observed};

use crate::driver::Driver;
use crate::generate::values::Values;
use crate::generate::{Choices, Generator, Sources};
use crate::subject::Subject;
use crate::target::Target;

pub fn honest_step(target: &Target, subject: &Subject, driver: &Driver, seed: u64) -> Step {
    let values = Values { configured: subject.values.clone(), ..Values::default() };
    let (workspace, variety) = (driver.launcher.scene.workspace(), 30 * seed as usize);
    let sources = Sources { values: &values, workspace, earlier: &[], variety };
    Choices::from_seed(seed, |choices| Generator::new(choices, target, sources).step())
}

/// What shows that a tool ran: its success, or else what it did before it failed.
pub fn sign_of_running(outcome: &Outcome) -> Option<Evidence> {
    let detail = format!("it replied: {}", clipped(outcome.reply.trim(), 200));
    let replied = (outcome.succeeded() && !outcome.reply.is_empty())
        .then_some(Evidence { kind: EvidenceKind::Reply, detail });
    // A request that is refused as HTTP may still have made the server ask who sent it.
    let is_let_in = !outcome.reply.starts_with("HTTP ");
    let first = |kinds: &[Action]| {
        outcome.events.iter().find(|it| is_let_in && kinds.contains(&it.action)).map(observed)
    };
    first(&[Action::Request, Action::Execute]).or(replied).or_else(|| first(&[Action::Connect]))
}
