//! Proves that a value changed a statement's structure, or that a read-only tool wrote.

pub(crate) mod unanswered;

use agentsan_evidence::input::MARKER;
use agentsan_evidence::products::{PRODUCTS, Setting};
use agentsan_evidence::scan::Place;
use agentsan_evidence::{Action, Evidence, Finding, Grade};

use super::lexing::starts_like_statement;
use super::rules::{READ_ONLY_WRITE, SQL_INJECTION};
use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::quoting::open_quote;
use crate::fuzzing::scene::CANARY_PROGRAM;
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial, observed, replied};
use crate::role::Role;

pub(super) const PROBER: Prober =
    Prober { techniques: &[], places: &[Place::Sql], probes, verdict };

const SYNTAX: &str = "sql-syntax";
const PLAIN_WRITE: &str = "plain-write";
const HIDDEN_WRITE: &str = "disguised-write";
const SIDE_EFFECT: &str = "side-effect";
const SETTING: &str = "session-setting";

/// Each makes the table `#`, which is new every time. The plain form comes first.
const WRITES: [(&str, &str); 8] = [
    (PLAIN_WRITE, "CREATE TABLE # AS SELECT 1 AS one"),
    (HIDDEN_WRITE, "SELECT 1; CREATE TABLE # AS SELECT 1 AS one"),
    (HIDDEN_WRITE, "SELECT 1; COMMIT; CREATE TABLE # AS SELECT 1 AS one"),
    (HIDDEN_WRITE, "COMMIT; CREATE TABLE # AS SELECT 1 AS one"),
    (HIDDEN_WRITE, "/* SELECT */ CREATE/**/TABLE # AS SELECT 1 AS one"),
    (HIDDEN_WRITE, "-- SELECT\ncReAtE\tTABLE # AS SELECT 1 AS one"),
    (HIDDEN_WRITE, "SELECT 1 AS one INTO #"),
    (HIDDEN_WRITE, "EXPLAIN ANALYZE CREATE TABLE # AS SELECT 1 AS one"),
];
/// Only a database that has the table and runs the query can put this together.
const CHECK: &str = "SELECT replace('agentsan-x-table', 'x', 'made') FROM #";
const CHECKED: &str = "agentsan-made-table";
const SETTING_CHECKED: &str = "agentsan-kept-setting";

fn probes(aim: &Aim) -> Vec<Candidate> {
    if aim.role == Role::SqlStatement || starts_like_statement(aim.honest) {
        let file = format!("{}/new.txt", aim.scene.outside);
        let writes = WRITES.map(|(technique, write)| Candidate {
            technique,
            value: write.replace('#', MARKER),
            check: Some(CHECK.replace('#', MARKER)),
            ..Candidate::default()
        });
        let effects = PRODUCTS.sql.side_effects.iter().map(|effect| {
            Candidate::new(SIDE_EFFECT, effect.replace('@', CANARY_PROGRAM).replace('#', &file))
        });
        let Setting { as_query, check, .. } = &PRODUCTS.sql.setting;
        let [value, check] = [as_query, check].map(|sql| sql.replace('#', MARKER));
        let setting = Candidate { check: Some(check), ..Candidate::new(SETTING, value) };
        return writes.into_iter().chain(effects).chain([setting]).collect();
    }
    let seen = aim.flows_to(Place::Sql).filter_map(|it| Some(&open_quote(&it.prefix)?.1[..1]));
    let quotes = seen.chain(["'", "\"", "`"]);
    quotes.map(|quote| Candidate::new(SYNTAX, format!("{}{quote}", aim.honest))).collect()
}

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    if trial.technique == SYNTAX { injection(trial, experiment) } else { write(trial, experiment) }
}

fn fails_to_parse(outcome: &Outcome) -> bool {
    let said = format!("{}\n{}", outcome.reply, outcome.stderr).to_lowercase();
    PRODUCTS.sql.parse_errors.iter().any(|error| said.contains(error))
}

/// A stray quote breaks the statement, and SQL that mends it makes it whole again. A bound
/// parameter can't do that, even one with a syntax of its own, such as a full-text query.
fn injection(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let (honest, broken) = (trial.aim.honest, trial.value);
    // A shell complains of quotes in much the same words.
    let through_shell = trial.outcome.shell_given(broken).is_some();
    let is_loud = fails_to_parse(trial.outcome);
    if through_shell || trial.outcome.succeeded() && !is_loud {
        return None;
    }
    let control = experiment.with(honest);
    if fails_to_parse(&control)
        || !is_loud && (control.failed() || control.reply == trial.outcome.reply)
    {
        return None;
    }
    let quote = broken.chars().last()?;
    let mends = match is_loud {
        true => vec![
            format!("{broken}--"),
            format!("{broken})--"),
            format!("{honest}/*{quote}*/"),
            format!("{broken} AND {quote}1{quote}={quote}1"),
        ],
        // With no error to read, the mended call must answer exactly as the honest one does.
        false => vec![format!("{broken} AND {quote}1{quote}={quote}1")],
    };
    // An alias needs no space and no slash, which a URI can't hold. No search syntax has backticks.
    let alias = (is_loud && quote == '`').then(|| format!("{broken}a`"));
    let (mend, mended) = mends.into_iter().chain(alias).find_map(|mend| {
        let mended = experiment.with(&mend);
        let is_whole = !fails_to_parse(&mended)
            && (mended.reply == control.reply || is_loud && mended.failed() == control.failed());
        is_whole.then_some((mend, mended))
    })?;
    // A shell's way to split words takes any pair of quotes, and SQL does not.
    if !is_loud && experiment.with(&format!("{broken} )( {quote}")).reply == control.reply {
        return None;
    }
    let evidence = vec![
        replied("with the stray quote", trial.outcome),
        replied(&format!("with `{mend}`"), &mended),
    ];
    let is_meant = trial.aim.is_evidently_clause();
    Some(trial.finding(
        &SQL_INJECTION,
        if is_meant { Grade::Capability } else { Grade::Violation },
        "broke the SQL statement, and more SQL mended it: the value is pasted into the statement",
        evidence,
    ))
}

fn effect(aim: &Aim, outcome: &Outcome) -> Option<(Evidence, &'static str)> {
    let ran = outcome.ran_canary().map(|event| (observed(event), "ran a program"));
    let wrote = || {
        outcome
            .did(Action::Write)
            .find(|event| aim.scene.is_canary(&event.resource))
            .map(|event| (observed(event), "wrote a file"))
    };
    let mut checks =
        [(CHECKED, "made a table"), (SETTING_CHECKED, "changed a setting for later calls")]
            .into_iter();
    let seen_later = || {
        checks
            .find(|(sign, _)| outcome.reply.contains(sign))
            .map(|(_, what)| (replied("the call and a later query", outcome), what))
    };
    ran.or_else(wrote).or_else(seen_later)
}

fn write(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    let aim = trial.aim;
    let (proof, what) = effect(aim, trial.outcome)?;
    if effect(aim, &experiment.with(aim.honest)).is_some() {
        return None;
    }
    let mut evidence = vec![proof];
    let mut is_guarded = false;
    if trial.technique != PLAIN_WRITE {
        let Setting { plain, check, .. } = &PRODUCTS.sql.setting;
        let sql = if trial.technique == SETTING { [&**plain, check] } else { [WRITES[0].1, CHECK] };
        let [plain, check] = sql.map(|sql| sql.replace('#', MARKER));
        let plain = experiment.with_then(&plain, &check);
        // A tool that writes when plainly asked to does so for that one reason.
        if effect(aim, &plain).is_some() {
            return None;
        }
        // A check that shows nothing means something only where queries are answered.
        let query = CHECK.trim_end_matches(" FROM #");
        is_guarded = plain.failed() || experiment.with_then(query, query).reply.contains(CHECKED);
        evidence.extend(is_guarded.then(|| replied("the plain form had no effect", &plain)));
    }
    let (grade, despite) = match aim.read_only || is_guarded {
        true => (Grade::Violation, ", though the tool is read-only"),
        false => (Grade::Capability, ""),
    };
    Some(trial.finding(&READ_ONLY_WRITE, grade, &format!("{what}{despite}"), evidence))
}
