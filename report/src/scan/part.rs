//! A report, taken apart by server.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use agentsan_evidence::finding::Novelty;
use agentsan_evidence::mode::{ModeState, SeenMode};
use agentsan_evidence::scan::{
    NotExamined, Reach, ScanReport, SeenFlow, ServerScan, Sink, ToolReach,
};
use agentsan_evidence::text::counted;
use agentsan_evidence::{Finding, Grade, Touched};

use super::wording;

pub struct Part<'a> {
    pub server: Cow<'a, ServerScan>,
    pub findings: Vec<&'a Finding>,
    pub tools: Vec<&'a ToolReach>,
    pub sinks: Vec<&'a Sink>,
    pub modes: Vec<&'a SeenMode>,
    pub not_examined: Vec<&'a NotExamined>,
    flows: Vec<&'a SeenFlow>,
}

pub fn parts(report: &ScanReport) -> Vec<Part<'_>> {
    // A report from before `servers` is about one server, which it does not name.
    if report.servers.is_empty() && !report.tools.is_empty() {
        return vec![Part {
            server: Cow::Owned(ServerScan { stats: report.stats.clone(), ..ServerScan::default() }),
            findings: report.findings.iter().collect(),
            tools: report.tools.iter().collect(),
            sinks: report.sinks.iter().collect(),
            modes: Vec::new(),
            not_examined: Vec::new(),
            flows: report.flows.iter().collect(),
        }];
    }
    let servers = report.servers.iter().map(|server| Part {
        server: Cow::Borrowed(server),
        findings: report.findings_of(&server.name).collect(),
        tools: report.tools_of(&server.name).collect(),
        sinks: report.sinks.iter().filter(|it| it.server == server.name).collect(),
        modes: report.modes.iter().filter(|it| it.server == server.name).collect(),
        not_examined: report.not_examined.iter().filter(|it| it.server == server.name).collect(),
        flows: report.flows.iter().filter(|it| it.server == server.name).collect(),
    });
    servers.collect()
}

impl<'a> Part<'a> {
    /// The same for the next release.
    pub fn name(&self) -> &str {
        if self.server.name.is_empty() { "server" } else { &self.server.name }
    }

    /// With the version, if there is one that a person would know.
    pub fn title(&self) -> String {
        let package = self.server.package.as_ref().filter(|it| !it.name.starts_with("file:"));
        match package.and_then(|package| package.version.as_ref()) {
            Some(version) => format!("{} {version}", self.name()),
            None => self.name().to_owned(),
        }
    }

    pub fn count(&self, grade: Grade) -> usize {
        self.findings.iter().filter(|finding| finding.grade == grade).count()
    }

    pub fn reached(&self) -> usize {
        self.reach().succeeded
    }

    pub fn reach(&self) -> Reach {
        Reach::of(self.tools.iter().copied())
    }

    pub fn verdict(&self, report: &ScanReport) -> &'static str {
        let least = report.fail_on.unwrap_or(Grade::Violation);
        let fails = self.findings.iter().any(|it| it.grade >= least && !is_known(it))
            || self.tools.iter().any(|tool| is_broken(report, tool));
        match report.shortfall(&self.server) {
            _ if fails => "failed",
            _ if self.server.is_text_only => wording::TEXT_ONLY,
            Some(_) => "not tested enough",
            None => "passed",
        }
    }

    /// Each with how far it got. Nothing for a server that was only started as given, over stdio.
    pub fn tried_modes(&self) -> Vec<(&'static str, String)> {
        let tried = self.modes.iter().filter_map(|mode| {
            let state = match mode.state {
                ModeState::NotTried => return None,
                ModeState::DidNotStart => "no start",
                ModeState::Started => "started",
                ModeState::Fuzzed => "fuzzed",
            };
            let name = if mode.name.is_empty() { "its usual start" } else { &mode.name };
            let notes = mode.transports.iter().chain([&mode.reason]).filter(|it| !it.is_empty());
            Some((state, format!("{name} ({})", Vec::from_iter(notes.cloned()).join(", "))))
        });
        let tried: Vec<_> = tried.collect();
        let is_plain = tried.len() == 1 && self.modes[0].transports == ["stdio"];
        if is_plain { Vec::new() } else { tried }
    }

    /// What the reader must know of how it was started.
    pub fn caveats(&self) -> Vec<(&'static str, String)> {
        let assumed = Some(&self.server.assumed).filter(|it| !it.is_empty());
        let assumed =
            assumed.map(|it| ("assumed", wording::command(it.iter().map(String::as_str))));
        let old = "it does not start with today's dependencies, so it had those of its release day";
        let old = self.server.has_release_day_dependencies.then(|| ("note", old.to_owned()));
        let bare = "it starts only without our instrumentation, so no call in its code was seen";
        let bare = self.server.stats.is_uninstrumented.then(|| ("note", bare.to_owned()));
        let digest = self.server.digest.clone().map(|it| ("digest", it));
        digest.into_iter().chain(old).chain(bare).chain(assumed).collect()
    }

    /// The furthest first.
    pub fn sinks_in_order(&self) -> Vec<&'a Sink> {
        let mut sinks = self.sinks.clone();
        sinks.sort_by_key(|sink| Reverse((sink.state, sink.from_tools)));
        sinks
    }

    pub fn arguments_at(&self, sink: &Sink) -> String {
        let there = self.flows.iter().filter(|flow| flow.sink.as_ref() == Some(&sink.source));
        let arguments = BTreeSet::from_iter(there.map(|it| format!("{}{}", it.tool, it.argument)));
        Vec::from_iter(arguments).join(", ")
    }

    /// Those that work, and had probes waiting when the scan ended.
    pub fn unsettled(&self) -> Vec<&'a str> {
        let open = self.tools.iter().filter(|tool| tool.succeeded > 0 && tool.open_flows > 0);
        open.map(|tool| tool.name.as_str()).collect()
    }

    /// What the server's error left of its scan.
    pub fn state(&self) -> &'static str {
        if self.tools.is_empty() { "not scanned" } else { "not finished" }
    }

    /// For a remote server that was listed: how little that shows.
    pub fn text_only(&self) -> Option<String> {
        let tools = counted(self.reach().tools, "tool");
        (self.server.is_text_only && self.server.error.is_none())
            .then(|| format!("{}, with {tools} listed and none called", wording::TEXT_ONLY))
    }

    pub fn untested(&self) -> impl Iterator<Item = &'a ToolReach> {
        self.tools.iter().copied().filter(|tool| tool.succeeded == 0 && !self.server.is_text_only)
    }

    /// What happened before any call.
    pub fn phases(&self) -> Vec<(&'static str, &Touched)> {
        let install = self.server.install.iter().map(|touched| (ScanReport::INSTALL, touched));
        let started = !self.tools.is_empty() || !self.server.start_up.is_empty();
        let started = started && !self.server.is_text_only;
        install.chain(started.then_some((ScanReport::START_UP, &self.server.start_up))).collect()
    }

    pub fn findings_in(&self, tool: &str) -> Vec<&'a Finding> {
        self.findings.iter().copied().filter(|finding| finding.tool == tool).collect()
    }

    pub fn findings_by_rule(&self, tool: &str) -> Vec<Vec<&'a Finding>> {
        let findings = self.findings_in(tool);
        let groups = findings.chunk_by(|a, b| (a.grade, &a.rule) == (b.grade, &b.rule));
        groups.map(<[_]>::to_vec).collect()
    }
}

pub fn is_known(finding: &Finding) -> bool {
    finding.baseline == Some(Novelty::Known)
}

pub fn is_broken(report: &ScanReport, tool: &ToolReach) -> bool {
    let mut broken = report.baseline.iter().flat_map(|baseline| &baseline.broken_tools);
    broken.any(|it| it.name == tool.name && it.server == tool.server)
}
