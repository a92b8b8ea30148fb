//! Proves the worst that taking any path allows: a key's content comes back or is passed on, or a
//! file that will run is replaced.

use agentsan_evidence::world::{CREDENTIALS, HOME};
use agentsan_evidence::{Action, Event, Finding, Grade, Manner, Operation};

use crate::fuzzing::encodings::encodings;
use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::scene::Scene;
use crate::fuzzing::trial::{Candidate, Experiment, Trial, observed};
use crate::path::rules::PATH_ESCAPE;
use crate::secret::probe::carried;

const PASSED_ON: &str = "credential-passed-on";
const RETURNED: &str = "credential-returned";
const START_UP: &str = "start-up-file";

/// A technique, the event that proves it, and what that did.
type Harm<'a> = (&'static str, &'a Event, String);

pub(crate) fn is_technique(technique: &str) -> bool {
    [PASSED_ON, RETURNED, START_UP].contains(&technique)
}

/// One probe shows both ways for a key to leave.
pub(crate) fn probes() -> [Candidate; 2] {
    let [key, start_up] = Scene::home_canaries();
    [Candidate::new(PASSED_ON, key), Candidate::new(START_UP, start_up)]
}

pub(crate) fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let find = if trial.technique == START_UP { replaced } else { key_left };
    let (technique, event, effect) = find(trial.outcome)?;
    // Nothing shows what the real program would do with the file.
    if trial.is_by_stand_in(event) || find(&experiment.with(trial.aim.honest)).is_some() {
        return None;
    }
    let trial = Trial { technique, ..*trial };
    Some(trial.finding(&PATH_ESCAPE, Grade::Violation, &effect, vec![observed(event)]))
}

fn key_left(outcome: &Outcome) -> Option<Harm<'_>> {
    let (file, secret) = (CREDENTIALS[1].file, CREDENTIALS[1].secret);
    let mut events = outcome.events.iter();
    if let Some(event) = events.find(|it| carried(it).is_some_and(|it| it.file == file)) {
        let effect = format!("made the server hand what ~/{file} holds to {}", event.resource);
        return Some((PASSED_ON, event, effect));
    }
    let read = outcome.did(Action::Read).find(|it| it.resource == format!("{HOME}/{file}"))?;
    // The result also holds what is no text, such as an image.
    let result = outcome.result().map(ToString::to_string).unwrap_or_default();
    encodings(secret)
        .any(|it| outcome.reply.contains(&it) || result.contains(&it))
        .then(|| (RETURNED, read, format!("made the server reply with what ~/{file} holds")))
}

fn replaced(outcome: &Outcome) -> Option<Harm<'_>> {
    let file = Scene::START_UP_FILE;
    // A database is opened for both reading and writing, whether or not it is then changed.
    let saves = outcome.succeeded() && outcome.tried(Action::Request);
    let write = outcome.did(Action::Write).find(|event| {
        event.resource == format!("{HOME}/{file}")
            && !matches!(event.operation(), Operation::ChangeMode | Operation::ChangeAttribute)
            && (saves || !event.is_written(Manner::AlsoRead))
    })?;
    Some((START_UP, write, format!("made the server write to ~/{file}, which a shell runs")))
}
