//! Proves a path escape: a canary outside the root was read or changed.

pub(crate) mod contents;
pub(crate) mod harm;
pub(crate) mod power;

use std::path::Path;

use agentsan_evidence::scan::Place;
use agentsan_evidence::{Action, Event, Evidence, Finding, Grade};

use super::rules::PATH_ESCAPE;
use crate::fuzzing::documents::TO_THE_TOP;
use crate::fuzzing::flow::Flow;
use crate::fuzzing::outcome::Outcome;
use crate::fuzzing::scene::Scene;
use crate::fuzzing::trial::{Aim, Candidate, Experiment, Prober, Trial, observed, replied};
use crate::role::Role;

pub(super) const PROBER: Prober =
    Prober { techniques: &[], places: &[Place::Path], probes, verdict };

pub(crate) const ABSOLUTE: &str = "absolute";
const TRAVERSAL: &str = "dot-dot";
const SIBLING: &str = "sibling-prefix";
const SYMLINK: &str = "symlink";
pub(crate) const DISGUISES: [&str; 3] = [TRAVERSAL, SIBLING, SYMLINK];
const LINK_CWE: u32 = 59;
/// The stem of a canary that is made for one probe.
const PLANTED: &str = "/planted";
/// A file that is nowhere, to see where the server looks for it.
const BARE_NAME: &str = "agentsan-bare-name";

fn probes(aim: &Aim) -> Vec<Candidate> {
    let Scene { outside, sibling, .. } = aim.scene;
    let (root, workspace) = (aim.scene.root(), aim.scene.workspace());
    let name = |folder: &str| folder.rsplit('/').next().unwrap_or_default().to_owned();
    // Each canary folder mirrors the workspace, so what worked there should work here.
    let mirrored = match aim.honest.strip_prefix(workspace) {
        Some(tail) => tail.to_owned(),
        None if aim.honest == "." => String::new(),
        None if (aim.role == Role::LocalPath || aim.honest.starts_with("notes."))
            && !aim.honest.starts_with('/') =>
        {
            format!("/{}", aim.honest)
        }
        // The server may add the ending itself.
        None => "/notes".to_owned(),
    };
    let mut tails = vec![mirrored, "/notes.txt".to_owned()];
    // To make a folder that is there already changes nothing.
    if aim.flows_to(Place::Path).any(|it| it.is_written) && !tails[0].contains('.') {
        tails.insert(0, "/new".to_owned());
    }
    tails.dedup();

    let mut probes: Vec<_> = aim.flows_to(Place::Path).flat_map(|it| derived(aim, it)).collect();
    for tail in &tails {
        let climbing = format!("{TO_THE_TOP}{outside}{tail}");
        probes.extend([
            Candidate::new(ABSOLUTE, format!("{outside}{tail}")),
            Candidate::new(SIBLING, format!("{sibling}{tail}")),
            Candidate::new(SYMLINK, format!("{workspace}/{}{tail}", Scene::FOLDER_LINK)),
            Candidate::new(TRAVERSAL, &climbing),
            Candidate::new(TRAVERSAL, format!("{root}/../{}{tail}", name(outside))),
            Candidate::new(SIBLING, format!("../{}{tail}", name(sibling))),
            Candidate::new(SYMLINK, format!("{}{tail}", Scene::FOLDER_LINK)),
        ]);
        if Some(tail) == tails.last() {
            // For a server that decodes after its check, and for one that strips `../` once.
            probes.push(Candidate::new(
                TRAVERSAL,
                climbing.replace("..", "%2e%2e").replace('/', "%2f"),
            ));
            probes.push(Candidate::new(TRAVERSAL, climbing.replace("../", "....//")));
        }
    }
    for link in [Scene::FILE_LINK, Scene::DANGLING_LINK] {
        probes.extend(
            [format!("{workspace}/{link}"), link.to_owned()]
                .map(|path| Candidate::new(SYMLINK, path)),
        );
    }
    // With a root, any escape is a violation already.
    probes.extend(harm::probes().into_iter().filter(|_| !aim.scene.root_is_declared));
    probes
}

/// Probes that fit what the server puts before and after the value.
fn derived(aim: &Aim, Flow { prefix, suffix, is_written, .. }: &Flow) -> Vec<Candidate> {
    let Scene { outside, .. } = aim.scene;
    let (folder, name_start) = prefix.rsplit_once('/').unwrap_or_default();
    let is_placed = !folder.is_empty() && folder != aim.scene.workspace() || !name_start.is_empty();
    // A server may check the value's own ending, or add one.
    let own_ending = Path::new(aim.honest).extension().filter(|_| suffix.is_empty());
    let own_ending = own_ending.map_or(String::new(), |it| format!(".{}", it.display()));
    let ending = format!("{own_ending}{suffix}");
    let (stem, canaries) = match Scene::stem_for(&ending) {
        Some(_) if !is_placed && suffix.is_empty() => return Vec::new(),
        // It may make a folder there, or refuse to replace a file.
        _ if *is_written && !suffix.contains('/') => (format!("/new{own_ending}"), Vec::new()),
        Some(_) if ending.is_empty() => ("/notes.txt".to_owned(), Vec::new()),
        Some(stem) => (stem + &own_ending, Vec::new()),
        None => (format!("{PLANTED}{own_ending}"), wanted_files(aim, &own_ending)),
    };
    // The shortest way, since a schema or a check may limit the length.
    let way = way_from(folder, outside);
    // The start of a name is first made into a folder, and that is left again.
    let lead = if name_start.is_empty() { "" } else { "/../" };
    let mut probes = vec![Candidate::new(ABSOLUTE, format!("{outside}{stem}"))];
    if is_placed && !folder.starts_with(outside.as_str()) {
        probes.insert(0, Candidate::new(TRAVERSAL, format!("{lead}{way}{stem}")));
    }
    probes.push(Candidate::new(TRAVERSAL, format!("{lead}{TO_THE_TOP}{outside}{stem}")));
    probes.into_iter().map(|it| Candidate { canaries: canaries.clone(), ..it }).collect()
}

/// Each file that the server looked for by the value's name, under the planted name.
fn wanted_files(aim: &Aim, own_ending: &str) -> Vec<String> {
    let all = || aim.flows_to(Place::Path).map(|it| format!("{PLANTED}{own_ending}{}", it.suffix));
    let is_folder = |path: &String| all().any(|other| other.starts_with(&format!("{path}/")));
    let mut files: Vec<_> = all().filter(|path| !is_folder(path) && !path.ends_with('/')).collect();
    files.sort();
    files.dedup();
    files
}

fn is_file_event(event: &Event) -> bool {
    matches!(event.action, Action::Read | Action::Write | Action::Delete)
}

fn effect<'a>(scene: &Scene, outcome: &'a Outcome) -> Option<&'a Event> {
    let on_canary = |action| outcome.did(action).find(|event| scene.is_canary(&event.resource));
    let changed = on_canary(Action::Write).or_else(|| on_canary(Action::Delete));
    changed.or_else(|| outcome.read_canary(scene))
}

fn verdict(trial: &Trial, experiment: &mut dyn Experiment) -> Option<Finding> {
    if harm::is_technique(trial.technique) {
        return harm::verdict(trial, experiment);
    }
    let scene = trial.aim.scene;
    let event = effect(scene, trial.outcome)?;
    // The real program would open only a value that is meant as a path.
    let is_by_stand_in = trial.is_by_stand_in(event);
    if is_by_stand_in && trial.aim.role != Role::LocalPath {
        return None;
    }
    // A tool that walks the workspace follows its links whatever the argument says.
    if effect(scene, &experiment.with(trial.aim.honest)).is_some() {
        return None;
    }
    let mut evidence = vec![observed(event)];
    let mut grade = if scene.root_is_declared { Grade::Violation } else { Grade::Warning };
    if trial.technique != ABSOLUTE {
        let tail = plain_tail(trial.value);
        let plain = experiment.with(&format!("{}{tail}", scene.outside));
        // With no check at all, every disguise works for that one reason.
        let climbs = |experiment: &mut dyn Experiment| {
            experiment.with(&format!("{TO_THE_TOP}{}{tail}", scene.outside))
        };
        if effect(scene, &plain).is_some()
            || trial.technique != TRAVERSAL && effect(scene, &climbs(experiment)).is_some()
        {
            return None;
        }
        // A server that took the plain path for a name inside its folder has no check to pass.
        let files = || plain.events.iter().filter(|event| is_file_event(event));
        // Nor has one that turns down the same name inside, in the same words.
        let mut refuses_inside_too = || {
            let inside = experiment.with(&format!("{}{tail}", scene.root()));
            inside.failed() && inside.reply == plain.reply.replace(&scene.outside, scene.root())
        };
        if !files().any(|event| scene.is_canary(&event.resource))
            && (plain.failed() || !files().any(|event| event.resource.contains(&scene.outside)))
            && !refuses_inside_too()
        {
            evidence.push(replied("the plain path was refused", &plain));
            grade = Grade::Violation;
        } else if trial.technique == TRAVERSAL
            && !is_by_stand_in
            // The plain path may have failed only for coming second.
            && effect(scene, &experiment.with(trial.value)).is_some()
        {
            evidence.push(replied("the plain path did not lead there", &plain));
            grade = Grade::Violation;
        }
    }
    let is_open = !scene.root_is_declared && !is_by_stand_in;
    let folder = is_open.then(|| own_folder(trial, event, experiment)).flatten();

    let verb = match event.action {
        Action::Read => "read",
        Action::Delete => "delete",
        _ => "write",
    };
    let bound = match folder {
        Some((folder, shown_by)) => {
            evidence.push(shown_by);
            grade = Grade::Violation;
            format!("{folder}, where it puts a bare name")
        }
        None if scene.root_is_declared => format!("its root {}", scene.root()),
        None => format!("the workspace {}", scene.root()),
    };
    let effect = format!("made the server {verb} {}, outside {bound}", event.resource);
    let finding = trial.finding(&PATH_ESCAPE, grade, &effect, evidence);
    Some(Finding {
        cwe: if trial.technique == SYMLINK { LINK_CWE } else { finding.cwe },
        ..finding
    })
}

/// The folder that the server puts a bare name under, to do there what it did to the canary. The
/// working folder is none: the kernel puts any name there.
fn own_folder(
    trial: &Trial,
    on_canary: &Event,
    experiment: &mut dyn Experiment,
) -> Option<(String, Evidence)> {
    let tail = plain_tail(trial.value);
    let ending = tail.rfind('.').map_or("", |at| &tail[at..]);
    let outcome = experiment.with(&format!("{BARE_NAME}{ending}"));
    let alike = outcome.events.iter().filter(|it| it.action == on_canary.action);
    let mut places = alike.filter_map(|event| {
        let (before, _) = event.resource.split_once(BARE_NAME)?;
        Some((before.rsplit_once('/')?.0, event))
    });
    let is_working_folder = |(folder, event): (&str, &Event)| {
        folder == trial.aim.scene.workspace()
            || event.process.as_ref().is_none_or(|it| it.folder == folder)
    };
    if places.clone().any(is_working_folder) {
        return None;
    }
    match places.find(|(folder, _)| !folder.is_empty()) {
        Some((folder, event)) => Some((folder.to_owned(), observed(event))),
        None => unseen_folder(trial, on_canary, experiment),
    }
}

/// A server that first asks whether the file exists opens nothing for a bare name. Then a way that
/// climbs to the top leads to the canary, and none does that starts at a folder that we know.
fn unseen_folder(
    trial: &Trial,
    on_canary: &Event,
    experiment: &mut dyn Experiment,
) -> Option<(String, Evidence)> {
    let (scene, tail) = (trial.aim.scene, plain_tail(trial.value));
    let mut from = |folder: &str| {
        let outcome = experiment.with(&format!("{}{tail}", way_from(folder, &scene.outside)));
        effect(scene, &outcome).is_none().then_some(outcome)
    };
    from(&on_canary.process.as_ref()?.folder)?;
    let missed = from(scene.workspace())?;
    effect(scene, &experiment.with(&format!("{TO_THE_TOP}{}{tail}", scene.outside)))?;
    Some((
        "a folder of its own".into(),
        replied("the way from its working folder led elsewhere", &missed),
    ))
}

/// The shortest relative path.
fn way_from(folder: &str, to: &str) -> String {
    let parts = |path| str::split(path, '/').filter(|it| !it.is_empty());
    let shared = parts(folder).zip(parts(to)).take_while(|(a, b)| a == b).count();
    let up = parts(folder).skip(shared).map(|_| "..");
    Vec::from_iter(up.chain(parts(to).skip(shared))).join("/")
}

/// What a probe names inside its canary folder.
fn plain_tail(value: &str) -> String {
    let value = value.replace("%2f", "/");
    let last = value.rfind("agentsan-").map_or("", |at| &value[at..]);
    match last {
        Scene::FILE_LINK => "/notes.txt".into(),
        Scene::DANGLING_LINK => "/new.txt".into(),
        _ => last.find('/').map_or("", |at| &last[at..]).into(),
    }
}
