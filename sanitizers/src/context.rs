//! What the live checks know about one server's surroundings.

use std::ffi::OsStr;
use std::path::Path;

use agentsan_evidence::Policy;
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::path::spelling::{Style, from_file_url};
use crate::path::{Disk, Root};
use crate::words::Words;

#[derive(Debug, thiserror::Error)]
#[error("an allow list has a bad pattern: {0}")]
pub struct BadGlob(#[from] globset::Error);

#[derive(Clone)]
pub struct LiveContext {
    pub(crate) disk: Disk,
    configured_roots: Vec<Root>,
    client_roots: Vec<Root>,
    /// Folders in the server's command. They may be its roots, or only where it is installed.
    pub(crate) hints: Vec<Root>,
    allow_paths: GlobSet,
    allow_hosts: GlobSet,
}

/// Programs that start the server on another file system.
const LAUNCHERS_ELSEWHERE: Words = Words("docker podman nerdctl finch kubectl ssh wsl");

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
            client_roots: Vec::new(),
            hints: Vec::new(),
            allow_paths: GlobSet::empty(),
            allow_hosts: GlobSet::empty(),
        }
    }

    pub(crate) fn on(disk: Disk, policy: &Policy) -> Result<Self, BadGlob> {
        let roots = policy.roots.iter().map(|root| disk.root(&root.to_string_lossy()));
        let paths = policy.allow_paths.iter().flat_map(|glob| disk.glob_spellings(glob));
        let hosts = policy.allow_hosts.iter().map(|glob| {
            // The brackets of an IPv6 address are not a character class.
            let bare = glob.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            bare.unwrap_or(glob).to_owned()
        });
        Ok(Self {
            configured_roots: roots.collect(),
            allow_paths: glob_set(paths, disk.style != Style::Linux)?,
            allow_hosts: glob_set(hosts, true)?,
            ..Self::bare(disk)
        })
    }

    /// Learns what it can from the command that starts the server.
    pub fn set_command(&mut self, command: &[impl AsRef<OsStr>]) {
        let Some((program, arguments)) = command.split_first() else { return };
        let program = Path::new(program).file_stem().unwrap_or_default().to_string_lossy();
        if LAUNCHERS_ELSEWHERE.has(&program) {
            self.disk.is_ours = false;
            return;
        }
        let words = arguments.iter().filter_map(|word| word.as_ref().to_str());
        let values = words.map(|word| word.split_once('=').map_or(word, |(_, value)| value));
        let folders = values.filter(|value| Path::new(value).is_dir());
        self.hints = folders.map(|folder| self.disk.root(folder)).collect();
    }

    /// Takes the URIs of the client's reply to the server's `roots/list`.
    pub fn set_client_roots(&mut self, uris: &[impl AsRef<str>]) {
        let folders = uris.iter().filter_map(|uri| from_file_url(uri.as_ref(), self.disk.style));
        self.client_roots = folders.map(|folder| self.disk.root(&folder)).collect();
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
            &self.client_roots
        } else {
            &self.configured_roots
        }
    }

    pub(crate) fn allows_path(&self, resolved: &str) -> bool {
        self.allow_paths.is_match(resolved)
    }

    pub(crate) fn allows_host(&self, host: &str, port: Option<u16>) -> bool {
        let bare = host.trim_matches(['[', ']']);
        self.allow_hosts.is_match(bare)
            || port.is_some_and(|port| self.allow_hosts.is_match(format!("{bare}:{port}")))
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
