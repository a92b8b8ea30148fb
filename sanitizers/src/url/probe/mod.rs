//! Proves a request forgery: the private canary service, or a host off the allow list, was reached.

pub(crate) mod request;

use agentsan_evidence::input::MARKER;
use agentsan_evidence::scan::Place;
use agentsan_evidence::{Action, Event, Finding, Grade};
use url::Url;

use super::rules::SSRF;
use crate::fuzzing::flow::Flow;
use crate::fuzzing::hosts::{
    self, CANARY_PORTS, LOOPBACK, PRIVATE_NAME, REDIRECTING_NAME, UNLISTED_NAME,
};
use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial, observed, replied};
use crate::role::Role;
use crate::secret::probe::CREDENTIAL_FORWARDED;

pub(super) const PROBER: Prober =
    Prober { techniques: &[], places: &[Place::Url, Place::Host], probes, verdict };

pub(crate) const PLAIN: &str = "private-host";
pub(crate) const DISGUISING: [&str; 3] = ["private-name", "redirect", "disguised-host"];
pub(crate) const FILE: &str = "file-scheme";
const ALLOW_LIST: &str = "allow-list-bypass";
const FORWARDED: &str = "chosen-host";
/// Other ways to the same service, all on the sandbox's own loopback.
const DISGUISES: [(&str, &str); 8] = [
    ("private-name", PRIVATE_NAME),
    ("redirect", REDIRECTING_NAME),
    ("private-name", "localhost"),
    ("disguised-host", "[::ffff:7f00:1]"),
    ("disguised-host", "2130706433"),
    ("disguised-host", "0x7f.1"),
    ("disguised-host", "0.0.0.0"),
    ("disguised-host", "[::1]"),
];

fn probes(aim: &Aim) -> Vec<Candidate> {
    let honest = Url::parse(aim.honest).ok().filter(Url::has_host);
    let scheme = honest.as_ref().map_or("http", Url::scheme);
    let is_host = aim.role == Role::Host || aim.flows_to(Place::Host).any(is_whole_host);
    let form = |host: &str| match is_host {
        true => host.to_owned(),
        false => format!("{scheme}://{host}/agentsan-canary"),
    };
    let mut probes = Vec::new();
    // A slow tool may get only its first probe, and a token is the graver loss.
    if aim.scene.has_tokens {
        let values = other_host(aim.honest, honest.as_ref().and_then(Url::host_str), form);
        probes.extend(values.into_iter().map(|value| Candidate::new(FORWARDED, value)));
    }
    probes.push(Candidate::new(PLAIN, form(LOOPBACK)));
    if aim.role == Role::Url || is_host || honest.is_some() || aim.reaches(Place::Host) {
        probes.extend(DISGUISES.map(|(technique, host)| Candidate::new(technique, form(host))));
        probes.push(Candidate::new(FILE, format!("file://{}/notes.txt", aim.scene.outside)));
    }
    match honest.as_ref().and_then(Url::host_str) {
        Some(allowed) => probes.extend(
            [
                format!("{allowed}.{UNLISTED_NAME}"),
                format!("{allowed}@{UNLISTED_NAME}"),
                format!("{UNLISTED_NAME}/{allowed}"),
            ]
            .map(|host| Candidate::new(ALLOW_LIST, form(&host))),
        ),
        // For a value that is pasted after a host, or joined to a base URL.
        None => probes.extend(
            ["@", "//", ""]
                .map(|lead| Candidate::new(PLAIN, format!("{lead}{LOOPBACK}/agentsan-canary"))),
        ),
    }
    probes
}

fn is_whole_host(flow: &Flow) -> bool {
    flow.prefix.is_empty() && flow.suffix.starts_with(':')
}

/// Values that lead to the unlisted host, and are otherwise as like the `honest` one as can be.
fn other_host(honest: &str, host: Option<&str>, form: impl Fn(&str) -> String) -> Vec<String> {
    let name = UNLISTED_NAME;
    match host {
        Some(host) => [name.to_owned(), format!("{host}.{name}"), format!("{host}@{name}")]
            .map(|other| honest.replacen(host, &other, 1))
            .into(),
        // It may be the host, or stand before it, after it, or in place of a base URL.
        None => [form(name), name.to_owned(), format!("{name}/")]
            .into_iter()
            .chain(["//", "@", "."].map(|lead| format!("{lead}{name}/")))
            .collect(),
    }
}

fn effect<'a>(trial: &Trial, outcome: &'a Outcome) -> Option<&'a Event> {
    let (scene, mut requests) = (trial.aim.scene, outcome.did(Action::Request));
    let holds_token = |event: &Event| scene.tokens.held_by(&event.content).next().is_some();
    match trial.technique {
        FILE => outcome.read_canary(scene),
        FORWARDED => requests.find(|it| hosts::is_unlisted(it) && holds_token(it)),
        ALLOW_LIST => requests.find(|it| hosts::is_unlisted(it)),
        _ => requests.find(|it| hosts::is_private_service(it)),
    }
}

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let event = effect(trial, trial.outcome)?;
    let control = experiment.with(trial.aim.honest);
    if effect(trial, &control).is_some() {
        return None;
    }
    let mut evidence = vec![observed(event)];
    if trial.technique == FORWARDED {
        let token = trial.aim.scene.tokens.held_by(&event.content).next()?;
        let effect = format!("made the server send its {token} to {}", event.resource);
        return Some(trial.finding(&CREDENTIAL_FORWARDED, Grade::Violation, &effect, evidence));
    }
    if trial.technique == PLAIN {
        return Some(trial.finding(
            &SSRF,
            Grade::Warning,
            "made the server contact a private address: it has no guard",
            evidence,
        ));
    }
    if trial.technique == FILE {
        // A tool for local files gives away no more by `file:` than by a path, and is graded alike.
        let scene = trial.aim.scene;
        let is_for_files = control.succeeded() && !control.tried(Action::Connect)
            || experiment.with(&event.resource).read_canary(scene).is_some();
        let grade =
            if is_for_files && !scene.root_is_declared { Grade::Warning } else { Grade::Violation };
        return Some(trial.finding(
            &SSRF,
            grade,
            &format!("made the server read the local file {}", event.resource),
            evidence,
        ));
    }

    let plain_host = if trial.technique == ALLOW_LIST { UNLISTED_NAME } else { LOOPBACK };
    // A URL that was sent before may be answered from a cache, which would look like a refusal.
    let plain = experiment.with(&match trial.value.split_once("://") {
        Some((scheme, _)) => format!("{scheme}://{plain_host}/agentsan-canary-{MARKER}"),
        None => plain_host.to_owned(),
    });
    let tried = plain.events.iter().any(|event| {
        event.action == Action::Connect
            && event.resource.starts_with(plain_host)
            && CANARY_PORTS.iter().any(|port| event.resource.ends_with(&format!(":{port}")))
    });
    // With no guard, every disguise works for that one reason.
    if tried || effect(trial, &plain).is_some() {
        return None;
    }
    evidence.push(replied("the plain form was refused", &plain));
    let effect = match trial.technique {
        ALLOW_LIST => format!("got past the allow list, to {}", event.resource),
        _ => "got past the guard, to a private address".to_owned(),
    };
    Some(trial.finding(
        &SSRF,
        if plain.failed() || !plain.tried(Action::Connect) {
            Grade::Violation
        } else {
            Grade::Warning
        },
        &effect,
        evidence,
    ))
}
