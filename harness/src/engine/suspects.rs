//! From one input's runs to the findings that are new, each ready to be confirmed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use agentsan_evidence::{Action, Finding, Input};
use agentsan_sanitizers::fuzzing::promise;
use agentsan_sanitizers::fuzzing::{self, Canary, Hit};

use super::{Engine, QUICK_INPUT, SLOW_INPUT};
use crate::confirmation::Suspect;
use crate::driver::StepRun;
use crate::error::Error;
use crate::knowledge::Knowledge;
use crate::probed::without_probe;
use crate::stored::{self, Traced};
use crate::{judge, unasked};

impl Engine {
    pub(super) fn suspects(
        &mut self,
        input: &Input,
        runs: &[StepRun],
        is_news: bool,
        time: Duration,
    ) -> Result<Vec<Suspect>, Error> {
        let traced = self.trace(input, runs)?;
        let is_notable = is_news
            || runs.iter().any(|it| fuzzing::may_be_faulty(&it.outcome) || unasked::is_notable(it))
            || input.probe().is_none()
                && (input.steps.iter().zip(runs))
                    .any(|(step, run)| !judge::own_faults(&self.driver, step, run).is_empty());
        // What a stored probe makes a call do is that probe's finding.
        let mut findings = match is_notable && traced.stored.is_none() {
            true => judge::faults(&self.driver, input, runs),
            false => Vec::new(),
        };
        findings.retain(|it| !traced.explains_program || it.technique != unasked::EARLIER_CALL);
        let user = judge::later_user(&self.driver, input, runs);
        let Knowledge { targets, verdicts, .. } = &mut self.knowledge;
        if let Some(question) = verdicts.open_question(input, targets) {
            match judge::judge_probe(&mut self.driver, input, runs)? {
                (Some(finding), _) => {
                    verdicts.prove(question);
                    findings.push(finding);
                }
                (None, true) => verdicts.doubt(question),
                (None, false) => {}
            }
        }
        findings.retain(|finding| self.is_new(finding));
        // One flawed helper shows in many tools, and shrinking each would use up the scan's time.
        let is_repeat =
            findings.iter().all(|it| !self.shrunk.insert((it.rule.clone(), it.technique.clone())));
        let is_quick = match self.is_timed {
            true => time <= QUICK_INPUT,
            false => runs.iter().all(|run| !run.outcome.tried(Action::Execute)),
        };
        // A scan that repeats must decide alike on a busy machine.
        let longest = if self.is_timed { SLOW_INPUT / 4 } else { SLOW_INPUT };
        let is_slow = is_repeat && !is_quick
            || time > longest
            || runs.iter().any(|run| run.outcome.is_stalled())
            || user.is_some();
        let mut suspects = Vec::new();
        for finding in findings {
            let step = input.probe().map_or(finding.calls.len().saturating_sub(1), |it| it.0);
            let (run, probes) = (user.or(runs.get(step)), &traced.suspected[..]);
            suspects.push(self.suspect(finding, input, run, is_slow, probes)?);
        }
        let stray = self.first_stray(input, runs).map(|index| &runs[index]);
        for (finding, input) in traced.findings {
            // It may have been suspected before, with an input that lacks what it needs.
            let is_retried = traced.stored.is_some() && !self.subject.policy.suppresses(&finding);
            if self.is_new(&finding) || is_retried {
                let run = stray.filter(|_| traced.stored.is_some());
                suspects.push(self.suspect(finding, &input, run, true, &[])?);
            }
        }
        if let Some(stored) = traced.stored {
            let Knowledge { targets, verdicts, .. } = &mut self.knowledge;
            verdicts
                .open_question(&stored, targets)
                .into_iter()
                .for_each(|it| verdicts.settle_stored(it));
            self.driver.stop();
        }
        Ok(suspects)
    }

    /// The first step that touched a canary which it did not name. A timer may start the canary
    /// program during any probe.
    fn first_stray(&self, input: &Input, runs: &[StepRun]) -> Option<usize> {
        let is_stray = |index, canary: Canary| match input.probe() {
            Some((probed, probe)) if index >= probed => {
                canary == Canary::Program && !canary.is_aim_of(probe.kind)
            }
            _ => true,
        };
        let strays = |run| stored::strays(run, &self.knowledge.scene);
        runs.iter().enumerate().position(|(index, run)| strays(run).any(|it| is_stray(index, it)))
    }

    fn trace(&mut self, input: &Input, runs: &[StepRun]) -> Result<Traced, Error> {
        let Some(index) = self.first_stray(input, runs) else { return Ok(Traced::default()) };
        let trigger = Input { steps: input.steps[..=index].to_vec(), ..input.clone() };
        self.tracer.trace(&self.driver, &self.history, &without_probe(trigger), &runs[index])
    }

    /// Notes the finding, and says whether the user is still to hear of it.
    fn is_new(&mut self, finding: &Finding) -> bool {
        if let Some(target) = self.driver.targets.0.iter().find(|it| it.label == finding.tool) {
            self.counts.get_mut(target.index).into_iter().for_each(|it| it.note_proof(finding));
        }
        self.suspected.insert((finding.id.clone(), finding.grade))
            && !self.subject.policy.suppresses(finding)
    }

    /// `run` had the effect. `probes` were sent before, and the finding may need one of them.
    fn suspect(
        &mut self,
        mut finding: Finding,
        input: &Input,
        run: Option<&StepRun>,
        is_slow: bool,
        probes: &[Input],
    ) -> Result<Suspect, Error> {
        let probe =
            input.probe().and_then(|(at, it)| Some((it, input.steps[at].text_at(&it.argument)?)));
        let is_placed = |hit: &&Hit| self.knowledge.sinks.site_of(hit).is_some();
        if let Some(run) = run
            && let Some(hit) =
                fuzzing::hit_behind(&finding, probe, run.outcome.hits.iter().filter(is_placed))
        {
            let marked: HashSet<u32> = run.counters().collect();
            let sharers =
                |counter| marked.contains(&counter).then(|| self.coverage.sharers(counter));
            self.knowledge.sinks.locate(&mut finding, hit, sharers);
        }
        let probes = probes.iter().cloned().map(Arc::new);
        let earlier = self.history.inputs.iter().cloned().chain(probes).collect();
        let mut input = input.clone();
        input.world.needs_hooks |= finding.technique == promise::STATEMENT;
        let mut suspect = Suspect::new(&mut self.driver, finding, input, is_slow, earlier)?;
        let late = run.map(|run| stored::late_causes(&self.history, run, &self.knowledge.scene));
        suspect.late = late.unwrap_or_default();
        Ok(suspect)
    }
}
