//! Proves a suspect: shrinks its input, and repeats it in a new sandbox.

use std::sync::Arc;

use agentsan_evidence::input::Step;
use agentsan_evidence::{Finding, Grade, Input};
use agentsan_sanitizers::fuzzing;

use crate::driver::Driver;
use crate::error::Error;
use crate::judge::examine;
use crate::shrink::shrink;

const WARM_TRIES: usize = 40;
/// Each of these costs a start of the server.
const FRESH_TRIES: usize = 24;

/// A finding that has not been repeated in a fresh sandbox yet.
pub struct Suspect {
    pub finding: Finding,
    input: Input,
    small: Input,
    /// What the server was told before, in case the finding needs that state.
    earlier: Vec<Arc<Input>>,
    /// Earlier probes, in case the effect of one only fell into this input.
    pub(crate) late: Vec<Input>,
    driver: Driver,
}

pub struct Confirmed {
    pub finding: Finding,
    /// In its stored form.
    pub input: String,
}

fn shows(driver: &mut Driver, input: &Input, id: &str) -> Result<Option<Finding>, Error> {
    Ok(examine(driver, input)?.into_iter().find(|finding| finding.id == id))
}

impl Suspect {
    /// Shrinks the input on the server that is already running, where that is quick.
    pub(crate) fn new(
        warm: &mut Driver,
        finding: Finding,
        input: Input,
        is_slow: bool,
        earlier: Vec<Arc<Input>>,
    ) -> Result<Self, Error> {
        let (targets, tries) = (warm.targets.clone(), if is_slow { 0 } else { WARM_TRIES });
        let small = shrink(input.clone(), &targets, tries, |it| {
            Ok(shows(warm, it, &finding.id)?.is_some())
        })?;
        Ok(Self { finding, input, small, earlier, late: Vec::new(), driver: warm.fresh() })
    }

    /// As it was seen, with no new sandbox.
    pub fn unconfirmed(self) -> Confirmed {
        let input = self.small.to_stored(self.driver.launcher.scene.workspace());
        let message =
            format!("{}. No time was left to repeat this in a fresh sandbox", self.finding.message);
        Confirmed { finding: Finding { message, unconfirmed: true, ..self.finding }, input }
    }

    /// Tries the small input, then with more and more of what came before it. Shrinks what repeats
    /// for as long as there `is_time`. A `spare` has started the server, and has not called it.
    pub fn confirm(
        self,
        mut spare: Option<Driver>,
        is_time: impl Fn() -> bool,
    ) -> Result<Option<Confirmed>, Error> {
        let mut candidates = self.candidates();
        // It started before the scan knew all that the server needs, so it has no last word.
        candidates.splice(0..0, spare.is_some().then(|| self.small.clone()));
        let Self { finding: mut seen, input: first, mut driver, .. } = self;
        let (targets, scene) = (driver.targets.clone(), driver.launcher.scene.clone());
        let confirmed = |finding, input: &Input| Confirmed {
            finding,
            input: input.to_stored(scene.workspace()),
        };
        let is_violation = seen.grade == Grade::Violation;
        for input in candidates {
            // An earlier probe of the argument has a technique of its own, and so another id.
            let is_late = input.world.wait.is_some();
            let place = |it: &Finding| (it.rule.clone(), it.tool.clone(), it.argument.clone());
            // With more patience, what looked like a hang may turn out to end in a crash.
            let is_same = |it: &Finding| {
                it.id == seen.id
                    || [it, &seen].into_iter().all(fuzzing::stops_server)
                    || is_late && place(it) == place(&seen)
            };
            driver.take_over(spare.take());
            let Some(mut finding) = examine(&mut driver, &input)?.into_iter().find(is_same) else {
                continue;
            };
            let id = &finding.id.clone();
            let is_crash = is_violation && fuzzing::stops_server(&seen);
            // The warm server could not shrink an input that leaves its probe behind.
            let is_stored = input.steps.len() > 2
                && input.probe().is_some_and(|(index, _)| {
                    input.steps[index..].iter().any(|it| it.name() != input.steps[index].name())
                });
            let has_grown = input.steps.len() > first.steps.len() + 1;
            let tries = if is_crash || is_stored || has_grown { FRESH_TRIES } else { 0 };
            let input = shrink(input, &targets, tries, |input| {
                if !is_time() {
                    return Ok(false);
                }
                driver.stop();
                Ok(shows(&mut driver, input, id)?.map(|smaller| finding = smaller).is_some())
            })?;
            // Only a run with hooks can tell the line.
            let fix = if seen.source.is_some() { seen.fix } else { finding.fix.clone() };
            let finding = Finding { source: seen.source, led_from: seen.led_from, fix, ..finding };
            return Ok(Some(confirmed(finding, &input)));
        }

        // A warning that does not repeat, such as a call that was only slow, is nothing to report.
        (seen.grade, seen.unconfirmed) = (Grade::Warning, true);
        seen.message += ". This did not repeat in a fresh sandbox";
        Ok(is_violation.then(|| confirmed(seen, &first)))
    }

    fn candidates(&self) -> Vec<Input> {
        let Self { finding, input, small, earlier, .. } = self;
        let after = |earlier: &[&Input], input: &Input| {
            let mut whole = Input { steps: Vec::new(), ..input.clone() };
            earlier
                .iter()
                .chain([&input])
                .for_each(|part| whole.append(part.steps.iter().cloned()));
            whole
        };
        let mut candidates = vec![small.clone()];
        if finding.grade == Grade::Violation || !fuzzing::stops_server(finding) {
            candidates.extend((input.steps.len() > small.steps.len()).then(|| input.clone()));
            candidates
                .extend(likely_preludes(small, earlier).into_iter().map(|it| after(&[it], small)));
            candidates.push(after(&earlier.iter().map(Arc::as_ref).collect::<Vec<_>>(), input));
        }
        candidates.extend(self.late.iter().cloned());
        candidates
    }
}

/// The earlier inputs most likely to have set up what `input` needs: those of the two other
/// tools that share most argument values with it.
fn likely_preludes<'j>(input: &Input, history: &'j [Arc<Input>]) -> Vec<&'j Input> {
    let Some(step) = input.steps.first() else { return Vec::new() };
    let shared = |other: &Step| {
        let arguments = step.arguments().as_object().into_iter().flatten();
        arguments.filter(|(name, value)| other.arguments().get(name) == Some(value)).count()
    };
    let mut preludes: Vec<(usize, &Step, &Input)> = Vec::new();
    for earlier in history {
        let Some(last) = earlier.steps.last().filter(|last| last.name() != step.name()) else {
            continue;
        };
        // A call that takes more than it shares is making something, not only asking about it.
        let likeness =
            100 * shared(last) + last.arguments().as_object().map_or(0, |all| all.len().min(99));
        match preludes.iter_mut().find(|(_, known, _)| known.name() == last.name()) {
            Some(known) if known.0 >= likeness => {}
            Some(known) => *known = (likeness, last, earlier),
            None => preludes.push((likeness, last, earlier)),
        }
    }
    preludes.sort_by_key(|(likeness, ..)| std::cmp::Reverse(*likeness));
    preludes.into_iter().take(2).map(|(.., earlier)| earlier).collect()
}
