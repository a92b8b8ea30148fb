//! A report's sinks and flows, as jobs and findings add to them.

use super::ScanReport;
use crate::finding::{Grade, SourceLine};
use crate::sinks::{SeenFlow, Sink, SinkKind, SinkState};

impl SeenFlow {
    fn is_same(&self, other: &Self) -> bool {
        let identity = |it: &'_ Self| (it.into, it.used_by.clone(), it.sink.clone());
        (&self.server, &self.tool, &self.argument) == (&other.server, &other.tool, &other.argument)
            && identity(self) == identity(other)
    }
}

impl ScanReport {
    /// Adds what another job or shard saw. Whichever got further counts.
    pub fn add_sinks(&mut self, sinks: Vec<Sink>, flows: Vec<SeenFlow>) {
        self.sinks.extend(sinks);
        self.sinks.sort_by(|one, other| one.place().cmp(&other.place()));
        self.sinks.dedup_by(|later, kept| {
            let is_same = later.place() == kept.place();
            if is_same {
                kept.state = kept.state.max(later.state);
                kept.from_tools |= later.from_tools;
            }
            is_same
        });
        for flow in flows {
            match self.flows.iter_mut().find(|known| known.is_same(&flow)) {
                Some(known) => known.settled |= flow.settled,
                None => self.flows.push(flow),
            }
        }
        for tool in &mut self.tools {
            let is_own = |it: &&SeenFlow| (&it.server, &it.tool) == (&tool.server, &tool.name);
            tool.open_flows = self.flows.iter().filter(is_own).filter(|it| !it.settled).count();
        }
    }

    pub fn mark_proved_sinks(&mut self) {
        let proofs =
            self.findings.iter().filter(|it| it.grade >= Grade::Warning && !it.unconfirmed);
        for source in proofs.filter_map(|finding| finding.source.as_ref()) {
            let there = self.sinks.iter_mut().filter(|it| it.source == *source);
            // A line may hold several calls, of which one was given the value.
            there.max_by_key(|it| it.state).into_iter().for_each(|it| it.state = SinkState::Proved);
        }
    }

    /// Each line of a server's code that the report names.
    pub fn source_lines(&mut self) -> impl Iterator<Item = &mut SourceLine> {
        let found = self.findings.iter_mut().flat_map(|it| [&mut it.source, &mut it.led_from]);
        let lines = found.chain(self.flows.iter_mut().map(|it| &mut it.sink)).flatten();
        lines.chain(self.sinks.iter_mut().map(|it| &mut it.source))
    }
}

impl Sink {
    fn place(&self) -> (&str, &str, u32, SinkKind) {
        (&self.server, &self.source.file, self.source.line, self.kind)
    }
}
