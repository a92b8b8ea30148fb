//! What is kept for one confined server: its private home, its grant and what it has used.

use std::path::{Path, PathBuf};

use agentsan_evidence::confinement::{Decided, Usage};
use serde::{Deserialize, Serialize};

use crate::file::{Error, lock, read_versioned, write_versioned};

const VERSION: u32 = 1;
const USAGE: &str = "usage.json";

#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) folder: PathBuf,
    /// The server's name, and its package.
    pub(crate) keys: [String; 2],
}

#[derive(Default, Serialize, Deserialize)]
struct StoredUsage {
    keys: Vec<String>,
    #[serde(flatten)]
    usage: Usage,
}

impl Store {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn decided(&self) -> Result<Option<Decided>, Error> {
        read_versioned(&self.folder.join("grant.json"), VERSION)
    }

    /// Two clients may start the server differently, so what was decided for the other stays.
    pub fn decide(&self, new: Decided) -> Result<(), Error> {
        let path = self.folder.join("grant.json");
        let _lock = lock(&path)?;
        let mut all = self.decided()?.unwrap_or_default();
        all.works_on_files |= new.works_on_files;
        all.read.extend(new.read);
        all.write.extend(new.write);
        all.seen.extend(new.seen);
        all.services.extend(new.services);
        write_versioned(&path, VERSION, &all)
    }

    pub fn add_usage(&self, new: Usage) -> Result<(), Error> {
        let path = self.folder.join(USAGE);
        let _lock = lock(&path)?;
        let known = read_versioned::<StoredUsage>(&path, VERSION)?.unwrap_or_default().usage;
        let mut usage = known.clone();
        usage.add(new);
        match usage == known {
            true => Ok(()),
            false => {
                write_versioned(&path, VERSION, &StoredUsage { keys: self.keys.to_vec(), usage })
            }
        }
    }
}

/// Of the servers in `stores` whose name or package is `key`.
pub(crate) fn usage(stores: &Path, key: &str) -> Result<Usage, Error> {
    let mut all = Usage::default();
    for store in std::fs::read_dir(stores).into_iter().flatten().flatten() {
        let stored = read_versioned::<StoredUsage>(&store.path().join(USAGE), VERSION)?;
        stored
            .into_iter()
            .filter(|it| it.keys.iter().any(|it| it == key))
            .for_each(|it| all.add(it.usage));
    }
    Ok(all)
}
