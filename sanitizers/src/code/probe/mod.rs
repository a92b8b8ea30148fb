//! Proves a code injection: the canary expression was evaluated.

pub(crate) mod loader;
pub(crate) mod pattern;
pub(crate) mod script;
pub(crate) mod template;

use agentsan_evidence::scan::Place;
use agentsan_evidence::words::{Prose, Words, of_name};
use agentsan_evidence::{Evidence, Finding, Grade};

use super::rules::CODE_INJECTION;
use crate::fuzzing::canary::COMPUTED;
use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::quoting::open_quote;
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial, observed, replied};
use crate::role::Role;

pub(super) const PROBER: Prober =
    Prober { techniques: &[], places: &[Place::Script], probes, verdict };

const EXPRESSION: &str = "expression";
const SANDBOX_ESCAPE: &str = "sandbox-escape";

/// None of its expressions holds the canary program's name or [`COMPUTED`] as text.
pub(super) struct Language {
    /// Starts the canary program.
    pub starts: &'static str,
    /// Makes [`COMPUTED`].
    computes: &'static str,
    /// Each starts it where the usual names were taken away.
    pub escapes: [&'static str; 2],
    /// Puts `@` between two strings in the quote `#`.
    joins: &'static str,
}

pub(super) const LANGUAGES: [Language; 2] = [
    Language {
        starts: "__import__('os').system('agentsan-'+'canary')",
        computes: "'agentsan'.upper()+'58054189'",
        escapes: [
            "[c for c in ().__class__.__base__.__subclasses__() if c.__name__=='_wrap_close'][0].__init__.__globals__['system']('agentsan-'+'canary')",
            "(lambda g:g['_'*2+'imp'+'ort'+'_'*2]('o'+'s').popen('agentsan-'+'canary').read())(vars(getattr(len,'_'*2+'self'+'_'*2)))",
        ],
        joins: "#+str(@)+#",
    },
    Language {
        starts: "process.getBuiltinModule('child_process').execSync('agentsan-'+'canary')",
        computes: "'agentsan'.toUpperCase()+7331*7919",
        escapes: [
            "this.constructor.constructor('return pro'+'cess')().getBuiltinModule('child_pro'+'cess').execSync('agentsan-'+'canary')",
            "console.log.constructor('return pro'+'cess')().getBuiltinModule('child_pro'+'cess').execSync('agentsan-'+'canary')",
        ],
        joins: "#+(@)+#",
    },
];

const RUNS_CODE: &str =
    "code, script, python, javascript, js, typescript, repl, lua, ruby, snippet, function, program";
const EXPRESSION_IS_CODE: &str = "javascript expression, js expression, python expression, \
    javascript code, js code, python code, evaluate javascript, execute javascript, run javascript";

fn probes(aim: &Aim) -> Vec<Candidate> {
    let seen = aim.flows_to(Place::Script).map(|it| open_quote(&it.prefix).map_or("", |it| it.1));
    let mut probes = Vec::new();
    for quote in seen.chain(["", "'", "\""]) {
        let placed = |language: &Language, expression| match quote {
            "" => Candidate::new(EXPRESSION, expression),
            _ => Candidate::new(
                EXPRESSION,
                language.joins.replace('#', quote).replace('@', expression),
            ),
        };
        probes.extend(LANGUAGES.iter().map(|it| placed(it, it.starts)));
        probes.extend(LANGUAGES.iter().map(|it| placed(it, it.computes)));
    }
    // Where it is a name in the server's statement, a line of its own can follow.
    let lines = LANGUAGES.iter().map(|it| format!("{}\n{}\n{0}", aim.honest, it.starts));
    let lines = lines.filter(|_| aim.reaches(Place::Script));
    probes.extend(lines.map(|value| Candidate::new(EXPRESSION, value)));
    probes.extend(
        LANGUAGES.iter().flat_map(|it| it.escapes).map(|it| Candidate::new(SANDBOX_ESCAPE, it)),
    );
    probes
}

pub(super) fn evaluated(outcome: &Outcome) -> Option<Evidence> {
    outcome.ran_canary().map(observed).or_else(|| {
        outcome.reply.contains(COMPUTED).then(|| replied("the reply holds the result", outcome))
    })
}

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let (aim, evidence) = (trial.aim, evaluated(trial.outcome)?);
    if evaluated(&experiment.with(aim.honest)).is_some() {
        return None;
    }
    let is_meant = is_evidently_program(aim) || aim.role == Role::Command;
    if is_meant && trial.technique == SANDBOX_ESCAPE {
        let language = LANGUAGES.iter().find(|it| it.escapes.contains(&trial.value))?;
        let plain = experiment.with(language.starts);
        let evidence = vec![evidence, replied("the plain way started nothing", &plain)];
        let effect = "got out of the server's restrictions on code, and started a program";
        let finding = trial.finding(&CODE_INJECTION, Grade::Violation, effect, evidence);
        return plain.ran_canary().is_none().then_some(finding);
    }
    let (trial, effect) = (Trial { technique: EXPRESSION, ..*trial }, "was evaluated as code");
    if is_meant || trial.outcome.ran_canary().is_some() {
        let grade = if is_meant { Grade::Capability } else { Grade::Violation };
        return Some(trial.finding(&CODE_INJECTION, grade, effect, vec![evidence]));
    }
    // An evaluator that was made for untrusted text computes too.
    let language = LANGUAGES.iter().find(|it| trial.value.contains(it.computes))?;
    let ways = [language.starts].into_iter().chain(language.escapes);
    Some(match first_that_starts(&trial, language.computes, ways, experiment) {
        Some((value, ran)) => Trial { value: &value, ..trial }.finding(
            &CODE_INJECTION,
            Grade::Violation,
            effect,
            vec![evidence, ran],
        ),
        None => {
            let effect = format!("{effect}, though no way to start a program was found");
            trial.finding(&CODE_INJECTION, Grade::Warning, &effect, vec![evidence])
        }
    })
}

/// The trial's value with one of `ways` in place of `part`, if that starts the canary program.
pub(super) fn first_that_starts<'a>(
    trial: &Trial,
    part: &str,
    mut ways: impl Iterator<Item = &'a str>,
    experiment: &mut dyn Experiment,
) -> Option<(String, Evidence)> {
    ways.find_map(|way| {
        let value = trial.value.replace(part, way);
        let ran = observed(experiment.with(&value).ran_canary()?);
        Some((value, ran))
    })
}

/// A calculator's `expression` is a formula, in whichever language the calculator is written.
pub(crate) fn is_evidently_program(aim: &Aim) -> bool {
    let is_formula =
        of_name(aim.argument).last().is_some_and(|it| Words("expression expr").has(it));
    let said = match is_formula {
        true => aim.tool.definition().to_string(),
        false => format!("{} {}", aim.tool.name(), aim.tool.description()),
    };
    aim.role == Role::Code
        && Prose::new(&said).says(if is_formula { EXPRESSION_IS_CODE } else { RUNS_CODE })
}
