//! Each server's tool definitions, as the user last accepted them.

use std::fs;
use std::path::PathBuf;

use agentsan_evidence::proof::Package;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::file::{Error, file_stem, read_versioned, set_aside, write_versioned};
use crate::stamp::Stamp;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Pin<Tools> {
    server: String,
    tools: Tools,
}

#[derive(Serialize, Deserialize)]
struct PinnedPackage {
    package: Package,
}

/// Kept beside each pin, so that a starting proxy need not parse every other server's schemas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PinnedNames {
    pub server: String,
    /// A digest of what is started or dialled. Without one, the pin is the next starter's.
    #[serde(default)]
    pub identity: String,
    pub tools: Vec<String>,
    #[serde(default)]
    pub pending: Vec<PendingChange>,
}

/// A definition that waits for the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingChange {
    /// The finding that accepts it, once allowed.
    pub id: String,
    pub tool: String,
    pub digest: String,
    pub diff: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Pins {
    pub(crate) folder: PathBuf,
}

/// One server's.
#[derive(Clone, Debug)]
pub struct PinFile {
    pins: Pins,
    server: String,
    identity: String,
}

impl Pins {
    pub fn of(&self, server: &str, identity: &str) -> PinFile {
        PinFile { pins: self.clone(), server: server.to_owned(), identity: identity.to_owned() }
    }

    /// The tool names of every pinned server, by server name. Unreadable files are left out: each
    /// is its own server's problem.
    pub fn names(&self) -> Vec<PinnedNames> {
        let readable =
            self.files("names").filter_map(|path| read_versioned(&path, VERSION).ok()?);
        let mut all: Vec<PinnedNames> = readable.collect();
        all.sort_by(|a, b| a.server.cmp(&b.server));
        all
    }

    pub fn unreadable(&self) -> impl Iterator<Item = Error> {
        let read =
            |path: PathBuf| read_versioned::<Pin<Vec<serde::de::IgnoredAny>>>(&path, VERSION);
        self.files("tools").chain(self.files("names")).filter_map(move |path| read(path).err())
    }

    fn files(&self, kind: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let files = fs::read_dir(self.folder.join(kind)).into_iter().flatten().flatten();
        files.map(|file| file.path()).filter(|path| path.extension() == Some("json".as_ref()))
    }
}

impl PinFile {
    /// Gives `None` for a server that was never seen. `T` is a tool, parsed or as raw JSON.
    pub fn load<T: DeserializeOwned>(&self) -> Result<Option<Vec<T>>, Error> {
        self.claim_unowned();
        let pin = read_versioned::<Pin<Vec<T>>>(&self.path("tools"), VERSION)?;
        Ok(pin.map(|pin| pin.tools))
    }

    fn claim_unowned(&self) {
        let unowned = self.pins.of(&self.server, "");
        if !self.path("tools").exists() {
            for kind in ["tools", "names"] {
                let _ = fs::rename(unowned.path(kind), self.path(kind));
            }
        }
    }

    /// Makes room for a new pin, and keeps the damaged one.
    pub fn set_aside(&self) -> Result<(), Error> {
        set_aside(&self.path("tools"))
    }

    /// Notes which package and version the server is. Gives what it was, if that differs.
    pub fn note_package(&self, package: &Package) -> Result<Option<Package>, Error> {
        let path = self.path("packages");
        let known = read_versioned::<PinnedPackage>(&path, VERSION).map(|it| Some(it?.package));
        if known.as_ref().is_ok_and(|it| it.as_ref() == Some(package)) {
            return Ok(None);
        }
        write_versioned(&path, VERSION, &PinnedPackage { package: package.clone() })?;
        known
    }

    pub fn stamp(&self) -> Stamp {
        Stamp::of(&self.path("names"))
    }

    pub fn pending(&self) -> Vec<PendingChange> {
        let names = read_versioned::<PinnedNames>(&self.path("names"), VERSION);
        names.ok().flatten().unwrap_or_default().pending
    }

    /// Replaces the pin. The caller redacts secrets first.
    pub fn store(
        &self,
        names: Vec<String>,
        tools: &[impl Serialize],
        pending: Vec<PendingChange>,
    ) -> Result<(), Error> {
        let pin = Pin { server: self.server.clone(), tools };
        write_versioned(&self.path("tools"), VERSION, &pin)?;
        let identity = self.identity.clone();
        let names = PinnedNames { server: pin.server, identity, tools: names, pending };
        write_versioned(&self.path("names"), VERSION, &names)
    }

    pub fn names_of_others(&self) -> Vec<PinnedNames> {
        self.pins.names().into_iter().filter(|names| names.server != self.server).collect()
    }

    fn path(&self, kind: &str) -> PathBuf {
        let mut name = file_stem(&self.server);
        if !self.identity.is_empty() {
            name = format!("{name}-{}", self.identity);
        }
        self.pins.folder.join(kind).join(name + ".json")
    }
}
