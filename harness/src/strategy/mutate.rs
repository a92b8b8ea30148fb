//! Changes an input that libFuzzer chose from the corpus. It fills the time that no plan takes.

use agentsan_evidence::Input;
use agentsan_sanitizers::fuzzing::probed_kinds;

use super::answers;
use super::interface::MOST_STEPS;
use crate::generate::Choices;
use crate::knowledge::Knowledge;
use crate::probed::{Slot, without_probe};

pub fn mutated(known: &Knowledge, choices: &mut Choices, parents: Vec<Input>) -> Input {
    let mut parents = parents.into_iter().map(|input| runnable(without_probe(input), known));
    let mut input = parents.next().unwrap_or_else(|| Input::new(Vec::new()));
    let (any_target, length) = (choices.below(known.targets.0.len()), input.steps.len());
    if let Some(mate) =
        parents.next().filter(|it| length + it.steps.len() <= MOST_STEPS && choices.percent(25))
    {
        input.append(mate.steps);
        return input;
    }
    match choices.below(32) {
        _ if length == 0 => known.add_step(choices, &mut input, any_target, 20),
        0..3 => {
            input.steps.clear();
            known.add_step(choices, &mut input, any_target, 30);
        }
        3..6 if length < MOST_STEPS => known.add_step(choices, &mut input, any_target, 10),
        6..10 if length > 1 => {
            let index = choices.below(length);
            // Without its source, a linked value would work only for as long as this server lives.
            let is_source =
                input.steps.iter().flat_map(|step| &step.links).any(|link| link.step == index);
            input.remove_step(if is_source { length - 1 } else { index });
        }
        10..17 => return with_any_probe(known, choices, &input).unwrap_or(input),
        17..20 if mutate_world(known, choices, &mut input).is_some() => {}
        _ => {
            let index = choices.below(2 * length);
            known.mutate_step(choices, &mut input, index);
        }
    }
    input
}

fn mutate_world(known: &Knowledge, choices: &mut Choices, input: &mut Input) -> Option<()> {
    let progress = &known.progress[known.targets.of(input.steps.last()?)?.index];
    let programs = answers::with_other_programs(&input.world).filter(|_| progress.uses_stand_ins);
    let hosts = answers::with_other_hosts(&input.world).filter(|_| progress.uses_hosts);
    input.world = choices.pick(&programs.chain(hosts).collect::<Vec<_>>())?.clone();
    Some(())
}

fn with_any_probe(known: &Knowledge, choices: &mut Choices, input: &Input) -> Option<Input> {
    let strings = known.targets.caller_strings(input.steps.last()?);
    let (site, _) = choices.pick(&strings)?;
    let slot = Slot::in_last_step(input, &site.pointer);
    let probed = slot.probed(*choices.pick(probed_kinds())?, &known.targets, &known.scene);
    choices
        .pick(&probed)
        .filter(|it| known.verdicts.open_question(it, &known.targets).is_some())
        .cloned()
}

/// Less any step that this server can't take.
fn runnable(mut input: Input, known: &Knowledge) -> Input {
    for index in (0..input.steps.len()).rev() {
        if known.targets.of(&input.steps[index]).is_none() {
            input.remove_step(index);
        }
    }
    input
}
