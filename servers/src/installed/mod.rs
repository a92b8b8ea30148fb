//! Reads a package that is on disk: its programs, and the scripts that its installer would run.

pub mod hints;
pub mod modes;
pub mod node;
pub mod python;
pub mod settings;
pub mod starts;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::source::{Ecosystem, Words};

const INTERPRETERS: [&str; 3] = ["node", "python", "python3"];

#[derive(Debug, Default)]
pub struct Installed {
    pub name: String,
    pub version: Option<String>,
    /// What it says that it is for.
    pub description: String,
    /// By name, the command that starts each of its own programs.
    pub programs: BTreeMap<String, Vec<String>>,
    /// The versions of Node that it asks for.
    pub engine: Option<String>,
    /// Holds the programs of its dependencies too.
    pub bin: PathBuf,
    /// Where its `server.json` would be.
    pub folder: PathBuf,
    pub readme: String,
    /// Its own files of code.
    pub sources: Vec<PathBuf>,
    /// The variables that its manifest starts it with.
    pub env: BTreeMap<String, String>,
}

impl Installed {
    /// The same words as a command or as arguments, whichever they are for this package.
    pub fn settle(&self, words: Words) -> Words {
        let Words::Either(words) = words else { return words };
        let is_program = |word: &String| {
            self.programs.contains_key(word) || INTERPRETERS.contains(&word.as_str())
        };
        if words.first().is_some_and(is_program) {
            Words::Command(words)
        } else {
            Words::Arguments(words)
        }
    }

    pub fn command(&self, words: &Words) -> Result<Vec<String>, String> {
        let (Words::Command(_), Some((name, arguments))) = (words, words.all().split_first())
        else {
            return Ok([self.usual_program()?, words.all()].concat());
        };
        let installed = Some(self.bin.join(name)).filter(|program| program.is_file());
        let program = self.programs.get(name).cloned().unwrap_or_else(|| {
            vec![installed.map_or_else(|| name.clone(), |path| path.display().to_string())]
        });
        let mut command = [&program, arguments].concat();
        if let Some(script) = command.get_mut(1).filter(|_| INTERPRETERS.contains(&name.as_str()))
            && let Some(own) = within(&self.folder, script).filter(|it| it.is_file())
        {
            *script = own.display().to_string();
        }
        Ok(command)
    }

    /// The one that npx would start, or else the only one that sounds like a server.
    pub fn usual_program(&self) -> Result<&[String], String> {
        let plain = |name: &str| name.to_lowercase().replace(['_', '.'], "-");
        let own_name = plain(self.name.rsplit('/').next().unwrap_or_default());
        let only = |fits: &dyn Fn(&str) -> bool| {
            let mut fitting = self.programs.iter().filter(|(name, _)| fits(&plain(name)));
            let (_, first) = fitting.next()?;
            fitting.all(|(_, other)| other == first).then_some(first.as_slice())
        };
        let names: Vec<&str> = self.programs.keys().map(String::as_str).collect();
        only(&|name| name == own_name)
            .or_else(|| only(&|_| true))
            .or_else(|| only(&|name| name.contains("mcp")))
            .or_else(|| only(&|name| name.contains("server")))
            .ok_or_else(|| match names.is_empty() {
                true => format!("{} declares no program. Give its command after `--`", self.name),
                false => format!(
                    "{} has the programs {}. Name one after `--`",
                    self.name,
                    names.join(", ")
                ),
            })
    }
}

pub fn manifest_of(project: &Path, ecosystem: Ecosystem) -> Option<PathBuf> {
    let names: &[&str] = match ecosystem {
        Ecosystem::Npm => &["package.json"],
        Ecosystem::Pypi => &["pyproject.toml", "setup.py", "requirements.txt"],
    };
    names.iter().map(|name| project.join(name)).find(|path| path.is_file())
}

pub fn is_test(file: &Path) -> bool {
    let parts = file.iter().rev().take(3).filter_map(|it| it.to_str());
    parts.flat_map(|it| it.split(['.', '_'])).any(|it| ["test", "tests", "spec"].contains(&it))
}

fn readme_in(folder: &Path) -> String {
    let is_readme =
        |it: &PathBuf| it.file_stem().is_some_and(|it| it.eq_ignore_ascii_case("readme"));
    let file = crate::package::entries(folder).filter(|it| !it.is_symlink()).find(is_readme);
    file.and_then(|it| crate::text_file::read(&it).ok()).unwrap_or_default()
}

/// The files of code in a package's folder, less those of its dependencies.
fn sources_in(folder: &Path) -> Vec<PathBuf> {
    const MOST_ENTRIES: usize = 3000;
    let (mut found, mut next) = (vec![folder.to_owned()], 0);
    while let Some(folder) = found.get(next).filter(|_| found.len() < MOST_ENTRIES).cloned() {
        let is_own = |it: &PathBuf| {
            !it.is_symlink()
                && !["node_modules", ".venv", "venv", ".git"].iter().any(|name| it.ends_with(name))
        };
        found.extend(crate::package::entries(&folder).filter(is_own));
        next += 1;
    }
    found.retain(|file| crate::package::is_script(file));
    found
}

/// A manifest is a stranger's, and must not name files outside its package.
fn within(folder: &Path, relative: &str) -> Option<PathBuf> {
    use std::path::Component::{CurDir, Normal};
    let stays = Path::new(relative).components().all(|part| matches!(part, CurDir | Normal(_)));
    stays.then(|| folder.join(relative).components().collect())
}
