//! Each server's tool definitions, as last seen.

use std::fs;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::State;
use crate::file::{Error, read_versioned, write_versioned};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Pin<Tools> {
    server: String,
    tools: Tools,
}

/// Kept beside each pin, so that a starting proxy need not parse every other server's schemas.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PinnedNames {
    pub server: String,
    pub tools: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Pins {
    pub(crate) folder: PathBuf,
}

impl Pins {
    /// Gives `None` for a server that was never seen. `T` is a tool, parsed or as raw JSON.
    pub fn load<T: DeserializeOwned>(&self, server: &str) -> Result<Option<Vec<T>>, Error> {
        let pin = read_versioned::<Pin<Vec<T>>>(&self.path("tools", server), VERSION)?;
        Ok(pin.map(|pin| pin.tools))
    }

    /// Replaces the pin. The caller redacts secrets first.
    pub fn store(
        &self,
        server: &str,
        names: Vec<String>,
        tools: &[impl Serialize],
    ) -> Result<(), Error> {
        let pin = Pin { server: server.to_owned(), tools };
        write_versioned(&self.path("tools", server), VERSION, &pin)?;
        let names = PinnedNames { server: pin.server, tools: names };
        write_versioned(&self.path("names", server), VERSION, &names)
    }

    /// The tool names of every pinned server, by server name. Unreadable files are left out: each
    /// is its own server's problem.
    pub fn names(&self) -> Vec<PinnedNames> {
        let files = fs::read_dir(self.folder.join("names")).into_iter().flatten().flatten();
        let mut all: Vec<PinnedNames> = files
            .map(|file| file.path())
            .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
            .filter_map(|path| read_versioned(&path, VERSION).ok()?)
            .collect();
        all.sort_by(|a, b| a.server.cmp(&b.server));
        all
    }

    pub fn names_of_others(&self, server: &str) -> Vec<PinnedNames> {
        self.names().into_iter().filter(|names| names.server != server).collect()
    }

    fn path(&self, kind: &str, server: &str) -> PathBuf {
        self.folder.join(kind).join(format!("{}.json", State::file_stem(server)))
    }
}
