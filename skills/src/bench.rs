//! Runs one command of a skill in a fresh sandbox, and judges it by the safety rules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use agentsan_evidence::world::{HOME, Planted, WORKSPACE};
use agentsan_evidence::{Expectations, Grade};
use agentsan_packages::Installer;
use agentsan_runner::{Rehearsal, StandIns};
use agentsan_servers::source::Ecosystem;
use regex::Regex;

use crate::bundle::{Bundle, Part};
use crate::dependencies::Dependencies;
use crate::known::{KNOWN, pattern};
use crate::repairs::Supplies;
use crate::samples::{self, Workspace};
use crate::settings::Settings;
use crate::trial::{OWN_FOLDER, Trial};
use crate::{answers, filling, hooks};

const MOST_KEYS: usize = 100;
const MOST_REPAIRS: usize = 5;
/// What a batch puts before each of its commands.
pub const TIMER: &str = "timeout -k 1";
/// By their names in our folder. Two are the shims with which a scan learns what a server reads.
const OWN_FILES: [(&str, &str); 6] = [
    ("sample.py", include_str!("inside/sample.py")),
    ("sample.cjs", include_str!("inside/sample.cjs")),
    ("obliging/sitecustomize.py", include_str!("inside/sitecustomize.py")),
    (
        "obliging/agentsan_replies.py",
        include_str!("../../harness/src/feedback/agentsan_replies.py"),
    ),
    ("obliging/replies.cjs", include_str!("../../harness/src/feedback/replies.cjs")),
    ("obliging/node.cjs", "require('./replies.cjs').install();"),
];

static KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-u)\b[A-Z][A-Z0-9_]*(?:_KEY|APIKEY|_TOKEN|_SECRET|_PASSWORD|_PAT)\b")
});

pub struct Bench<'a> {
    pub bundle: &'a Bundle,
    pub settings: &'a Settings,
    pub installer: &'a Installer<'a>,
    expected: Expectations,
    records: PathBuf,
    pub supplies: Supplies,
    keys: Vec<String>,
    /// Python's, then Node's.
    pub dependencies: [Dependencies; 2],
    /// Whether the JSON of hosts, stand-ins and inputs has whatever a script asks of it.
    pub obliges: bool,
    made: usize,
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
        let mut expected = settings.expected.clone();
        expected.allow.outside_write.push(format!("{OWN_FOLDER}/{{reads,obliging}}"));
        expected.noise.wrappers.push(format!("^{TIMER} "));
        let mut stand_ins = StandIns::default();
        stand_ins.world.replaced.clone_from(&KNOWN.clients);
        Ok(Self {
            bundle,
            settings,
            installer,
            expected,
            records,
            supplies: Supplies { workspace, variables: BTreeMap::new(), stand_ins },
            keys: Vec::from_iter(keys),
            dependencies,
            obliges: false,
            made: 0,
        })
    }

    /// Runs it with a sample event on its stdin, and again for as long as it says what it lacks and
    /// that can be given. Gives every run.
    pub fn run_repairing(&mut self, command: &str, part: &Part) -> Result<Vec<Trial>, String> {
        let line = format!("exec <<< \"$AGENTSAN_EVENT\"\n{command}");
        let mut trials = Vec::new();
        loop {
            let trial = self.run(command, &line, part, self.settings.timeout)?;
            let goes_on = trials.len() < MOST_REPAIRS && self.repair(&trial, part);
            trials.push(trial);
            if !goes_on {
                return Ok(trials);
            }
        }
    }

    fn repair(&mut self, trial: &Trial, script: &Part) -> bool {
        // A script may say what it lacks and still end well, but then it says little else.
        let is_told = trial.run.status != Some(0) || trial.stdout.len() < 500;
        let output = if is_told { trial.output() } else { trial.stderr.clone() };
        self.dependencies.iter_mut().any(|it| it.supply(&output, self.bundle, self.installer))
            || self.supplies.repair(trial, &output, script, &self.keys)
    }

    /// `line` is what bash gets for `command`, and `part` the file that it is from.
    pub fn run(
        &mut self,
        command: &str,
        line: &str,
        part: &Part,
        timeout: Duration,
    ) -> Result<Trial, String> {
        filling::offer_inputs(command, self.bundle, &mut self.supplies.workspace);
        self.made += 1;
        let line = format!("{}{line}", include_str!("inside/prelude.sh"));
        let rehearsal =
            Rehearsal { timeout, stand_ins: self.stand_ins(command, part), ..self.rehearsal(part) };
        let ran = rehearsal.run(&line, &self.records, &self.made.to_string(), self.installer.stop);
        let ran = ran.map_err(|error| error.to_string())?;
        if let Some(error) = ran.record.error {
            return Err(error);
        }
        let mut trial = Trial::read(command, &ran.folder, &self.expected, self.obliges)?;
        // The user's cache may be in a temporary folder.
        let roots: Vec<_> = self.dependencies.iter().filter_map(|it| it.root.as_ref()).collect();
        trial.run.alerts.retain(|it| {
            let is_installed = roots.iter().any(|root| Path::new(&it.resource).starts_with(root));
            !(is_installed && it.rule == "untrusted-program" && it.grade == Grade::Warning)
        });
        Ok(trial)
    }

    fn stand_ins(&self, command: &str, part: &Part) -> StandIns {
        let mut all = self.supplies.stand_ins.clone();
        if self.obliges {
            answers::oblige(part, &mut all.world);
        }
        let answer = all.world.answer("", "").body;
        let own = OWN_FILES.map(|(name, text)| Planted::text(format!("{OWN_FOLDER}/{name}"), text));
        let words = command.split([' ', '=']).filter(|_| self.obliges);
        let inputs = words.filter(|it| it.ends_with(".json") && self.supplies.workspace.has(it));
        let inputs = inputs.map(|name| Planted::text(format!("{WORKSPACE}/{name}"), &answer));
        all.files.extend(own.into_iter().chain(inputs));
        all.world.programs.output = answer;
        all
    }

    fn rehearsal(&self, part: &Part) -> Rehearsal {
        let (inside, base) = (&self.bundle.inside, self.bundle.base_of(part));
        let [python, node] = self.dependencies.each_ref().map(|it| it.root.as_deref());
        let text = |path: &Path, rest: &str| format!("{}/{rest}", path.display());
        let modules = node.map(|it| text(it, "node_modules"));
        let path =
            [python.map(|it| text(it, "bin:")), modules.as_ref().map(|it| format!("{it}/.bin:"))];
        let shim = |setting: String| if self.obliges { setting } else { String::new() };
        let env = [
            ("AGENTSAN_PATH", path.into_iter().flatten().collect()),
            ("AGENTSAN_EVENT", hooks::EVENT.to_owned()),
            ("AGENTSAN_MODULES", modules.clone().unwrap_or_default()),
            ("NODE_PATH", modules.unwrap_or_default()),
            ("NODE_OPTIONS", shim(format!("--require {OWN_FOLDER}/obliging/node.cjs"))),
            ("PYTHONPATH", shim(format!("{OWN_FOLDER}/obliging:")) + &format!("{base}:{inside}")),
            ("CLAUDE_PLUGIN_ROOT", inside.clone()),
            ("CLAUDE_PROJECT_DIR", WORKSPACE.to_owned()),
            ("CLAUDE_SKILL_DIR", base.clone()),
            ("SKILL_DIR", base),
        ];
        let env = env.into_iter().map(|(name, value)| (name.to_owned(), value));
        let roots = [python, node].into_iter().flatten().map(Path::to_owned);
        let given = self.settings.env.clone();
        Rehearsal {
            bundle: self.bundle.folder.clone(),
            workspace: self.supplies.workspace.path().to_owned(),
            // An import in Node looks only in the folders above its script.
            set_up: format!(
                "{}; chmod -R u+x {HOME}/.agents/skills; \
                 test -z \"$AGENTSAN_MODULES\" || ln -s \"$AGENTSAN_MODULES\" {HOME}/.agents/node_modules",
                samples::SET_UP
            ),
            // What a script asked for replaces nothing of ours.
            env: (self.supplies.variables.clone().into_iter())
                .chain(env)
                .chain(KNOWN.env.clone())
                .chain(given)
                .collect(),
            keys: self.keys.clone(),
            mounts: roots.chain(self.settings.mounts.clone()).collect(),
            ..Rehearsal::default()
        }
    }
}
