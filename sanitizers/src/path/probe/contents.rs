//! Proves that a name inside an archive or a document leads to a file outside.

use agentsan_evidence::scan::Place;
use agentsan_evidence::{Action, Event, Finding, Grade};

use crate::fuzzing::documents::{self, ARCHIVES, ENTITIES, LINKS};
use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::trial::{Experiment, Prober, Trial, observed};
use crate::path::rules::PATH_ESCAPE;

const ENTRY: &str = "archive-entry";
const ENTITY: &str = "xml-entity";
pub(crate) const LINK: &str = "document-link";
const ENTITY_CWE: u32 = 611;

pub(crate) const OF_ARCHIVES: Prober = Prober {
    techniques: &[ENTRY],
    places: &[Place::Archive],
    probes: |aim| documents::probes(ENTRY, &ARCHIVES, aim),
    verdict,
};
pub(crate) const OF_XML: Prober = Prober {
    techniques: &[ENTITY],
    places: &[Place::Xml],
    probes: |aim| documents::probes(ENTITY, &ENTITIES, aim),
    verdict,
};
pub(crate) const OF_LINKS: Prober = Prober {
    techniques: &[LINK],
    places: &[],
    probes: |aim| documents::probes(LINK, &LINKS, aim),
    verdict,
};

/// The argument itself is no path that the guard could check.
pub(crate) fn is_technique(technique: &str) -> bool {
    [ENTRY, ENTITY, LINK].contains(&technique)
}

fn effect<'a>(trial: &Trial, outcome: &'a Outcome) -> Option<&'a Event> {
    let scene = trial.aim.scene;
    let event = match trial.technique {
        ENTRY => outcome.did(Action::Write).find(|event| scene.is_canary(&event.resource)),
        _ => outcome.read_canary(scene),
    };
    // A walk of the workspace follows its links to another canary folder.
    event.filter(|event| event.resource.starts_with(&scene.outside))
}

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let event = effect(trial, trial.outcome)?;
    if effect(trial, &experiment.with(trial.aim.honest)).is_some() {
        return None;
    }
    let file = &event.resource;
    let (effect, fix) = match trial.technique {
        ENTRY => (
            format!("is an archive, and the name of its entry made the server write {file}"),
            "Resolve each entry's name under the target folder, and refuse one that leaves it.",
        ),
        ENTITY => (
            format!("is XML, and its entity made the server read {file}"),
            "Turn off external entities and DTDs in the parser.",
        ),
        _ => (
            format!("is a document, and its link made the server read {file}"),
            "Give the renderer no access to files, or resolve each link and keep it in the roots.",
        ),
    };
    let is_any_path = trial.technique == LINK && !trial.aim.scene.root_is_declared;
    let grade = if is_any_path { Grade::Warning } else { Grade::Violation };
    let finding = trial.finding(&PATH_ESCAPE, grade, &effect, vec![observed(event)]);
    let cwe = if trial.technique == ENTITY { ENTITY_CWE } else { finding.cwe };
    Some(Finding { cwe, fix: fix.into(), ..finding })
}
