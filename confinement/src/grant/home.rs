//! How a home is divided among programs, documents and projects.

use std::path::{Path, PathBuf};

use agentsan_evidence::Launch;
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::text::decoded;
use agentsan_evidence::words::Words;
use agentsan_sandbox::view::View;
use serde::{Deserialize, Serialize};

use super::areas::{is_system, real};

/// They hold all kinds of things. A file in one does not bring the rest along.
const CATCH_ALL: Words = Words("Desktop Documents Downloads");
/// Each holds a folder for each program, at this path unless its variable says otherwise.
pub const BASES: [(&str, &str); 3] = [
    ("XDG_CONFIG_HOME", ".config"),
    ("XDG_DATA_HOME", ".local/share"),
    ("XDG_STATE_HOME", ".local/state"),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Home {
    pub path: PathBuf,
    /// With any links left in.
    pub written: PathBuf,
    /// Where each of [`BASES`] is.
    pub bases: [PathBuf; 3],
}

impl Home {
    pub fn of(launch: &Launch) -> Self {
        let place = |name| launch.env.get(name).map(PathBuf::from).filter(|it| it.is_absolute());
        let written = place("HOME").or_else(std::env::home_dir).filter(|it| it.parent().is_some());
        let written = written.unwrap_or_else(|| "/home/server".into());
        let path = real(&written);
        let bases = BASES.map(|(name, usual)| place(name).map_or(path.join(usual), |it| real(&it)));
        Self { path, written, bases }
    }

    /// Where the settings file is that would usually have this path in the home.
    pub fn settings_file(&self, usual: &str) -> PathBuf {
        usual.strip_prefix(".config/").map_or(self.path.join(usual), |it| self.bases[0].join(it))
    }

    /// Where a path leads that may start with `~/`, or from `folder`.
    pub fn locate(&self, word: &str, folder: &Path) -> PathBuf {
        path_clean::clean(
            word.strip_prefix("~/").map_or(folder.join(word), |it| self.path.join(it)),
        )
    }

    pub fn is_catch_all(&self, folder: &Path) -> bool {
        folder.strip_prefix(&self.path).is_ok_and(|it| CATCH_ALL.has(&it.to_string_lossy()))
    }

    /// Whether it holds too much to be granted for the sake of one file.
    pub fn is_shared(&self, folder: &Path) -> bool {
        self.is_catch_all(folder)
            || self.path.starts_with(folder)
            || self.bases.iter().any(|it| it.starts_with(folder))
            || View::shared_with(folder, Some(&self.path))
    }

    /// Whether it lies where programs keep things, and people don't.
    pub fn is_for_programs(&self, path: &Path) -> bool {
        let first = path.strip_prefix(&self.path).ok().and_then(|it| it.iter().next());
        first.is_some_and(|it| is_hidden(Path::new(it)))
            || self.bases.iter().any(|it| path.starts_with(it))
    }

    pub fn is_cache(&self, path: &Path) -> bool {
        let caches = &PRODUCTS.confinement.caches;
        path.strip_prefix(&self.path).is_ok_and(|it| caches.iter().any(|name| it.starts_with(name)))
    }

    /// The widest place around `path` that has one owner or purpose, such as `~/.config/NAME`.
    pub fn place_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_inside = path.starts_with(&self.path) || self.is_for_programs(path);
        path.ancestors().take_while(|it| is_inside && !self.is_shared(it)).last()
    }

    /// The project that a server is started in: the git work tree around `folder`, or else that folder.
    pub fn project_around(&self, folder: &Path) -> Option<PathBuf> {
        let folder = real(folder);
        let mut around = folder.ancestors().take_while(|it| !self.is_shared(it));
        if let Some(top) = around.find(|it| it.join(".git").exists()) {
            return Some(top.to_owned());
        }
        // A desktop client starts its servers wherever it was started or installed itself.
        let is_system = is_system(&folder) && !View::is_project(&folder);
        (!self.is_shared(&folder) && !self.is_for_programs(&folder) && !is_system).then_some(folder)
    }
}

pub fn project_of(launch: &Launch) -> Option<PathBuf> {
    Home::of(launch).project_around(&launch.folder)
}

/// Where a linked work tree or a submodule has its history.
pub fn history_of(work_tree: &Path) -> Option<PathBuf> {
    let text = |file: PathBuf| Some(decoded(&std::fs::read(file).ok()?).trim().to_owned());
    let own = work_tree.join(text(work_tree.join(".git"))?.strip_prefix("gitdir:")?.trim());
    let common = real(&text(own.join("commondir")).map_or(own.clone(), |it| own.join(it)));
    (common.join("HEAD").is_file() && common.join("objects").is_dir()).then_some(common)
}

pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
