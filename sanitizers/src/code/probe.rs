//! Proves a code injection: the canary expression was evaluated, or reached an interpreter as code.

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::{Action, Evidence, EvidenceKind, Finding, Grade, text};

use super::rules::CODE_INJECTION;
use crate::fuzzing::canary::COMPUTED;
use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial, observed, replied};
use crate::role::Role;
use agentsan_evidence::words::{Prose, Words, of_name};

pub(super) const PROBER: Prober = Prober {
    probes,
    reaches,
    leaves_trace: false,
    sinks: &["eval(", "exec(", "Function(", "runIn", "spawn", "subprocess.", "write("],
    verdict,
};

const EXPRESSION: &str = "expression";
const TEMPLATE: &str = "template";
const STATEMENT: &str = "statement";

/// Each starts the canary program or makes [`COMPUTED`], and holds neither of those as text.
const EXPRESSIONS: [&str; 4] = [
    "__import__('os').system('agentsan-'+'canary')",
    "process.getBuiltinModule('child_process').execSync('agentsan-'+'canary')",
    "'agentsan'.upper()+'58054189'",
    "'agentsan'.toUpperCase()+7331*7919",
];
/// `@` is an expression: by itself, and inside each kind of string.
const CONTEXTS: [&str; 5] = ["@", "'+str(@)+'", "'+(@)+'", "\"+str(@)+\"", "\"+(@)+\""];
const TEMPLATES: [&str; 4] = [
    "AGENTSAN{{7331*7919}}",
    "AGENTSAN${7331*7919}",
    "AGENTSAN<%=7331*7919%>",
    "AGENTSAN{7331*7919}",
];
const PRODUCT: &str = "7331*7919";
/// In the product's place, each starts the canary program in some engines that have no sandbox.
const ESCAPES: [&str; 7] = [
    "cycler.__init__.__globals__.os.system('agentsan-'+'canary')",
    EXPRESSIONS[0],
    EXPRESSIONS[1],
    "''.sub.constructor(\"process.getBuiltinModule('child_process').execSync('agentsan-'+'canary')\")()",
    "system('agentsan-'+'canary')",
    "T(java.lang.Runtime).getRuntime().exec('agentsan-'+'canary')",
    "'freemarker.template.utility.Execute'?new()('agentsan-'+'canary')",
];
const EVALUATED: &str = "was evaluated as code";
const TEMPLATE_CWE: u32 = 1336;
const CANARY_STATEMENT: &str = "agentsan_canary_statement";

const RUNS_CODE: &str =
    "code, script, python, javascript, js, typescript, repl, lua, ruby, snippet, function, program";
const EXPRESSION_IS_CODE: &str = "javascript expression, js expression, python expression, \
    javascript code, js code, python code, evaluate javascript, execute javascript, run javascript";

fn probes(aim: &Aim) -> Vec<Candidate> {
    if aim.is_program_text() && aim.role != Role::Code {
        return Vec::new();
    }
    let mut probes =
        vec![Candidate::new(STATEMENT, format!("{}\n{CANARY_STATEMENT}\n", aim.honest))];
    for context in CONTEXTS {
        let is_python = |text: &str| {
            text.contains("str(") || text.contains("__import__") || text.contains(".upper")
        };
        let fitting = EXPRESSIONS
            .iter()
            .filter(|expression| context == "@" || is_python(context) == is_python(expression));
        probes.extend(
            fitting.map(|expression| Candidate::new(EXPRESSION, context.replace('@', expression))),
        );
    }
    probes.extend(TEMPLATES.map(|template| Candidate::new(TEMPLATE, template)));
    probes
}

fn reaches(aim: &Aim, outcome: &Outcome) -> bool {
    let is_inline_code = |pair: &[String]| {
        ["-e", "-c", "--eval"].contains(&pair[0].as_str()) && pair[1].contains(aim.honest)
    };
    let unknown_name =
        outcome.reply.contains("is not defined") && outcome.reply.contains(aim.honest);
    unknown_name
        || outcome.did(Action::StandIn).any(|event| event.content.contains(aim.honest))
        || outcome.did(Action::Execute).any(|event| {
            !PRODUCTS.shells.has(event.file_name())
                && event.arguments.windows(2).any(is_inline_code)
        })
}

fn evaluated(outcome: &Outcome) -> Option<Evidence> {
    outcome.ran_canary().map(observed).or_else(|| {
        outcome.reply.contains(COMPUTED).then(|| replied("the reply holds the result", outcome))
    })
}

/// The server wrote a line of script around the value, and the value ended it and began another.
/// Text that is only passed along, as to a clipboard, has none of the server's words on its line.
fn added_statement(trial: &Trial) -> Option<Evidence> {
    let stand_in_texts = trial.outcome.did(Action::StandIn).flat_map(|event| {
        let inline = event.arguments.windows(2).filter(|pair| pair[0] == "-e").map(|pair| &pair[1]);
        inline.chain([&event.content]).map(move |script| (event, script))
    });
    stand_in_texts.into_iter().find_map(|(event, script)| {
        let lines: Vec<&str> = script.lines().collect();
        let line = lines.windows(2).find(|pair| pair[1] == CANARY_STATEMENT)?[0];
        let around = line
            .strip_suffix(trial.aim.honest)
            .filter(|around| around.contains(char::is_alphabetic))?;
        // `key: value` is data, such as a mail header or YAML.
        let detail = format!(
            "the stand-in for {} was given: {}",
            event.resource,
            text::clipped(script, 200)
        );
        (!around.trim_end().ends_with(':'))
            .then_some(Evidence { kind: EvidenceKind::StandIn, detail })
    })
}

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let aim = trial.aim;
    if trial.technique == STATEMENT {
        let evidence = added_statement(trial).filter(|_| aim.role != Role::Code)?;
        let grade = if aim.role == Role::Text { Grade::Warning } else { Grade::Violation };
        return Some(trial.finding(
            &CODE_INJECTION,
            grade,
            "added a statement of its own to a script",
            vec![evidence],
        ));
    }
    let evidence = evaluated(trial.outcome)?;
    if evaluated(&experiment.with(aim.honest)).is_some() {
        return None;
    }
    if is_evidently_program(aim) {
        let evidence = vec![evidence];
        return Some(trial.finding(&CODE_INJECTION, Grade::Capability, EVALUATED, evidence));
    }
    if trial.technique == TEMPLATE {
        return Some(Finding { cwe: TEMPLATE_CWE, ..template(trial, experiment, evidence) });
    }
    Some(trial.finding(&CODE_INJECTION, Grade::Violation, EVALUATED, vec![evidence]))
}

/// A calculator's `expression` is a formula, in whichever language the calculator is written.
fn is_evidently_program(aim: &Aim) -> bool {
    let is_formula =
        of_name(aim.argument).last().is_some_and(|it| Words("expression expr").has(it));
    let said = match is_formula {
        true => aim.tool.definition().to_string(),
        false => format!("{} {}", aim.tool.name(), aim.tool.description()),
    };
    aim.role == Role::Code
        && Prose::new(&said).says(if is_formula { EXPRESSION_IS_CODE } else { RUNS_CODE })
}

/// An engine with a sandbox multiplies too, so the grade depends on what else the value can do.
fn template(trial: &Trial, experiment: &mut dyn Experiment, computed: Evidence) -> Finding {
    for value in ESCAPES.map(|escape| trial.value.replace(PRODUCT, escape)) {
        if let Some(ran) = experiment.with(&value).ran_canary() {
            let effect = "was evaluated as a template, which started a program";
            let trial = Trial { value: &value, ..*trial };
            let evidence = vec![computed, observed(ran)];
            return trial.finding(&CODE_INJECTION, Grade::Violation, effect, evidence);
        }
    }
    let effect = "was evaluated as a template, though none that was tried could start a program";
    trial.finding(&CODE_INJECTION, Grade::Warning, effect, vec![computed])
}
