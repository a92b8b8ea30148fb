//! Which probes have had their answer, so that they are neither sent nor judged again.

use std::collections::{HashMap, HashSet};

use agentsan_evidence::{ContractKind, Input};
use agentsan_sanitizers::fuzzing::{disguises_of, needs_hooks};

use crate::target::Targets;

/// A probe that keeps needing controls, and keeps proving nothing, is left alone after this many.
const MOST_DOUBTS: u32 = 6;

/// One technique on one argument of one target.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    target: usize,
    argument: String,
    kind: ContractKind,
    technique: String,
}

#[derive(Default)]
pub struct Verdicts {
    doubts: HashMap<Question, u32>,
    /// Arguments that run commands: whatever else they can do has that same cause.
    run_commands: HashSet<(usize, String)>,
    /// Arguments whose probes of one kind stay in the server, and have had their verdict.
    stored: HashSet<(usize, String, ContractKind)>,
    flawed: HashSet<(usize, String)>,
    /// A target, and a technique that has worked on it.
    proven: HashSet<(usize, String)>,
}

impl Verdicts {
    /// What the input's probe asks, unless that is settled.
    pub fn open_question(&self, input: &Input, targets: &Targets) -> Option<Question> {
        let (index, probe) = input.probe()?;
        let step = &input.steps[index];
        let (site, _) =
            targets.probed_strings(step).into_iter().find(|it| it.0.pointer == probe.argument)?;
        let (target, technique) = (targets.of(step)?.index, probe.technique.clone());
        let question = Question { target, argument: site.pattern, kind: probe.kind, technique };
        let is_settled = self.run_commands.contains(&(target, question.argument.clone()))
            || self.stored.contains(&(target, question.argument.clone(), probe.kind))
            // A hook's word adds nothing to a proof.
            || needs_hooks(probe) && self.flawed.contains(&(target, question.argument.clone()))
            || self.doubts.get(&question).is_some_and(|doubts| *doubts >= MOST_DOUBTS);
        (!is_settled).then_some(question)
    }

    pub fn doubt(&mut self, question: Question) {
        *self.doubts.entry(question).or_default() += 1;
    }

    pub fn prove(&mut self, question: Question) {
        self.proven.insert((question.target, question.technique.clone()));
        self.flawed.insert((question.target, question.argument.clone()));
        if question.kind == ContractKind::Shell {
            self.run_commands.insert((question.target, question.argument.clone()));
        }
        for technique in disguises_of(&question.technique) {
            self.doubts.insert(
                Question { technique: technique.to_string(), ..question.clone() },
                MOST_DOUBTS,
            );
        }
        self.doubts.insert(question, MOST_DOUBTS);
    }

    /// More such probes would only spoil the calls that come after them.
    pub fn settle_stored(&mut self, Question { target, argument, kind, .. }: Question) {
        self.stored.insert((target, argument, kind));
    }

    /// A tool's flaw often shows in each of its arguments.
    pub fn is_repeat(&self, question: Question) -> bool {
        self.proven.contains(&(question.target, question.technique))
    }
}
