//! The one catalogue of sensitive places, from `places.toml`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, OnceLock};

use globset::{Candidate, GlobBuilder, GlobSet};
use serde::Deserialize;

/// A table of `places.toml`, which says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    Credential,
    Key,
    Settings,
    Agentsan,
    StartUp,
    GitHook,
    GitSettings,
    GitRedirection,
    ClientConfig,
    Holder,
    ProjectHook,
    AgentInstructions,
    CiFile,
    AutoRun,
    ToolSettings,
    Dependency,
    Generated,
    Tests,
    Fixture,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    paths: Vec<String>,
    #[serde(default)]
    except: Vec<String>,
    #[serde(skip)]
    asked: AtomicU32,
    #[serde(skip)]
    compiled: [OnceLock<GlobSet>; 2],
}

static CATALOGUE: LazyLock<HashMap<Place, Table>> = LazyLock::new(|| {
    toml_edit::de::from_str(include_str!("places.toml")).expect("places.toml is valid")
});

/// What `~` stands for, besides the home that a caller names.
const HOMES: [&str; 4] = ["~", "/root", "**/home/*", "**/users/*"];

/// Compiling a table takes longer than a hook lives. So each of its first questions compiles only
/// the patterns that could match.
const FEW_QUESTIONS: u32 = 100;

impl Place {
    /// Takes a resolved path, with either kind of slash.
    pub fn has(self, path: &str) -> bool {
        Self::any_has(&[self], path)
    }

    /// As [`Self::has`], for a user whose home may be anywhere.
    pub fn has_for(self, path: &str, home: &str) -> bool {
        Self::any_has_for(&[self], path, home)
    }

    pub fn any_has_for(places: &[Self], path: &str, home: &str) -> bool {
        Self::any_has(places, path)
            || matches!(from_home(path, home), Cow::Owned(path) if Self::any_has(places, &path))
    }

    fn any_has(places: &[Self], path: &str) -> bool {
        let path = path.to_ascii_lowercase().replace('\\', "/");
        let text = path.trim_end_matches('/');
        let path = Candidate::new(text);
        places.iter().any(|place| {
            let table = &CATALOGUE[place];
            if table.compiled[0].get().is_none()
                && table.asked.fetch_add(1, Ordering::Relaxed) < FEW_QUESTIONS
            {
                return matches_once(&table.paths, text) && !matches_once(&table.except, text);
            }
            let compiled =
                |at: usize, patterns| table.compiled[at].get_or_init(|| compile(patterns));
            compiled(0, &table.paths).is_match_candidate(&path)
                && !compiled(1, &table.except).is_match_candidate(&path)
        })
    }
}

/// Whether a resolved path is a credential, or a folder of nothing else.
pub fn is_credential(path: &str) -> bool {
    Place::Credential.has(path) || Place::Key.has(path)
}

fn from_home<'a>(path: &'a str, home: &str) -> Cow<'a, str> {
    match path.strip_prefix(home.trim_end_matches('/')) {
        Some(rest) if rest.starts_with('/') => format!("~{rest}").into(),
        _ => path.into(),
    }
}

fn matches_once(patterns: &[String], path: &str) -> bool {
    let mut likely = Vec::new();
    patterns.iter().for_each(|it| keep_likely(&it.to_ascii_lowercase(), path, &mut likely));
    !likely.is_empty() && compile(&likely).is_match(path)
}

/// Spells out the braces of a pattern, and keeps the spellings whose fixed parts are all in `path`.
fn keep_likely(pattern: &str, path: &str, likely: &mut Vec<String>) {
    let (start, rest) = pattern.split_once('{').unwrap_or((pattern, ""));
    if !start.split(['*', '/', '~']).all(|part| path.contains(part)) {
        return;
    }
    let Some((choices, end)) = rest.split_once('}') else { return likely.push(pattern.into()) };
    choices.split(',').for_each(|it| keep_likely(&format!("{start}{it}{end}"), path, likely));
}

fn compile(patterns: &[String]) -> GlobSet {
    let globs = patterns.iter().flat_map(|pattern| {
        let pattern = match pattern.strip_suffix('/') {
            Some(folder) => format!("{folder}{{,/**}}"),
            None => pattern.clone(),
        };
        let spellings = match pattern.strip_prefix('~') {
            Some(rest) => HOMES.map(|home| format!("{home}{rest}")).to_vec(),
            None => vec![pattern],
        };
        spellings.into_iter().map(|glob| {
            let glob = glob.to_ascii_lowercase();
            GlobBuilder::new(&glob).literal_separator(true).empty_alternates(true).build()
        })
    });
    globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new).expect("places.toml has only globs")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_compiles_and_leaves_ordinary_files_alone() {
        assert_eq!(CATALOGUE.len(), 19);
        for (place, table) in CATALOGUE.iter() {
            compile(&table.except);
            assert!(!place.has("/home/ada/project/src/main.rs"), "{place:?}");
        }
    }

    #[test]
    fn a_store_of_credentials_is_known_on_every_system() {
        for path in [
            "/home/ada/.ssh",
            "/home/ada/.ssh/work/deploy",
            "/srv/.vault-token",
            "/Users/ada/.npmrc",
            r"C:\Users\ada\.codex\auth.json",
            "C:/Windows/System32/config/SAM",
            "/private/etc/ssh/ssh_host_ed25519_key",
            "/proc/12/environ",
            "~/.aws/sso/cache/a.json",
        ] {
            assert!(Place::Credential.has(path), "{path}");
        }
        for path in ["~/.ssh/id_rsa.pub", "~/.ssh/config", "~/.aws/config", "/srv/app/.npmrc"] {
            assert!(!Place::Credential.has(path), "{path}");
        }
    }

    #[test]
    fn one_question_has_the_answer_of_the_compiled_table() {
        let patterns = || CATALOGUE.values().flat_map(|it| it.paths.iter().chain(&it.except));
        for pattern in patterns() {
            let mut spellings = Vec::new();
            let pattern = pattern.to_ascii_lowercase();
            keep_likely(&pattern, &pattern.replace(['{', '}', ','], ""), &mut spellings);
            let (whole, set) = ([pattern.clone()], compile(&[pattern]));
            for spelling in spellings {
                let path = spelling.replace("**", "/a").replace('*', "b").replace('~', "/root");
                let path = path.replace("//", "/");
                let path = path.trim_end_matches('/');
                assert_eq!(matches_once(&whole, path), set.is_match(path), "{path}");
            }
        }
    }

    #[test]
    fn a_home_can_be_anywhere() {
        assert!(Place::StartUp.has_for("/data/ada/.bashrc", "/data/ada"));
        assert!(!Place::StartUp.has_for("/data/ada/dotfiles/.bashrc", "/data/ada"));
        assert!(!Place::StartUp.has_for("/data/adam/.bashrc", "/data/ada"));
    }
}
