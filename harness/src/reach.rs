//! Counts the calls to one target and what they touched, and says why it never worked.

use std::collections::BTreeMap;

use agentsan_evidence::scan::{Declared, Probing, ToolReach};
use agentsan_evidence::text::clipped;
use agentsan_evidence::words::Prose;
use agentsan_evidence::{Finding, Touched};
use agentsan_sanitizers::fuzzing::Scene;
use agentsan_sanitizers::redact;
use agentsan_sanitizers::secret::probe::CREDENTIAL_FORWARDED;

use crate::driver::StepRun;
use crate::footprint;
use crate::knowledge::Progress;
use crate::start_problem::StartProblem;
use crate::target::Target;

const MOST_ERRORS: usize = 64;

#[derive(Clone, Default)]
pub struct CallCounts {
    pub calls: u64,
    succeeded: u64,
    errors: BTreeMap<String, u64>,
    touched: Touched,
    /// Where its tokens went, with each host by its name. That a call names a host does not show
    /// that it could have named another.
    tokens_by_host: Touched,
    forwards_tokens: bool,
    arguments: BTreeMap<String, Probing>,
    declared: Declared,
}

impl CallCounts {
    pub fn of(target: &Target) -> Self {
        let arguments = target.text_arguments().into_iter().map(|it| (it, Probing::default()));
        let mut declared = Declared::of(&target.tool);
        declared.description = redact(&declared.description).into_owned();
        Self { arguments: arguments.collect(), declared, ..Self::default() }
    }

    pub fn count_probe(&mut self, argument: String, run: &StepRun) {
        let probing = self.arguments.entry(argument).or_default();
        probing.probes += 1;
        probing.refused += u64::from(!run.outcome.succeeded());
    }

    /// A probe may do its harm, and then fail.
    pub fn note_proof(&mut self, finding: &Finding) {
        if let Some(probing) = self.arguments.get_mut(&finding.argument) {
            probing.refused = probing.refused.min(probing.probes.saturating_sub(1));
        }
        self.forwards_tokens |= finding.rule == CREDENTIAL_FORWARDED.name;
    }

    /// A probe's success shows a flaw rather than a tool that works, and its errors are as expected.
    pub fn count(&mut self, run: &StepRun, is_honest: bool, scene: &Scene) {
        let outcome = &run.outcome;
        self.calls += 1;
        if is_honest && !outcome.events.is_empty() {
            let sent = run.call.params.to_string();
            footprint::note(&mut self.touched, &outcome.events, scene, &sent);
            footprint::note_tokens(&mut self.tokens_by_host, &outcome.events, scene, "");
        }
        if is_honest && outcome.succeeded() {
            self.succeeded += 1;
        } else if is_honest && self.succeeded == 0 {
            let error = clipped(outcome.reply.trim(), 300);
            if self.errors.len() < MOST_ERRORS || self.errors.contains_key(&error) {
                *self.errors.entry(error).or_default() += 1;
            }
        }
    }

    pub fn starts_programs(&self) -> bool {
        !self.touched.programs.is_empty()
    }

    pub fn reach(
        &self,
        name: String,
        coverage_points: u64,
        progress: &Progress,
        lacking: Option<&str>,
    ) -> ToolReach {
        let commonest = self
            .errors
            .iter()
            .max_by_key(|(error, count)| (**count, std::cmp::Reverse(error.len())))
            .filter(|_| self.succeeded == 0);
        let commonest_error = commonest.map(|(error, _)| redact(error).into_owned());
        let advice = (self.succeeded == 0).then(|| {
            lacking.map_or_else(|| advice(commonest_error.as_deref(), progress), str::to_owned)
        });
        let sent = if self.forwards_tokens { &self.touched } else { &self.tokens_by_host };
        ToolReach {
            name,
            calls: self.calls,
            succeeded: self.succeeded,
            coverage_points,
            commonest_error,
            advice,
            touched: Touched { tokens: sent.tokens.clone(), ..self.touched.clone() },
            arguments: self.arguments.clone(),
            declared: Some(self.declared.clone()),
            ..ToolReach::default()
        }
    }
}

fn advice(error: Option<&str>, progress: &Progress) -> String {
    let Some(error) = error else { return "it was never called: give the scan more time".into() };
    if let StartProblem::Variable(names) = StartProblem::of(error) {
        return format!("set {} with `--env`; a made-up value will do", names.join(", "));
    }
    let error = Prose::new(error);
    let advice = if progress.uses_hosts {
        "it needs a host's real answers: start a mock with `setup` in agentsan.toml, and point the server at it"
    } else if error.says("econnrefused, connection refused, could not connect, no database") {
        "start the service that it needs with `setup` in agentsan.toml"
    } else if progress.uses_stand_ins {
        "it needs a program's real output: install the program, or write a script for it with `setup` in agentsan.toml"
    } else {
        "give arguments that work under `values` in agentsan.toml, or show the files that it needs with `--mount`"
    };
    advice.into()
}
