//! Makes one report of several: those of a list's servers, or of a scan's shards.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Comparison, NotExamined, Retest, ScanReport, ServerScan, Stats, ToolReach};
use crate::finding::Finding;

impl ScanReport {
    /// Adds another server, or more fuzzing of one that is here already.
    pub fn absorb(&mut self, other: Self) {
        for server in other.servers {
            match self.servers.iter_mut().find(|known| known.name == server.name) {
                Some(known) => known.add(server),
                None => self.servers.push(server),
            }
        }
        for tool in other.tools {
            match self.tools.iter_mut().find(|known| known.is_same(&tool)) {
                Some(known) => known.add(&tool),
                None => self.tools.push(tool),
            }
        }
        self.add_findings(other.findings);
        self.add_sinks(other.sinks, other.flows);
        for mode in other.modes {
            let mut known = self.modes.iter_mut();
            match known.find(|it| (&it.server, &it.name) == (&mode.server, &mode.name)) {
                Some(known) if known.state < mode.state => *known = mode,
                Some(_) => {}
                None => self.modes.push(mode),
            }
        }
        // Each scan of a server tells its own gaps, and one account is enough.
        let is_new =
            |it: &&NotExamined| self.not_examined.iter().all(|old| old.server != it.server);
        self.not_examined.extend(Vec::from_iter(other.not_examined.iter().filter(is_new).cloned()));
        self.stats = total(&self.servers);
    }

    /// Of two with one cause, the graver stays.
    pub fn add_findings(&mut self, more: impl IntoIterator<Item = Finding>) {
        for finding in more {
            match self.findings.iter_mut().find(|known| known.is_same(&finding)) {
                Some(known) if known.grade < finding.grade => *known = finding,
                Some(_) => {}
                None => self.findings.push(finding),
            }
        }
        self.sort();
    }

    fn sort(&mut self) {
        let places: HashMap<&str, usize> =
            self.servers.iter().enumerate().map(|(at, it)| (it.name.as_str(), at)).collect();
        let place = |server: &str| places.get(server).copied();
        self.tools.sort_by_key(|tool| place(&tool.server));
        self.findings.sort_by_cached_key(|it| {
            let cause = [&it.rule, &it.technique, &it.tool, &it.argument].map(String::clone);
            (place(&it.server), Reverse(it.grade), cause)
        });
    }

    /// Gives the one server of this report its name and its entry.
    pub fn name_server(&mut self, server: ServerScan) {
        self.findings.iter_mut().for_each(|it| it.server.clone_from(&server.name));
        self.tools.iter_mut().for_each(|it| it.server.clone_from(&server.name));
        self.sinks.iter_mut().for_each(|it| it.server.clone_from(&server.name));
        self.flows.iter_mut().for_each(|it| it.server.clone_from(&server.name));
        self.modes.iter_mut().for_each(|it| it.server.clone_from(&server.name));
        self.not_examined.iter_mut().for_each(|it| it.server.clone_from(&server.name));
        self.servers = vec![ServerScan { stats: self.stats.clone(), ..server }];
    }

    /// A server whose shard is not among `reports` gets an error, so that the whole can't pass.
    pub fn merged(mut reports: Vec<Self>) -> Self {
        reports.sort_by_key(|report| report.shard);
        let mut whole = Self::default();
        let mut shards_seen = BTreeMap::new();
        for report in &reports {
            if let (Some(shard), Some(plan)) = (report.shard, &report.plan) {
                let seen = shards_seen.entry((plan.digest.clone(), shard.count()));
                seen.or_insert((plan.servers.clone(), BTreeSet::new())).1.insert(shard);
            }
        }
        let mut comparisons = Vec::new();
        for mut report in reports {
            if report.servers.is_empty() {
                report.name_server(ServerScan { name: "server".into(), ..ServerScan::default() });
            }
            comparisons.extend(report.baseline.take());
            whole.absorb(report);
        }
        for ((_, count), (names, seen)) in shards_seen {
            let all = (1..=count).filter_map(|number| crate::shard::Shard::new(number, count));
            for shard in all.filter(|shard| !seen.contains(shard)) {
                let lost = shard.share_of(names.len()).map(|(index, _)| ServerScan {
                    name: names[index].clone(),
                    error: Some(format!("shard {shard} is missing, or did not finish")),
                    ..ServerScan::default()
                });
                whole.absorb(Self { servers: lost.collect(), ..Self::default() });
            }
            whole.servers.sort_by_key(|server| names.iter().position(|it| *it == server.name));
        }
        whole.sort();
        whole.stats = total(&whole.servers);
        whole.baseline = (!comparisons.is_empty()).then(|| whole.joined(comparisons));
        whole
    }

    /// What one shard missed, another may have found.
    fn joined(&self, parts: Vec<Comparison>) -> Comparison {
        fn add<T>(all: &mut Vec<T>, more: Vec<T>, is_same: impl Fn(&T, &T) -> bool) {
            for item in more {
                if !all.iter().any(|known| is_same(known, &item)) {
                    all.push(item);
                }
            }
        }
        let mut all = Comparison::default();
        for part in parts {
            add(&mut all.releases, part.releases, PartialEq::eq);
            add(&mut all.gone, part.gone, Finding::is_same);
            add(&mut all.not_retested, part.not_retested, |a, b| a.finding.is_same(&b.finding));
            add(&mut all.broken_tools, part.broken_tools, ToolReach::is_same);
            add(&mut all.removed_tools, part.removed_tools, ToolReach::is_same);
            add(&mut all.gained, part.gained, PartialEq::eq);
            add(&mut all.changed, part.changed, PartialEq::eq);
        }
        let settled: Vec<&Finding> = self.findings.iter().chain(&all.gone).collect();
        all.not_retested.retain(|old| !settled.iter().any(|it| it.is_same(&old.finding)));
        all.gone.retain(|gone| !self.findings.iter().any(|it| it.is_same(gone)));
        let works =
            |tool: &ToolReach| self.tools.iter().any(|it| it.is_same(tool) && it.succeeded > 0);
        all.broken_tools.retain(|tool| !works(tool));
        all
    }
}

impl Finding {
    pub fn is_same(&self, other: &Self) -> bool {
        (&self.id, &self.server) == (&other.id, &other.server)
    }
}

impl ToolReach {
    pub(super) fn is_same(&self, other: &Self) -> bool {
        (&self.name, &self.server) == (&other.name, &other.server)
    }
}

impl ServerScan {
    fn note_retest(&mut self, id: String, retest: Retest) {
        if self.retested.get(&id).is_none_or(|known| *known < retest) {
            self.retested.insert(id, retest);
        }
    }

    fn add(&mut self, other: Self) {
        if other.stats.calls > 0 {
            self.stats.add(&other.stats);
        }
        self.start_up.add(&other.start_up);
        if let Some(install) = other.install {
            self.install.get_or_insert_default().add(&install);
        }
        other.retested.into_iter().for_each(|(id, retest)| self.note_retest(id, retest));
        self.error = self.error.take().or(other.error);
    }
}

fn total(servers: &[ServerScan]) -> Stats {
    let mut all = servers.iter().map(|server| &server.stats);
    let first = all.next().cloned().unwrap_or_default();
    all.fold(first, |sum, more| Stats {
        calls: sum.calls + more.calls,
        inputs: sum.inputs + more.inputs,
        fuzz_seconds: sum.fuzz_seconds + more.fuzz_seconds,
        coverage_points: sum.coverage_points + more.coverage_points,
        feedback: if sum.calls > 0 { sum.feedback } else { more.feedback },
        seed: if sum.calls > 0 { sum.seed } else { more.seed },
        is_uninstrumented: sum.is_uninstrumented || more.is_uninstrumented,
        coverage_over_time: Vec::new(),
    })
}
