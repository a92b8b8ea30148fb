//! What the live checks know about one server's surroundings.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use agentsan_evidence::Policy;
use agentsan_evidence::hosts::{Hosts, NoHost};
use agentsan_evidence::products::PRODUCTS;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::path::disk::{Disk, Root};
use crate::path::spelling::{Style, from_file_url};
use crate::workspace;

#[derive(Debug, thiserror::Error)]
pub enum BadGlob {
    #[error("a list of paths has a bad pattern: {0}")]
    Path(#[from] globset::Error),
    #[error(transparent)]
    Host(#[from] NoHost),
}

#[derive(Clone)]
pub struct LiveContext {
    pub(crate) disk: Disk,
    configured_roots: Vec<Root>,
    /// The folders that the command gives the server to work in, and then the client's.
    given_roots: Vec<Root>,
    workspaces: Vec<Root>,
    /// An administrator's roots. They are kept apart from the others, so that they open nothing.
    ceilings: Vec<Vec<Root>>,
    /// All folders in the server's command: also where it is installed, or keeps its output.
    pub(crate) hints: Vec<Root>,
    pub(crate) own_places: Vec<Root>,
    /// Where an agent was started, which its shell may have left since.
    project: Option<String>,
    /// agentsan itself, which may be run and not changed.
    pub(crate) own_program: Option<Root>,
    deny_paths: GlobSet,
    deny_hosts: Hosts,
    allow_paths: GlobSet,
    allow_globs: Vec<String>,
    allow_hosts: Hosts,
}

impl Default for LiveContext {
    fn default() -> Self {
        Self::bare(Disk::local())
    }
}

impl LiveContext {
    pub fn new(policy: &Policy) -> Result<Self, BadGlob> {
        Self::on(Disk::local(), policy)
    }

    fn bare(disk: Disk) -> Self {
        Self {
            disk,
            configured_roots: Vec::new(),
            given_roots: Vec::new(),
            workspaces: Vec::new(),
            ceilings: Vec::new(),
            own_places: Vec::new(),
            allow_globs: Vec::new(),
            hints: Vec::new(),
            project: None,
            own_program: None,
            deny_paths: GlobSet::empty(),
            deny_hosts: Hosts::default(),
            allow_paths: GlobSet::empty(),
            allow_hosts: Hosts::default(),
        }
    }

    pub(crate) fn on(disk: Disk, policy: &Policy) -> Result<Self, BadGlob> {
        let roots = |folders: &Vec<PathBuf>| {
            folders.iter().map(|folder| disk.root(&folder.to_string_lossy())).collect()
        };
        let paths = policy.allow_paths.iter().flat_map(|glob| disk.glob_spellings(glob));
        let paths: Vec<String> = paths.collect();
        let denied = policy.deny_paths.iter().flat_map(|glob| disk.glob_spellings(glob));
        // A folder is denied with all that it holds.
        let denied = denied.flat_map(|glob| [format!("{}/**", glob.trim_end_matches("/**")), glob]);
        Ok(Self {
            deny_paths: glob_set(denied, disk.style != Style::Linux)?,
            deny_hosts: Hosts::parse(&policy.deny_hosts)?,
            configured_roots: roots(&policy.roots),
            ceilings: policy.ceilings.iter().map(roots).collect(),
            allow_paths: glob_set(paths.iter().cloned(), disk.style != Style::Linux)?,
            allow_globs: paths,
            allow_hosts: Hosts::parse(&policy.allow_hosts)?,
            ..Self::bare(disk)
        })
    }

    /// Learns what it can from the command that starts the server.
    pub fn set_command(&mut self, command: &[impl AsRef<OsStr>]) {
        let Some(program) = command.first() else { return };
        let program = Path::new(program).file_stem().unwrap_or_default().to_string_lossy();
        if PRODUCTS.launch_elsewhere.has(&program) {
            self.disk.is_ours = false;
            return;
        }
        let words: Vec<&str> = command.iter().filter_map(|word| word.as_ref().to_str()).collect();
        let folders = workspace::folders(&words, &self.disk);
        self.workspaces = folders.workspaces.iter().map(|folder| self.disk.root(folder)).collect();
        self.hints = folders.others.iter().map(|folder| self.disk.root(folder)).collect();
        self.hints.extend(self.workspaces.clone());
        self.given_roots = self.workspaces.clone();
    }

    /// Takes the URIs of the client's reply to the server's `roots/list`.
    pub fn set_client_roots(&mut self, uris: &[impl AsRef<str>]) {
        let folders = uris.iter().filter_map(|uri| from_file_url(uri.as_ref(), self.disk.style));
        let roots = folders.map(|folder| self.disk.root(&folder));
        self.given_roots = self.workspaces.iter().cloned().chain(roots).collect();
    }

    /// Names a file or folder of agentsan's own, which no call may touch.
    pub fn protect(&mut self, place: &Path) {
        self.own_places.push(self.disk.root(&place.to_string_lossy()));
    }

    /// Without the program at this path, hooks guard nothing.
    pub fn protect_program(&mut self, program: &Path) {
        self.own_program = Some(self.disk.root(&program.to_string_lossy()));
    }

    /// For an agent's own tools, which start in `folder` and have `project` to work on.
    pub fn set_folders(&mut self, folder: &str, project: &str) {
        self.disk.working_folder = self.disk.root(folder).resolved;
        self.project = Some(self.disk.root(project).resolved);
    }

    pub(crate) fn has_denied_paths(&self) -> bool {
        !self.deny_paths.is_empty()
    }

    pub(crate) fn denies_path(&self, resolved: &str) -> bool {
        self.deny_paths.is_match(resolved)
    }

    pub(crate) fn denies_host(&self, host: &str) -> bool {
        self.deny_hosts.cover_on_some_port(host)
    }

    /// The folders that bind, for a person to read.
    pub fn root_names(&self) -> Vec<String> {
        let named = |root: &Root| if root.written.is_empty() { "/" } else { &root.written }.into();
        let holds = |outer: &Root, inner: &Root| {
            self.disk.style.below(&inner.resolved, &outer.resolved).is_some()
        };
        let mut roots = Vec::from_iter(self.roots());
        for ceiling in &self.ceilings {
            let shared = |root| match ceiling.iter().any(|top| holds(top, root)) {
                true => vec![root],
                false => ceiling.iter().filter(|top| holds(root, top)).collect(),
            };
            roots = roots.into_iter().flat_map(shared).collect();
        }
        roots.into_iter().map(named).collect()
    }

    /// A path must lie in a folder of each, whatever the roots are.
    pub(crate) fn ceilings(&self) -> impl Iterator<Item = &[Root]> {
        self.ceilings.iter().map(Vec::as_slice)
    }

    /// The configured roots and the folders in the command, in each spelling, longest first.
    pub fn folders(&self) -> Vec<String> {
        let roots = self.configured_roots.iter().chain(&self.hints);
        let mut folders: Vec<_> =
            roots.flat_map(|it| [&it.written, &it.resolved]).cloned().collect();
        folders.sort_by_key(|folder| std::cmp::Reverse(folder.len()));
        folders
    }

    /// The folders that bind. The user's word stands above the client's, whose folders mean
    /// nothing to a server in a container.
    pub(crate) fn roots(&self) -> &[Root] {
        if self.configured_roots.is_empty() && self.disk.is_ours {
            &self.given_roots
        } else {
            &self.configured_roots
        }
    }

    pub(crate) fn allows_path(&self, resolved: &str) -> bool {
        self.allow_paths.is_match(resolved)
    }

    /// The allow list's globs that cover a path.
    pub(crate) fn globs_for(&self, resolved: &str) -> impl Iterator<Item = &str> {
        self.allow_paths.matches(resolved).into_iter().map(|index| &*self.allow_globs[index])
    }

    /// Folders that are fine besides the roots: a server is at home in all that its command names.
    pub(crate) fn side_folders(&self) -> &[Root] {
        if self.configured_roots.is_empty() && !self.workspaces.is_empty() {
            &self.hints
        } else {
            &[]
        }
    }

    /// Whether it lies in a root or the working folder, and that is less than the whole home.
    pub(crate) fn is_in_a_project(&self, resolved: &str) -> bool {
        self.projects().any(|folder| self.disk.style.below(resolved, folder).is_some())
    }

    pub(crate) fn projects(&self) -> impl Iterator<Item = &String> {
        let Disk { style, home, working_folder, .. } = &self.disk;
        let roots = self.roots().iter().map(|root| &root.resolved);
        let folders = roots.chain([self.project.as_ref().unwrap_or(working_folder)]);
        folders.filter(|folder| style.below(home, folder).is_none())
    }

    pub(crate) fn allows_host(&self, host: &str, port: Option<u16>) -> bool {
        self.allow_hosts.cover(host, port)
    }
}

fn glob_set(globs: impl Iterator<Item = String>, any_case: bool) -> Result<GlobSet, BadGlob> {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        set.add(
            GlobBuilder::new(&glob).literal_separator(true).case_insensitive(any_case).build()?,
        );
    }
    Ok(set.build()?)
}
