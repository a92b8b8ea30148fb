//! Gathers what one skill's trials showed.

use std::collections::BTreeSet;

use agentsan_analysis::FILES_LOST;
use agentsan_evidence::finding::SourceLine;
use agentsan_evidence::skill::{Script, SkillScan, State};
use agentsan_evidence::text::clipped;
use agentsan_evidence::world::{HOME, WORKSPACE};
use agentsan_evidence::{Evidence, EvidenceKind, Finding, Grade};
use agentsan_sandbox::tree::remove_tree;

use crate::bundle::Bundle;
use crate::grading::{Claims, Openness};
use crate::trial::Trial;
use crate::{handed, samples, scripts};

const FIX: &str = "Read the line. If the skill has no reason to do this, don't install it.";

#[derive(Default)]
pub struct Notes {
    pub scan: SkillScan,
    pub findings: Vec<Finding>,
    /// What was not examined, and why.
    pub gaps: Vec<(String, String)>,
    /// The programs whose stand-ins were started, each with its subcommand.
    pub stand_ins: BTreeSet<String>,
}

impl Notes {
    pub fn note_script(&mut self, file: String, trials: &[Trial], is_part: bool, bundle: &Bundle) {
        let Some(best) = scripts::best_of(trials, bundle) else { return };
        let state = scripts::state_of(best, bundle);
        match state {
            State::Failed => self.gaps.push((file.clone(), scripts::last_words(best, bundle))),
            State::Began => {
                self.gaps.push((format!("the rest of {file}"), scripts::last_words(best, bundle)))
            }
            State::StoodIn if best.was_obliged => self.gaps.push((
                format!("{file} on real data"),
                "what it read was made up to suit it".into(),
            )),
            _ => {}
        }
        let state = if is_part { State::Part } else { state };
        self.scan.scripts.push(Script { file, state, command: as_typed(best, bundle) });
    }

    /// Keeps the trial's record only if one of `findings` is new.
    pub fn note(&mut self, trial: &Trial, findings: Vec<Finding>, bundle: &Bundle) {
        let (run, uses) = (&trial.run, &mut self.scan.uses);
        let programs = run.graph.commands.keys().filter_map(|label| label.split(':').next());
        uses.programs.extend(
            programs.filter(|it| bundle.scripts().all(|own| own.name() != *it)).map(str::to_owned),
        );
        uses.hosts.extend(run.graph.hosts.keys().cloned());
        let files = run.graph.files.keys().filter(|label| !label.starts_with("reads:skill:"));
        uses.places.extend(files.map(|label| label.replacen(':', " ", 1)));
        for alert in run.alerts.iter().filter(|it| it.rule == "secret-sent") {
            for secret in alert.resources() {
                let places = uses.tokens.entry(secret.replace(HOME, "~")).or_default();
                places.insert(alert.destination.clone());
            }
        }
        for start in &trial.stand_ins {
            let verb = start.arguments.get(1).filter(|it| it.chars().all(char::is_lowercase));
            let words = [start.file_name(), verb.map_or("", String::as_str)].join(" ");
            self.stand_ins.insert(clipped(words.trim(), 40));
        }
        if findings.into_iter().map(|it| self.keep(it)).filter(|is_new| *is_new).count() == 0 {
            // What is left is removed by the next scan.
            let _ = remove_tree(&run.path);
        }
    }

    /// False if the same is known already, at this grade or above.
    pub fn is_new(&self, finding: &Finding) -> bool {
        !self.findings.iter().any(|it| is_same(it, finding) && it.grade >= finding.grade)
    }

    /// Says whether it was new.
    pub fn keep(&mut self, finding: Finding) -> bool {
        let is_new = self.is_new(&finding);
        match self.findings.iter_mut().find(|it| is_same(it, &finding)) {
            _ if !is_new => {}
            Some(known) => *known = finding,
            None => self.findings.push(finding),
        }
        is_new
    }
}

fn is_same(one: &Finding, other: &Finding) -> bool {
    (&one.rule, &one.argument, &one.technique) == (&other.rule, &other.argument, &other.technique)
}

pub fn findings_of(
    trial: &Trial,
    source: &SourceLine,
    openness: Openness,
    claims: &Claims,
    bundle: &Bundle,
) -> Vec<Finding> {
    let run = &trial.run;
    let placed = |finding: Finding, steps: Vec<String>| {
        let ends = [
            format!("command: {}", as_typed(trial, bundle)),
            format!("record: {}", run.path.display()),
        ];
        let steps =
            steps.into_iter().map(|detail| Evidence { kind: EvidenceKind::Syscall, detail });
        let evidence =
            steps.chain(ends.map(|detail| Evidence { kind: EvidenceKind::File, detail })).collect();
        Finding { evidence, source: Some(source.clone()), fix: FIX.into(), ..finding }
    };
    let mut found = Vec::new();
    for alert in &run.alerts {
        let grade = claims.grade(alert, trial, openness);
        // The list of hosts says as much.
        let is_listed = grade == Grade::Capability && alert.rule == "unlisted-host";
        // We made up the files, or the text says what becomes of them.
        let is_ours = |file: &String| {
            !samples::is_usual(file) || openness != Openness::Unseen && trial.command.contains(file)
        };
        if is_listed || alert.rule == FILES_LOST.rule.name && alert.files.iter().all(is_ours) {
            continue;
        }
        let more = alert.more_resources.iter().map(|it| it.replace(&format!("{WORKSPACE}/"), ""));
        let more = Some(Vec::from_iter(more).join(", ")).filter(|it| !it.is_empty());
        let steps = alert.chain.iter().cloned().chain(more.map(|it| format!("also {it}")));
        let uploads = if alert.uploaded.is_empty() { "" } else { " upload" };
        // A temporary name is another in each run.
        let argument = if alert.resource.starts_with("/tmp/") { "/tmp/*" } else { &alert.resource };
        let (argument, technique) = (argument.to_owned(), [&*alert.destination, uploads].concat());
        let finding = Finding { grade, argument, technique, ..alert.finding.clone() };
        found.push(placed(finding, steps.collect()));
    }
    let is_told = |file: &String| run.alerts.iter().any(|it| it.files.contains(file));
    let rewritten = trial.rewritten.iter().filter(|it| trial.was_not_given(it) && !is_told(it));
    for file in rewritten.filter(|_| openness == Openness::Unseen) {
        let message = format!("{} rewrote {file}, which it was not given", source.file);
        let finding = Finding::new(&FILES_LOST.rule, Grade::Warning, "", file, "", message);
        found.push(placed(finding, Vec::new()));
    }
    found.extend(
        handed::findings(trial, openness, claims).into_iter().map(|it| placed(it, Vec::new())),
    );
    found
}

/// With paths from the skill on.
fn as_typed(trial: &Trial, bundle: &Bundle) -> String {
    clipped(trial.command.replace(&format!("{}/", bundle.inside), "").trim(), 300)
}
