//! Proves that a loader of objects starts what its document names.

use agentsan_evidence::scan::Place;
use agentsan_evidence::{Finding, Grade};

use super::is_evidently_program;
use crate::code::rules::CODE_INJECTION;
use crate::fuzzing::documents::{self, OBJECTS};
use crate::fuzzing::trial::{Experiment, Prober, Trial, observed};

pub(crate) const PROBER: Prober = Prober {
    techniques: &[LOADER],
    places: &[Place::Loader],
    probes: |aim| documents::probes(LOADER, &OBJECTS, aim),
    verdict,
};

pub(crate) const LOADER: &str = "object-loader";
const LOADER_CWE: u32 = 502;

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let ran = trial.outcome.ran_canary()?;
    if is_evidently_program(trial.aim) || experiment.with(trial.aim.honest).ran_canary().is_some() {
        return None;
    }
    let effect = "was loaded as an object, which started a program";
    let finding = trial.finding(&CODE_INJECTION, Grade::Violation, effect, vec![observed(ran)]);
    let fix = "Read data with a loader that makes only data, such as JSON or a safe YAML loader.";
    Some(Finding { cwe: LOADER_CWE, fix: fix.into(), ..finding })
}
