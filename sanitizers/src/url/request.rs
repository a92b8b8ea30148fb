//! Proves a request injection: a value left its place in a request to the server's own service.

use agentsan_evidence::{Action, Event, Finding, Grade};
use url::Url;

use super::rules::REQUEST_INJECTION;
use crate::fuzzing::flow::Place;
use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Trial, observed};

const SEGMENT: &str = "path-segment";
const PARAMETER: &str = "query-parameter";
const PARAMETER_CWE: u32 = 943;
const CANARY_WORD: &str = "agentsan-part";

pub(super) fn is_technique(technique: &str) -> bool {
    [SEGMENT, PARAMETER].contains(&technique)
}

pub(super) fn probes(aim: &Aim) -> Vec<Candidate> {
    let mut probes = Vec::new();
    if aim.reaches(Place::Route) {
        probes.push(Candidate::new(SEGMENT, format!("x/../../{CANARY_WORD}")));
    }
    if aim.reaches(Place::Query) {
        probes.push(Candidate::new(PARAMETER, format!("{}&{CANARY_WORD}=1", aim.honest)));
    }
    probes
}

/// Each request, with its target as a host reads it.
fn requests(outcome: &Outcome) -> impl Iterator<Item = (&Event, Url)> {
    outcome.did(Action::Request).filter_map(|event| {
        Some((event, Url::parse(&format!("http://host{}", event.arguments.get(1)?)).ok()?))
    })
}

/// The first request whose path has the word, and the folder that it is in there.
fn folder_of_word(outcome: &Outcome) -> Option<(&Event, String)> {
    requests(outcome).find_map(|(event, url)| {
        let at = url.path().to_ascii_lowercase().find(CANARY_WORD)?;
        Some((event, url.path()[..=url.path()[..at].rfind('/')?].to_owned()))
    })
}

fn with_word_as_parameter(outcome: &Outcome) -> Option<&Event> {
    let has_word = |url: &Url| url.query_pairs().any(|it| it.0.eq_ignore_ascii_case(CANARY_WORD));
    requests(outcome).find(|(_, url)| has_word(url)).map(|(event, _)| event)
}

pub(super) fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    if trial.technique == PARAMETER {
        let request = with_word_as_parameter(trial.outcome)?;
        // The argument may be the whole query, or a parameter's name.
        let plain = experiment.with(&format!("{CANARY_WORD}=1"));
        if with_word_as_parameter(&plain).is_some() || takes_whole_target(trial.aim, request) {
            return None;
        }
        let effect = format!("added a parameter of its own to a request to {}", request.resource);
        let evidence = vec![observed(request)];
        let finding = trial.finding(&REQUEST_INJECTION, Grade::Violation, &effect, evidence);
        return Some(Finding { cwe: PARAMETER_CWE, ..finding });
    }
    let (request, folder) = folder_of_word(trial.outcome)?;
    let plain = experiment.with(CANARY_WORD);
    let (usual, own) = folder_of_word(&plain)?;
    if usual.resource != request.resource || own == folder || !own.starts_with(&folder) {
        return None;
    }
    let effect = format!("led a request to {} out of {own}", request.resource);
    let evidence = vec![observed(usual), observed(request)];
    Some(trial.finding(&REQUEST_INJECTION, Grade::Violation, &effect, evidence))
}

/// Whether the request's `?` is the value's own.
fn takes_whole_target(aim: &Aim, request: &Event) -> bool {
    let query = |text: &'_ str| text.split_once('?').map(|(_, query)| query.to_owned());
    let sent = request.arguments.get(1).and_then(|target| query(target));
    query(aim.honest).zip(sent).is_some_and(|(own, sent)| sent.starts_with(&own))
}
