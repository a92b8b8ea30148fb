//! Which server's reply held a credential, shared between proxies without storing the credential.

use std::path::PathBuf;

use agentsan_evidence::text::digest;
use serde::{Deserialize, Serialize};

use crate::file::{Error, failed, lock, read_versioned, set_aside, write_versioned};

const VERSION: u32 = 1;
/// The oldest go first. At this size a look-up reads about 90 KB.
const MOST_SIGHTINGS: usize = 1024;

#[derive(Serialize, Deserialize)]
struct Stored {
    salt: String,
    sightings: Vec<Sighting>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Sighting {
    hash: String,
    server: String,
}

impl Stored {
    fn hash(&self, credential: &str) -> String {
        digest(format!("{}\0{credential}", self.salt).as_bytes())[..32].to_owned()
    }
}

/// Each method reads the file, so call them only for text that looks like a credential.
#[derive(Clone, Debug)]
pub struct Fingerprints {
    pub(crate) path: PathBuf,
}

impl Fingerprints {
    /// Notes that a reply of `server` held these credentials.
    pub fn remember(&self, server: &str, credentials: &[impl AsRef<str>]) -> Result<(), Error> {
        if credentials.is_empty() {
            return Ok(());
        }
        let _lock = lock(&self.path)?;
        let mut stored = match read_versioned(&self.path, VERSION)? {
            Some(stored) => stored,
            None => Stored { salt: self.new_salt()?, sightings: Vec::new() },
        };
        let known = stored.sightings.len();
        for credential in credentials.iter().take(MOST_SIGHTINGS) {
            let sighting =
                Sighting { hash: stored.hash(credential.as_ref()), server: server.into() };
            if !stored.sightings.contains(&sighting) {
                stored.sightings.push(sighting);
            }
        }
        if stored.sightings.len() == known {
            return Ok(());
        }
        stored.sightings.drain(..stored.sightings.len().saturating_sub(MOST_SIGHTINGS));
        write_versioned(&self.path, VERSION, &stored)
    }

    pub fn read(&self) -> Result<Sightings, Error> {
        read_versioned(&self.path, VERSION).map(Sightings)
    }

    /// Makes room for a new file, and keeps the damaged one.
    pub fn set_aside(&self) -> Result<(), Error> {
        set_aside(&self.path)
    }

    fn new_salt(&self) -> Result<String, Error> {
        let mut random = [0; 32];
        getrandom::fill(&mut random)
            .map_err(|cause| failed("salt", &self.path)(std::io::Error::other(cause)))?;
        Ok(digest(&random))
    }
}

/// The file as it was when it was read.
pub struct Sightings(Option<Stored>);

impl Sightings {
    /// The server that first gave out `credential`, unless that is `recipient` itself.
    ///
    /// Only the first counts, so that a recipient can't make a credential its own by echoing it.
    pub fn foreign_origin(&self, recipient: &str, credential: &str) -> Option<String> {
        let stored = self.0.as_ref()?;
        let hash = stored.hash(credential);
        let first = stored.sightings.iter().find(|sighting| sighting.hash == hash)?;
        (first.server != recipient).then(|| first.server.clone())
    }
}
