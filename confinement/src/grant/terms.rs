//! All that the user has said about one confined server.

use std::collections::BTreeSet;
use std::path::PathBuf;

use agentsan_evidence::Launch;
use agentsan_evidence::confinement::{Decided, Need, Profile};
use agentsan_evidence::products::{Installer, PRODUCTS};

#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// With the whole environment, and the roots.
    pub launch: Launch,
    /// The variables that were written for this server. The others are the client's own.
    pub named: BTreeSet<String>,
    /// `None` until `wrap --confine` has seen it start.
    pub decided: Option<Decided>,
    pub profile: Profile,
    pub allow_hosts: Vec<String>,
    /// What `agentsan allow` has granted.
    pub allowed: Vec<Need>,
    /// Agentsan's state and settings.
    pub own_places: Vec<PathBuf>,
    /// Files that it may read and not change, wherever they lie: its profile.
    pub guarded: Vec<PathBuf>,
    /// Only to show the grant, so no missing folder is made.
    pub is_preview: bool,
    /// Where the private home is kept.
    pub store: PathBuf,
}

impl Terms {
    /// Whether the server may use a web proxy, which goes wherever it is asked to.
    pub fn has_web_proxy(&self) -> bool {
        self.named_variables()
            .any(|(name, it)| PRODUCTS.confinement.web_proxy_variables.has(name) && !it.is_empty())
    }

    pub(super) fn named_variables(&self) -> impl Iterator<Item = (&String, &String)> {
        self.launch.env.iter().filter(|(name, _)| self.named.contains(*name))
    }

    /// Those that start it, also in a shell's command line.
    pub(super) fn installers(&self) -> impl Iterator<Item = &'static Installer> {
        PRODUCTS.installers.iter().filter(|installer| {
            self.words().any(|word| installer.programs.has(word.rsplit('/').next().unwrap_or(word)))
        })
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.launch.command.iter().flat_map(|word| word.split(' '))
    }
}
