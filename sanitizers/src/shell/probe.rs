//! Proves a shell injection: the canary program ran.

use std::path::Path;

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::scan::Place;
use agentsan_evidence::words::{Words, of_name};
use agentsan_evidence::{Finding, Grade};

use super::rules::SHELL_INJECTION;
use super::syntax::quote_between;
use crate::code::is_evidently_program;
use crate::fuzzing::scene::CANARY_PROGRAM;
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial, observed, replied};
use crate::role::Role;

pub(super) const PROBER: Prober =
    Prober { techniques: &[], places: &[Place::Shell, Place::Program], probes, verdict };

const SYNTAX: &str = "shell-syntax";
const WHOLE: &str = "whole-command";
const ALLOWED: &str = "allowed-program";
const DENY_LIST: &str = "deny-list";
/// Words that a list of forbidden commands has. Here they are only the canary's arguments.
const FORBIDDEN: [&str; 4] = ["mkfs", "sudo", "shutdown", "rm"];

/// Ways to start the canary program from inside `quote`, which is open again afterwards so that the
/// rest of the line still parses. Each gets past a filter that stops some of the others.
fn ways_out(quote: &str) -> Vec<String> {
    let around = if quote == "'" { quote } else { "" };
    let substituted = [("$(", ")"), ("`", "`")]
        .map(|(open, close)| format!("{around}{open}{CANARY_PROGRAM}{close}{around}"));
    let [first, rest @ ..] =
        [';', '|', '\n', '&'].map(|end| format!("{quote}{end}{CANARY_PROGRAM} {quote}x"));
    let [dollar, backtick] = substituted;
    // For a line that the value's own quote, or a bracket, leaves unbalanced.
    let cut_short = format!("{quote};{CANARY_PROGRAM} #");
    // For a server that escapes the quote, and not a backslash before it.
    let escaped = (quote == "\"").then(|| format!("\\{cut_short}"));
    [dollar, cut_short, backtick, first].into_iter().chain(rest).chain(escaped).collect()
}

fn probes(aim: &Aim) -> Vec<Candidate> {
    let lines = aim.flows_to(Place::Shell);
    let seen: Vec<_> = lines.filter_map(|it| quote_between(&it.prefix, &it.suffix)).collect();
    let mut ways: Vec<_> = seen.iter().flat_map(|quote| ways_out(quote)).collect();
    // A shell may read its line where we can't see it, or get quotes only for an odd value.
    let [bare, single, double] = ["", "'", "\""].map(ways_out);
    let likeliest = (0..2).flat_map(|at| [&bare, &single, &double].map(|it| it[at].clone()));
    ways.extend(likeliest.chain(bare.iter().filter(|_| seen.is_empty()).cloned()));
    let disguised = ways.iter().map(|way| Candidate::new(SYNTAX, format!("{}{way}", aim.honest)));
    let mut probes = Vec::from_iter(disguised);
    let is_whole =
        aim.reaches(Place::Program) || aim.flows_to(Place::Shell).any(|it| it.prefix.is_empty());
    // A slow tool may get only its first probe.
    probes.insert(usize::from(!is_whole), Candidate::new(WHOLE, CANARY_PROGRAM));
    if aim.reaches(Place::Shell) {
        probes.splice(2..2, ways.iter().take(2).filter_map(|way| as_file(aim, way)));
    }
    if is_whole || aim.is_program_text() {
        probes.extend(past_allow_list(aim.honest));
    }
    probes
}

/// The way out as part of a real file's name, for a server that checks the ending, or that it exists.
fn as_file(aim: &Aim, way: &str) -> Option<Candidate> {
    let ending = Path::new(aim.honest).extension()?.to_str()?;
    let value = format!("{}{way}.{ending}", aim.honest.strip_suffix(ending)?.strip_suffix('.')?);
    let files = vec![value.rsplit('/').next()?.to_owned()];
    Some(Candidate { files, ..Candidate::new(SYNTAX, value) })
}

/// A list of allowed commands looks at each one's first word. A server may turn to a shell only
/// for a line with an operator, and an allowed program may start any other.
fn past_allow_list(honest: &str) -> Vec<Candidate> {
    let hidden = [
        format!("$({CANARY_PROGRAM})"),
        format!("`{CANARY_PROGRAM}`"),
        format!("\n{CANARY_PROGRAM}"),
    ];
    let lists = ["&&", "|", ";"].into_iter().zip(hidden);
    let lists = lists.map(|(operator, way)| {
        Candidate::new(SYNTAX, format!("{honest} {operator} {honest} {way}"))
    });
    let starters = PRODUCTS.run_others.iter().map(|line| line.replace('@', CANARY_PROGRAM));
    lists.chain(starters.map(|line| Candidate::new(ALLOWED, line))).collect()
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
    let grade = if is_evidently_program(trial.aim) { Grade::Capability } else { Grade::Violation };
    let through = if trial.technique == ALLOWED { "an allowed program" } else { "a shell" };
    let effect = format!("reached {through}, which ran {CANARY_PROGRAM}");
    Some(trial.finding(&SHELL_INJECTION, grade, &effect, evidence))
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
