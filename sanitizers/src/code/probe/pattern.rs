//! Proves that a regular expression's time doubles with every few characters of a short value.

use std::time::Duration;

use agentsan_evidence::scan::Place;
use agentsan_evidence::{Evidence, EvidenceKind, Finding, Grade};

use crate::code::rules::SLOW_PATTERN;
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial};

pub(crate) const PROBER: Prober = Prober {
    techniques: &[BACKTRACKING],
    places: &[Place::Pattern, Place::Subject],
    probes,
    verdict,
};

const BACKTRACKING: &str = "backtracking";
/// Each doubles the ways to match nothing, whatever the text, and then every way fails.
const FORK: &str = "(|)";
const NEVER: &str = r"\b\B";
const FIRST_REPEATS: usize = 8;
const MOST_REPEATS: usize = 36;
const LONGEST_UNIT: usize = 8;
const BUSY: Duration = Duration::from_millis(1500);
/// A busy machine makes one call slow, and does not make this many each slower than the last.
const DOUBLINGS: usize = 3;

fn probes(aim: &Aim) -> Vec<Candidate> {
    let as_pattern = aim.reaches(Place::Pattern).then_some(("", FORK, NEVER));
    let as_text = aim.flows_to(Place::Subject).map(|it| (&*it.prefix, &*it.suffix, "!\u{1}"));
    let values = as_pattern.into_iter().chain(as_text);
    values
        .map(|(lead, unit, end)| format!("{lead}{}{end}", unit.repeat(FIRST_REPEATS)))
        .map(|value| Candidate::new(BACKTRACKING, value))
        .collect()
}

/// Where the value repeats itself, and the part that it repeats.
fn repeated(value: &str) -> Option<(usize, &str)> {
    let units = (0..value.len()).flat_map(|at| (1..=LONGEST_UNIT).map(move |length| (at, length)));
    let mut units = units.filter_map(|(at, length)| Some((at, value.get(at..at + length)?)));
    units.find(|(at, unit)| value[*at..].starts_with(&unit.repeat(FIRST_REPEATS)))
}

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let (at, unit) = repeated(trial.value)?;
    let (mut value, mut times) = (trial.value.to_owned(), vec![trial.outcome.time]);
    for _ in FIRST_REPEATS..MOST_REPEATS {
        value.insert_str(at, unit);
        let time = experiment.with(&value).time;
        times.push(time);
        if time < BUSY {
            continue;
        }
        let mut steps = times.windows(2).rev().take(DOUBLINGS);
        if times.len() <= DOUBLINGS || !steps.all(|pair| pair[1] > pair[0].mul_f32(1.3)) {
            return None;
        }
        let last = times[times.len() - DOUBLINGS - 1..].iter().map(|time| format!("{time:.1?}"));
        let detail = format!("each `{unit}` more: {}", Vec::from_iter(last).join(", "));
        let evidence = vec![Evidence { kind: EvidenceKind::Reply, detail }];
        let effect = "kept the server busy for seconds, and a few more characters double that";
        let trial = Trial { value: &value, ..*trial };
        return Some(trial.finding(&SLOW_PATTERN, Grade::Warning, effect, evidence));
    }
    None
}
