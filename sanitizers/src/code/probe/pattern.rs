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
const RETIMINGS: usize = 2;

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
    let longer =
        |more: usize| [&trial.value[..at], &unit.repeat(more), &trial.value[at..]].concat();
    let times = doubling(trial.outcome.time, |more| experiment.with(&longer(more)).time)?;
    let last = times[times.len() - DOUBLINGS - 1..].iter().map(|time| format!("{time:.1?}"));
    let detail = format!("each `{unit}` more: {}", Vec::from_iter(last).join(", "));
    let evidence = vec![Evidence { kind: EvidenceKind::Reply, detail }];
    let effect = "kept the server busy for seconds, and a few more characters double that";
    let trial = Trial { value: &longer(times.len() - 1), ..*trial };
    Some(trial.finding(&SLOW_PATTERN, Grade::Warning, effect, evidence))
}

/// The time for each number of added repeats, if it grows step by step until the server is busy.
fn doubling(
    first: Duration,
    mut time_with: impl FnMut(usize) -> Duration,
) -> Option<Vec<Duration>> {
    let mut times = vec![first];
    for more in 1..=MOST_REPEATS - FIRST_REPEATS {
        times.push(time_with(more));
        if times[more] < BUSY {
            continue;
        }
        let from = more.checked_sub(DOUBLINGS)?;
        let grows = |times: &[Duration]| times.windows(2).all(|it| it[1] > it[0].mul_f32(1.3));
        // Other work on the machine only adds time, so a value counts with the least that it took.
        for _ in 0..RETIMINGS {
            let may_be_a_stall = times[more] > times[more - 1] * 3;
            if grows(&times[from..]) && !may_be_a_stall || times[more] < BUSY {
                break;
            }
            (from..=more).for_each(|at| times[at] = times[at].min(time_with(at)));
        }
        if times[more] >= BUSY {
            return grows(&times[from..]).then_some(times);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn doubled(more: usize) -> Duration {
        Duration::from_millis(1 << more)
    }

    #[test]
    fn one_call_that_other_work_slowed_does_not_hide_the_doubling() {
        for (slowed, delay) in (DOUBLINGS..12).flat_map(|it| [(it, doubled(it)), (it, BUSY)]) {
            let mut delay = Some(delay);
            let time_with =
                |more| doubled(more) + delay.take_if(|_| more == slowed).unwrap_or_default();
            let times = doubling(doubled(0), time_with);
            assert!(times.is_some_and(|it| it.len() > 10), "{slowed}");
        }
    }

    #[test]
    fn a_tool_that_is_slow_always_or_from_some_length_on_does_not_double() {
        assert_eq!(doubling(BUSY, |_| BUSY), None);
        assert_eq!(doubling(doubled(0), |more| if more < 9 { doubled(0) } else { BUSY }), None);
    }
}
