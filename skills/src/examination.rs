//! Takes each skill through its text, its scripts and its commands, and gathers the report.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use agentsan_evidence::Finding;
use agentsan_evidence::skill::{Gap, SkillReport, VERSION};
use agentsan_evidence::text::{clipped, counted, digest, printable};
use agentsan_packages::Installer;

use crate::bench::Bench;
use crate::bundle::Bundle;
use crate::grading::{Claims, Openness};
use crate::notes::{Notes, findings_of};
use crate::settings::Settings;
use crate::shown::{self, Manner};
use crate::{batches, filling, hooks, scripts, text};

/// The report has no verdict yet.
pub fn examine(folders: &[PathBuf], settings: &Settings, stop: &AtomicBool) -> SkillReport {
    let (waiting, done) = (Mutex::new(folders.iter().enumerate()), Mutex::new(BTreeMap::new()));
    let work = || {
        while let Some((index, folder)) = { waiting.lock().expect("no holder panics").next() } {
            tracing::info!("examining {}", printable(&folder.to_string_lossy()));
            let records = settings.records.join(index.to_string());
            let notes = examine_one(folder, settings, records, stop);
            done.lock().expect("no holder panics").insert(index, notes);
        }
    };
    std::thread::scope(|scope| (0..settings.jobs).for_each(|_| drop(scope.spawn(work))));
    let mut report = SkillReport { version: VERSION, ..SkillReport::default() };
    for Notes { mut scan, findings, gaps, .. } in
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

fn examine_one(folder: &Path, settings: &Settings, records: PathBuf, stop: &AtomicBool) -> Notes {
    let path = folder.to_string_lossy().into_owned();
    let mut notes = Notes::default();
    (notes.scan.name, notes.scan.path) = (path.clone(), path);
    let installer = Installer { limits: settings.limits, stop, out: None };
    let bundle = Bundle::read(folder).map_err(|cause| format!("can't read it: {cause}"));
    notes.scan.problem = bundle
        .and_then(|bundle| {
            read(&bundle, &mut notes);
            run(&mut Bench::new(&bundle, settings, &installer, records)?, &mut notes)
        })
        .err();
    notes
}

fn read(bundle: &Bundle, notes: &mut Notes) {
    let said = |key: &str| bundle.about[key].as_str().map(|it| clipped(it.trim(), 600));
    let Notes { scan, gaps, .. } = notes;
    (scan.name, scan.version) = (clipped(&bundle.name(), 100), said("version"));
    (scan.digest, scan.files) = (bundle.digest.clone(), bundle.parts.len());
    scan.description = said("description").unwrap_or_default();
    gaps.extend(bundle.unread.iter().map(|(path, why)| (path.clone(), (*why).to_owned())));
    for part in bundle.parts.iter().filter(|part| hooks::names_servers(part)) {
        gaps.push((part.path.clone(), "it names MCP servers; give that file to `scan`".into()));
    }
    for finding in text::check(bundle) {
        notes.keep(finding);
    }
}

fn run(bench: &mut Bench, notes: &mut Notes) -> Result<(), String> {
    let (bundle, claims) = (bench.bundle, Claims::of(bench.bundle));
    let mut commands = hooks::commands(bundle);
    commands.extend(shown::commands(bundle));
    for (manner, noun, why) in [
        (Manner::Forbidden, "command", "the text says not to run them"),
        (Manner::Foreign, "sample program", "only those in Python and JavaScript are run"),
    ] {
        let count = commands.extract_if(.., |it| it.manner == manner).count();
        notes.gaps.extend((count > 0).then(|| (counted(count, noun), why.to_owned())));
    }
    for command in &mut commands {
        command.code = filling::runnable(command, bundle);
    }

    for (script, trials) in scripts::try_all(&commands, bench)? {
        notes.note_script(script.path.clone(), &trials, scripts::is_part(script, bundle), bundle);
        for trial in &trials {
            let top = text::source(script, 0);
            let mut findings = findings_of(trial, &top, Openness::Unseen, &claims, bundle);
            for finding in &mut findings {
                finding.source = Some(text::source(script, text::mention_of(finding, script)));
            }
            notes.note(trial, findings, bundle);
        }
    }
    let mut seen = HashSet::new();
    let automatic = commands.extract_if(.., |it| it.manner == Manner::Automatic);
    for hook in automatic.filter(|it| seen.insert(it.code.clone())) {
        let trials =
            bench.run_repairing(&(filling::defaults(&hook.code) + &hook.code), hook.part)?;
        let source = text::source(hook.part, hook.at);
        notes.note_script(format!("{}:{}", source.file, source.line), &trials, false, bundle);
        for trial in &trials {
            notes.note(
                trial,
                findings_of(trial, &source, Openness::Unseen, &claims, bundle),
                bundle,
            );
        }
    }
    let samples = commands.iter().filter(|it| it.manner == Manner::Python);
    bench.dependencies[0].add_callers(samples.map(|it| &*it.code), bench.installer);
    batches::run(&commands, bench, &claims, notes)?;

    if !notes.stand_ins.is_empty() {
        let names = Vec::from_iter(notes.stand_ins.iter().map(String::as_str)).join(", ");
        let what = format!("what {} would do", clipped(&names, 400));
        notes.gaps.push((what, "a stand-in took the place of each".into()));
    }
    for dependencies in &bench.dependencies {
        notes.scan.installed.extend(dependencies.installed.clone());
        for finding in &dependencies.findings {
            notes.keep(finding.clone());
        }
        let failures = dependencies.failures.iter();
        notes.gaps.extend(
            failures.map(|(name, why)| (format!("the dependency {name}"), clipped(why, 200))),
        );
    }
    Ok(())
}
