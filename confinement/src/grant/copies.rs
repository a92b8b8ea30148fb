//! The settings of git and of installers, as a server gets them: in force, and without their logins.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::text::decoded;
use serde::{Deserialize, Serialize};

use super::home::Home;
use super::logins::{without_logins, without_users};
use super::terms::Terms;

/// Git itself follows ten includes in a row.
pub const MOST_GIT_FILES: usize = 64;
const MOST_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Copies {
    /// By the path at which each is looked for.
    pub texts: BTreeMap<PathBuf, String>,
    /// The folders from which git runs hooks.
    pub hooks: Vec<PathBuf>,
    /// The URLs in the settings of its own launcher.
    pub registries: Vec<String>,
    /// Files with a login that its launcher would do without, by asking another registry.
    pub needed: Vec<PathBuf>,
}

impl Copies {
    pub fn of(terms: &Terms, home: &Home) -> Self {
        let mut copies = Self::default();
        let named = terms.launch.env.iter();
        let named = named.filter(|(name, _)| PRODUCTS.confinement.settings_variables.has(name));
        let named = named.map(|(name, it)| (name, home.locate(it, &terms.launch.folder)));
        for installer in &PRODUCTS.installers {
            let is_launcher = terms.installers().any(|it| std::ptr::eq(it, installer));
            let folders = terms.launch.folder.ancestors();
            let folders = folders.take_while(|it| is_launcher && !home.is_shared(it));
            let files = (installer.settings.iter().map(|it| home.settings_file(it)))
                .chain(named.clone().filter(|it| installer.variables.has(it.0)).map(|it| it.1))
                .chain(folders.flat_map(|it| {
                    // A project's link could lead to any file of the user's.
                    let files = installer.project_settings.iter().map(|name| it.join(name));
                    files.filter(|it| !it.is_symlink())
                }));
            for (file, text) in files.filter_map(|it| Some((it.clone(), read(&it)?))) {
                let text = filled_in(&text, terms);
                let kept = without_logins(&text);
                if is_launcher {
                    let settings =
                        kept.lines().filter(|it| !it.trim_start().starts_with(['#', ';']));
                    let words = settings.flat_map(str::split_whitespace);
                    copies.registries.extend(words.filter(|it| it.contains("://")).map(Into::into));
                    let is_needed = installer.falls_back && without_users(&text) != text;
                    copies.needed.extend(is_needed.then(|| file.clone()));
                }
                copies.texts.insert(file, kept);
            }
        }
        let git = PRODUCTS.confinement.git_settings.iter().map(|it| home.settings_file(it));
        let own = named.filter(|(name, _)| name.starts_with("GIT_")).map(|it| it.1);
        copies.add_git(git.chain(own).collect(), home);
        copies
    }

    fn add_git(&mut self, mut waiting: Vec<PathBuf>, home: &Home) {
        for _ in 0..MOST_GIT_FILES {
            let Some(file) = waiting.pop() else { return };
            let Some(text) = read(&file).filter(|_| !self.texts.contains_key(&file)) else {
                self.hooks.extend(file.is_dir().then_some(file));
                continue;
            };
            waiting.extend(
                named_by_git(&text).map(|it| home.locate(it, file.parent().unwrap_or(&file))),
            );
            // Under Landlock, `~` is the private home, in which no repository lies.
            let in_home = |text: String, condition: &str| {
                text.replace(
                    &format!("{condition}~/"),
                    &format!("{condition}{}/", home.path.display()),
                )
            };
            let text = ["gitdir:", "gitdir/i:"].into_iter().fold(without_logins(&text), in_home);
            self.texts.insert(file, text);
        }
    }
}

/// Each file and folder that these settings of git's could make it use, under any condition.
pub fn named_by_git(settings: &str) -> impl Iterator<Item = &str> {
    let pairs = settings.lines().filter_map(|line| line.split_once('='));
    pairs.filter_map(|(key, value)| {
        let key = key.rsplit(']').next()?.trim();
        let value = match value.trim().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next()?,
            None => value.split(['#', ';']).next()?.trim(),
        };
        (PRODUCTS.confinement.git_path_keys.has(key) && !value.is_empty()).then_some(value)
    })
}

pub fn read(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|it| it.is_file() && it.len() < MOST_BYTES)?;
    Some(decoded(&fs::read(file).ok()?).into_owned())
}

/// An address may refer to a variable that the server does not get. One that is a secret stays out.
fn filled_in(text: &str, terms: &Terms) -> String {
    let variables = terms.launch.env.iter().filter(|_| text.contains("${"));
    let addresses = variables.filter(|(_, value)| value.contains("://"));
    addresses.fold(text.to_owned(), |text, (name, it)| text.replace(&format!("${{{name}}}"), it))
}
