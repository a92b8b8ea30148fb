//! OAuth credentials, one private file per protected resource.

use std::path::PathBuf;
use std::{fs, io};

use agentsan_evidence::text::digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::file::{Error, failed, read_versioned, write_versioned};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    credentials: T,
}

#[derive(Clone, Debug)]
pub struct Tokens {
    pub(crate) folder: PathBuf,
}

impl Tokens {
    pub fn load<T: DeserializeOwned>(&self, resource: &str) -> Result<Option<T>, Error> {
        let stored = read_versioned::<Stored<T>>(&self.path(resource), VERSION)?;
        Ok(stored.map(|stored| stored.credentials))
    }

    pub fn store(&self, resource: &str, credentials: &impl Serialize) -> Result<(), Error> {
        write_versioned(&self.path(resource), VERSION, &Stored { credentials })
    }

    pub fn forget(&self, resource: &str) -> Result<(), Error> {
        let path = self.path(resource);
        match fs::remove_file(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(failed("remove", &path)(cause))
            }
            _ => Ok(()),
        }
    }

    /// Named by digest alone, since a URL may hold a key.
    fn path(&self, resource: &str) -> PathBuf {
        self.folder.join(format!("{}.json", &digest(resource.as_bytes())[..32]))
    }
}
