//! The user's state folder, and what lives where in it.

use std::path::{Path, PathBuf};

use agentsan_evidence::confinement::Usage;
use etcetera::BaseStrategy;

use crate::allowed::Allowed;
use crate::client_files::ClientFiles;
use crate::confined::{self, Store};
use crate::file::{Error, file_stem};
use crate::fingerprints::Fingerprints;
use crate::ledger::Ledger;
use crate::log::Log;
use crate::pins::Pins;
use crate::program_copy::ProgramCopy;
use crate::tokens::Tokens;

/// Nothing is read or created until it is needed.
#[derive(Clone, Debug)]
pub struct State {
    folder: PathBuf,
}

impl State {
    /// `$XDG_STATE_HOME/agentsan`, by default under `~/.local/state`; `%LOCALAPPDATA%` on Windows.
    pub fn of_user() -> Result<Self, Error> {
        let folders = etcetera::choose_base_strategy().map_err(|_| Error::NoHome)?;
        Ok(Self::at(folders.state_dir().unwrap_or_else(|| folders.cache_dir()).join("agentsan")))
    }

    /// For what can be made again: `$XDG_CACHE_HOME/agentsan`, by default under `~/.cache`.
    pub fn cache_of_user() -> Result<PathBuf, Error> {
        Ok(etcetera::choose_base_strategy()
            .map_err(|_| Error::NoHome)?
            .cache_dir()
            .join("agentsan"))
    }

    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// The folder that `--state` gave, or else the user's.
    pub fn given_or_of_user(folder: Option<PathBuf>) -> Result<Self, Error> {
        folder.map_or_else(Self::of_user, |folder| Ok(Self::at(folder)))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn log(&self) -> Log {
        Log::at(self.folder.join("log.jsonl"))
    }

    pub fn calls(&self) -> Log {
        Log::of_calls(self.folder.join("calls.jsonl"))
    }

    /// The files that a check depends on and that can't be read.
    pub fn unreadable(&self) -> Vec<Error> {
        let single = [self.allowed().all().err(), self.fingerprints().read().err()];
        single.into_iter().flatten().chain(self.pins().unreadable()).collect()
    }

    pub fn pins(&self) -> Pins {
        Pins { folder: self.folder.join("pins") }
    }

    pub fn allowed(&self) -> Allowed {
        Allowed { path: self.folder.join("allowed.json") }
    }

    pub fn fingerprints(&self) -> Fingerprints {
        Fingerprints { path: self.folder.join("fingerprints.json") }
    }

    /// `agent` tells one running agent from every other.
    pub fn ledger(&self, agent: &str, secret: Vec<u8>) -> Ledger {
        Ledger::new(&self.folder.join("ledgers"), agent, secret)
    }

    /// `key` is a server's name, or its package.
    pub fn profile(&self, key: &str) -> PathBuf {
        self.folder.join("profiles").join(file_stem(key) + ".toml")
    }

    pub fn store(&self, server: &str, package: &str) -> Store {
        let folder = self.folder.join("confined").join(file_stem(&format!("{server} {package}")));
        Store { folder, keys: [server.to_owned(), package.to_owned()] }
    }

    /// What the confined servers whose name or package is `key` have used.
    pub fn usage(&self, key: &str) -> Result<Usage, Error> {
        confined::usage(&self.folder.join("confined"), key)
    }

    pub fn tokens(&self) -> Tokens {
        Tokens { folder: self.folder.join("tokens") }
    }

    pub fn client_files(&self) -> ClientFiles {
        ClientFiles { list: self.folder.join("wrapped.json"), backups: self.folder.join("backups") }
    }

    pub fn program_copy(&self) -> ProgramCopy {
        let name = format!("agentsan{}", std::env::consts::EXE_SUFFIX);
        ProgramCopy { path: self.folder.join("bin").join(name) }
    }
}
