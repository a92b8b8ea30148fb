//! OAuth credentials, in private files.

use std::fs::{self, File};
use std::path::PathBuf;

use agentsan_evidence::text::digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::file::{Error, failed, read_versioned, try_lock, write_versioned};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    credentials: T,
}

#[derive(Clone, Debug)]
pub struct Tokens {
    pub(crate) folder: PathBuf,
}

/// The sign-in of one server's name at one URL. Work and personal entries each have their own.
#[derive(Clone, Debug)]
pub struct TokenFile {
    path: PathBuf,
    /// A sign-in that is kept by the URL alone is the next user's.
    unowned: PathBuf,
}

impl Tokens {
    pub fn of(&self, server: &str, url: &str) -> TokenFile {
        // Named by digest alone, since a URL may hold a key.
        let path = |key: &str| self.folder.join(format!("{}.json", &digest(key.as_bytes())[..32]));
        TokenFile { path: path(&format!("{server}\0{url}")), unowned: path(url) }
    }
}

impl TokenFile {
    pub fn exists(&self) -> bool {
        self.path.exists() || self.unowned.exists()
    }

    pub fn load<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        if !self.path.exists() {
            let _ = fs::rename(&self.unowned, &self.path);
        }
        let stored = read_versioned::<Stored<T>>(&self.path, VERSION)?;
        Ok(stored.map(|stored| stored.credentials))
    }

    pub fn store(&self, credentials: &impl Serialize) -> Result<(), Error> {
        write_versioned(&self.path, VERSION, &Stored { credentials })
    }

    /// `None` while another process has the lock.
    pub fn try_lock(&self) -> Result<Option<File>, Error> {
        try_lock(&self.path)
    }

    /// Gives whether there was anything to forget.
    pub fn forget(&self) -> Result<bool, Error> {
        let mut present = [&self.path, &self.unowned].into_iter().filter(|path| path.exists());
        present.try_fold(false, |_, path| {
            fs::remove_file(path).map(|()| true).map_err(failed("remove", path))
        })
    }
}
