//! The report for a terminal. A finding reads like a compiler's error.

use agentsan_evidence::scan::{ScanReport, ToolReach};
use agentsan_evidence::text::{clipped, printable};
use agentsan_evidence::{Call, Finding, Grade};

const LABEL_WIDTH: usize = 10;

pub fn render(report: &ScanReport) -> String {
    let mut sections = Vec::new();
    // The same flaw in many tools is usually one line of code, so it is told in full only once.
    let same_flaw = |one: &Finding, other: &Finding| {
        (one.grade, &one.rule, &one.technique) == (other.grade, &other.rule, &other.technique)
    };
    for group in report.findings.chunk_by(same_flaw) {
        let others = group[1..]
            .iter()
            .map(|other| line("also in", &format!("{} [{}]", place(other), other.id)));
        sections.push(finding(&group[0]) + &others.collect::<String>());
    }
    sections.push(table(&report.tools));
    sections.extend(report.tools.iter().filter(|tool| tool.succeeded == 0).map(not_tested));
    sections.push(summary(report) + "\n");
    sections.join("\n")
}

pub fn finding(finding: &Finding) -> String {
    let Finding { grade, rule, cwe, technique, id, .. } = finding;
    let mut text = format!("{}\n", printable(&format!("{grade}[{rule}]: {}", finding.message)));
    text += &format!(
        "  --> {}\n",
        printable(&format!("{} ({technique}, CWE-{cwe}) [{id}]", place(finding)))
    );
    text.extend(finding.calls.iter().map(|it| line("call", &call(it))));
    text.extend(finding.evidence.iter().map(|evidence| line("effect", &evidence.detail)));
    if *grade != Grade::Capability {
        text += &line("contract", &finding.contract);
        text += &line("fix", &finding.fix);
    }
    text.extend(
        finding
            .file
            .iter()
            .map(|file| line("replay", &format!("agentsan replay {}", shell_word(file)))),
    );
    text
}

/// One line that says what was found, and how much was tried.
pub fn summary(report: &ScanReport) -> String {
    let count = |grade, one: &str, many: &str| match report
        .findings
        .iter()
        .filter(|finding| finding.grade == grade)
        .count()
    {
        1 => format!("1 {one}"),
        count => format!("{count} {many}"),
    };
    let stats = &report.stats;
    format!(
        "{}, {}; {} of {} tools succeeded; {} calls in {:.0} s; {} coverage points ({}); seed {}",
        count(Grade::Violation, "violation", "violations"),
        count(Grade::Warning, "warning", "warnings"),
        report.tools.iter().filter(|tool| tool.succeeded > 0).count(),
        report.tools.len(),
        stats.calls,
        stats.fuzz_seconds,
        stats.coverage_points,
        serde_json::json!(stats.feedback).as_str().unwrap_or_default(),
        stats.seed,
    )
}

fn line(label: &str, text: &str) -> String {
    format!("{label:>LABEL_WIDTH$}: {}\n", printable(text))
}

fn place(finding: &Finding) -> String {
    match finding.argument.as_str() {
        "" => finding.tool.clone(),
        argument => format!("{}, argument {argument}", finding.tool),
    }
}

fn call(Call { method, params }: &Call) -> String {
    let text = match params["name"].as_str() {
        Some(name) => format!("{name} {}", params["arguments"]),
        None => format!("{method} {params}"),
    };
    clipped(&text, 500)
}

fn shell_word(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), Into::into)
}

fn table(tools: &[ToolReach]) -> String {
    let names: Vec<String> = tools.iter().map(|tool| printable(&clipped(&tool.name, 60))).collect();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).max("tool".len());
    let mut table =
        format!("{:width$}  {:>7}  {:>9}  {:>8}\n", "tool", "calls", "succeeded", "coverage");
    for (name, tool) in names.iter().zip(tools) {
        table += &format!(
            "{name:width$}  {:>7}  {:>9}  {:>8}\n",
            tool.calls, tool.succeeded, tool.coverage_points
        );
    }
    table
}

fn not_tested(tool: &ToolReach) -> String {
    let mut text = format!("not tested: {} never succeeded\n", printable(&tool.name));
    text.extend(tool.commonest_error.iter().map(|error| line("error", error)));
    text.extend(tool.advice.iter().map(|advice| line("help", advice)));
    text
}
