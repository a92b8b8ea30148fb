//! A scan as one HTML file. `templates/scan` has the markup, the style and the script.

use std::collections::BTreeSet;

use agentsan_evidence::scan::{Feedback, ScanReport, Verdict};
use agentsan_evidence::text::counted;
use agentsan_evidence::{Finding, Grade, Touched};
use askama::Template;

use super::chart::Chart;
use super::part::{self, Part, is_known, parts};
use super::{screen, wording};
use crate::formats::page::Page;

/// Of each kind, before the rest is folded away.
const SHOWN_ENTRIES: usize = 5;
const SHOWN_FINDINGS: usize = 4;

#[derive(Template)]
#[template(path = "scan/body.html")]
struct Body<'a> {
    report: &'a ScanReport,
    parts: Vec<Part<'a>>,
}

#[derive(Template)]
#[template(path = "scan/finding.html")]
struct Card<'a> {
    finding: &'a Finding,
    /// Its server's place in the report.
    server: usize,
    is_open: bool,
}

#[derive(Template)]
#[template(path = "scan/touched.html")]
struct Touches<'a> {
    touched: &'a Touched,
}

#[derive(Template)]
#[template(path = "scan/prose.html")]
struct Prose<'a> {
    /// Every second one stood in backticks.
    runs: Vec<&'a str>,
}

pub fn render(report: &ScanReport) -> String {
    let body = Body { report, parts: parts(report) };
    let page = Page {
        title: &format!("{}: agentsan scan", body.title()),
        style: include_str!("../../templates/scan/style.css"),
        script: include_str!("../../templates/scan/script.mjs"),
        body: &body.to_string(),
    };
    page.to_string() + "\n"
}

impl Body<'_> {
    fn title(&self) -> String {
        match &self.parts[..] {
            [only] => only.title(),
            parts => counted(parts.len(), "server"),
        }
    }

    fn count(&self, grade: Grade) -> usize {
        self.parts.iter().map(|part| part.count(grade)).sum()
    }

    fn reached(&self) -> usize {
        self.parts.iter().map(Part::reached).sum()
    }

    fn tools(&self) -> usize {
        self.parts.iter().map(|part| part.reach().tools).sum()
    }

    /// A tone, and the sentence that a reader in a hurry takes away.
    fn verdict(&self) -> (&'static str, String) {
        let (tone, findings) = self.findings();
        let is_listed = |part: &Part| part.text_only().is_some();
        let word = match self.report.verdict() {
            Verdict::Passed | Verdict::Incomplete(_)
                if self.parts.iter().all(is_listed) && !self.parts.is_empty() =>
            {
                "Text only"
            }
            Verdict::Passed if self.parts.iter().all(|it| it.server.is_text_only) => "Not tested",
            Verdict::Passed if self.parts.iter().any(|it| it.server.is_text_only) => {
                "The local servers passed"
            }
            Verdict::Passed => "Passed",
            Verdict::Failed => "Failed",
            Verdict::Incomplete(_) => "Not tested enough",
        };
        (tone, format!("{word}. {findings}"))
    }

    fn findings(&self) -> (&'static str, String) {
        let (report, mut said) = (self.report, Vec::new());
        let new = if report.baseline.is_some() { "new " } else { "" };
        let fresh =
            |grade| report.findings.iter().filter(|it| it.grade == grade && !is_known(it)).count();
        let broken = report.baseline.as_ref().map_or(0, |baseline| baseline.broken_tools.len());
        let not_retested = report.baseline.as_ref().map_or(0, |it| it.not_retested.len());
        let failed = self.parts.iter().filter(|part| part.server.error.is_some()).count();
        let local = self.parts.iter().filter(|part| !part.server.is_text_only);
        let untested = local.map(Part::reach).map(|it| it.tools - it.tested).sum::<usize>();
        let remote = self.parts.iter().filter_map(Part::text_only).count();
        let violations = report.findings.iter().filter(|it| it.grade == Grade::Violation);
        let rules = BTreeSet::from_iter(violations.filter(|it| !is_known(it)).map(|it| &*it.rule));
        let rules = format!(" ({})", Vec::from_iter(rules).join(", "));
        for (count, tone, noun, rest) in [
            (fresh(Grade::Violation), "violation", format!("{new}violation"), rules.as_str()),
            (broken, "violation", "tool".into(), " broken since the baseline"),
            (fresh(Grade::Warning), "warning", format!("{new}warning"), ""),
            (failed, "warning", "server".into(), " not scanned to the end"),
            (not_retested, "warning", "finding".into(), " of the baseline not retested"),
            (untested.saturating_sub(broken), "warning", "tool".into(), " not tested"),
            (remote, "warning", "remote server".into(), " checked as text only"),
        ] {
            if count > 0 {
                said.push((tone, counted(count, &noun) + rest));
            }
        }
        match said.first() {
            Some(&(tone, _)) => {
                (tone, said.into_iter().map(|(_, it)| it).collect::<Vec<_>>().join(", ") + ".")
            }
            None if report.tools.is_empty() => ("warning", "Nothing was tested.".into()),
            None => ("good", format!("No {new}violation or warning, and every tool succeeded.")),
        }
    }

    /// For each rule, those that show and those that are folded away. Only its first new finding
    /// starts open, since the others have the same fix.
    fn cards<'a>(&self, part: &Part<'a>, server: &usize) -> Vec<(Vec<Card<'a>>, Vec<Card<'a>>)> {
        let rules = part.findings.chunk_by(|one, other| one.rule == other.rule);
        let cards = rules.map(|findings| {
            let mut findings = findings.to_vec();
            findings.sort_by_key(|finding| is_known(finding));
            let cards = findings.into_iter().enumerate().map(|(place, finding)| Card {
                finding,
                server: *server,
                is_open: place == 0 && !is_known(finding) && finding.grade != Grade::Capability,
            });
            let mut shown: Vec<_> = cards.collect();
            let folded = shown.split_off(SHOWN_FINDINGS.min(shown.len()));
            (shown, folded)
        });
        cards.collect()
    }
}

fn prose(text: &str) -> Prose<'_> {
    // Then a quoted value has backticks of its own, which must show.
    let is_ambiguous = text.contains("``") || text.matches('`').count() % 2 == 1;
    Prose { runs: if is_ambiguous { vec![text] } else { text.split('`').collect() } }
}

fn touches(touched: &Touched) -> Touches<'_> {
    Touches { touched }
}

fn grouped(number: &u64) -> String {
    let digits = number.to_string().into_bytes();
    digits.rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

fn percent(share: &u64, all: &u64) -> u64 {
    (*share as f64 * 100.0 / (*all).max(1) as f64).ceil() as u64
}

fn coverage_source(feedback: &Feedback) -> &'static str {
    match feedback {
        Feedback::Node => "branches of the server's JavaScript",
        Feedback::Python => "branches of the server's Python",
        Feedback::Native => "the server's SanitizerCoverage counters",
        Feedback::BlackBox => "kinds of system call and reply, since the code was not instrumented",
    }
}
