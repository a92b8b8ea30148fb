//! Finds how a project's server is given the folder that it works in. No code is run, since the
//! project may not be built yet.

use std::path::Path;
use std::sync::LazyLock;

use agentsan_evidence::input::WORKSPACE;
use agentsan_evidence::words::{Words, of_name};
use regex::{NoExpand, Regex};

use crate::installed::Installed;
use crate::installed::hints::{Hints, texts_of};
use crate::made_up::fitting;

const FOLDERS: Words = Words("root dir directory folder workspace vault");

pub enum Root {
    Arguments(Vec<String>),
    Variable(String),
}

/// For the program `name` of `project`, which starts in the file `entry` or in one built from it.
pub fn root_of(project: &Installed, name: &str, entry: &str) -> Option<Root> {
    in_readme(project, name, entry).or_else(|| {
        let stem = Path::new(entry).file_stem();
        let is_entry = |file: &Path| match file.file_stem() {
            Some(own) if own == "__init__" => file.parent().and_then(Path::file_name) == stem,
            own => own == stem,
        };
        let mut code = texts_of(project.sources.iter().filter(|it| is_entry(it)));
        code.any(|it| takes_folder(&it)).then(|| Root::Arguments(vec![WORKSPACE.into()]))
    })
}

/// From a sample config, which may start the package, the program or the file.
fn in_readme(project: &Installed, name: &str, entry: &str) -> Option<Root> {
    let file = regex::escape(entry.trim_start_matches("./"));
    let file = Regex::new(&format!(r#""[^"\n]*\b{file}""#)).ok()?;
    let readme = file.replace_all(&project.readme, NoExpand(&format!("{name:?}")));
    let hints = [name, &project.name].map(|it| Hints::of_readme(&readme, it));
    let mut samples = hints.iter().flat_map(|it| &it.arguments);
    samples.find_map(|it| up_to_root(it)).map(Root::Arguments).or_else(|| {
        let mut settings = hints[0].settings.iter().flatten();
        let (name, _) = settings.find(|(name, sample)| fitting(name, sample, "") == WORKSPACE)?;
        Some(Root::Variable(name.clone()))
    })
}

/// A sample's subcommands, and its root with the flag that goes with it.
fn up_to_root(sample: &[String]) -> Option<Vec<String>> {
    let is_root = |flag: &str, value: &str| {
        let is_relative = value.contains('/') && !value.contains([':', '@']);
        fitting(flag, &format!("{}{value}", if is_relative { "/" } else { "" }), "") == WORKSPACE
    };
    let root = sample.iter().enumerate().find_map(|(at, word)| {
        let flag = sample[..at].last().filter(|it| it.starts_with('-') && !it.contains('='));
        match (word.starts_with('-'), word.split_once('=')) {
            (true, Some((flag, value))) if is_root(flag, value) => {
                Some(vec![format!("{flag}={WORKSPACE}")])
            }
            (false, _) if is_root(flag.map_or("", |it| it), word) => {
                Some(flag.cloned().into_iter().chain([WORKSPACE.into()]).collect())
            }
            _ => None,
        }
    })?;
    let subcommands = sample.iter().take_while(|it| it.chars().all(char::is_lowercase));
    Some(subcommands.cloned().chain(root).collect())
}

/// Whether `code` calls its first argument a folder, where it reads it or in its usage text.
fn takes_folder(code: &str) -> bool {
    static FIRST_ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?mix)
            ^(.*) (?: process\.argv (?: \[2\] | \.slice\(2\) ) | sys\.argv\[1[\]:] )
            | add_argument\( \s* ["'] (\w+)
            | usage: \s+ (?: [\w./@-]+ \s ){1,2} [<\[] (\w[\w\ -]*)"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    FIRST_ARGUMENT.captures_iter(code).any(|found| {
        let mut words = found.iter().skip(1).flatten().flat_map(|it| of_name(it.as_str()));
        words.any(|word| FOLDERS.has_noun(&word))
    })
}
