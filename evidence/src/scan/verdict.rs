//! Whether a scan passes.

use super::{NotRetested, Reach, ScanReport, ServerScan, Verdict};
use crate::finding::{Grade, Novelty};
use crate::text::counted;

/// Nothing but a flaw starts the canary program, or sends a token to the canary host. So one
/// sighting is never a pass, though it does not say which call is to blame.
const NEVER_BY_CHANCE: [&[&str]; 2] =
    [&["shell-injection", "code-injection"], &["credential-forwarded"]];

impl ScanReport {
    pub fn verdict(&self) -> Verdict {
        let least = self.fail_on.unwrap_or(Grade::Violation);
        let mut new = self.findings.iter().filter(|it| it.baseline != Some(Novelty::Known));
        if new.any(|finding| finding.grade >= least)
            || self.baseline.as_ref().is_some_and(|it| !it.broken_tools.is_empty())
        {
            return Verdict::Failed;
        }
        let shortfalls = self.servers.iter().filter_map(|server| {
            let shortfall = self.shortfall(server)?;
            let is_alone = self.servers.len() == 1;
            Some(if is_alone { shortfall } else { format!("{}: {shortfall}", server.name) })
        });
        match shortfalls.collect::<Vec<_>>() {
            _ if self.servers.is_empty() => Verdict::Incomplete("nothing was tested".into()),
            shortfalls if shortfalls.is_empty() => Verdict::Passed,
            shortfalls => Verdict::Incomplete(shortfalls.join("\n")),
        }
    }

    /// Why this is no test of the server.
    pub fn shortfall(&self, server: &ServerScan) -> Option<String> {
        let Reach { tools, succeeded, tested } = Reach::of(self.tools_of(&server.name));
        let least = self.min_reach.unwrap_or(0.0);
        if server.is_beside_local {
            None
        } else if server.error.is_some() {
            server.error.clone()
        } else if server.is_text_only {
            Some("text only: a remote server's tools are never called, so none was tested".into())
        } else if succeeded == 0 {
            Some("no tool succeeded, so nothing was tested".into())
        } else if (tested as f64) * 100.0 < least * tools as f64 {
            Some(format!(
                "only {tested} of {tools} tools were tested, which is below --min-reach {least}"
            ))
        } else if let count @ 1.. = self.not_retested(&server.name).count() {
            Some(format!(
                "{} of the baseline could not be retested. Give the scan what the calls need, \
                 or renew the baseline",
                counted(count, "finding")
            ))
        } else {
            self.unexplained_canary(&server.name)
        }
    }

    pub fn not_retested(&self, server: &str) -> impl Iterator<Item = &NotRetested> {
        let all = self.baseline.iter().flat_map(|baseline| &baseline.not_retested);
        all.filter(move |it| it.finding.server == server)
    }

    fn unexplained_canary(&self, server: &str) -> Option<String> {
        let seen = NEVER_BY_CHANCE.into_iter().find_map(|rules| {
            let all = || self.findings_of(server).filter(|it| rules.contains(&it.rule.as_str()));
            let new = all().find(|it| it.baseline != Some(Novelty::Known));
            new.filter(|_| all().all(|it| it.unconfirmed))
        })?;
        Some(format!("{} was seen in {}, and its cause was not confirmed", seen.rule, seen.tool))
    }
}
