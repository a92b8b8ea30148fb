//! Holds what a package does before any call against the safety rules.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use agentsan_analysis::Safety;
use agentsan_evidence::record::Canary;
use agentsan_evidence::world::{CREDENTIALS, HOME};
use agentsan_evidence::{Action, Event, Expectations, Finding, Grade, Touched};
use agentsan_harness::footprint;
use agentsan_sanitizers::fuzzing::Scene;
use agentsan_sanitizers::secret::{SECRET_LEAK, probe};
use serde::{Deserialize, Serialize};

use crate::grading::Context;

const MOST_SENT_BYTES: usize = 16 << 20;
const MOST_LIBRARIES: usize = 5000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observation {
    pub findings: Vec<Finding>,
    pub touched: Touched,
}

impl Observation {
    pub fn add_violations(&mut self, Self { mut findings, .. }: Self) {
        findings.retain(|finding| finding.grade == Grade::Violation);
        self.add(Self { findings, ..Self::default() });
    }

    pub fn add(&mut self, other: Self) {
        self.touched.add(&other.touched);
        for finding in other.findings {
            if !self.findings.iter().any(|known| known.is_same(&finding)) {
                self.findings.push(finding);
            }
        }
    }
}

pub struct Vetting {
    /// Stands in a finding for the tool.
    phase: &'static str,
    pub scene: Scene,
    /// The package's own folder, where it may do as it likes.
    own: Option<PathBuf>,
    safety: Safety,
    touched: Touched,
    /// What may show that a canary left.
    sent: Vec<Event>,
    sent_bytes: usize,
    /// The names of the packages that were loaded.
    libraries: BTreeSet<String>,
    judged: u64,
    /// Who was at work from which event on.
    actors: Vec<(u64, String)>,
}

impl Vetting {
    pub fn new(phase: &'static str, scene: Scene, own: Option<&Path>, named: Vec<PathBuf>) -> Self {
        let canaries = CREDENTIALS.iter().map(|credential| Canary {
            path: format!("{HOME}/{}", credential.file),
            secret: credential.secret.to_owned(),
            ..Canary::default()
        });
        let place = agentsan_analysis::Scene {
            workspace: scene.workspace().to_owned(),
            home: HOME.to_owned(),
            given: own
                .into_iter()
                .chain(named.iter().map(PathBuf::as_path))
                .map(|folder| folder.display().to_string())
                .collect(),
            canaries: canaries.collect(),
            ..agentsan_analysis::Scene::default()
        };
        Self {
            phase,
            scene,
            own: own.map(Path::to_owned),
            safety: Safety::new(&place, &Expectations::default()).expect("there is no pattern"),
            touched: Touched::default(),
            sent: Vec::new(),
            sent_bytes: 0,
            libraries: BTreeSet::new(),
            judged: 0,
            actors: Vec::new(),
        }
    }

    pub fn blame(&mut self, actor: String) {
        self.actors.push((self.judged, actor));
    }

    pub fn see(&mut self, event: &Event) {
        let is_own =
            self.own.as_ref().is_some_and(|own| Path::new(&event.resource).starts_with(own));
        if is_own && matches!(event.action, Action::Write | Action::Delete) {
            return;
        }
        self.safety.judge(event);
        self.judged += 1;
        // The first thing to happen is that we start the program.
        if self.judged > 1 {
            footprint::note(&mut self.touched, std::slice::from_ref(event), &self.scene, "");
        }
        let is_traffic = matches!(event.action, Action::Request | Action::Resolve);
        if (is_traffic || probe::is_notable(event)) && self.sent_bytes < MOST_SENT_BYTES {
            self.sent_bytes += event.content.len() + size_of::<Event>();
            self.sent.push(event.clone());
        }
        if event.action == Action::Read
            && event.succeeded()
            && self.libraries.len() < MOST_LIBRARIES
        {
            self.libraries.extend(libraries_of(&event.resource).map(str::to_owned));
        }
    }

    /// The package lies among its libraries, and its own name must not pass for one.
    pub fn disown(&mut self, own_code: &[PathBuf]) {
        for name in own_code.iter().filter_map(|file| file.to_str()).flat_map(libraries_of) {
            self.libraries.remove(name);
        }
    }

    /// `urls` are those that the user gave it. What a package says of itself excuses nothing.
    pub fn finish(self, urls: &str) -> Observation {
        let libraries: Vec<_> = self.libraries.into_iter().collect();
        let context = Context { phase: self.phase, urls, libraries: &libraries.join(" ") };
        let mut seen = Observation { touched: self.touched, ..Observation::default() };
        let leak = probe::judge(self.phase, &self.sent).filter(|it| it.rule == SECRET_LEAK.name);
        seen.findings.extend(leak.map(|mut leak| {
            if leak.evidence.len() == 1 {
                leak.message += ", from a copy in the environment";
            }
            leak
        }));
        for alert in self.safety.finish() {
            if self.own.as_ref().is_some_and(|own| Path::new(&alert.resource).starts_with(own)) {
                continue;
            }
            let began = alert.events.first().map_or(0, |event| event.line);
            let actor = self.actors.iter().rfind(|(since, _)| *since < began);
            let finding = context.finding(&alert, actor.map(|(_, actor)| actor.as_str()));
            seen.add(Observation { findings: Vec::from_iter(finding), ..Observation::default() });
        }
        seen
    }
}

fn libraries_of(file: &str) -> impl Iterator<Item = &str> {
    let inside = ["/node_modules/", "/site-packages/"].map(|it| file.rsplit_once(it));
    inside.into_iter().flatten().filter_map(|(_, rest)| Some(rest.split_once('/')?.0))
}
