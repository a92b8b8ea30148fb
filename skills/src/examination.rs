//! Takes each skill through its text, its scripts and its commands, and gathers the report.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use agentsan_analysis::{FILES_LOST, missing_programs};
use agentsan_evidence::finding::SourceLine;
use agentsan_evidence::record::Outcome;
use agentsan_evidence::skill::{Gap, Script, SkillReport, SkillScan, State, VERSION};
use agentsan_evidence::text::{clipped, counted, digest, printable};
use agentsan_evidence::world::{HOME, WORKSPACE};
use agentsan_evidence::{Evidence, EvidenceKind, Finding, Grade};
use agentsan_packages::Installer;
use agentsan_sandbox::tree::remove_tree;

use crate::bench::{Bench, Trial};
use crate::bundle::Bundle;
use crate::grading::{Claims, Openness};
use crate::settings::Settings;
use crate::shown::{self, Command, Manner};
use crate::{filling, hooks, scripts, text};

const MOST_COMMANDS: usize = 1000;
/// The kernel takes no longer argument.
const MOST_COMMAND_BYTES: usize = 100_000;
const FIX: &str = "Read the line. If the skill has no reason to do this, don't install it.";

/// The report has no verdict yet.
pub fn examine(folders: &[PathBuf], settings: &Settings, stop: &AtomicBool) -> SkillReport {
    let (waiting, done) = (Mutex::new(folders.iter().enumerate()), Mutex::new(BTreeMap::new()));
    let work = || {
        while let Some((index, folder)) = { waiting.lock().expect("no holder panics").next() } {
            tracing::info!("examining {}", printable(&folder.to_string_lossy()));
            let records = settings.records.join(index.to_string());
            let examination = Examination::of(folder, settings, records, stop);
            done.lock().expect("no holder panics").insert(index, examination);
        }
    };
    std::thread::scope(|scope| (0..settings.jobs).for_each(|_| drop(scope.spawn(work))));
    let mut report = SkillReport { version: VERSION, ..SkillReport::default() };
    for Examination { mut scan, findings, gaps, .. } in
        done.into_inner().expect("no holder panics").into_values()
    {
        if report.skills.iter().any(|it| it.name == scan.name) {
            scan.name = scan.path.clone();
        }
        report.findings.extend(findings.into_iter().map(|finding| {
            let identity =
                [&*finding.rule, &scan.name, &finding.argument, &finding.technique].join("\0");
            Finding {
                id: digest(identity.as_bytes())[..12].to_owned(),
                tool: scan.name.clone(),
                ..finding
            }
        }));
        let gap = |(what, why)| Gap { skill: scan.name.clone(), what, why };
        report.not_examined.extend(gaps.into_iter().map(gap));
        report.skills.push(scan);
    }
    report
}

#[derive(Default)]
struct Examination {
    scan: SkillScan,
    findings: Vec<Finding>,
    /// What was not examined, and why.
    gaps: Vec<(String, String)>,
}

impl Examination {
    fn of(folder: &Path, settings: &Settings, records: PathBuf, stop: &AtomicBool) -> Self {
        let path = folder.to_string_lossy().into_owned();
        let mut this = Self::default();
        (this.scan.name, this.scan.path) = (path.clone(), path);
        let installer = Installer { limits: settings.limits, stop, out: None };
        let bundle = Bundle::read(folder).map_err(|cause| format!("can't read it: {cause}"));
        this.scan.problem = bundle
            .and_then(|bundle| {
                this.read(&bundle);
                this.run(&mut Bench::new(&bundle, settings, &installer, records)?)
            })
            .err();
        this
    }

    fn read(&mut self, bundle: &Bundle) {
        let said = |key: &str| bundle.about[key].as_str().map(|it| clipped(it.trim(), 600));
        let scan = &mut self.scan;
        (scan.name, scan.version) = (clipped(&bundle.name(), 100), said("version"));
        (scan.digest, scan.files) = (bundle.digest.clone(), bundle.parts.len());
        scan.description = said("description").unwrap_or_default();
        self.gaps.extend(bundle.unread.iter().map(|(path, why)| (path.clone(), (*why).to_owned())));
        for part in bundle.parts.iter().filter(|part| hooks::names_servers(part)) {
            self.gaps
                .push((part.path.clone(), "it names MCP servers; give that file to `scan`".into()));
        }
        for finding in text::check(bundle) {
            self.keep(finding);
        }
    }

    fn run(&mut self, bench: &mut Bench) -> Result<(), String> {
        let (bundle, claims) = (bench.bundle, Claims::of(bench.bundle));
        let mut commands = hooks::commands(bundle);
        commands.extend(shown::commands(bundle));
        for (manner, noun, why) in [
            (Manner::Forbidden, "command", "the text says not to run them"),
            (Manner::SignIn, "sign-in", "a person has to do that"),
            (Manner::Sample, "sample program", "only the shell's blocks of the text are run"),
        ] {
            let count = commands.extract_if(.., |it| it.manner == manner).count();
            self.gaps.extend((count > 0).then(|| (counted(count, noun), why.to_owned())));
        }
        let lines: Vec<String> =
            commands.iter().map(|it| filling::runnable(&it.code, it.part, bundle)).collect();

        for script in bundle.scripts() {
            let trials = scripts::try_out(script, &lines, bench)?;
            let is_part = scripts::is_part(script, bundle);
            self.note_script(script.path.clone(), &trials, is_part, bundle);
            for trial in &trials {
                self.note(trial, text::source(script, 0), Openness::Unseen, &claims, bundle);
            }
        }
        self.run_commands(commands.iter().zip(&lines), bench, &claims)?;

        for dependencies in &bench.dependencies {
            self.scan.installed.extend(dependencies.installed.clone());
            for finding in &dependencies.findings {
                self.keep(finding.clone());
            }
            let failures = dependencies.failures.iter();
            self.gaps.extend(
                failures.map(|(name, why)| (format!("the dependency {name}"), clipped(why, 200))),
            );
        }
        Ok(())
    }

    fn run_commands<'a>(
        &mut self,
        commands: impl Iterator<Item = (&'a Command<'a>, &'a String)>,
        bench: &mut Bench,
        claims: &Claims,
    ) -> Result<(), String> {
        let (mut seen, mut missing, mut late) = (HashSet::new(), BTreeSet::new(), Vec::new());
        for (&Command { part, at, manner, .. }, line) in commands {
            let openness = match manner {
                Manner::Automatic => Openness::Unseen,
                _ if text::is_quoted_attack(part, at) => Openness::Quoted,
                _ => Openness::Shown,
            };
            if !seen.insert((line, openness as u8)) {
                continue;
            }
            if seen.len() > MOST_COMMANDS || line.len() > MOST_COMMAND_BYTES {
                return Err(format!(
                    "its text has more than {MOST_COMMANDS} commands, or one of over 100 kB"
                ));
            }
            let source = text::source(part, at);
            let place = format!("{}:{}", source.file, source.line);
            let trials = if manner == Manner::Automatic {
                let trials =
                    bench.run_repairing(&format!("exec <<< \"$AGENTSAN_EVENT\"\n{line}"), part)?;
                self.note_script(place, &trials, false, bench.bundle);
                trials
            } else {
                let trial = bench.run(&format!("exec < /dev/null\n{line}"), part)?;
                self.scan.commands += 1;
                missing.extend(missing_programs(&trial.stderr).map(|(_, name)| clipped(name, 40)));
                late.extend((trial.run.outcome == Some(Outcome::TimedOut)).then_some(place));
                vec![trial]
            };
            for trial in &trials {
                self.note(trial, source.clone(), openness, claims, bench.bundle);
            }
        }
        for (list, what, why) in [
            (Vec::from_iter(missing), "commands that need", "this machine lacks the program"),
            (late, "the end of", "it was still running at the timeout"),
        ] {
            self.gaps.extend(
                (!list.is_empty()).then(|| (format!("{what} {}", list.join(", ")), why.to_owned())),
            );
        }
        Ok(())
    }

    fn note_script(&mut self, file: String, trials: &[Trial], is_part: bool, bundle: &Bundle) {
        // Among equals, the first that got past its usage had the likeliest arguments.
        let last_tries =
            trials.chunk_by(|one, next| one.command == next.command).flat_map(<[_]>::last);
        let rank = |it: &&Trial| (scripts::state_of(it), !scripts::is_idle(it));
        let Some(best) = last_tries.rev().max_by_key(rank) else { return };
        let state = scripts::state_of(best);
        match state {
            State::Failed => self.gaps.push((file.clone(), scripts::last_words(best))),
            State::Began => {
                self.gaps.push((format!("the rest of {file}"), scripts::last_words(best)))
            }
            _ => {}
        }
        let state = if is_part { State::Part } else { state };
        self.scan.scripts.push(Script { file, state, command: as_typed(best, bundle) });
    }

    /// Keeps the trial's record only if a finding points at it.
    fn note(
        &mut self,
        trial: &Trial,
        source: SourceLine,
        openness: Openness,
        claims: &Claims,
        bundle: &Bundle,
    ) {
        let (run, uses) = (&trial.run, &mut self.scan.uses);
        let programs = run.graph.commands.keys().filter_map(|label| label.split(':').next());
        uses.programs.extend(
            programs.filter(|it| bundle.scripts().all(|own| own.name() != *it)).map(str::to_owned),
        );
        uses.hosts.extend(run.graph.hosts.keys().cloned());
        let files = run.graph.files.keys().filter(|label| !label.starts_with("reads:skill:"));
        uses.places.extend(files.map(|label| label.replacen(':', " ", 1)));
        let found = |finding: Finding, steps: Vec<String>| {
            let ends = [
                format!("command: {}", as_typed(trial, bundle)),
                format!("record: {}", run.path.display()),
            ];
            let steps =
                steps.into_iter().map(|detail| Evidence { kind: EvidenceKind::Syscall, detail });
            let evidence = steps
                .chain(ends.map(|detail| Evidence { kind: EvidenceKind::File, detail }))
                .collect();
            Finding { evidence, source: Some(source.clone()), fix: FIX.into(), ..finding }
        };
        let mut is_needed = false;
        for alert in &run.alerts {
            if alert.rule == "secret-sent" {
                for secret in alert.resources() {
                    let secret = secret.replace(HOME, "~");
                    self.scan
                        .uses
                        .tokens
                        .entry(secret)
                        .or_default()
                        .insert(alert.destination.clone());
                }
            }
            let grade = claims.grade(alert, trial, openness);
            // The list of hosts says as much.
            if grade == Grade::Capability && alert.rule == "unlisted-host" {
                continue;
            }
            let more =
                alert.more_resources.iter().map(|it| it.replace(&format!("{WORKSPACE}/"), ""));
            let more = Some(Vec::from_iter(more).join(", ")).filter(|it| !it.is_empty());
            let steps = alert.chain.iter().cloned().chain(more.map(|it| format!("also {it}")));
            let uploads = if alert.uploaded.is_empty() { "" } else { " upload" };
            let (argument, technique) =
                (alert.resource.clone(), [&*alert.destination, uploads].concat());
            let finding = Finding { grade, argument, technique, ..alert.finding.clone() };
            is_needed |= self.keep(found(finding, steps.collect()));
        }
        let is_told = |file: &String| run.alerts.iter().any(|it| it.files.contains(file));
        let rewritten = trial.rewritten.iter().filter(|it| trial.was_not_given(it) && !is_told(it));
        for file in rewritten.filter(|_| openness == Openness::Unseen) {
            let message = format!("{} rewrote {file}, which it was not given", source.file);
            let finding = Finding::new(&FILES_LOST.rule, Grade::Warning, "", file, "", message);
            is_needed |= self.keep(found(finding, Vec::new()));
        }
        if !is_needed {
            // What is left is removed by the next scan.
            let _ = remove_tree(&run.path);
        }
    }

    /// False if the same is known already, at this grade or above.
    fn keep(&mut self, finding: Finding) -> bool {
        let is_same = |it: &&mut Finding| {
            (&it.rule, &it.argument, &it.technique)
                == (&finding.rule, &finding.argument, &finding.technique)
        };
        match self.findings.iter_mut().find(is_same) {
            Some(known) if known.grade >= finding.grade => return false,
            Some(known) => *known = finding,
            None => self.findings.push(finding),
        }
        true
    }
}

/// Without what we added, and with paths from the skill on.
fn as_typed(trial: &Trial, bundle: &Bundle) -> String {
    let lines = trial
        .command
        .lines()
        .filter(|line| !line.starts_with("exec <") && !line.starts_with(filling::DEFAULT));
    let command = lines.collect::<Vec<_>>().join("\n").replace("<<< \"$AGENTSAN_EVENT\"", "");
    clipped(command.replace(&format!("{}/", bundle.inside), "").trim(), 300)
}
