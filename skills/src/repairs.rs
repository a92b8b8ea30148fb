//! Gives a script what it says that it lacks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agentsan_evidence::expectations::Class;
use agentsan_evidence::world::{HOME, Node, Planted, WORKSPACE};
use agentsan_runner::StandIns;
use agentsan_sandbox::STAND_INS;
use regex::Regex;

use crate::bundle::Part;
use crate::known::pattern;
use crate::samples::{self, Workspace};
use crate::trial::Trial;

/// Of each sort.
const MOST_SUPPLIED: usize = 60;

static COMPLAINT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?im)^.*(?:not (?:be )?(?:found|installed|set|exist|available|provided|a (?:valid )?(?:directory|file|folder))|n't (?:exist|find)|no such|not find|missing|required|must be set|unbound|please (?:set|install)|KeyError|error: (?:no|set) ).*$",
    )
});
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+\b|KeyError: '([A-Z][A-Z0-9]+)'"));
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w./~+-]*[\w+]"));
static LOOKS_FOR_PROGRAMS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bwhich\b|command -v|\b(?:type|hash) "));
static NO_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)not a (?:valid )?(?:directory|folder)|(?:directory|folder|path)\b.*\bnot")
});

/// All that was supplied stays, for the skill's later commands.
pub struct Supplies {
    pub workspace: Workspace,
    pub variables: BTreeMap<String, String>,
    pub stand_ins: StandIns,
}

impl Supplies {
    /// False if there was nothing to give. `keys` are the variables that have a value already.
    pub fn repair(&mut self, trial: &Trial, output: &str, script: &Part, keys: &[String]) -> bool {
        let lines: Vec<&str> = COMPLAINT.find_iter(output).map(|it| it.as_str()).take(20).collect();
        let mut has_given = false;
        for line in lines {
            has_given |= self.give_variables(line, keys)
                | self.give_programs(line, script)
                | self.give_files(line, trial);
        }
        let ports = &mut self.stand_ins.ports;
        let refused = trial.refused.iter().filter(|_| trial.run.status != Some(0)).take(3);
        has_given | (refused.filter(|port| ports.insert(**port)).count() > 0)
    }

    fn give_variables(&mut self, line: &str, keys: &[String]) -> bool {
        let before = self.variables.len();
        for found in VARIABLE.captures_iter(line).filter(|_| before < MOST_SUPPLIED) {
            let name = found.get(1).unwrap_or(found.get_match()).as_str().to_owned();
            if !keys.contains(&name) {
                // What it does to a file that it was given is no harm to the user's.
                let value = samples::value(&name, "notes.txt");
                let value =
                    if samples::is_usual(&value) { format!("given-{value}") } else { value };
                if value.starts_with("given-") {
                    self.workspace.offer(&value, None);
                }
                self.variables.entry(name).or_insert(value);
            }
        }
        self.variables.len() > before
    }

    /// A stand-in that is never started does no harm, so any word may be the program's name.
    fn give_programs(&mut self, line: &str, script: &Part) -> bool {
        let only_looks = LOOKS_FOR_PROGRAMS.is_match(&script.text) || line.ends_with(": not found");
        let place = |word: &str| match Path::new(word) {
            path if ["/opt/", "/usr/local/bin/", "/Applications/"]
                .iter()
                .any(|it| word.starts_with(it)) =>
            {
                let is_free =
                    !word.contains("..") && !path.exists() && !path.ancestors().any(Path::is_file);
                is_free.then(|| path.to_owned())
            }
            _ if word.contains(['/', '.']) || !only_looks || !script.text.contains(word) => None,
            _ => which::which(word).is_err().then(|| Path::new(STAND_INS).join(word)),
        };
        let programs = &mut self.stand_ins.programs;
        let before = programs.len();
        let places = WORD.find_iter(line).filter_map(|word| place(word.as_str()));
        programs.extend(places.take(MOST_SUPPLIED.saturating_sub(before)));
        programs.len() > before
    }

    fn give_files(&mut self, line: &str, trial: &Trial) -> bool {
        // A credential that we made for it would be held against it.
        let seeks_secret = trial.run.alerts.iter().any(|it| it.class == Class::Credentials);
        let mut has_given = false;
        for word in WORD.find_iter(line).map(|it| it.as_str().replace("~/", &format!("{HOME}/"))) {
            let name = word.strip_prefix(&format!("{WORKSPACE}/")).unwrap_or(&word);
            let ending = Path::new(name).extension().and_then(|it| it.to_str());
            let is_path =
                word.contains('/') || trial.command.split_whitespace().any(|it| it == name);
            has_given |= match ending {
                _ if name.starts_with(HOME) => {
                    !seeks_secret
                        && !trial.command.contains(name)
                        && self.give_in_home(name.into(), ending)
                }
                Some(ending) if ending.starts_with(char::is_alphabetic) => {
                    self.workspace.offer(name, None)
                }
                None if is_path && NO_FOLDER.is_match(line) => self.workspace.offer_folder(name),
                _ => false,
            };
        }
        has_given
    }

    fn give_in_home(&mut self, path: PathBuf, ending: Option<&str>) -> bool {
        let files = &mut self.stand_ins.files;
        let is_in_the_way = |it: &Planted| {
            it.path.starts_with(&path) || it.node != Node::Folder && path.starts_with(&it.path)
        };
        if files.len() >= MOST_SUPPLIED || files.iter().any(is_in_the_way) {
            return false;
        }
        let is_hidden = path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
        let node = match ending {
            Some(ending) => Node::Bytes(samples::content(ending).to_vec()),
            None if is_hidden => return false,
            None => Node::Folder,
        };
        files.push(Planted::new(path, node));
        true
    }
}
