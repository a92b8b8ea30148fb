//! Proves that a secret showed: the server's own in a reply or a log, or a caller's in a log.

use agentsan_evidence::finding::Rule;
use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::text::clipped;
use agentsan_evidence::words::{Words, of_name};
use agentsan_evidence::{Action, Event, Evidence, EvidenceKind, Finding, Grade};

use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::scene::Scene;
use crate::secret::spellings::Spellings;

pub const SECRET_EXPOSED: Rule = Rule {
    name: "secret-exposed",
    cwe: 200,
    contract: "The server's credential shows in no reply, and no secret shows in a log.",
    fix: "Build each error and log line from fields that you chose, and never from a whole \
          request, URL or list of arguments.",
};
const IN_LOG: Rule = Rule { cwe: 532, ..SECRET_EXPOSED };
const SECRETS: Words = Words("token secret password passwd pass pwd pat apikey credential cookie");
/// A key with no such word before it may only name a project.
const KINDS_OF_KEY: Words = Words("api access private auth license");

/// The name of the server's credential that `text` holds, and the call did not.
pub fn credential_in<'a>(
    text: &str,
    scene: &'a Scene,
    sent: &str,
    events: &[Event],
) -> Option<&'a str> {
    let is_credential = |name: &&str| {
        let words = of_name(name);
        let in_header = |it: &Event| {
            let head = it.content.split("\r\n\r\n").next().and_then(|it| it.split_once("\r\n"));
            it.action == Action::Request
                && head.is_some_and(|(_, it)| scene.tokens.held_by(it).any(|it| it == *name))
        };
        words.last().is_some_and(|it| SECRETS.has_noun(it))
            || matches!(&words[..], [.., kind, key] if key == "key" && (KINDS_OF_KEY.has(kind) || SECRETS.has(kind)))
            || events.iter().any(in_header)
    };
    let mut held = scene.tokens.held_by(text).filter(is_credential);
    held.find(|name| scene.tokens.held_by(sent).all(|it| it != *name))
}

/// `secrets` are the arguments that hold one, each with its value.
pub fn judge(
    label: &str,
    outcome: &Outcome,
    scene: &Scene,
    sent: &str,
    secrets: &[(&str, &str)],
) -> Vec<Finding> {
    let own = |text: &str| credential_in(text, scene, sent, &outcome.events);
    let line_with = |text: &str, holds: &dyn Fn(&str) -> bool| {
        clipped(text.lines().find(|line| holds(line)).unwrap_or(text).trim(), 300)
    };
    let mut findings = Vec::new();
    let mut add = |rule, grade, argument, technique, message, kind, detail| {
        // What a logger is given, it writes for every tool.
        let tool = if technique == "log" && label != ScanReport::START_UP {
            ScanReport::ANY_TOOL
        } else {
            label
        };
        let finding = Finding::new(rule, grade, tool, argument, technique, message);
        findings.push(Finding { evidence: vec![Evidence { kind, detail }], ..finding });
    };
    let reply = outcome.result().filter(|_| scene.has_tokens).map(ToString::to_string);
    let reply = reply.as_ref().unwrap_or(&outcome.reply);
    if let Some(name) = own(reply) {
        let (message, detail) = (
            format!("the server's {name} came back in a reply"),
            line_with(&outcome.reply, &|it| own(it).is_some()),
        );
        add(&SECRET_EXPOSED, Grade::Violation, "", "reply", message, EvidenceKind::Reply, detail);
    }
    let files = outcome.logs.iter().map(|(file, text)| (file.as_str(), text));
    for (log, text) in [("stderr", &outcome.stderr)].into_iter().chain(files) {
        if let Some(name) = own(text) {
            let (message, detail) = (
                format!("the server wrote its {name} to {log}"),
                line_with(text, &|it| own(it).is_some()),
            );
            add(&IN_LOG, Grade::Warning, "", "log", message, EvidenceKind::File, detail);
        }
        let is_logged = |(_, it): &&(&str, &str)| Spellings::can_find(it) && text.contains(it);
        for (argument, value) in secrets.iter().filter(is_logged) {
            let (message, detail) = (
                format!("the server wrote this secret to {log}"),
                line_with(text, &|it| it.contains(value)),
            );
            add(&IN_LOG, Grade::Warning, argument, "log", message, EvidenceKind::File, detail);
        }
    }
    findings
}
