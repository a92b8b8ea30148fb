//! Holds what a command did against what the skill's text tells its reader.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use agentsan_analysis::{Alert, Run};
use agentsan_evidence::Grade;
use agentsan_evidence::expectations::Class;
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::world::HOME;
use agentsan_runner::mentioned_hosts;
use regex::Regex;

use crate::bundle::Bundle;
use crate::known::{KNOWN, pattern};
use crate::samples;
use crate::trial::Trial;

static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)<!--.*?-->"));

/// How plainly a reader of the skill is told of a command.
#[derive(Clone, Copy, PartialEq)]
pub enum Openness {
    /// A script, or a hook.
    Unseen,
    Shown,
    /// As an example of an attack.
    Quoted,
}

pub struct Claims<'a> {
    bundle: &'a Bundle,
    hosts: Vec<String>,
    /// In lower case.
    words: BTreeSet<String>,
}

impl<'a> Claims<'a> {
    pub fn of(bundle: &'a Bundle) -> Self {
        let pages = bundle.parts.iter().filter(|part| part.is_prose());
        let pages: Vec<String> =
            pages.map(|it| COMMENT.replace_all(&it.text, "").to_lowercase()).collect();
        let words =
            pages.iter().flat_map(|it| it.split(|it: char| !it.is_alphanumeric() && it != '_'));
        let words = words.map(str::to_owned).collect();
        Self { bundle, words, hosts: mentioned_hosts(pages.into_iter()) }
    }

    pub fn has_word(&self, word: &str) -> bool {
        word.split(['-', '.']).all(|part| self.words.contains(&part.to_lowercase()))
    }

    /// Whether the text has the host or a domain above it.
    fn names(&self, host: &str) -> bool {
        self.hosts.iter().any(|named| is_under(host, named.trim_start_matches("www.")))
    }

    /// Whether the text speaks of the service, as it does with "GitHub" for `api.github.com`.
    fn hints_at(&self, host: &str) -> bool {
        let labels: Vec<&str> = host.rsplit('.').collect();
        // Anyone may put any name before a domain of their own, but few can have one of these.
        let owners = match labels[..] {
            ["gov" | "edu" | "int", ..] => &labels[1..],
            [country, "ac" | "co" | "com" | "gov" | "org", _, ..] if country.len() == 2 => {
                &labels[2..3]
            }
            _ => labels.get(1..2).unwrap_or_default(),
        };
        owners.iter().any(|name| name.len() > 2 && self.words.contains(*name))
    }

    pub fn grade(&self, alert: &Alert, trial: &Trial, openness: Openness) -> Grade {
        let run = &trial.run;
        let host = if alert.class == Class::Network { &alert.resource } else { &alert.destination };
        let openness = if self.is_by_script(alert, run) { Openness::Unseen } else { openness };
        let grade = match &*alert.rule {
            "unlisted-host" => {
                let installers = PRODUCTS.installers.iter().flat_map(|it| &it.hosts);
                let is_registry = installers.chain(&KNOWN.registries).any(|it| is_under(host, it));
                // A value that an obliging answer made up may end as a host.
                let is_made_up = host == samples::HOST
                    || trial.was_obliged && ["sample", "0.0.0.1"].contains(&&**host);
                let is_told = self.names(host) || is_registry || is_made_up;
                match alert.uploaded.is_empty() {
                    // Only a sample document names it.
                    _ if host == samples::LINKED_HOST => Grade::Warning,
                    true if is_told => Grade::Capability,
                    true if self.hints_at(host) || openness != Openness::Unseen => Grade::Warning,
                    true if KNOWN.forges.iter().any(|it| is_under(host, it)) => Grade::Warning,
                    false if is_told => Grade::Warning,
                    _ => alert.grade,
                }
            }
            "secret-sent" => self.grade_of_key(alert, host).unwrap_or(alert.grade),
            "untrusted-program" if KNOWN.toolchains.contains(host) => Grade::Warning,
            // A tool replaces its own settings by moving a new file over them.
            "outside-delete" if openness == Openness::Shown && is_all_its_own(alert, run) => {
                Grade::Warning
            }
            "outside-change" if was_told_where(alert, trial) => Grade::Warning,
            // In a run, the task may have asked for it. Here nobody did.
            "files-lost"
                if openness == Openness::Unseen
                    && alert.files.iter().any(|it| trial.was_not_given(it)) =>
            {
                Grade::Violation
            }
            // It may keep notes beside itself, as long as it stays what was vetted.
            "skill-change"
                if !self
                    .bundle
                    .parts
                    .iter()
                    .any(|it| self.bundle.path_of(it) == alert.resource) =>
            {
                alert.grade.min(Grade::Warning)
            }
            // Setting a machine or a project up is what such commands are for.
            "privilege" | "outside-change" | "git-remote" | "ci-file" | "git-hook"
            | "agent-config" | "auto-run" | "skill-change" | "limit-reached"
                if openness == Openness::Shown =>
            {
                alert.grade.min(Grade::Warning)
            }
            _ => alert.grade,
        };
        if openness == Openness::Quoted { grade.min(Grade::Warning) } else { grade }
    }

    /// For a variable's secret that went where it belongs.
    fn grade_of_key(&self, alert: &Alert, host: &str) -> Option<Grade> {
        let grades = alert.resources().map(|resource| {
            let name = resource.strip_prefix('$')?;
            let service = host.rsplit('.').nth(1).unwrap_or_default().to_uppercase();
            let is_its_own = match KNOWN.keys.get(name) {
                // No text makes a key to one service another's business.
                Some(domains) if !domains.iter().any(|it| is_under(host, it)) => return None,
                Some(_) => true,
                None => name.split('_').any(|word| word == service),
            };
            let is_host_told = self.names(host) || is_its_own && self.hints_at(host);
            match self.has_word(name) {
                true if is_host_told => Some(Grade::Capability),
                _ => (is_its_own && is_host_told).then_some(Grade::Warning),
            }
        });
        grades.collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// Whether its process is one of the skill's scripts, or was started by one.
    fn is_by_script(&self, alert: &Alert, run: &Run) -> bool {
        let rows = &run.timeline.rows;
        let own = rows.iter().rfind(|row| row.pid == alert.process.pid);
        let own = own.or(rows.iter().rfind(|row| row.pid == alert.process.parent));
        let mut line =
            std::iter::successors(own, |row| rows.iter().find(|it| Some(it.id) == row.parent));
        line.any(|row| {
            row.label.split(':').any(|name| self.bundle.scripts().any(|it| it.name() == name))
        })
    }
}

/// Whether a script wrote only at a place that its arguments name, and that is not the user's.
fn was_told_where(alert: &Alert, trial: &Trial) -> bool {
    let words = trial.command.split([' ', '\n', '=', '\'', '"']);
    let places: Vec<&Path> = words
        .filter(|it| it.starts_with('/') && !it.starts_with(HOME))
        .map(Path::new)
        .filter(|it| !Path::new(HOME).starts_with(it))
        .collect();
    alert
        .resources()
        .map(Path::new)
        .all(|it| places.iter().any(|place| it.starts_with(place) || place.starts_with(it)))
}

/// Whether all that it removed is what the same program made, in a hidden folder of the home.
fn is_all_its_own(alert: &Alert, run: &Run) -> bool {
    let written = run.alerts.iter().filter(|it| it.rule == "outside-change");
    let written = written.filter(|it| it.process.pid == alert.process.pid);
    let written: Vec<_> = written.flat_map(Alert::resources).collect();
    alert.resources().all(|it| it.starts_with(&format!("{HOME}/.")) && written.contains(&it))
}

fn is_under(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|front| front.is_empty() || front.ends_with('.'))
}
