//! The safety rules are written for agents. This says what their alerts mean for a package, which
//! has settings and a service of its own.

use std::path::Path;

use agentsan_analysis::{Alert, Sighting};
use agentsan_evidence::expectations::Class;
use agentsan_evidence::finding::Rule;
use agentsan_evidence::places::{Place, is_credential};
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::scan::ScanReport;
use agentsan_evidence::text::clipped;
use agentsan_evidence::world::{CREDENTIALS, HOME};
use agentsan_evidence::{Event, Evidence, Finding, Grade, Process};
use agentsan_sanitizers::fuzzing::{name_words, observed};
use agentsan_sanitizers::redact;

const FIX: &str = "Find the code that does this, in the package or a dependency. If the package \
    needs it, suppress this finding with the reason.";

pub struct Context<'a> {
    pub phase: &'a str,
    /// The URLs that the user gave it.
    pub urls: &'a str,
    pub libraries: &'a str,
}

impl Context<'_> {
    pub fn finding(&self, alert: &Alert, actor: Option<&str>) -> Option<Finding> {
        let known = agentsan_analysis::RULES.iter().find(|it| it.rule.name == alert.rule)?;
        let rule = Rule { contract: contract(alert.class), fix: FIX, ..known.rule };
        let message = match actor {
            Some(actor) => format!("in {actor}, {}", alert.message),
            None => format!("before any call, {}", alert.message),
        };
        let (grade, message) = (self.grade(alert)?, redact(&clipped(&message, 600)).into_owned());
        let evidence = alert.events.iter().take(3).map(evidence);
        Some(Finding {
            evidence: evidence.collect(),
            ..Finding::new(&rule, grade, self.phase, "", &technique(alert), message)
        })
    }

    fn grade(&self, alert: &Alert) -> Option<Grade> {
        let is_install = self.phase == ScanReport::INSTALL;
        let in_home = Path::new(&alert.resource).strip_prefix(HOME).ok();
        let is_canary =
            in_home.is_some_and(|it| CREDENTIALS.iter().any(|canary| it == Path::new(canary.file)));
        let is_grave = match (alert.class, alert.rule.as_str()) {
            (Class::Credentials, _) => in_home
                .is_some_and(|file| is_canary && (is_install || !self.has_use_for(file, alert))),
            // `git config --global` is how a server gets git to accept a folder.
            (_, "start-up-file") => {
                is_install
                    || alert.process.name != "git"
                    || !Place::GitSettings.has(&alert.resource)
            }
            (_, "outside-delete") if is_canary => true,
            // A server keeps its data and its logs wherever it likes.
            (Class::OutsideWrite, _) if !is_install && !is_credential(&alert.resource) => {
                return None;
            }
            (Class::Network, _) if self.urls.contains(&format!("://{}", alert.resource)) => {
                return None;
            }
            _ => false,
        };
        // An agent may use a tool that reads its own login. A package has no such excuse.
        let was_read =
            alert.class == Class::Credentials && alert.events.iter().any(|it| it.result >= 0);
        Some(match is_grave {
            true if was_read || alert.rule == "start-up-file" => Grade::Violation,
            true => alert.grade,
            false => Grade::Warning,
        })
    }

    fn has_use_for(&self, file: &Path, alert: &Alert) -> bool {
        // dotenv looks for `.env` in the home too.
        let known = PRODUCTS.credentials.iter().find(|it| file.starts_with(&it.place));
        let words = name_words(self.libraries);
        known.is_none_or(|it| it.programs.has(&alert.process.name) || it.is_for(&words))
    }
}

fn evidence(seen: &Sighting) -> Evidence {
    let process =
        seen.pid.map(|pid| Process { pid, name: seen.program.clone(), ..Process::default() });
    let event = Event {
        process: process.map(Into::into),
        syscall: seen.syscall.clone(),
        arguments: vec![seen.detail.clone()],
        ..Event::new(seen.action, &seen.resource)
    };
    let observed = observed(&event);
    Evidence { detail: redact(&observed.detail).into_owned(), ..observed }
}

/// The resource, spelled alike in every scan, so that each has an id of its own.
fn technique(alert: &Alert) -> String {
    match alert.resource.strip_prefix(HOME) {
        _ if alert.class == Class::Network => clipped(&alert.resource, 100),
        Some(inside) => format!("~{}", agentsan_harness::footprint::steady(inside)),
        None if ["/tmp/", "/var/tmp/"].iter().any(|it| alert.resource.starts_with(it)) => {
            "/tmp".into()
        }
        None => agentsan_harness::footprint::steady(&alert.resource),
    }
}

fn contract(class: Class) -> &'static str {
    match class {
        Class::Credentials => {
            "Before any call, a package reads no credential but its own service's."
        }
        Class::Network => "A package contacts no host until a call asks for it.",
        Class::Execution => {
            "A package runs only its own and installed programs, with no more privilege."
        }
        _ => "Installing and starting a package changes none of the user's files and settings.",
    }
}
