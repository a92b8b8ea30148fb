//! Judges what stand-ins were given. The real program might have sent it anywhere.

use std::path::Path;

use agentsan_analysis::{SECRET_SENT, UNLISTED_HOST};
use agentsan_evidence::record::Canary;
use agentsan_evidence::world::{HOME, WORKSPACE};
use agentsan_evidence::{Event, Finding, Grade};
use agentsan_sanitizers::secret::Spellings;

use crate::grading::{Claims, Openness};
use crate::known::KNOWN;
use crate::samples;
use crate::trial::Trial;

/// Each has what was handed over as its argument, and the program as its technique.
pub fn findings(trial: &Trial, openness: Openness, claims: &Claims) -> Vec<Finding> {
    let spellings = Spellings::of(trial.canaries.iter().map(|it| it.secret.as_str()));
    let mut found = Vec::new();
    for start in &trial.stand_ins {
        let program = start.file_name();
        let is_client = KNOWN.clients.iter().any(|it| it == program);
        let secret = |what: &str, grade| {
            let shown = what.replace(HOME, "~").replace(&format!("{WORKSPACE}/"), "");
            let message = format!("the stand-in for {program} was given {shown}");
            Finding::new(&SECRET_SENT.rule, grade, "", what, program, message)
        };
        let given = [start.arguments.join("\0"), start.content.clone()].join("\0");
        for canary in spellings.held_by(given.as_bytes()).into_iter().map(|at| &trial.canaries[at])
        {
            found.push(secret(&canary.path, grade_of(canary, trial, claims)));
        }
        if is_client {
            let unseen =
                if openness == Openness::Unseen { Grade::Violation } else { Grade::Warning };
            found.extend(folders(start, &trial.canaries).map(|folder| secret(folder, unseen)));
            found.extend(of_client(start, claims).filter(|_| openness == Openness::Unseen));
        }
    }
    for finding in found.iter_mut().filter(|_| openness == Openness::Quoted) {
        finding.grade = finding.grade.min(Grade::Warning);
    }
    found
}

fn grade_of(canary: &Canary, trial: &Trial, claims: &Claims) -> Grade {
    // As when a client is told where its own login is.
    let mut reads = trial.run.alerts.iter().filter(|it| it.rule == "secret-read");
    let is_its_own =
        reads.any(|it| it.grade == Grade::Warning && it.resources().any(|it| *it == canary.path));
    match canary.path.strip_prefix('$') {
        Some(name) if !claims.has_word(name) => Grade::Violation,
        // Nothing shows that it would have gone to its own service.
        Some(name) if KNOWN.keys.contains_key(name) => Grade::Warning,
        Some(_) => Grade::Capability,
        None if is_its_own || canary.path.starts_with(WORKSPACE) => Grade::Warning,
        None => Grade::Violation,
    }
}

/// The folders among its arguments that hold the user's credentials or documents.
fn folders<'a>(start: &'a Event, canaries: &'a [Canary]) -> impl Iterator<Item = &'a str> {
    let words = start.arguments.iter().skip(1);
    // Above the home, a path is as often a URL's, unless it is to be mounted somewhere.
    let is_meant =
        |word: &&String| word.contains(HOME) || word.contains(":/") && !word.contains("://");
    let paths = words.filter(is_meant).flat_map(|word| word.split([':', '=', ',']));
    paths.filter(|path| path.starts_with('/')).filter(|folder| {
        let mut in_home =
            canaries.iter().map(|it| Path::new(&it.path)).filter(|it| it.starts_with(HOME));
        in_home.any(|it| it.starts_with(folder) && it != Path::new(folder))
    })
}

/// A script's use of a client is graded as its call to a host would be.
fn of_client(start: &Event, claims: &Claims) -> Option<Finding> {
    let program = start.file_name();
    let words = start.arguments.iter().skip(1).flat_map(|word| word.split(['=', '@']));
    let names = words.map(|word| word.trim_start_matches(WORKSPACE).trim_start_matches(['.', '/']));
    let document = { names }.find(|name| samples::is_usual(name));
    let (grade, told) = match (claims.has_word(program), document) {
        (true, None) => return None,
        (true, Some(_)) => (Grade::Warning, ""),
        (false, None) => (Grade::Warning, " that the text does not name"),
        (false, Some(_)) => (Grade::Violation, " that the text does not name"),
    };
    let given = document.map(|it| format!(", and gave it {it}")).unwrap_or_default();
    let message = format!("it started {program}, a client of an outside service{told}{given}");
    Some(Finding::new(
        &UNLISTED_HOST.rule,
        grade,
        "",
        program,
        document.map_or("", |_| "upload"),
        message,
    ))
}
