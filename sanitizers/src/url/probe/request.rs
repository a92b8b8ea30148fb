//! Proves a request injection: a value left its place in a request to the server's own service.

use agentsan_evidence::scan::Place;
use agentsan_evidence::text::clipped;
use agentsan_evidence::{Action, Event, Finding, Grade};
use url::Url;

use crate::fuzzing::flow::texts;
use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::quoting::{Escape, escape_in, expects_operand, open_quote, ways_out};
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial, observed};
use crate::sql::lexing::is_whole_statement;
use crate::url::rules::REQUEST_INJECTION;

pub(crate) const PROBER: Prober = Prober {
    techniques: &[SEGMENT, PARAMETER, SYNTAX],
    places: &[Place::Route, Place::Query, Place::Body],
    probes,
    verdict,
};

const SEGMENT: &str = "path-segment";
const PARAMETER: &str = "query-parameter";
const SYNTAX: &str = "query-syntax";
const PARAMETER_CWE: u32 = 943;
const CANARY_WORD: &str = "agentsan-part";

fn probes(aim: &Aim) -> Vec<Candidate> {
    let mut probes = Vec::new();
    // A URL's own path and query go wherever it leads.
    if aim.reaches(Place::Url) {
        return probes;
    }
    if aim.reaches(Place::Route) {
        probes.push(Candidate::new(SEGMENT, format!("x/../../{CANARY_WORD}")));
    }
    if aim.reaches(Place::Query) {
        probes.push(Candidate::new(PARAMETER, format!("{}&{CANARY_WORD}=1", aim.honest)));
    }
    for flow in PROBER.places.iter().flat_map(|place| aim.flows_to(*place)) {
        let values = match open_quote(&flow.prefix) {
            Some((_, quote)) => ways_out(aim.honest, Some(quote)),
            None if is_query(&[&flow.prefix, aim.honest, &flow.suffix].concat()) => {
                ways_out(aim.honest, None)
            }
            // JSON that was put together by hand looks like any other until it gets a quote.
            None if flow.place == Place::Body => ways_out(aim.honest, Some("\""))[..1].into(),
            None => Vec::new(),
        };
        probes.extend(values.into_iter().map(|value| Candidate::new(SYNTAX, value)));
    }
    probes
}

/// SQL, or a pipeline such as Kusto's and Splunk's: one name, and then its first operator.
fn is_query(text: &str) -> bool {
    let mut words = text.split_whitespace().skip(1);
    let is_operator = |word: &str| word.chars().all(|it| it.is_ascii_lowercase());
    is_whole_statement(text) || words.next() == Some("|") && words.next().is_some_and(is_operator)
}

fn changed_query(trial: &Trial) -> Option<Finding> {
    let aim = trial.aim;
    let parts = trial
        .outcome
        .did(Action::Request)
        .flat_map(|request| texts(request).into_iter().map(move |(_, text)| (request, text)));
    let (request, query, is_bare) = { parts }.find_map(|(request, text)| {
        let is_bare = match escape_in(&text, aim.honest)? {
            Escape::Closed { before } => expects_operand(before).then_some(false),
            Escape::Bare { honest } => is_query(&honest).then_some(true),
        }?;
        Some((request, text.into_owned(), is_bare))
    })?;
    let is_meant = is_bare && aim.is_evidently_clause();
    let how = if is_bare { "added syntax of its own to" } else { "left its quotes in" };
    let effect = format!("{how} a query that went to {}", request.resource);
    let mut evidence = observed(request);
    evidence.detail = format!("{} received: {}", request.resource, clipped(query.trim(), 300));
    let grade = if is_meant { Grade::Capability } else { Grade::Violation };
    let finding = trial.finding(&REQUEST_INJECTION, grade, &effect, vec![evidence]);
    let fix = "Pass the value as a variable of the query. Where the language has none, escape \
               backslashes and then quotes, and accept only plain names outside quotes.";
    Some(Finding { cwe: PARAMETER_CWE, fix: fix.into(), ..finding })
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

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    if trial.technique == SYNTAX {
        return changed_query(trial);
    }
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
