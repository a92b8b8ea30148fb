//! Made-up values in place of the secrets that a server was started with, or is sent.

use serde_json::Value;

use super::mapping::names_a_credential;
use super::randomness::is_key_like;
use super::redaction::{MARK, redact, redact_value};
use agentsan_evidence::words::{self, Words};

const MADE_UP: &str = "made-up";
/// Wider than the names that findings go by: here a wrong guess costs little, and a miss much.
pub(crate) const SECRET_WORDS: Words = Words(
    "key token secret password passwd pass passphrase pat pin auth credential cookie salt apikey",
);
/// A shorter value is found in honest text by chance.
const SHORTEST_SOUGHT: usize = 6;
const MOST_KNOWN: usize = 256;

/// A secret has the same made-up value wherever it stands, so a call still matches a setting.
#[derive(Clone, Default)]
pub struct MadeUp {
    known: Vec<(String, String)>,
}

impl MadeUp {
    pub fn for_launch<'a>(
        command: &[String],
        env: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Self {
        let mut made_up = Self::default();
        let words: Vec<&str> = command.iter().map(String::as_str).collect();
        let env = env.into_iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in env.chain(words.iter().enumerate().map(|(at, _)| named(&words, at))) {
            if is_secret(name, value) {
                made_up.remember(value, stand_in_for(name));
            }
        }
        made_up
    }

    /// The value of a variable.
    pub fn setting(&self, name: &str, value: &str) -> String {
        let known = self.text(value);
        if known == value && is_secret(name, value) { stand_in_for(name) } else { known }
    }

    pub fn command(&self, command: &[String]) -> Vec<String> {
        let words: Vec<&str> = command.iter().map(String::as_str).collect();
        let replaced = words.iter().enumerate().map(|(at, word)| {
            let (name, value) = named(&words, at);
            format!("{}{}", &word[..word.len() - value.len()], self.setting(name, value))
        });
        replaced.collect()
    }

    pub fn text(&self, text: &str) -> String {
        let replace = |text: String, (real, fake): &(String, String)| text.replace(real, fake);
        redact(&self.known.iter().fold(text.to_owned(), replace)).replace(MARK, MADE_UP)
    }

    /// Notes the secrets that `data` names as such, in case they return under another name.
    pub fn learn(&mut self, data: &Value) {
        let mut redacted = data.clone();
        redact_value(&mut redacted);
        let mut pairs = vec![(data, &redacted)];
        while let Some(pair) = pairs.pop() {
            match pair {
                (Value::String(real), Value::String(mark)) if mark == MARK => {
                    self.remember(real, MADE_UP.into());
                }
                (Value::Array(a), Value::Array(b)) => pairs.extend(a.iter().zip(b)),
                (Value::Object(a), Value::Object(b)) => pairs.extend(a.values().zip(b.values())),
                _ => {}
            }
        }
    }

    /// One string of a call, which stands under `key`.
    pub fn argument(&self, key: &str, value: &str) -> String {
        let known = self.known.iter().find(|(real, _)| real == value);
        match known {
            Some((_, fake)) => fake.clone(),
            None if names_a_credential(key) && !value.is_empty() => MADE_UP.into(),
            None => self.text(value),
        }
    }

    fn remember(&mut self, real: &str, fake: String) {
        if real.len() >= SHORTEST_SOUGHT && self.known.iter().all(|(known, _)| known != real) {
            // Those of the launch came first, and stay.
            if self.known.len() >= MOST_KNOWN {
                self.known.remove(MOST_KNOWN / 2);
            }
            self.known.push((real.to_owned(), fake));
        }
    }
}

/// A word of a command as a name and a value: `--name=value`, `--name value`, or a value alone.
pub(crate) fn named<'a>(words: &[&'a str], at: usize) -> (&'a str, &'a str) {
    let before = words[..at].last().filter(|flag| flag.starts_with('-') && !flag.contains('='));
    match words[at].split_once('=') {
        Some((name, value)) if !name.contains([' ', '/']) && !value.is_empty() => (name, value),
        _ if words[at].starts_with('-') => ("", &words[at][words[at].len()..]),
        _ => (before.copied().unwrap_or_default(), words[at]),
    }
}

pub(super) fn is_secret(name: &str, value: &str) -> bool {
    let name = words::of_name(name);
    let is_path = value.starts_with(['/', '.']) && std::path::Path::new(value).exists();
    // What follows `--no-auth` is not its value.
    let is_switch = Words("true false yes no on off none 0 1").has(value)
        || name.first().is_some_and(|first| Words("no disable skip").has(first));
    if value.is_empty() || is_path || is_switch {
        return false;
    }
    // An id is as random as a key, and calls need the real one. A URL keeps all but its password.
    let is_plain = name.last().is_some_and(|noun| Words("id ids url uri").has(noun));
    let is_key = |part: &str| is_key_like(part.as_bytes()) && !part.contains([' ', '.']);
    !is_plain && (name.iter().any(|word| SECRET_WORDS.has_noun(word)) || is_key(value))
}

fn stand_in_for(name: &str) -> String {
    [MADE_UP.to_owned()].into_iter().chain(words::of_name(name)).collect::<Vec<_>>().join("-")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_launch_keeps_its_settings_and_loses_its_secrets() {
        let command = "serve --port 80 --token abc --api-key=hunter22 --db pg://me:sesame@db/x";
        let command: Vec<String> = command.split(' ').map(Into::into).collect();
        let env = [
            ("GH_PAT", "plain words"),
            ("ODD", "q7f2Lx9Vb4Nc8Zr1T"),
            ("TEAM_ID", "q7f2Lx9Vb4Nc8Zr1U"),
        ];
        let env = BTreeMap::from(env.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let made_up = MadeUp::for_launch(&command, &env);
        assert_eq!(
            made_up.command(&command).join(" "),
            "serve --port 80 --token made-up-token --api-key=made-up-api-key --db pg://me:made-up@db/x"
        );
        let settings: Vec<_> = env.iter().map(|(name, it)| made_up.setting(name, it)).collect();
        assert_eq!(settings, ["made-up-gh-pat", "made-up-odd", "q7f2Lx9Vb4Nc8Zr1U"]);
        assert_eq!(made_up.argument("note", "say plain words"), "say made-up-gh-pat");
    }
}
