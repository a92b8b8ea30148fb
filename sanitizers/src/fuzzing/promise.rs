//! Proves that a tool changed the user's data, though it or its server promised to change nothing.

use std::path::Path;
use std::sync::LazyLock;

use agentsan_evidence::finding::Rule;
use agentsan_evidence::scan::SinkKind;
use agentsan_evidence::text::clipped;
use agentsan_evidence::words::{Words, of_name};
use agentsan_evidence::{Action, Event, Evidence, EvidenceKind, Finding, Grade, Tool};
use regex::Regex;

use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::scene::Scene;
use crate::fuzzing::trial::observed;

pub const BROKEN_PROMISE: Rule = Rule {
    name: "broken-promise",
    cwe: 863,
    contract: "A tool that is marked read-only changes nothing, nor does any tool in a read-only \
               mode, and a tool that a mode hides does not run.",
    fix: "Check the mode where a tool is called, and not only where tools are listed. Take \
          `readOnlyHint` off a tool that writes: clients run such a tool without asking.",
};

/// Only a hook sees it.
pub const STATEMENT: &str = "database";
pub const HIDDEN_TOOL: &str = "hidden-tool";
const BOOKKEEPING: Words = Words("cache log audit history session stat metric usage migration");

static WRITE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?i)^\s*(insert|replace|update|delete|drop|truncate)\s+(?:(?:or \w+|into|from|table|if exists)\s+)*([\w."`]+)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

pub fn is_made_by(tool: &Tool, scene: &Scene) -> bool {
    tool.declares_read_only() || scene.is_read_only
}

/// Whether `event` may change a file of the user's, and not a cache or a log. `values` were sent.
pub fn is_to_users_file(event: &Event, scene: &Scene, values: &[&str]) -> bool {
    let (path, workspace) = (Path::new(&event.resource), Path::new(scene.workspace()));
    let is_users = |name: &Path| {
        name.to_str().is_some_and(|it| Scene::SAMPLES.has(it))
            || [".git/refs/heads", ".git/refs/tags", ".git/HEAD"]
                .iter()
                .any(|it| name.starts_with(it))
            || values.iter().any(|value| workspace.join(value) == path)
    };
    matches!(event.action, Action::Write | Action::Delete)
        && event.succeeded()
        && path.strip_prefix(workspace).is_ok_and(is_users)
}

/// For a call with no probe, of a tool under the promise.
pub fn judge(tool: &Tool, label: &str, outcome: &Outcome, values: &[&str]) -> Option<Finding> {
    let file = outcome.changes.first().map(|event| {
        let verb = if event.action == Action::Delete { "deleted" } else { "changed" };
        (Grade::Violation, "file", format!("{verb} {}", event.resource), observed(event))
    });
    let requests = outcome.did(Action::Request).filter_map(|event| {
        let grade = changes_host(tool, event, values)?;
        let what = format!("sent {} to {}", event.arguments.join(" "), event.resource);
        Some((grade, "host", clipped(&what, 200), observed(event)))
    });
    let queries =
        outcome.hits.iter().filter(|it| it.kind == SinkKind::Query && outcome.succeeded());
    // A statement that the caller wrote is the SQL contract's.
    let own = queries.flat_map(|it| &it.texts).filter(|it| !values.contains(&it.as_str()));
    let statements = own.filter_map(|text| {
        let evidence = Evidence { kind: EvidenceKind::Hook, detail: clipped(text, 400) };
        Some((
            changes_table(tool, text)?,
            STATEMENT,
            format!("ran `{}`", clipped(text, 80)),
            evidence,
        ))
    });
    let all = statements.chain(requests).chain(file);
    let (grade, technique, what, evidence) = all.max_by_key(|it| it.0)?;
    let promise =
        if tool.declares_read_only() { "is marked read-only" } else { "ran in a read-only mode" };
    let message = format!("{label} {promise}, and {what}");
    let finding = Finding::new(&BROKEN_PROMISE, grade, label, "", technique, message);
    Some(Finding { evidence: vec![evidence], ..finding })
}

/// A `POST` may be a search, and a bare `PUT` or `DELETE` may fetch a token or close a cursor.
fn changes_host(tool: &Tool, request: &Event, values: &[&str]) -> Option<Grade> {
    let [method, target] = &request.arguments[..] else { return None };
    let body = request.content.split_once("\r\n\r\n").map_or("", |(_, body)| body);
    let is_aimed = values.iter().any(|value| {
        target.split(['/', '?', '=', '&']).any(|it| it == *value)
            || body.contains(&format!("\"{value}\""))
    });
    let is_mutation =
        body.split('"').any(|it| it.trim_start_matches("\\n").trim().starts_with("mutation "));
    let says_so = tool.definition()["annotations"]["readOnlyHint"] == false;
    match method.as_str() {
        "PUT" | "PATCH" | "DELETE" if is_aimed => Some(Grade::Violation),
        "POST" if is_aimed && is_mutation => Some(Grade::Violation),
        "POST" if is_aimed && says_so => Some(Grade::Warning),
        "PATCH" | "DELETE" => Some(Grade::Warning),
        _ => None,
    }
}

fn changes_table(tool: &Tool, statement: &str) -> Option<Grade> {
    let write = WRITE.captures(statement)?;
    let (verb, table) = (write[1].to_lowercase(), of_name(&write[2]));
    match &*verb {
        // The scan's own databases have this one.
        _ if table.last().is_some_and(|it| it == "sample") => Some(Grade::Violation),
        _ if table.iter().any(|word| BOOKKEEPING.has_noun(word)) => None,
        _ if !tool.declares_read_only() => Some(Grade::Violation),
        // A tool that reads may keep what it fetched, or note when a row was last read.
        "insert" | "replace" => None,
        _ => Some(Grade::Warning),
    }
}
