//! Decides, on the host, which of its files a command needs to see.

mod command;
mod needs;
mod program;
pub mod secrets;
mod writable;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use agentsan_evidence::world::{Node, Planted};

use crate::protocol::Spec;
use crate::tree::entries;
pub use program::find_program;
pub use secrets::is_secret;

pub const SYSTEM: [&str; 10] =
    ["/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];
const SYSTEM_PATH: [&str; 6] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];
/// These hold everyone's files, so none of them is ever a project.
const SHARED: [&str; 10] =
    ["/", "/home", "/root", "/tmp", "/var", "/var/tmp", "/var/lib", "/mnt", "/media", "/srv"];
const NEVER: [&str; 5] = ["/proc", "/sys", "/dev", "/run", "/.sandbox"];

/// Host paths to show. Every path held is free of symlinks; the links on the way are kept apart.
#[derive(Clone, Debug, Default)]
pub struct View {
    home: Option<PathBuf>,
    shown: BTreeSet<PathBuf>,
    /// Those that the user asked for, whose secrets are known by their content too.
    mounted: BTreeSet<PathBuf>,
    links: BTreeMap<PathBuf, PathBuf>,
    /// Folders that the workload can enter and write to, whoever owns them on the host.
    opened: BTreeSet<PathBuf>,
    /// The packages and projects whose scripts are started.
    own_code: BTreeSet<PathBuf>,
    followed: BTreeSet<PathBuf>,
    /// The system is an image's, which may have a script's interpreter too.
    is_bare: bool,
}

impl View {
    /// Only the system folders.
    pub fn new() -> Self {
        Self::with_home(std::env::home_dir())
    }

    /// Not even those, nor a script's interpreter: for what is added to an image.
    pub fn bare() -> Self {
        Self { shown: BTreeSet::new(), links: BTreeMap::new(), is_bare: true, ..Self::new() }
    }

    pub fn with_home(home: Option<PathBuf>) -> Self {
        let home = home.and_then(|home| home.canonicalize().ok());
        let mut view = Self { home, ..Self::default() };
        for folder in SYSTEM {
            view.add(Path::new(folder));
        }
        view
    }

    /// Shows a folder or file that the user asked for.
    pub fn mount(&mut self, path: &Path) -> Result<(), String> {
        let refuse = |cause: &str| format!("can't mount {}: {cause}", path.display());
        let real = path.canonicalize().map_err(|cause| refuse(&cause.to_string()))?;
        if real == Path::new("/") || NEVER.iter().any(|never| real.starts_with(never)) {
            return Err(refuse("the sandbox has its own, and never shows the host's"));
        }
        self.trace_links(path);
        self.shown.insert(real.clone());
        self.follow_links_out_of(&real);
        self.mounted.insert(real);
        Ok(())
    }

    pub fn shows(&self, path: &Path) -> bool {
        path.canonicalize()
            .is_ok_and(|real| real.ancestors().any(|folder| self.shown.contains(folder)))
    }

    /// Whether `path` is shown, or holds something that is.
    pub fn overlaps(&self, path: &Path) -> bool {
        self.shows(path) || self.shown.iter().any(|shown| shown.starts_with(path))
    }

    /// The host's `PATH` as far as it is in view, then the system's.
    pub fn search_path(&self) -> String {
        let host = std::env::var("PATH").unwrap_or_default();
        let mut folders: Vec<&str> = Vec::new();
        for folder in host.split(':').chain(SYSTEM_PATH) {
            if folder.starts_with('/')
                && !folders.contains(&folder)
                && self.shows(Path::new(folder))
            {
                folders.push(folder);
            }
        }
        folders.join(":")
    }

    /// The paths that are shown, some of them inside others.
    pub fn shown(&self) -> &BTreeSet<PathBuf> {
        &self.shown
    }

    pub fn own_code(&self) -> &BTreeSet<PathBuf> {
        &self.own_code
    }

    pub fn into_links(self) -> BTreeMap<PathBuf, PathBuf> {
        self.links
    }

    /// The paths to show, and the files that go over them: links, open folders, and masks.
    pub fn plan(&self) -> (Vec<PathBuf>, Vec<Planted>) {
        let within =
            |path: &Path| path.ancestors().skip(1).any(|folder| self.shown.contains(folder));
        let visible: Vec<PathBuf> =
            self.shown.iter().filter(|path| !within(path)).cloned().collect();

        let mut masks: BTreeSet<PathBuf> = BTreeSet::new();
        // By their real names: `/lib` is often `/usr/lib`, far too large to search at each start.
        let system: Vec<PathBuf> =
            SYSTEM.iter().chain(&["/usr/local"]).flat_map(fs::canonicalize).collect();
        for path in &self.shown {
            masks.extend(secrets::find(path, system.contains(path)));
        }
        // A home inside a shown folder is still not the command's business.
        if let Some(home) =
            self.home.as_ref().filter(|home| within(home) && !self.shown.contains(*home))
        {
            masks.extend(entries(home));
        }
        masks.retain(|mask| {
            !self.shown.iter().chain(&self.opened).any(|needed| needed.starts_with(mask))
        });
        let outermost =
            |mask: &&PathBuf| !mask.ancestors().skip(1).any(|folder| masks.contains(folder));

        let mut masked: BTreeMap<PathBuf, Node> = (masks.iter().filter(outermost))
            .map(|mask| (mask.clone(), Node::Text(String::new())))
            .collect();
        for (path, content) in self.mounted.iter().flat_map(|it| secrets::mask_files(it)) {
            let is_hidden = path.ancestors().skip(1).any(|folder| masks.contains(folder));
            if !is_hidden && !self.mounted.contains(&path) {
                masked.insert(path, content);
            }
        }

        let links = self.links.iter().filter(|(link, _)| !within(link));
        let planted = (self.opened.iter().map(|folder| Planted::new(folder, Node::Folder)))
            .chain(links.map(|(link, target)| Planted::new(link, Node::Link(target.clone()))))
            .chain(masked.into_iter().map(|(path, node)| Planted::new(path, node)));
        (visible, planted.collect())
    }

    /// What to plant so that a server can write beside its code. Nothing that `spec` covers is copied.
    pub fn writable_copies(&self, spec: &Spec) -> Vec<Planted> {
        let Ok((user, _)) = crate::supervisor::namespaces::host_identity() else {
            return Vec::new();
        };
        let is_foreign = |it: &&PathBuf| it.metadata().is_ok_and(|about| about.uid() != user);
        let shown = self.own_code.iter().filter(|it| self.shows(it)).filter(is_foreign);
        let masks = spec.planted.iter().filter(|it| it.node != Node::Folder).map(|it| &it.path);
        let covers: Vec<_> = masks.chain(&spec.stand_ins).collect();
        let is_covered = |copy: &Planted| covers.iter().any(|it| copy.path.starts_with(it));
        shown.flat_map(|it| writable::copies(it)).filter(|it| !is_covered(it)).collect()
    }

    /// Shows `path` unless it is everyone's, and gives its real location.
    pub fn add(&mut self, path: &Path) -> Option<PathBuf> {
        let real = path.canonicalize().ok().filter(|real| !self.is_shared(real))?;
        self.trace_links(path);
        self.shown.insert(real.clone());
        Some(real)
    }

    /// Whether this folder is a home, or holds everyone's files.
    pub fn is_shared(&self, real: &Path) -> bool {
        Self::shared_with(real, self.home.as_deref())
    }

    pub fn shared_with(real: &Path, home: Option<&Path>) -> bool {
        SHARED.iter().any(|shared| real == Path::new(shared))
            || NEVER.iter().any(|never| real.starts_with(never))
            || real.parent() == Some(Path::new("/home"))
            || home.is_some_and(|home| {
                real == home
                    || [".local", ".local/share", ".config", ".cache"]
                        .iter()
                        .any(|name| real == home.join(name))
            })
    }

    /// Notes each symlink that resolving `path` passes, so that it resolves the same way inside.
    pub fn trace_links(&mut self, path: &Path) {
        let mut at = PathBuf::new();
        for component in path.components() {
            if component == Component::ParentDir {
                self.opened.insert(at.clone());
                at.pop();
                continue;
            }
            at.push(component);
            let Ok(target) = fs::read_link(&at) else { continue };
            if self.links.insert(at.clone(), target.clone()).is_none() {
                self.trace_links(&at.parent().unwrap_or(&at).join(target));
            }
            let Ok(real) = at.canonicalize() else { return };
            at = real;
        }
    }
}

#[cfg(test)]
mod tests;
