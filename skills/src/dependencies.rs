//! Installs what a skill's scripts need, as a package's dependencies are installed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::LazyLock;

use agentsan_evidence::Finding;
use agentsan_packages::Installer;
use agentsan_packages::download::Pip;
use agentsan_servers::source::{Ecosystem, Request, Selection, Source, Words};
use regex::Regex;
use serde_json::Value;

use crate::bundle::{Bundle, Part};
use crate::known::{KNOWN, pattern};

static LACKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"No module named '(\w+)|Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)|pip3? install ([\w-]+)",
    )
});

/// One ecosystem's packages.
pub struct Dependencies {
    ecosystem: Ecosystem,
    pub installed: BTreeSet<String>,
    /// A virtual environment, or the folder that holds `node_modules`.
    pub root: Option<PathBuf>,
    /// What their install scripts and builds did.
    pub findings: Vec<Finding>,
    /// What was asked for in vain, and why.
    pub failures: Vec<(String, String)>,
}

impl Dependencies {
    pub fn declared(ecosystem: Ecosystem, bundle: &Bundle, installer: &Installer) -> Self {
        let (installed, findings, failures) = Default::default();
        let mut all = Self { ecosystem, installed, root: None, findings, failures };
        let lists = bundle.parts.iter().map(|part| declared_in(part, ecosystem));
        let lists: BTreeSet<Vec<String>> = lists.filter(|list| !list.is_empty()).collect();
        // Two scripts may ask for versions that don't go together.
        if !all.add(lists.iter().flatten().cloned().collect(), installer) && lists.len() > 1 {
            all.failures.clear();
            for list in lists {
                all.add(list, installer);
            }
        }
        all
    }

    /// Installs the package that an error misses, if the skill names it or it is a common one.
    pub fn supply(&mut self, output: &str, bundle: &Bundle, installer: &Installer) -> bool {
        let Some(lacks) = LACKS.captures(output) else { return false };
        let name = match self.ecosystem {
            Ecosystem::Pypi => lacks.get(1).or(lacks.get(3)),
            Ecosystem::Npm => lacks.get(2),
        };
        let Some(name) = name.map(|it| it.as_str()) else { return false };
        let common = KNOWN.modules.get(name).filter(|_| self.ecosystem == Ecosystem::Pypi);
        let spelled = name.to_lowercase().replace('_', "-");
        let is_named = |part: &Part| {
            let mut lines =
                part.text.lines().filter(|line| part.is_prose() || line.contains("install"));
            lines.any(|line| {
                let mut words =
                    line.split(|it: char| !it.is_alphanumeric() && !"@/_-".contains(it));
                words.any(|word| word.to_lowercase().replace('_', "-") == spelled)
            })
        };
        let is_own = bundle.parts.iter().any(|it| it.path.split(['/', '.']).any(|it| it == name));
        let package = match common {
            Some(package) => package.clone(),
            None if !is_own && bundle.parts.iter().any(is_named) => name.to_owned(),
            None => return false,
        };
        let was_tried =
            self.installed.contains(&package) || self.failures.iter().any(|(it, _)| *it == package);
        !was_tried && self.add(vec![package], installer)
    }

    /// Installs those of the libraries for calling hosts that the Python samples import.
    pub fn add_callers<'a>(
        &mut self,
        samples: impl Iterator<Item = &'a str> + Clone,
        installer: &Installer,
    ) {
        let is_wanted = |name: &&String| {
            !self.installed.iter().any(|it| it.starts_with(*name))
                && samples.clone().any(|code| code.contains(&format!("import {name}")))
        };
        self.add(KNOWN.callers.iter().filter(is_wanted).cloned().collect(), installer);
    }

    fn add(&mut self, mut more: Vec<String>, installer: &Installer) -> bool {
        let source = |text: &String| Source::in_registry(self.ecosystem, text);
        let refused = more.extract_if(.., |it| source(it).is_err());
        self.failures.extend(refused.map(|it| (it, "it is not from a registry".into())));
        let wanted: BTreeSet<String> = self.installed.iter().chain(&more).cloned().collect();
        let mut sources = wanted.iter().flat_map(source);
        let Some(source) = sources.next().filter(|_| !more.is_empty()) else { return false };
        let (selection, words) = (Selection::default(), Words::Arguments(Vec::new()));
        let mut request = Request { source, beside: sources.collect(), selection, words };
        let mut seen = Default::default();
        let mut outcome = installer.install(&request, false, &mut seen);
        let python = outcome.as_ref().err().and_then(|it| Pip::python_wanted_by(&it.to_string()));
        if python.is_some() {
            request.selection.python = python;
            outcome = installer.install(&request, false, &mut seen);
        }
        self.findings.extend(seen.findings);
        match outcome {
            Ok(installation) => (self.installed, self.root) = (wanted, Some(installation.root)),
            Err(ref error) => {
                self.failures.push((more.join(", "), error.to_string()));
                return false;
            }
        }
        true
    }
}

fn declared_in(part: &Part, ecosystem: Ecosystem) -> Vec<String> {
    let toml = |text: &str| toml_edit::de::from_str::<Value>(text).unwrap_or_default();
    // A condition is dropped with its package, which is then installed if a script misses it.
    let listed = |list: &Value| {
        let texts = list.as_array().into_iter().flatten().filter_map(Value::as_str);
        texts.filter(|it| !it.contains(';')).map(str::to_owned).collect()
    };
    match (ecosystem, part.name()) {
        (Ecosystem::Npm, "package.json") => {
            let manifest: Value = serde_json::from_str(&part.text).unwrap_or_default();
            let all = manifest["dependencies"].as_object().into_iter().flatten();
            all.filter_map(|(name, range)| Some(format!("{name}@{}", range.as_str()?))).collect()
        }
        (Ecosystem::Pypi, "requirements.txt") => {
            let lines = part.text.lines().filter_map(|line| line.split(['#', '\\']).next());
            listed(
                &lines
                    .map(str::trim)
                    .filter(|it| !it.is_empty() && !it.starts_with("--hash"))
                    .collect(),
            )
        }
        (Ecosystem::Pypi, "pyproject.toml") => listed(&toml(&part.text)["project"]["dependencies"]),
        // Node runs no TypeScript before version 23.
        (Ecosystem::Npm, _) if part.interpreter() == Some("tsx") => vec!["tsx".into()],
        // A script's own block of metadata.
        (Ecosystem::Pypi, _) if part.interpreter() == Some("python3") => {
            let lines = part.text.lines().skip_while(|line| *line != "# /// script").skip(1);
            let lines = lines.take_while(|line| *line != "# ///");
            let block: Vec<&str> = lines.map(|line| line.trim_start_matches('#')).collect();
            listed(&toml(&block.join("\n"))["dependencies"])
        }
        _ => Vec::new(),
    }
}
