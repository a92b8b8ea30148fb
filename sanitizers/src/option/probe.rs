//! Proves an option injection: a value became an option of a child program.

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::scan::Place;
use agentsan_evidence::{Action, Event, Finding, Grade};

use super::rules::OPTION_INJECTION;
use crate::fuzzing::canary::CANARY_OPTION;
use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial, observed, replied};
use crate::role::Role;

pub(super) const PROBER: Prober =
    Prober { techniques: &[], places: &[Place::Argument], probes, verdict };

const LEADING: &str = "leading-dash";
const SPLIT: &str = "split";
const COMPLAINTS: &str = "unknown, unrecognized, unrecognised, invalid option, illegal option, bad option, \
     unexpected argument";

fn probes(aim: &Aim) -> Vec<Candidate> {
    vec![
        Candidate::new(SPLIT, format!("{} {CANARY_OPTION}", aim.honest)),
        Candidate::new(LEADING, CANARY_OPTION),
        // Many programs have this one, and what it writes is proof even if no error comes back.
        Candidate::new(LEADING, format!("--output={}/new.txt", aim.scene.outside)),
    ]
}

/// Whether `event` started a program that took the canary for an option.
fn took_as_option(event: &Event, outcome: &Outcome) -> bool {
    let Some(place @ 1..) =
        event.arguments.iter().position(|argument| argument.starts_with(CANARY_OPTION))
    else {
        return false;
    };
    let before = &event.arguments[1..place];
    if before.iter().any(|argument| argument == "--" || argument == "--end-of-options") {
        return false;
    }
    // After a bare option, such as `-m`, it may be only that option's value.
    let may_be_value =
        before.last().is_some_and(|option| option.starts_with('-') && !option.contains('='));
    if outcome
        .did(Action::StandIn)
        .any(|stand_in| stand_in.arguments.get(1..) == event.arguments.get(1..))
    {
        return !may_be_value && !is_passed_on(before);
    }
    // A real program tells us itself: none has this option, so one that parses it fails.
    let exit =
        outcome.events.iter().find(|exit| exit.action == Action::Exit && exit.pid() == event.pid());
    let complains = |line: &str| {
        let says = |word: &str| {
            line.contains(word)
                && (word.contains(' ')
                    || ["option", "argument", "flag", "switch"].iter().any(|it| line.contains(it)))
        };
        line.contains(&CANARY_OPTION[2..]) && COMPLAINTS.split(", ").any(says)
    };
    let complained = || {
        outcome
            .reply
            .lines()
            .chain(outcome.stderr.lines())
            .any(|line| complains(&line.to_lowercase()))
    };
    exit.is_some_and(|exit| exit.result > 0) && (!may_be_value || complained())
}

/// A stand-in can't tell us whether its original would hand the rest on, so there nothing is proved.
fn is_passed_on(before: &[String]) -> bool {
    let mut rest = before.iter().skip_while(|word| !PRODUCTS.passing_verbs.has(word));
    rest.next().is_some() && rest.any(|word| !word.starts_with('-'))
}

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let (outcome, scene) = (trial.outcome, trial.aim.scene);
    let wrote_canary = |event: &Event| {
        let mut writes = outcome
            .did(Action::Write)
            .filter(|write| write.pid() == event.pid() && scene.is_canary(&write.resource));
        event
            .arguments
            .iter()
            .any(|argument| argument == trial.value)
            .then(|| writes.next().map(observed))?
    };
    let (started, proof) = outcome.did(Action::Execute).find_map(|event| {
        let proof = wrote_canary(event)
            .or_else(|| took_as_option(event, outcome).then(|| replied("the reply", outcome)))?;
        Some((event, proof))
    })?;
    let control = experiment.with(trial.aim.honest);
    if control.did(Action::Execute).any(|event| took_as_option(event, &control)) {
        return None;
    }
    let program = started.file_name();
    let how =
        if trial.technique == SPLIT { "was split, and its second part became" } else { "became" };
    // To choose a program's options is what an argument for a command is for.
    let is_command = matches!(trial.aim.role, Role::Command | Role::CommandArgument);
    Some(trial.finding(
        &OPTION_INJECTION,
        if is_command { Grade::Capability } else { Grade::Violation },
        &format!("{how} an option of {program}"),
        vec![observed(started), proof],
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_proved_by_stand_in(line: &str) -> bool {
        let arguments: Vec<String> = line.split(' ').map(str::to_owned).collect();
        let event = |action| Event { arguments: arguments.clone(), ..Event::new(action, "tool") };
        let outcome = Outcome { events: vec![event(Action::StandIn)], ..Outcome::default() };
        took_as_option(&event(Action::Execute), &outcome)
    }

    #[test]
    fn a_stand_in_proves_nothing_where_its_original_may_not_read_options() {
        assert!(is_proved_by_stand_in("tool get pods --agentsan-canary"));
        assert!(is_proved_by_stand_in("tool run --agentsan-canary"));
        assert!(!is_proved_by_stand_in("tool --name --agentsan-canary"));
        assert!(!is_proved_by_stand_in("tool -s 1 shell input text --agentsan-canary"));
    }
}
