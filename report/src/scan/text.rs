//! The report for a terminal. A finding reads like a compiler's error.

use agentsan_evidence::scan::{
    Change, Comparison, NotRetested, Reach, ScanReport, Sink, SinkState, Stats, ToolReach,
};
use agentsan_evidence::text::{clipped, counted, printable};
use agentsan_evidence::{Finding, Grade, Touched};

use super::part::{Part, is_known, parts};
use super::screen;
use super::wording::{self, MOST_NAMED, first_few, in_server, place};

const LABEL_WIDTH: usize = 10;
const MOST_DESCRIBED: usize = 30;
const MOST_UNREACHED: usize = 10;
/// Of those, the ones that no tool leads to.
const MOST_FAR: usize = 3;
const IN_OTHER_REPORTS: &str = "which the JSON and HTML reports list";

pub fn render(report: &ScanReport) -> String {
    let parts = parts(report);
    let mut sections = Vec::new();
    for part in &parts {
        sections.push(heading(report, part, parts.len() > 1));
        sections.extend([described(part), gaps(part)]);
        sections.extend(server(part));
        if parts.len() > 1 && !part.tools.is_empty() && !part.server.is_text_only {
            sections.push(tally(&part.findings, &part.tools) + &effort(&part.server.stats) + "\n");
        }
    }
    sections.extend(report.baseline.iter().map(|baseline| comparison(report, baseline)));
    if parts.len() > 1 {
        sections.push(overview(&parts));
    }
    sections.push(summary(report) + "\n");
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

/// The package, its version, the verdict and how much was tested.
fn heading(report: &ScanReport, part: &Part, is_one_of_several: bool) -> String {
    let Reach { tools, tested, .. } = part.reach();
    let verdict = part.verdict(report);
    let title = printable(&part.title());
    let verdict = match tools {
        _ if let Some(listed) = part.text_only() => {
            if verdict == "failed" {
                format!("failed; {listed}")
            } else {
                listed
            }
        }
        0 if verdict != "failed" => "not tested".to_owned(),
        _ => format!("{verdict}, with {tested} of {} tested", counted(tools, "tool")),
    };
    let first = if is_one_of_several {
        format!("== {title} ==\n{verdict}\n")
    } else {
        format!("{title}: {verdict}\n")
    };
    let rows = part.caveats().into_iter().chain(screen::rows(part));
    rows.fold(first, |text, (label, row)| text + &line(label, &row))
}

fn described(part: &Part) -> String {
    let tools = part.tools.iter().filter(|tool| tool.is_tool());
    let tools: Vec<_> = tools.filter_map(|it| Some((&it.name, it.declared.as_ref()?))).collect();
    let rows = tools.iter().take(MOST_DESCRIBED).map(|(name, declared)| {
        let row = format!("  {}  {}", clipped(name, 60), screen::gist(declared, 80));
        printable(row.trim_end()) + "\n"
    });
    let rest = tools.len().checked_sub(MOST_DESCRIBED).filter(|rest| *rest > 0);
    let rest = rest.map(|rest| format!("  {rest} more, {IN_OTHER_REPORTS}\n"));
    titled("tools", rows.chain(rest).collect())
}

fn gaps(part: &Part) -> String {
    titled("not examined", part.not_examined.iter().map(|it| line(&it.kind, &it.what)).collect())
}

fn titled(title: &str, lines: String) -> String {
    if lines.is_empty() { lines } else { format!("{title}\n{lines}") }
}

/// Each value once, with all that have it, in the order of their first.
fn grouped<K: PartialEq, T>(items: impl Iterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for (key, item) in items {
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, group)) => group.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}

fn server(part: &Part) -> Vec<String> {
    let (known, fresh): (Vec<&Finding>, Vec<_>) = part.findings.iter().partition(|it| is_known(it));
    let mut sections = Vec::new();
    for group in fresh.chunk_by(|one, other| same_flaw(one, other)) {
        let others = group[1..].iter().take(MOST_NAMED);
        let others = others.map(|other| {
            let source = other.source.as_ref().filter(|_| other.source != group[0].source);
            let source = source.map(|source| format!(", at {source}")).unwrap_or_default();
            line("also in", &format!("{}{source} [{}]", place(other), other.id))
        });
        let rest = group.len().checked_sub(MOST_NAMED + 1).filter(|rest| *rest > 0);
        let rest = rest.map(|rest| line("also in", &format!("{rest} more, {IN_OTHER_REPORTS}")));
        sections.push(finding(group[0]) + &others.chain(rest).collect::<String>());
    }
    sections.push(briefly("known", &known, brief));
    let tools = part.tools.iter().map(|tool| (tool.name.as_str(), &tool.touched));
    let active = part.phases().into_iter().chain(tools).filter(|(_, it)| !it.is_empty());
    let alike = grouped(active.map(|(name, touched)| (touched, name))).into_iter();
    sections.push(
        alike
            .map(|(it, names)| touched(&format!("touched by {}", first_few(&names)), it))
            .collect(),
    );
    if part.server.is_text_only {
        sections
            .push(part.tools.iter().map(|it| line("listed", &clipped(&it.name, 120))).collect());
    } else if !part.tools.is_empty() {
        sections.push(reach(part));
    }
    sections.push(sinks(part));
    sections.push(modes(part));
    if let unsettled @ [_, ..] = &part.unsettled()[..] {
        let names = printable(&first_few(unsettled));
        let help = line("help", "give the scan more `--time`, or more `--runs`");
        sections.push(format!("not tested: {names} still had probes waiting\n{help}"));
    }
    let causes = grouped(part.untested().map(|tool| (&tool.advice, tool)));
    sections.extend(causes.iter().map(|(_, tools)| not_tested(tools)));
    sections.extend(part.server.error.iter().map(|error| {
        let lines: Vec<String> = error.lines().map(printable).collect();
        format!("{}: {}\n", part.state(), lines.join("\n  "))
    }));
    sections
}

fn modes(part: &Part) -> String {
    titled("modes", part.tried_modes().into_iter().map(|(state, it)| line(state, &it)).collect())
}

fn sinks(part: &Part) -> String {
    let Some(sentence) = wording::sinks(&part.sinks) else { return String::new() };
    let unreached = part.sinks.iter().filter(|sink| sink.state == SinkState::Unreached);
    let (near, far): (Vec<&Sink>, Vec<_>) = unreached.partition(|sink| sink.from_tools);
    let mut text = sentence + "\n";
    let mut listed = Vec::from_iter(near.iter().take(MOST_UNREACHED));
    listed.extend(far.iter().take(MOST_UNREACHED.saturating_sub(near.len()).min(MOST_FAR)));
    for sink in &listed {
        let note = if sink.from_tools { "" } else { ", to which no tool leads" };
        text += &line("unreached", &format!("{} {}{note}", sink.source, wording::sink(sink)));
    }
    if let rest @ 1.. = near.len() + far.len() - listed.len() {
        text += &line("unreached", &format!("{rest} more, {IN_OTHER_REPORTS}"));
    }
    text
}

/// One flaw in many tools is usually one line of code, so it is told in full only once.
fn same_flaw(one: &Finding, other: &Finding) -> bool {
    (one.grade, &one.rule, &one.technique) == (other.grade, &other.rule, &other.technique)
}

pub fn finding(finding: &Finding) -> String {
    let Finding { grade, rule, cwe, technique, id, .. } = finding;
    let mut text = format!("{}\n", printable(&format!("{grade}[{rule}]: {}", finding.message)));
    text += &format!(
        "  --> {}\n",
        printable(&format!("{} ({technique}, CWE-{cwe}) [{id}]", place(finding)))
    );
    text.extend((!finding.mode.is_empty()).then(|| line("mode", &finding.mode)));
    text.extend(wording::source(finding).map(|source| line("source", &source)));
    text.extend(finding.calls.iter().map(|call| line("call", &wording::call(call, 500))));
    text.extend(finding.evidence.iter().map(|evidence| line("effect", &evidence.detail)));
    if *grade != Grade::Capability {
        text += &line("contract", &finding.contract);
        text += &line("fix", &finding.fix);
    }
    text.extend(wording::replay(finding).map(|command| line("replay", &command)));
    text
}

/// One line that says what was found, and how much was tried.
pub fn summary(report: &ScanReport) -> String {
    let findings: Vec<_> = report.findings.iter().collect();
    let mut text = tally(&findings, &report.tools.iter().collect::<Vec<_>>());
    match report.servers.len() {
        1 if report.servers[0].is_text_only && report.servers[0].error.is_none() => {
            text += &format!("; {}", wording::TEXT_ONLY)
        }
        0 | 1 => text += &effort(&report.stats),
        servers => {
            let scanned = report.servers.iter().filter(|server| server.error.is_none()).count();
            let remote = report.servers.iter().filter(|it| it.is_text_only && it.error.is_none());
            let remote = match remote.count() {
                0 => String::new(),
                count => format!(" ({count} {})", wording::TEXT_ONLY),
            };
            let Stats { calls, seed, .. } = report.stats;
            text += &format!(
                "; {scanned} of {servers} servers scanned{remote}; {calls} calls; seed {seed}"
            );
        }
    }
    text.extend(report.shard.map(|shard| format!("; shard {shard}")));
    text
}

fn tally(findings: &[&Finding], tools: &[&ToolReach]) -> String {
    let count = |grade: Grade| {
        let graded = || findings.iter().filter(|finding| finding.grade == grade);
        let all = counted(graded().count(), &grade.to_string());
        match graded().filter(|finding| is_known(finding)).count() {
            0 => all,
            known => format!("{all} ({known} known)"),
        }
    };
    let reach = Reach::of(tools.iter().copied());
    format!(
        "{}, {}; {} of {} tools succeeded",
        count(Grade::Violation),
        count(Grade::Warning),
        reach.succeeded,
        reach.tools,
    )
}

fn effort(stats: &Stats) -> String {
    let Stats { calls, fuzz_seconds, coverage_points, seed, .. } = stats;
    let feedback = wording::feedback(stats.feedback);
    format!(
        "; {calls} calls in {fuzz_seconds:.0} s; {coverage_points} coverage points ({feedback}); seed {seed}"
    )
}

fn line(label: &str, text: &str) -> String {
    format!("{label:>LABEL_WIDTH$}: {}\n", printable(text))
}

fn brief(finding: &Finding) -> String {
    let Finding { grade, rule, technique, id, .. } = finding;
    format!("{grade}[{rule}] in {} ({technique}) [{id}]", place(finding))
}

/// A line for each of the first few of a flaw, and a count of the rest.
fn briefly(label: &str, findings: &[&Finding], told: impl Fn(&Finding) -> String) -> String {
    let groups = findings.chunk_by(|one, other| same_flaw(one, other));
    let lines = groups.flat_map(|group| {
        let rest = group.len().checked_sub(MOST_NAMED).filter(|rest| *rest > 0);
        let rest = rest.map(|rest| format!("{rest} more of that kind, {IN_OTHER_REPORTS}"));
        group.iter().take(MOST_NAMED).map(|it| told(it)).chain(rest)
    });
    lines.map(|it| format!("{label}: {}\n", printable(&it))).collect()
}

pub(super) fn touched(title: &str, touched: &Touched) -> String {
    let mut text = printable(title) + "\n";
    for (verb, entries) in touched.kinds().into_iter().filter(|(_, all)| !all.is_empty()) {
        text += &line(verb, &first_few(&Vec::from_iter(entries)));
    }
    text
}

fn comparison(report: &ScanReport, baseline: &Comparison) -> String {
    let named = |tool: &ToolReach| in_server(report, &tool.server, &tool.name);
    let mut changes = String::new();
    for release in &baseline.releases {
        changes += &format!("compared with: {}\n", printable(&release.to_string()));
    }
    for tool in &baseline.broken_tools {
        changes += &printable(&format!("broken: {} {}", named(tool), wording::BROKEN));
        changes.push('\n');
    }
    for gain in &baseline.gained {
        let change = if gain.is_new_tool { "new tool" } else { "does more" };
        let title = format!("{change}: {}", in_server(report, &gain.server, &gain.tool));
        changes += &touched(&title, &gain.touched);
    }
    for tool in &baseline.removed_tools {
        changes += &format!("removed: {}\n", printable(&named(tool)));
    }
    for Change { server, tool, what } in &baseline.changed {
        let change = format!("changed: {} {}", in_server(report, server, tool), first_few(what));
        changes += &(printable(&change) + "\n");
    }
    let gone = Vec::from_iter(&baseline.gone);
    changes += &briefly("gone", &gone, |it| in_server(report, &it.server, &brief(it)));
    for NotRetested { finding, reason } in &baseline.not_retested {
        let named = in_server(report, &finding.server, &brief(finding));
        changes += &format!("not retested: {}\n{}", printable(&named), line("reason", reason));
    }
    let fresh = report.findings.iter().filter(|finding| !is_known(finding)).count();
    format!("since the baseline: {}\n{changes}", counted(fresh, "new finding"))
}

fn reach(Part { tools, findings, .. }: &Part) -> String {
    let rows = tools.iter().map(|tool| {
        let counts = [tool.calls, tool.succeeded, tool.coverage_points];
        (tool.name.clone(), counts.map(|count| count.to_string()))
    });
    let probing = tools.iter().map(|tool| {
        let parts = wording::probing(tool, findings)
            .into_iter()
            .map(|(kind, names)| format!("{kind}: {names}"));
        printable(&clipped(&parts.collect::<Vec<_>>().join("; "), 300))
    });
    let table = table("tool", ["  calls", "succeeded", "coverage"], rows.collect());
    let lines = table.lines().zip(["arguments".into()].into_iter().chain(probing));
    lines.map(|(row, probing)| format!("{row}  {probing}").trim_end().to_owned() + "\n").collect()
}

fn overview(parts: &[Part]) -> String {
    let rows = parts.iter().map(|part| {
        let tools = match part.server.error {
            Some(_) => part.state().to_owned(),
            None if part.server.is_text_only => wording::TEXT_ONLY.to_owned(),
            None => format!("{} of {}", part.reached(), part.reach().tools),
        };
        let count = |grade| part.count(grade).to_string();
        (part.title(), [count(Grade::Violation), count(Grade::Warning), tools])
    });
    table("server", ["violations", "warnings", "tools succeeded"], rows.collect())
}

/// A column of names, and columns that are as wide as their headings.
fn table(first: &str, headings: [&str; 3], rows: Vec<(String, [String; 3])>) -> String {
    let rows = rows.into_iter().map(|(name, cells)| (printable(&clipped(&name, 60)), cells));
    let heading = (first.to_owned(), headings.map(str::to_owned));
    let rows: Vec<_> = [heading].into_iter().chain(rows).collect();
    let width = rows.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let mut table = String::new();
    for (name, cells) in rows {
        table += &format!("{name:width$}");
        table.extend(cells.iter().zip(headings).map(|(it, top)| format!("  {it:>0$}", top.len())));
        table.push('\n');
    }
    table
}

/// `tools` need the same.
pub(super) fn not_tested(tools: &[&ToolReach]) -> String {
    let names: Vec<_> = tools.iter().map(|tool| &tool.name).collect();
    let mut text = format!("not tested: {} never succeeded\n", printable(&first_few(&names)));
    let errors =
        grouped(tools.iter().filter_map(|it| Some((it.commonest_error.as_ref()?, &it.name))));
    for (error, names) in errors.iter().take(MOST_NAMED) {
        let whose = if errors.len() > 1 { format!("({}) ", names[0]) } else { String::new() };
        text += &line("error", &format!("{whose}{error}"));
    }
    text.extend(tools.iter().find_map(|tool| tool.advice.as_ref()).map(|it| line("help", it)));
    text
}
