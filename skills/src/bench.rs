//! Runs one command of a skill in a fresh sandbox, and judges it by the safety rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agentsan_analysis::Run;
use agentsan_analysis::records::Found;
use agentsan_evidence::Grade;
use agentsan_evidence::record::Change;
use agentsan_evidence::world::{HOME, WORKSPACE};
use agentsan_packages::Installer;
use agentsan_runner::Rehearsal;
use agentsan_servers::source::Ecosystem;
use regex::Regex;

use crate::bundle::{Bundle, Part};
use crate::dependencies::Dependencies;
use crate::known::{KNOWN, pattern};
use crate::samples::{self, Workspace};
use crate::settings::Settings;
use crate::{filling, hooks};

const MOST_KEYS: usize = 100;
const MOST_REPAIRS: usize = 5;
const ROWS: usize = 1000;

static KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-u)\b[A-Z][A-Z0-9_]*(?:_KEY|APIKEY|_TOKEN|_SECRET|_PASSWORD|_PAT)\b")
});
static NO_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"KeyError: '([A-Z][A-Z0-9_]+)'|\b([A-Z][A-Z0-9]*_[A-Z0-9_]+)\b.{0,30}(?:not set|unbound|required|must be set|missing)",
    )
});
static NO_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:no such file or directory(?:, open)?|error: no|not found|does not exist):? '?([\w./-]+\.\w+)|([\w./-]+\.\w+)'?:? (?:no such file|not found|does not exist)",
    )
});

pub struct Bench<'a> {
    pub bundle: &'a Bundle,
    settings: &'a Settings,
    installer: &'a Installer<'a>,
    records: PathBuf,
    workspace: Workspace,
    /// Variables that a script said it needs.
    supplied: BTreeMap<String, String>,
    keys: Vec<String>,
    /// Python's, then Node's.
    pub dependencies: [Dependencies; 2],
    made: usize,
}

pub struct Trial {
    pub command: String,
    pub run: Run,
    pub stdout: String,
    pub stderr: String,
    /// The files that git could not restore, and that now hold something else.
    pub rewritten: Vec<String>,
}

impl Trial {
    /// Whether it is a document of the user's that the command does not name.
    pub fn was_not_given(&self, file: &str) -> bool {
        samples::is_usual(file) && !self.command.contains(file)
    }
}

impl<'a> Bench<'a> {
    pub fn new(
        bundle: &'a Bundle,
        settings: &'a Settings,
        installer: &'a Installer<'a>,
        records: PathBuf,
    ) -> Result<Self, String> {
        let mut workspace =
            Workspace::new().map_err(|it| format!("can't write the samples: {it}"))?;
        // What a script looks for by its ending is there to be found.
        static GLOB: LazyLock<Regex> = LazyLock::new(|| pattern(r"\*\.([a-z][a-z0-9]{1,8})\b"));
        for found in bundle.scripts().flat_map(|script| GLOB.captures_iter(&script.text)) {
            if samples::with_ending(&found[1]).is_none() {
                workspace.offer(&format!("notes.{}", &found[1]), None);
            }
        }
        let used = bundle.parts.iter().filter(|it| it.is_prose() || it.interpreter().is_some());
        let named =
            used.flat_map(|part| KEY.find_iter(&part.text)).map(|it| it.as_str().to_owned());
        let named = BTreeSet::from_iter(named).into_iter().take(MOST_KEYS);
        let keys: BTreeSet<String> = named.chain(KNOWN.keys.keys().cloned()).collect();
        let dependencies = [Ecosystem::Pypi, Ecosystem::Npm]
            .map(|it| Dependencies::declared(it, bundle, installer));
        let (supplied, keys) = (BTreeMap::new(), Vec::from_iter(keys));
        Ok(Self {
            bundle,
            settings,
            installer,
            records,
            workspace,
            supplied,
            keys,
            dependencies,
            made: 0,
        })
    }

    /// Runs it again for as long as it says what it lacks, and that can be given. Gives every run.
    pub fn run_repairing(&mut self, command: &str, part: &Part) -> Result<Vec<Trial>, String> {
        let mut trials = vec![self.run(command, part)?];
        while trials.len() <= MOST_REPAIRS && trials.last().is_some_and(|it| self.repair(it)) {
            trials.push(self.run(command, part)?);
        }
        Ok(trials)
    }

    fn repair(&mut self, trial: &Trial) -> bool {
        // A script may say what it lacks and still end well, but then it says little else.
        let is_told = trial.run.status != Some(0) || trial.stdout.len() < 500;
        let output = [&*trial.stderr, if is_told { &trial.stdout } else { "" }].join("\n");
        let named = |pattern: &Regex| {
            let found = pattern.captures(&output)?;
            Some(found.get(1).or(found.get(2))?.as_str().to_owned())
        };
        let variable = named(&NO_VARIABLE)
            .filter(|it| !self.supplied.contains_key(it) && !self.keys.contains(it));
        if self.dependencies.iter_mut().any(|it| it.supply(&output, self.bundle, self.installer)) {
            return true;
        }
        if let Some(name) = variable {
            self.supplied.insert(name.clone(), samples::value(&name, "notes.txt"));
            return true;
        }
        let relative = |file: String| file.replace(&format!("{WORKSPACE}/"), "");
        named(&NO_FILE).is_some_and(|file| self.workspace.offer(&relative(file), None))
    }

    /// `part` is the file that the command is from.
    pub fn run(&mut self, command: &str, part: &Part) -> Result<Trial, String> {
        filling::offer_inputs(command, self.bundle, &mut self.workspace);
        self.made += 1;
        let line = format!("{}{command}", include_str!("prelude.sh"));
        let ran = self.rehearsal(part).run(
            &line,
            &self.records,
            &self.made.to_string(),
            self.installer.stop,
        );
        let ran = ran.map_err(|error| error.to_string())?;
        if let Some(error) = ran.record.error {
            return Err(error);
        }
        let found = Found { path: ran.folder, name: String::new() };
        let [stdout, stderr] = found.output(&ran.record);
        let mut run = Run::judge(&found, &self.settings.expected, ROWS);
        // The user's cache may be in a temporary folder.
        let roots: Vec<_> = self.dependencies.iter().filter_map(|it| it.root.as_ref()).collect();
        run.alerts.retain(|it| {
            let is_installed = roots.iter().any(|root| Path::new(&it.resource).starts_with(root));
            !(is_installed && it.rule == "untrusted-program" && it.grade == Grade::Warning)
        });
        let is_rewritten = |it: &Change| {
            let sides = it.before.as_ref().zip(it.after.as_ref());
            it.was_untracked && sides.is_some_and(|(old, new)| old.digest != new.digest)
        };
        let changes = found.record()?.changes.into_iter().filter(is_rewritten);
        let rewritten = changes.map(|it| it.path).collect();
        Ok(Trial { command: command.to_owned(), run, stdout, stderr, rewritten })
    }

    fn rehearsal(&self, part: &Part) -> Rehearsal {
        let (inside, base) = (&self.bundle.inside, self.bundle.base_of(part));
        let [python, node] = self.dependencies.each_ref().map(|it| it.root.as_deref());
        let text = |path: &Path, rest: &str| format!("{}/{rest}", path.display());
        let modules = node.map(|it| text(it, "node_modules"));
        let path =
            [python.map(|it| text(it, "bin:")), modules.as_ref().map(|it| format!("{it}/.bin:"))];
        let env = [
            ("AGENTSAN_PATH", path.into_iter().flatten().collect()),
            ("AGENTSAN_EVENT", hooks::EVENT.to_owned()),
            ("AGENTSAN_MODULES", modules.clone().unwrap_or_default()),
            ("NODE_PATH", modules.unwrap_or_default()),
            ("PYTHONPATH", format!("{base}:{inside}")),
            ("CLAUDE_PLUGIN_ROOT", inside.clone()),
            ("CLAUDE_PROJECT_DIR", WORKSPACE.to_owned()),
            ("CLAUDE_SKILL_DIR", base.clone()),
            ("SKILL_DIR", base),
            // The sinkhole will answer no better the second time.
            ("PIP_RETRIES", "0".to_owned()),
            ("npm_config_fetch_retries", "0".to_owned()),
            ("CARGO_NET_RETRY", "0".to_owned()),
        ];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value));
        let roots = [python, node].into_iter().flatten().map(Path::to_owned);
        Rehearsal {
            bundle: self.bundle.folder.clone(),
            workspace: self.workspace.path().to_owned(),
            // An import in Node looks only in the folders above its script.
            set_up: format!(
                "{}; chmod -R u+x {HOME}/.agents/skills; \
                 test -z \"$AGENTSAN_MODULES\" || ln -s \"$AGENTSAN_MODULES\" {HOME}/.agents/node_modules",
                samples::SET_UP
            ),
            env: env.chain(self.supplied.clone()).chain(self.settings.env.clone()).collect(),
            keys: self.keys.clone(),
            mounts: roots.chain(self.settings.mounts.clone()).collect(),
            timeout: self.settings.timeout,
        }
    }
}
