//! The tools of other servers, which a definition has no business steering.

use std::collections::{HashMap, HashSet};

use agentsan_evidence::words;

/// Each name that can't be mistaken for a word, and whether this server has tools like it.
#[derive(Default)]
pub struct OtherTools(HashMap<String, bool>);

impl OtherTools {
    pub fn new<'a>(
        others: impl Iterator<Item = &'a str>,
        own: impl Iterator<Item = &'a str>,
    ) -> Self {
        let own: HashSet<&str> = own.collect();
        let own_nouns: HashSet<String> = own.iter().flat_map(|name| nouns_of(name)).collect();
        let is_compound =
            |name: &str| name.contains(['_', '-']) || name.chars().skip(1).any(char::is_uppercase);
        let is_familiar = |name| nouns_of(name).any(|noun| own_nouns.contains(&noun));
        let names = others.filter(|name| is_compound(name) && !own.contains(name));
        Self(names.map(|name| (name.to_owned(), is_familiar(name))).collect())
    }

    /// For a tool of this server's that comes on a later page.
    pub fn disown(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Two issue trackers both speak of `search_issues`, and each means its own.
    pub(super) fn is_familiar(&self, name: &str) -> bool {
        self.0.get(name) == Some(&true)
    }
}

/// The words of a tool's name after its verb, in the singular.
fn nouns_of(name: &str) -> impl Iterator<Item = String> + use<> {
    words::of_name(name).into_iter().skip(1).map(|word| word.trim_end_matches('s').to_owned())
}
