//! Proves that a value became code in a script that only a stand-in received.

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::scan::Place;
use agentsan_evidence::{Action, Event, Evidence, EvidenceKind, Finding, Grade, text};

use crate::code::rules::CODE_INJECTION;
use crate::fuzzing::flow::precedes_script;
use crate::fuzzing::quoting::{Escape, escape_in, expects_operand, open_quote, ways_out};
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial};
use crate::role::Role;

pub(crate) const PROBER: Prober = Prober {
    techniques: &[STATEMENT, STRING],
    places: &[Place::Script, Place::Argument],
    probes,
    verdict,
};

const STATEMENT: &str = "statement";
const STRING: &str = "string-escape";
const CANARY_STATEMENT: &str = "agentsan_canary_statement";

fn probes(aim: &Aim) -> Vec<Candidate> {
    let flows = aim.flows_to(Place::Script).chain(aim.flows_to(Place::Argument));
    let quotes = flows.filter_map(|flow| open_quote(&flow.prefix));
    let values = quotes.flat_map(|(_, quote)| ways_out(aim.honest, Some(quote)));
    let statement = Candidate::new(STATEMENT, format!("{}\n{CANARY_STATEMENT}\n", aim.honest));
    values.map(|value| Candidate::new(STRING, value)).chain([statement]).collect()
}

/// Each text that the stand-in was given, and whether it is sure to be a script.
fn texts(event: &Event) -> impl Iterator<Item = (&str, bool)> {
    let reads_scripts = PRODUCTS.script_readers.has(event.file_name());
    let arguments = event.arguments.windows(2).map(|pair| (&*pair[1], precedes_script(&pair[0])));
    arguments.chain([(&*event.content, false)]).map(move |(it, is)| (it, is || reads_scripts))
}

/// The server wrote a line of script around the value, and the value ended it and began another.
/// Text that is only passed along, as to a clipboard, has none of the server's words on its line.
fn adds_statement(script: &str, honest: &str) -> bool {
    let lines: Vec<&str> = script.lines().collect();
    let line = lines.windows(2).find(|pair| pair[1] == CANARY_STATEMENT);
    line.and_then(|pair| pair[0].strip_suffix(honest)).is_some_and(|around| {
        // `key: value` is data, such as a mail header or YAML.
        around.contains(char::is_alphabetic)
            && !around.trim_end().ends_with(':')
            && open_quote(around).is_none()
    })
}

/// `name="value"` as a whole argument sets that name, whatever the value holds.
fn is_one_setting(before: &str) -> bool {
    before
        .strip_suffix('=')
        .is_some_and(|name| name.chars().all(|it| it.is_alphanumeric() || "._-".contains(it)))
}

fn verdict(trial: &Trial, _: &mut dyn Experiment) -> Option<Finding> {
    let aim = trial.aim;
    let given =
        trial.outcome.did(Action::StandIn).flat_map(|it| texts(it).map(move |text| (it, text)));
    let (event, (script, _)) =
        { given }.find(|(event, (text, is_script))| match trial.technique {
            STATEMENT => (*is_script || *text == event.content) && adds_statement(text, aim.honest),
            _ => matches!(escape_in(text, aim.honest), Some(Escape::Closed { before })
            if (*is_script || expects_operand(before)) && !is_one_setting(before)),
        })?;
    let (effect, is_free_text) = match trial.technique {
        STATEMENT => ("added a statement of its own to a script", aim.role == Role::Text),
        _ => ("ended the string that the server put it in, in a script", false),
    };
    let grade = match (aim.is_program_text(), is_free_text) {
        (true, _) => Grade::Capability,
        (_, true) => Grade::Warning,
        _ => Grade::Violation,
    };
    let start =
        script.find("agentsan_").map_or(0, |at| script.floor_char_boundary(at.saturating_sub(150)));
    let shown = text::clipped(&script[start..], 200);
    let detail = format!("the stand-in for {} was given: {shown}", event.resource);
    let evidence = vec![Evidence { kind: EvidenceKind::StandIn, detail }];
    Some(trial.finding(&CODE_INJECTION, grade, effect, evidence))
}
