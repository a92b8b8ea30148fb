//! Makes an input of a finding's calls: finds the probe among them, and a value to control it with.

use agentsan_evidence::input::{Probe, Step};
use agentsan_evidence::{Finding, Input};
use agentsan_sanitizers::fuzzing;

use super::{Retester, Untried, lacks_argument};
use crate::driver::Timeouts;
use crate::embedded;
use crate::error::Error;

/// In a longer value, no probe's honest beginning is looked for.
const LONGEST_HONEST: usize = 300;

impl Retester<'_> {
    /// The input that a finding's calls stand for, where nothing else of it was kept.
    pub fn input_of_calls(&mut self, finding: &Finding) -> Result<Result<Input, Untried>, Error> {
        let input = Input::new(finding.calls.iter().cloned().map(Step::new).collect());
        if input.steps.iter().any(|step| step.name().is_empty()) {
            return Ok(Err(Untried::Other("a resource's finding needs its reproducer".into())));
        }
        // A tool may be listed only after an earlier call.
        if input.steps.iter().any(|step| self.driver.targets.of(step).is_none()) {
            self.driver.run(&input, Timeouts::CAREFUL)?;
        }
        Ok(self.with_probe_marked(input, finding))
    }

    fn with_probe_marked(&self, mut input: Input, finding: &Finding) -> Result<Input, Untried> {
        let Some(kind) = fuzzing::kind_behind(finding) else { return Ok(input) };
        let (targets, scene) = (&self.driver.targets, &self.driver.launcher.scene);
        let mut places = Vec::new();
        for (index, step) in input.steps.iter().enumerate() {
            let Some(target) = targets.of(step).filter(|it| it.label == finding.tool) else {
                continue;
            };
            for (site, value) in
                self.strings(step).into_iter().filter(|it| it.0.pattern == finding.argument)
            {
                let text = embedded::inner(value);
                let gives_it = |honest: &&str| {
                    let probes = fuzzing::probes(kind, &target.aim(&site, honest, scene));
                    probes.iter().any(|probe| probe.value == text)
                };
                let starts = text.char_indices().take(LONGEST_HONEST).map(|(end, _)| &text[..end]);
                let start = { starts }.find(gives_it);
                let is_probe =
                    start.is_some() || text.contains("agentsan") || text.contains("marker");
                let honest = match start.filter(|start| !start.is_empty()) {
                    Some(start) => embedded::with_inner(value, start),
                    None => {
                        self.made_value(target, step, &site.pointer, 0).unwrap_or("sample".into())
                    }
                };
                let technique = finding.technique.clone();
                places.push((
                    !is_probe,
                    index,
                    Probe { argument: site.pointer, kind, technique, honest },
                ));
            }
        }
        let is_listed = targets.0.iter().any(|target| target.label == finding.tool);
        match places.into_iter().min_by_key(|(is_plain, index, _)| (*is_plain, *index)) {
            Some((_, index, probe)) => input.steps[index].probe = Some(probe),
            None if is_listed => return Err(lacks_argument(&finding.tool, &finding.argument)),
            None => {}
        }
        Ok(input)
    }
}
