//! Proves that a value is run as a template. An engine with a sandbox multiplies too, so only one
//! that starts a program is a flaw.

use agentsan_evidence::scan::Place;
use agentsan_evidence::{Finding, Grade};

use super::{LANGUAGES, evaluated, first_that_starts, is_evidently_program};
use crate::code::rules::CODE_INJECTION;
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial};
use crate::role::Role;

pub(crate) const PROBER: Prober =
    Prober { techniques: &[TEMPLATE], places: &[Place::Template, Place::Script], probes, verdict };

pub(crate) const TEMPLATE: &str = "template";
const TEMPLATE_CWE: u32 = 1336;
const PRODUCT: &str = "7331*7919";
/// How engines mark an expression `@`, each with its usual way to a program.
const FORMS: [(&str, &str); 5] = [
    ("{{@}}", ESCAPES[0]),
    ("${@}", LANGUAGES[0].starts),
    ("<%=@%>", LANGUAGES[1].starts),
    ("#{@}", LANGUAGES[1].starts),
    ("{@}", LANGUAGES[0].starts),
];
/// In the product's place, each starts the canary program in some engines that have no sandbox.
const ESCAPES: [&str; 7] = [
    "cycler.__init__.__globals__.os.system('agentsan-'+'canary')",
    LANGUAGES[0].starts,
    LANGUAGES[1].starts,
    "''.sub.constructor(\"process.getBuiltinModule('child_process').execSync('agentsan-'+'canary')\")()",
    "system('agentsan-'+'canary')",
    "T(java.lang.Runtime).getRuntime().exec('agentsan-'+'canary')",
    "'freemarker.template.utility.Execute'?new()('agentsan-'+'canary')",
];

fn probes(aim: &Aim) -> Vec<Candidate> {
    let products = FORMS.map(|(form, _)| format!("AGENTSAN{}", form.replace('@', PRODUCT)));
    // What is rendered may go to a file or a host, and then no reply shows the product.
    let starts = FORMS.into_iter().chain([("{{@}}", ESCAPES[3]), ("${@}", LANGUAGES[1].starts)]);
    let starts = starts.map(|(form, way)| form.replace('@', way));
    let starts = starts.filter(|_| aim.reaches(Place::Template) || aim.reaches(Place::Script));
    products.into_iter().chain(starts).map(|value| Candidate::new(TEMPLATE, value)).collect()
}

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let (aim, mut evidence) = (trial.aim, vec![evaluated(trial.outcome)?]);
    let is_meant = is_evidently_program(aim) || aim.role == Role::Command;
    if is_meant || evaluated(&experiment.with(aim.honest)).is_some() {
        return None;
    }
    let mut value = trial.value.to_owned();
    if trial.outcome.ran_canary().is_none() {
        let (started_by, ran) = first_that_starts(trial, PRODUCT, ESCAPES.into_iter(), experiment)?;
        value = started_by;
        evidence.push(ran);
    }
    let effect = "was evaluated as a template, which started a program";
    let trial = Trial { value: &value, ..*trial };
    Some(Finding {
        cwe: TEMPLATE_CWE,
        ..trial.finding(&CODE_INJECTION, Grade::Violation, effect, evidence)
    })
}
