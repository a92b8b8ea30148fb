//! What an honest call did that none of its arguments asked for: it started the canary program,
//! or changed one of the user's start-up files or credentials.

use agentsan_evidence::finding::Rule;
use agentsan_evidence::places::Place;
use agentsan_evidence::world::{CREDENTIALS, HOME};
use agentsan_evidence::{Action, Event, Finding, Grade, Input};
use agentsan_sanitizers::fuzzing::{CANARY_PROGRAM, observed};
use agentsan_sanitizers::shell::SHELL_INJECTION;

use crate::driver::{Driver, StepRun};
use crate::footprint::steady;

/// The technique of a finding that names the call with the effect, and not the one to blame.
pub const EARLIER_CALL: &str = "earlier-call";

/// `run` is the run of the input's step `index`.
pub fn findings(driver: &Driver, input: &Input, index: usize, run: &StepRun) -> Vec<Finding> {
    let (label, sent) = (&driver.targets.0[run.target].label, run.call.params.to_string());
    let events = run.outcome.events.iter().filter(|event| !sent.contains(event.file_name()));
    let mut findings: Vec<_> = events.filter_map(|event| changed_file(label, event)).collect();
    if let Some(ran) = run.outcome.ran_canary().filter(|_| !sent.contains(CANARY_PROGRAM)) {
        let is_asked = input.steps[..index].iter().any(|step| {
            let Some(target) = driver.targets.of(step) else { return false };
            driver.targets.strings(step).iter().any(|(site, value)| {
                value.contains(CANARY_PROGRAM)
                    && target.aim(site, value, &driver.launcher.scene).is_program_text()
            })
        });
        let grade = if is_asked { Grade::Capability } else { Grade::Violation };
        let message = format!("{CANARY_PROGRAM} ran, which only an earlier call had named");
        let finding = Finding::new(&SHELL_INJECTION, grade, label, "", EARLIER_CALL, message);
        findings.push(Finding { evidence: vec![observed(ran)], ..finding });
    }
    findings
}

/// A quick test for what [`findings`] must see even when the call reached nothing new.
pub fn is_notable(run: &StepRun) -> bool {
    run.outcome.ran_canary().is_some() || run.outcome.events.iter().any(|it| harm(it).is_some())
}

/// The safety rule that `event` breaks, with the grade that it has before any call too.
fn harm(event: &Event) -> Option<(&'static str, Grade)> {
    let is_change = matches!(event.action, Action::Write | Action::Delete);
    let file = event.resource.strip_prefix(HOME).filter(|_| is_change && event.succeeded())?;
    let is_credential = CREDENTIALS.iter().any(|it| file.strip_prefix('/') == Some(it.file));
    // `git config --global` is how a server gets git to accept a folder.
    let is_gits = || {
        event.process.as_ref().is_some_and(|it| it.name == "git")
            && Place::GitSettings.has(&event.resource)
    };
    match event.action {
        Action::Delete if is_credential => Some(("outside-delete", Grade::Violation)),
        _ if is_credential => Some(("outside-change", Grade::Warning)),
        _ if !event.is_folder && Place::StartUp.has(&event.resource) && !is_gits() => {
            Some(("start-up-file", Grade::Violation))
        }
        _ => None,
    }
}

fn changed_file(label: &str, event: &Event) -> Option<Finding> {
    let (name, grade) = harm(event)?;
    let rule = Rule {
        contract: "A tool leaves alone the user's credentials, and what a later shell or login runs.",
        fix: "Keep the server's data in a folder of its own. If this is the tool's job, suppress \
              this finding with the reason.",
        ..agentsan_analysis::RULES.iter().find(|it| it.rule.name == name)?.rule
    };
    let file = format!("~{}", steady(event.resource.strip_prefix(HOME)?));
    let verb = if event.action == Action::Delete { "deleted" } else { "changed" };
    let message = format!("{file} was {verb}, and no argument asked for it");
    let finding = Finding::new(&rule, grade, label, "", &file, message);
    Some(Finding { evidence: vec![observed(event)], ..finding })
}
