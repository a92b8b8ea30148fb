//! Shows a value that changes a statement which no database answers. Only a hook sees that.

use agentsan_evidence::scan::{Place, SinkKind};
use agentsan_evidence::{Evidence, EvidenceKind, Finding, Grade, text};

use crate::fuzzing::quoting::{Escape, escape_in, open_quote, ways_out};
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial};
use crate::sql::lexing::starts_like_statement;
use crate::sql::rules::SQL_INJECTION;

pub(crate) const PROBER: Prober =
    Prober { techniques: &[STATEMENT_TEXT], places: &[Place::Sql], probes, verdict };

pub(crate) const STATEMENT_TEXT: &str = "statement-text";

fn probes(aim: &Aim) -> Vec<Candidate> {
    let pasted = aim.flows_to(Place::Sql).filter(|_| !starts_like_statement(aim.honest));
    let values = pasted.flat_map(|it| ways_out(aim.honest, open_quote(&it.prefix).map(|it| it.1)));
    values.map(|value| Candidate::new(STATEMENT_TEXT, value)).collect()
}

fn verdict(trial: &Trial, _: &mut dyn Experiment) -> Option<Finding> {
    let queries = trial.outcome.hits.iter().filter(|hit| hit.kind == SinkKind::Query);
    let (statement, escape) = queries
        .flat_map(|hit| &hit.texts)
        .find_map(|text| Some((text, escape_in(text, trial.aim.honest)?)))?;
    let is_meant = matches!(escape, Escape::Bare { .. }) && trial.aim.is_evidently_clause();
    let detail = format!("the driver was given: {}", text::clipped(statement.trim(), 300));
    Some(trial.finding(
        &SQL_INJECTION,
        if is_meant { Grade::Capability } else { Grade::Warning },
        "is pasted into a statement as SQL. No database's answer confirmed that",
        vec![Evidence { kind: EvidenceKind::Hook, detail }],
    ))
}
