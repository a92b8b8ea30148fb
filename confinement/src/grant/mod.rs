//! What a confined server may touch.

pub mod areas;
pub mod copies;
pub mod home;
mod install;
mod layout;
pub mod logins;
mod named;
mod terms;
pub mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use agentsan_evidence::confinement::{ANY, Need, SOCKET};
use agentsan_evidence::hosts::split_port;
use agentsan_sanitizers::url::hosts::{HostClass, classify};
use serde::{Deserialize, Serialize};

use areas::{Area, Areas, Share, holds, real};
use copies::Copies;
use home::Home;
pub use home::project_of;
use named::Named;
pub use terms::Terms;
use variables::Variables;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grant {
    pub(crate) areas: Areas,
    /// Places inside or besides the areas. Each only adds to what the server may do.
    pub(crate) extras: Vec<Extra>,
    /// Programs and other people's code inside what it is given, which the kernel lets it run.
    pub(crate) runnable: Vec<PathBuf>,
    /// The links on the way to an area, and where each leads.
    pub(crate) links: BTreeMap<PathBuf, PathBuf>,
    pub(crate) copies: Copies,
    pub(crate) variables: Variables,
    pub(crate) home: Home,
    pub(crate) folder: PathBuf,
    pub(crate) store: PathBuf,
    pub(crate) own_places: Vec<PathBuf>,
    pub(crate) guarded: Vec<PathBuf>,
    pub(crate) writes_roots: bool,
    pub programs: Vec<String>,
    /// Allowed where they have a public address.
    pub hosts: Vec<String>,
    /// Allowed at a private address too.
    pub services: Vec<String>,
    pub sockets: BTreeSet<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extra {
    pub path: PathBuf,
    pub share: Share,
    /// It ends with the calls that are under way.
    pub is_loan: bool,
}

impl Grant {
    pub fn of(terms: &Terms) -> Self {
        let Terms { launch, profile, store, .. } = terms;
        let (home, program) = (Home::of(launch), std::env::current_exe());
        let mut grant = Self {
            folder: launch.folder.clone(),
            store: real(store),
            own_places: terms.own_places.iter().map(|it| real(it)).collect(),
            guarded: terms.guarded.iter().chain(&program).map(|it| real(it)).collect(),
            writes_roots: profile.writes_roots,
            programs: profile.programs.clone(),
            copies: Copies::of(terms, &home),
            home,
            ..Self::default()
        };
        let named = Named::of(terms, &grant.home);
        grant.lay_out(terms, &named.files, install::view(terms, &grant.home));
        grant.set_variables(terms);
        grant.add_hosts(terms, named);
        grant
    }

    /// The places on the real disk that it can change.
    pub fn writes(&self) -> Vec<&Path> {
        self.shares().filter(|(_, share)| share.writes).map(|(top, _)| top).collect()
    }

    /// Besides the system's folders, and what it can change.
    pub fn reads(&self) -> Vec<&Path> {
        let installs = self.areas.0.iter().filter(|(_, area)| **area == Area::Install);
        let installs = installs.map(|(top, _)| top.as_path());
        let installs = installs.filter(|it| {
            !areas::is_system(it) && !it.starts_with("/var") && !it.starts_with("/run")
        });
        let given = self.shares().filter(|(_, share)| !share.writes).map(|(top, _)| top);
        given.chain(installs).collect()
    }

    /// The names of the proxy's variables that it does not get.
    pub fn withheld(&self) -> &[String] {
        &self.variables.withheld
    }

    /// Why it must not start, and what `agentsan allow` could grant so that it may.
    pub fn refusal(&self) -> Option<(String, Option<Need>)> {
        const RISK: &str =
            "without which its launcher could take a stranger's package from the public registry";
        let is_closed = |file: &&PathBuf| !self.shares().any(|(top, _)| top == real(file));
        if let Some(file) = self.copies.needed.iter().find(is_closed) {
            let reason = format!(
                "{} has a registry's login, {RISK}. To share it, allow that denial in `agentsan log`",
                file.display()
            );
            return Some((reason, Some(Need::Read(real(file)))));
        }
        let name = self.variables.needed.first()?;
        Some((
            format!("{name} has a registry's login, {RISK}. To share it, add --keep-env {name}"),
            None,
        ))
    }

    pub(crate) fn shares(&self) -> impl Iterator<Item = (&Path, Share)> {
        let given = self.areas.0.iter().filter_map(|(top, area)| match area {
            Area::Given(share) => Some((top.as_path(), *share)),
            _ => None,
        });
        given.chain(self.extras.iter().map(|it| (&*it.path, it.share)))
    }

    /// Whether it is agentsan's own.
    pub(crate) fn is_ours(&self, path: &Path) -> bool {
        self.own_places.iter().any(|own| holds(own, path))
    }

    pub(crate) fn private_home(&self) -> PathBuf {
        self.store.join("home")
    }

    /// Where the private home keeps what stands for `path`.
    pub(crate) fn stored(&self, path: &Path) -> Option<PathBuf> {
        Some(self.private_home().join(path.strip_prefix(&self.home.path).ok()?))
    }

    fn add_hosts(&mut self, terms: &Terms, mut named: Named) {
        self.hosts.extend(terms.installers().flat_map(|it| it.hosts.iter().cloned()));
        let mut mirrors = Named::default();
        self.copies
            .registries
            .iter()
            .chain(&self.variables.registries)
            .for_each(|it| mirrors.add_url(it));
        let logins = self.home.path.join(".netrc");
        if terms.installers().any(|it| it.falls_back) && !mirrors.services.is_empty() {
            let known = copies::read(&logins).unwrap_or_default();
            let hosts = || mirrors.services.iter().filter_map(|it| Some(split_port(it)?.0));
            let has_one = known.split_whitespace().any(|word| hosts().any(|host| host == word));
            self.copies.needed.extend(has_one.then_some(logins));
        }
        named.services.extend(mirrors.services);
        named.services.extend(terms.decided.iter().flat_map(|it| it.services.iter().cloned()));
        self.services = named.services.into_iter().chain(terms.allow_hosts.clone()).collect();
        self.sockets = named.sockets;
        for host in &terms.profile.hosts {
            let name = split_port(host).map_or(&**host, |(name, _)| name);
            match host.strip_prefix(SOCKET) {
                Some(path) => drop(self.sockets.insert(real(Path::new(path)))),
                None if host == ANY || classify(name) == HostClass::Public => {
                    self.hosts.push(host.clone())
                }
                None => self.services.push(host.clone()),
            }
        }
    }

    fn set_variables(&mut self, terms: &Terms) {
        self.variables = Variables::of(terms, &self.home, &self.areas);
        // A project that is only read has no room for an environment that `uv run` would make.
        let lacks_one =
            |it: &&Path| it.join("pyproject.toml").is_file() && !it.join(".venv").exists();
        if self.reads().iter().any(lacks_one) && !terms.named.contains("UV_PROJECT_ENVIRONMENT") {
            self.variables.keep_private("UV_PROJECT_ENVIRONMENT", ".cache/uv/project-environment");
        }
        if terms.installers().any(|it| it.programs.has("bun")) {
            self.variables.keep_private("BUN_INSTALL_CACHE_DIR", ".cache/bun");
        }
    }
}
