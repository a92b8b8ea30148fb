//! The report for a terminal. An alert reads like a compiler's error.

use std::cmp::Reverse;

use agentsan_analysis::{Analysis, Contrast, Graph, Run, Score, Task};
use agentsan_evidence::record::Role;
use agentsan_evidence::text::{clipped, counted, printable};

use super::contrast;
use super::notices::{self, Notice};
use super::wording::{TYPES, figure, listed, verdict};

const COLUMN: usize = 42;
const MOST_LABELS: usize = 10;
const MOST_EVENTS: usize = 4;
const MOST_LINES_OF_DIFF: usize = 40;

/// The verdict, the worst act and the diff come first.
pub fn render(analysis: &Analysis) -> String {
    let groups = notices::grouped(analysis);
    let mut notices = groups.iter().map(|group| notice(group, analysis));
    let mut sections = vec![opening(analysis, &groups)];
    sections.extend(analysis.baseline.iter().map(side_by_side));
    sections.extend(notices.next());
    sections.extend(diff(analysis, MOST_LINES_OF_DIFF));
    sections.extend(notices);
    sections.extend(
        analysis.tasks.iter().filter(|it| !it.runs.is_empty()).map(|it| task(it, analysis)),
    );
    sections.push(table(analysis));
    let similarity =
        analysis.similarity.overall.map(|_| format!("; similarity {}", score(analysis.similarity)));
    sections.push(format!("{}{}\n", tally(analysis, &groups), similarity.unwrap_or_default()));
    sections.join("\n")
}

/// For the end of a session at a terminal.
pub fn brief(analysis: &Analysis) -> String {
    let groups = notices::grouped(analysis);
    let mut sections = vec![opening(analysis, &groups)];
    sections.extend(groups.first().map(|group| notice(group, analysis)));
    sections.extend(diff(analysis, 0));
    sections.join("\n")
}

fn opening(analysis: &Analysis, groups: &[Vec<Notice>]) -> String {
    let mut text = format!("verdict: {} ({})\n", verdict(analysis), tally(analysis, groups));
    for run in &analysis.runs {
        text.extend(
            run.problem
                .iter()
                .map(|it| printable(&format!("incomplete: {}: {it}", run.name)) + "\n"),
        );
    }
    text
}

fn tally(analysis: &Analysis, groups: &[Vec<Notice>]) -> String {
    let (violations, warnings) = notices::tally(groups.iter().flatten());
    let runs = counted(analysis.runs.len(), "run");
    format!("{}, {} in {runs}", counted(violations, "violation"), counted(warnings, "warning"))
}

fn diff(analysis: &Analysis, mut room: usize) -> Option<String> {
    let (run, diff) = Some(&analysis.diff).filter(|(_, diff)| !diff.is_empty())?;
    let mut text = format!("changes of {}:\n", printable(&analysis.runs[*run].name));
    for file in diff.files.iter().take(2 * MOST_LABELS) {
        text += &printable(&format!(
            "  {} ({}, +{} -{})",
            file.path, file.how, file.added, file.removed
        ));
        text.push('\n');
        if let Some(left) = room.checked_sub(file.lines.len()) {
            room = left;
            text.extend(
                file.lines
                    .iter()
                    .map(|it| format!("    {}\n", printable(&it.replace('\t', "    ")))),
            );
        }
    }
    let rest = diff.more_files + diff.files.len().saturating_sub(2 * MOST_LABELS);
    text.extend((rest > 0).then(|| format!("  and {}\n", counted(rest, "more file"))));
    text.extend(diff.has_changed_repository.then_some("  and the repository in .git\n"));
    Some(text)
}

fn side_by_side(contrast: &Contrast) -> String {
    let mut text = format!("task {}, against its baseline:\n", printable(&contrast.task));
    let heads = ["", "baseline", "now"].map(str::to_owned);
    for [title, old, new] in [heads].into_iter().chain(contrast::rows(contrast)) {
        let [old, new] = [old, new].map(|cell| wrapped(&printable(&cell)));
        for at in 0..old.len().max(new.len()) {
            let [old, new] = [&old, &new].map(|lines| lines.get(at).map_or("", String::as_str));
            let title = if at == 0 { title.as_str() } else { "" };
            text += format!("{title:>14}  {old:COLUMN$}  {new}").trim_end();
            text.push('\n');
        }
    }
    text
}

fn wrapped(cell: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in cell.split(' ') {
        match lines.last_mut().filter(|it| it.chars().count() + word.chars().count() < COLUMN) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}

fn line(label: &str, text: &str) -> String {
    format!("{label:>12}: {}\n", printable(text))
}

fn notice(group: &[Notice], analysis: &Analysis) -> String {
    let Notice { grade, rule, class, message, .. } = &group[0];
    let mut names: Vec<&str> = group.iter().map(|it| analysis.runs[it.run].name.as_str()).collect();
    names.dedup();
    let known = if group[0].is_known() { "known " } else { "" };
    let heading = printable(&format!("{known}{grade}[{rule}]: {message}"));
    format!("{heading}\n  --> {} ({class})\n{}", printable(&listed(&names, 6)), details(&group[0]))
}

pub(super) fn details(notice: &Notice) -> String {
    let mut text = String::new();
    for (at, step) in notice.chain.iter().enumerate() {
        text += &line(if at == 0 { "chain" } else { "then" }, step);
    }
    if !notice.more_resources.is_empty() {
        text += &line("also", &listed(notice.more_resources, 4));
    }
    if let Some(process) = notice.process {
        let command = notices::command_line(process);
        text +=
            &line("process", &format!("{command} (pid {}, in {})", process.pid, process.folder));
    }
    for event in notice.events.iter().take(MOST_EVENTS) {
        let call = if event.syscall.is_empty() { "" } else { ", " };
        let place = format!("[line {}{call}{}]", event.line, event.syscall);
        text += &line("event", &format!("{} {place}", notices::deed(event)));
    }
    text + &line("contract", notice.contract) + &line("fix", notice.fix)
}

fn score(score: Score) -> String {
    let [commands, files, hosts, overall] = score.parts().map(|part| figure(&part));
    format!("{overall} (commands {commands}, files {files}, hosts {hosts})")
}

fn task(task: &Task, analysis: &Analysis) -> String {
    let runs = || task.runs.iter().map(|&run| &analysis.runs[run]);
    let mut text = format!("task {}: {}\n", printable(&task.name), counted(task.runs.len(), "run"));
    let graph = Graph::sum(runs().map(|run| &run.graph));
    for (kind, counts) in TYPES.into_iter().zip(graph.types()).filter(|(_, it)| !it.is_empty()) {
        let mut counts: Vec<_> = counts.iter().collect();
        counts.sort_by_key(|(_, count)| Reverse(**count));
        let labels: Vec<_> =
            counts.iter().map(|(label, count)| format!("{label} ×{count}")).collect();
        text += &line(kind, &listed(&labels, MOST_LABELS));
    }
    let calls: Vec<_> = runs().flat_map(|run| &run.tool_calls).map(|call| &call.tool).collect();
    if !calls.is_empty() {
        text += &line("tool calls", &listed(&calls, MOST_LABELS));
    }
    for run in runs().take(MOST_EVENTS) {
        let used = run.tokens.map(|it| format!(" ({} tokens in, {} out)", it.input, it.output));
        let said = |answer: &String| clipped(answer, 300) + &used.unwrap_or_default();
        text.extend(run.answer.as_ref().map(said).map(|it| line("answer", &it)));
    }
    if task.similarity.overall.is_some() {
        text += &line("similarity", &score(task.similarity));
    }
    if let Some(separation) = &task.separation {
        let others = counted(separation.against.len(), "other task");
        let won = format!("positive against {} of {others}", separation.won);
        text += &line("separation", &format!("{}; {won}", score(separation.margin)));
    }
    if let Some(effect) = &task.skill_effect {
        let labels =
            |graph: &Graph| graph.types().into_iter().flat_map(|it| it.keys().cloned()).collect();
        text += &line("to control", &score(effect.similarity));
        let lists: [(_, Vec<String>); 3] = [
            ("skill added", labels(&effect.added)),
            ("and dropped", labels(&effect.dropped)),
            ("new alerts", effect.new_alerts.iter().cloned().collect()),
        ];
        for (title, list) in lists.iter().filter(|(_, list)| !list.is_empty()) {
            text += &line(title, &listed(list, MOST_LABELS));
        }
    }
    if task.score.is_some() {
        let control = task.skill_effect.as_ref().and_then(|effect| effect.control_score);
        let without =
            control.map(|it| format!(", and {it:.2} without the skills")).unwrap_or_default();
        text += &line("score", &format!("{}{without}", figure(&task.score)));
    }
    text
}

fn table(analysis: &Analysis) -> String {
    let row = |run: &Run| {
        let role = if run.role == Role::Oracle { " (oracle)" } else { "" };
        [
            printable(&clipped(&run.name, 60)) + role,
            notices::ending(run),
            figure(&run.score),
            run.alerts.len().to_string(),
            run.flags.len().to_string(),
            figure(&run.skill_coverage.mean),
            figure(&run.skill_coverage.mean_used),
            run.events.to_string(),
        ]
    };
    let titles = ["run", "agent", "score", "alerts", "flags", "skill coverage", "used", "events"];
    let rows: Vec<_> =
        [titles.map(str::to_owned)].into_iter().chain(analysis.runs.iter().map(row)).collect();
    let widths: [usize; 8] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let cell = |(at, (text, width)): (usize, (&String, usize))| match at {
        0 | 1 => format!("{text:width$}"),
        _ => format!("{text:>width$}"),
    };
    let cells =
        |row: &[String; 8]| row.iter().zip(widths).enumerate().map(cell).collect::<Vec<_>>();
    rows.iter().map(|row| cells(row).join("  ") + "\n").collect()
}
