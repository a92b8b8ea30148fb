//! The places that a server does not get along with the folder around them.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use agentsan_evidence::places::Place;

/// Folders that are searched for links before the first is used, the nearest first.
const SEARCHED_FOLDERS: usize = 64;
const MOST_ENTRIES: usize = 5000;
const MOST_REMEMBERED: usize = 1 << 16;
const RUN_LATER: [Place; 5] =
    [Place::StartUp, Place::GitHook, Place::GitSettings, Place::ClientConfig, Place::Agentsan];
/// These count only in the user's own code: many a package carries its authors' along.
const RUN_IN_A_PROJECT: [Place; 3] = [Place::ProjectHook, Place::AutoRun, Place::ToolSettings];

fn is(place: Place, path: &Path, home: &Path) -> bool {
    place.has_for(&path.to_string_lossy(), &home.to_string_lossy())
}

pub fn is_credential(path: &Path, home: &Path) -> bool {
    is(Place::Credential, path, home)
}

/// Whether a change to it would decide what runs later, or how agentsan guards.
pub fn runs_later(path: &Path, home: &Path) -> bool {
    let is_any =
        |places| Place::any_has_for(places, &path.to_string_lossy(), &home.to_string_lossy());
    is_any(&RUN_LATER) || is_any(&RUN_IN_A_PROJECT) && !is(Place::Dependency, path, home)
}

/// Whether a link of this name could bring such places along.
pub fn is_holder(path: &Path, home: &Path) -> bool {
    is(Place::Holder, path, home)
}

/// Whether a file at `path` would send git elsewhere for its settings, or make a repository of its folder.
pub fn redirects_git(path: &Path, is_new: bool) -> bool {
    let text = path.to_string_lossy();
    let has = |path: &Path, name: &str| path.with_file_name(name).symlink_metadata().is_ok();
    let folder = path.parent().unwrap_or(path);
    let in_a_bare_one = || match path.file_name().and_then(|it| it.to_str()) {
        Some("config" | "commondir" | "hooks") => has(path, "HEAD"),
        Some("HEAD") => is_new && ["config", "commondir", "hooks"].iter().any(|it| has(path, it)),
        _ => folder.ends_with("hooks") && has(folder, "HEAD"),
    };
    Place::GitRedirection.has(&text) || !text.contains("/.git/") && in_a_bare_one()
}

/// Places that are sensitive under another name: the user's links to them, or git's settings, say so.
#[derive(Default)]
pub struct Aliases {
    /// By where each really is.
    names: BTreeMap<PathBuf, PathBuf>,
    examined: HashSet<PathBuf>,
}

impl Aliases {
    /// `path`, and then each other name that it has.
    pub fn of<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = PathBuf> + 'a {
        let others = self.names.iter().filter_map(move |(real, name)| {
            Some(name.join(path.strip_prefix(real).ok()?).components().collect())
        });
        [path.to_owned()].into_iter().chain(others)
    }

    pub fn lie_in(&self, folder: &Path) -> bool {
        self.names.keys().any(|it| it.starts_with(folder))
    }

    pub fn add(&mut self, real: PathBuf, name: PathBuf) {
        self.names.entry(real).or_insert(name);
    }

    /// Looks around `path`, in the area at `top`, wherever it has not looked yet. Gives the
    /// settings of the repositories that it found.
    pub fn search(&mut self, top: &Path, path: &Path, home: &Path) -> Vec<PathBuf> {
        let (mut settings, folder) = (Vec::new(), path.parent().unwrap_or(path));
        if self.examined.contains(folder) {
            return settings;
        }
        if self.examined.len() > MOST_REMEMBERED {
            self.examined.clear();
        }
        // Start-up files are often links into a folder of dotfiles.
        let above = folder.ancestors().take_while(|it| it.starts_with(top)).chain([top, home]);
        let mut waiting: VecDeque<_> = above.map(|it| (it.to_owned(), it == top)).collect();
        let mut room = SEARCHED_FOLDERS;
        while let Some((folder, goes_down)) = waiting.pop_front() {
            if !self.examined.insert(folder.clone()) {
                continue;
            }
            settings.extend(folder.ends_with(".git").then(|| folder.join("config")));
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten().take(MOST_ENTRIES) {
                let (Ok(kind), is_hidden) =
                    (entry.file_type(), entry.file_name().as_encoded_bytes()[0] == b'.')
                else {
                    continue;
                };
                if kind.is_symlink() {
                    self.note_link(entry.path(), home);
                } else if !kind.is_dir() {
                } else if (is_hidden || folder.ends_with(".git"))
                    && holds_links(&entry.path(), home)
                {
                    waiting.push_back((entry.path(), false));
                } else if goes_down && room > 0 && !is(Place::Dependency, &entry.path(), home) {
                    room -= 1;
                    waiting.push_back((entry.path(), true));
                }
            }
        }
        settings
    }

    fn note_link(&mut self, link: PathBuf, home: &Path) {
        let is_secret =
            [Place::Credential, Place::Key, Place::Settings].iter().any(|it| is(*it, &link, home));
        if is_secret || runs_later(&link, home) || is_holder(&link, home) {
            let real = agentsan_sandbox::resolve_in(Path::new("/"), &link);
            real.into_iter().for_each(|real| self.add(real, link.clone()));
        }
    }
}

fn holds_links(folder: &Path, home: &Path) -> bool {
    is_holder(folder, home) || runs_later(folder, home)
}
