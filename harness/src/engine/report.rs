//! How far the engine has got, with each tool, sink and flow.

use std::collections::HashSet;

use agentsan_evidence::scan::{Place, ScanReport, SeenFlow, SinkState, Stats};
use agentsan_evidence::text::clipped;
use agentsan_sanitizers::redact;

use super::Engine;
use crate::strategy::Followed;

const MOST_AROUND: usize = 80;

impl Engine {
    /// All but the findings.
    pub fn report(&mut self) -> ScanReport {
        let flows = self.flows();
        let lacking = self.driver.launcher.advice();
        let tools = self.knowledge.targets.0.iter().map(|target| {
            let points = self.coverage.points_of(target.index).count() as u64;
            let progress = &self.knowledge.progress[target.index];
            self.counts[target.index].reach(
                target.label.clone(),
                points,
                progress,
                lacking.as_deref(),
            )
        });
        let points: HashSet<u32> =
            (0..self.counts.len()).flat_map(|index| self.coverage.points_of(index)).collect();
        let stats = Stats {
            calls: self.counts.iter().map(|counts| counts.calls).sum(),
            inputs: self.inputs,
            feedback: self.coverage.feedback(),
            coverage_points: points.len() as u64,
            is_uninstrumented: self.driver.launcher.takes_shims == Some(false),
            ..Stats::default()
        };
        let mut report = ScanReport { tools: tools.collect(), stats, ..ScanReport::default() };
        report.add_sinks(self.knowledge.sinks.list(|counter| points.contains(&counter)), flows);
        report
    }

    fn flows(&mut self) -> Vec<SeenFlow> {
        let (targets, sinks) = (&self.knowledge.targets.0, &mut self.knowledge.sinks);
        let followed = self.strategies.followed().filter(|it| it.key.place != Place::Base64);
        let flows = followed.filter_map(|Followed { key, seen, lost, waiting, .. }| {
            let (flow, hit) = seen.as_ref()?;
            let sink = hit.as_ref().and_then(|hit| sinks.note(hit, SinkState::Flow, true));
            let prefix = redact(&flow.prefix);
            let start = prefix.floor_char_boundary(prefix.len().saturating_sub(MOST_AROUND));
            Some(SeenFlow {
                tool: targets[key.target].label.clone(),
                argument: key.argument.clone(),
                used_by: (key.user != key.target).then(|| targets[key.user].label.clone()),
                into: key.place,
                prefix: prefix[start..].to_owned(),
                suffix: clipped(&redact(&flow.suffix), MOST_AROUND),
                lost: lost.clone(),
                sink: sink.map(|site| sinks.shown(&site)),
                settled: *waiting == 0,
                server: String::new(),
            })
        });
        flows.collect()
    }
}
