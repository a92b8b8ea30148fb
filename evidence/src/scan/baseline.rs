//! Compares a report with an earlier one.

use super::{Change, Comparison, Gain, NotRetested, Retest, ScanReport, ServerScan, ToolReach};
use crate::finding::{Finding, Novelty};
use crate::touched::Touched;

impl ScanReport {
    /// The name that `earlier` has for a server of this scan, which has `count` in all. Where each
    /// has only one, they are the same: a release is compared with its checkout or its archive.
    pub fn name_in<'a>(earlier: &'a Self, name: &'a str, count: usize) -> &'a str {
        match &earlier.servers[..] {
            [] if count == 1 => "",
            [only] if count == 1 && earlier.planned_servers() == 1 => &only.name,
            _ => name,
        }
    }

    /// Those of the other shards too.
    pub fn planned_servers(&self) -> usize {
        self.plan.as_ref().map_or(self.servers.len(), |plan| plan.servers.len())
    }

    /// Marks each finding as new or known, and fills in [`Self::baseline`].
    pub fn compare_with(&mut self, earlier: &Self) {
        let mut comparison = Comparison::default();
        let count = self.planned_servers();
        for server in &self.servers {
            let old_name = Self::name_in(earlier, &server.name, count);
            for finding in self.findings.iter_mut().filter(|it| it.server == server.name) {
                let mut old = earlier.findings_of(old_name);
                let is_known = old.any(|old| old.id == finding.id && old.grade >= finding.grade);
                finding.baseline = Some(if is_known { Novelty::Known } else { Novelty::New });
            }
            let old = earlier.servers.iter().find(|old| old.name == old_name);
            let release = old.filter(|old| old.package != server.package);
            comparison.releases.extend(release.and_then(|old| old.package.clone()));
            self.note_missing(server, earlier.findings_of(old_name), &mut comparison);
            // What a scan that failed or was cut short did not see is not lost.
            if server.error.is_none() {
                self.note_losses(server, earlier, old_name, &mut comparison);
            }
            comparison.gained.extend(self.gains(server, earlier, old_name));
            comparison
                .changed
                .extend(old.into_iter().flat_map(|old| self.changes(server, earlier, old)));
        }
        self.baseline = Some(comparison);
    }

    /// Sorts the `earlier` findings that this scan does not have.
    fn note_missing<'a>(
        &self,
        server: &ServerScan,
        earlier: impl Iterator<Item = &'a Finding>,
        to: &mut Comparison,
    ) {
        for old in earlier.filter(|old| self.findings_of(&server.name).all(|it| it.id != old.id)) {
            let finding = Finding { server: server.name.clone(), baseline: None, ..old.clone() };
            match server.retest_of(old) {
                Retest::Gone => to.gone.push(finding),
                Retest::NotRetested(reason) => {
                    to.not_retested.push(NotRetested { finding, reason })
                }
                // The user set it aside, or a graver finding has the same cause.
                Retest::Suppressed | Retest::Reproduces => {}
            }
        }
    }

    fn note_losses(
        &self,
        server: &ServerScan,
        earlier: &Self,
        old_name: &str,
        to: &mut Comparison,
    ) {
        let name = &server.name;
        for old in earlier.tools_of(old_name) {
            match self.tools_of(name).find(|tool| tool.name == old.name) {
                Some(tool) if tool.succeeded == 0 && old.succeeded > 0 && !server.is_text_only => {
                    to.broken_tools.push(tool.clone());
                }
                Some(_) => {}
                None => to.removed_tools.push(ToolReach { server: name.clone(), ..old.clone() }),
            }
        }
    }

    fn changes(&self, server: &ServerScan, earlier: &Self, old: &ServerScan) -> Vec<Change> {
        let before = old.assumed_settings();
        let new = server.assumed_settings().into_iter().filter(|it| !before.contains(it));
        let start = (Self::START_UP, new.map(|it| format!("had `{it}` assumed")).collect());
        let tools = self.tools_of(&server.name).filter_map(|tool| {
            let old = earlier.tools_of(&old.name).find(|it| it.name == tool.name)?;
            Some((&*tool.name, tool.declared.as_ref()?.changes_since(old.declared.as_ref()?)))
        });
        let all = [start].into_iter().chain(tools).filter(|(_, what)| !what.is_empty());
        all.map(|(tool, what)| Change { server: server.name.clone(), tool: tool.into(), what })
            .collect()
    }

    fn gains(&self, server: &ServerScan, earlier: &Self, old_name: &str) -> Vec<Gain> {
        let old_server = earlier.servers.iter().find(|old| old.name == old_name);
        let gain = |tool: &str, is_new_tool, touched| Gain {
            server: server.name.clone(),
            tool: tool.to_owned(),
            is_new_tool,
            touched,
        };
        let mut gains = Vec::new();
        if let Some(old) = old_server {
            let install = |it: &ServerScan| it.install.clone().unwrap_or_default();
            gains.push(gain(Self::INSTALL, false, install(server).without(&install(old))));
            gains.push(gain(Self::START_UP, false, server.start_up.without(&old.start_up)));
        }
        for tool in self.tools_of(&server.name) {
            gains.push(match earlier.tools_of(old_name).find(|old| old.name == tool.name) {
                // A report with no `servers` does not say what its tools touched.
                Some(_) if old_server.is_none() => gain(&tool.name, false, Touched::default()),
                Some(old) => gain(&tool.name, false, tool.touched.without(&old.touched)),
                None => gain(&tool.name, true, tool.touched.clone()),
            });
        }
        gains.retain(|gain| gain.is_new_tool || !gain.touched.is_empty());
        gains
    }
}

impl ServerScan {
    /// The variables by their names, and the words that follow the package.
    fn assumed_settings(&self) -> Vec<&str> {
        let variables = self.assumed.windows(2).filter(|pair| pair[0] == "--env");
        let variables = variables.filter_map(|pair| pair[1].split('=').next());
        let command = self.assumed.iter().skip_while(|it| *it != "--").skip(2);
        // The package is the first word with a version, a commit or a path.
        let arguments = command.skip_while(|it| !it.contains(['@', '=', '/'])).skip(1);
        variables.chain(arguments.map(String::as_str)).collect()
    }

    fn retest_of(&self, old: &Finding) -> Retest {
        let reason = match self.retested.get(&old.id) {
            Some(retest) => return retest.clone(),
            None if self.error.is_some() => "the server was not scanned to the end",
            None if !old.calls.is_empty() => "give this baseline to `scan`, which tries its calls",
            None if old.tool == ScanReport::INSTALL && self.install.is_none() => {
                "this scan installed nothing"
            }
            // Every scan looks at the start-up, and at each definition.
            None => return Retest::Gone,
        };
        Retest::NotRetested(reason.into())
    }
}
