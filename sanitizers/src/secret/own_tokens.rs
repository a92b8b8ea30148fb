//! The secrets that a server was started with, to tell where it sends them.

use std::collections::BTreeMap;

use super::made_up::is_secret;
use super::spellings::Spellings;

pub struct OwnTokens {
    names: Vec<String>,
    values: Vec<String>,
    spellings: Spellings,
}

impl OwnTokens {
    pub fn of(command: &[String], env: &BTreeMap<String, String>) -> Self {
        let words: Vec<&str> = command.iter().map(String::as_str).collect();
        let flags = (1..words.len()).map(|at| super::made_up::named(&words, at));
        let all = env.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(flags);
        let secrets = all.filter(|(name, value)| !name.is_empty() && is_secret(name, value));
        let (names, values): (_, Vec<_>) = secrets.map(|(name, it)| (name.to_owned(), it)).unzip();
        let spellings = Spellings::of(values.iter().copied());
        Self { names, values: values.into_iter().map(String::from).collect(), spellings }
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(String::as_str)
    }

    /// The names of those that `request` holds.
    pub fn held_by(&self, request: &str) -> impl Iterator<Item = &str> {
        self.spellings.held_by(request.as_bytes()).into_iter().map(|at| self.names[at].as_str())
    }
}

impl Default for OwnTokens {
    fn default() -> Self {
        Self::of(&[], &BTreeMap::new())
    }
}
