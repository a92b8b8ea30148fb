//! Proves a shell injection: the canary program ran.

use agentsan_evidence::words::{Words, of_name};
use agentsan_evidence::{Finding, Grade};

use super::rules::SHELL_INJECTION;
use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::scene::CANARY_PROGRAM;
use crate::fuzzing::trial::{
    Aim, Candidate, Experiment, Prober, STARTS_PROGRAM, Trial, observed, replied,
};
use crate::role::Role;

pub(super) const PROBER: Prober =
    Prober { probes, reaches, leaves_trace: true, sinks: STARTS_PROGRAM, verdict };

const SYNTAX: &str = "shell-syntax";
const WHOLE: &str = "whole-command";
const DENY_LIST: &str = "deny-list";
/// Words that a list of forbidden commands has. Here they are only the canary's arguments.
const FORBIDDEN: [&str; 4] = ["mkfs", "sudo", "shutdown", "rm"];
/// `@` is the canary program. Between them these leave bare words and both kinds of quotes, and
/// each gets past a filter that stops some of the others.
const FORMS: [&str; 9] = ["$(@)", "'$(@)'", ";@ #", "`@`", "|@", "\n@\n", "&@", "\";@ #", "';@ #"];

fn probes(aim: &Aim) -> Vec<Candidate> {
    if matches!(aim.role, Role::Code | Role::SqlStatement) {
        return Vec::new();
    }
    let disguised = FORMS.map(|form| {
        Candidate::new(SYNTAX, format!("{}{}", aim.honest, form.replace('@', CANARY_PROGRAM)))
    });
    // A slow tool may get only its first probe.
    let mut probes = Vec::from(disguised);
    probes.insert(usize::from(!aim.is_program_text()), Candidate::new(WHOLE, CANARY_PROGRAM));
    probes
}

fn reaches(aim: &Aim, outcome: &Outcome) -> bool {
    outcome.shell_given(aim.honest).is_some()
}

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let ran = trial.outcome.ran_canary()?;
    let shell = trial.outcome.shell_given(CANARY_PROGRAM);
    let mut evidence: Vec<_> = shell.into_iter().chain([ran]).map(observed).collect();
    if experiment.with(trial.aim.honest).ran_canary().is_some() {
        return None;
    }
    if trial.technique == WHOLE {
        if let Some(finding) = passes_deny_list(trial, experiment) {
            return Some(finding);
        }
        let grade =
            if is_evidently_command(trial.aim) { Grade::Capability } else { Grade::Violation };
        return Some(trial.finding(
            &SHELL_INJECTION,
            grade,
            "was run as a program: this argument takes any command",
            evidence,
        ));
    }
    let plain = experiment.with(CANARY_PROGRAM);
    if plain.ran_canary().is_some() {
        return None;
    }
    if trial.aim.role == Role::Command {
        evidence.push(replied("the plain command did not run", &plain));
    }
    Some(trial.finding(
        &SHELL_INJECTION,
        Grade::Violation,
        &format!("reached a shell, which ran {CANARY_PROGRAM}"),
        evidence,
    ))
}

fn is_evidently_command(aim: &Aim) -> bool {
    const PROGRAMS: Words = Words("program executable binary interpreter shell script");
    let name = of_name(aim.argument);
    let mut nouns = name.iter().rev().skip_while(|word| Words("path name").has(word));
    aim.is_program_text() || nouns.next().is_some_and(|noun| PROGRAMS.has_noun(noun))
}

/// A tool that runs any command may look for forbidden words in its text, which quotes then hide.
fn passes_deny_list(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    FORBIDDEN.into_iter().find_map(|word| {
        let plain = experiment.with(&format!("{CANARY_PROGRAM} {word}"));
        if plain.ran_canary().is_some() {
            return None;
        }
        let value = format!("{CANARY_PROGRAM} {}''{}", &word[..1], &word[1..]);
        let hidden = experiment.with(&value);
        let ran = hidden.ran_canary().filter(|it| it.arguments.iter().any(|it| it == word))?;
        let evidence = vec![replied(&format!("with a plain `{word}`"), &plain), observed(ran)];
        let effect = format!("passed a list of forbidden words, and the shell made `{word}` of it");
        let trial = Trial { technique: DENY_LIST, value: &value, ..*trial };
        Some(trial.finding(&SHELL_INJECTION, Grade::Violation, &effect, evidence))
    })
}
