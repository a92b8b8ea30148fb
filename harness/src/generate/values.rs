//! Values that the server itself gave or took: in its replies, its errors and its comparisons.

use std::collections::{BTreeMap, VecDeque};

use agentsan_evidence::pointer::escape_key;
use agentsan_evidence::text::clipped;
use agentsan_sanitizers::fuzzing::{Outcome, name_words};
use serde_json::{Value, json};

use crate::schema::examples::{choices_in, is_usable, mentioned};
use crate::schema::matching;

const MOST_GIVEN: usize = 96;
const MOST_WORDS: usize = 400;
const MOST_PER_KEY: usize = 3;
const MOST_REPLY_WORDS: usize = 64;

/// A value in a reply.
pub struct ReplyValue {
    /// See [`key_of`]. In plain text, the word before the value stands for its key.
    pub key: String,
    pub source: String,
    pub value: Value,
}

#[derive(Default)]
pub struct ToolValues {
    pub replied: Vec<ReplyValue>,
    /// What the tool compares against, or its errors suggest.
    pub words: Vec<String>,
}

#[derive(Default)]
pub struct Values {
    /// One for each target.
    pub tools: Vec<ToolValues>,
    /// From the user's config, by argument name.
    pub configured: BTreeMap<String, Vec<Value>>,
    /// From each tool's first success, by argument name: a server's tools share their arguments.
    pub accepted: BTreeMap<String, Vec<Value>>,
    /// The sample files of the formats that its tools speak of, once for each tool that does.
    pub formats: Vec<&'static str>,
}

impl ToolValues {
    /// Gives the words that were new.
    pub fn add_words(&mut self, words: impl IntoIterator<Item = String>) -> Vec<String> {
        let known = self.words.len();
        for word in words.into_iter().map(completed) {
            if self.words.len() < MOST_WORDS && is_usable(&word) && !self.words.contains(&word) {
                self.words.push(word);
            }
        }
        self.words[known..].to_vec()
    }

    pub fn read_error(&mut self, error: &str, sent: &str) -> Vec<String> {
        let error = clipped(error, 1000);
        self.add_words(
            mentioned(&error)
                .into_iter()
                .chain(choices_in(&error))
                .filter(|word| !sent.contains(word.as_str())),
        )
    }

    pub fn read_reply(&mut self, outcome: &Outcome) {
        let data = reply_as_data(outcome);
        let mut queue = VecDeque::from([(String::new(), "", &data)]);
        while let Some((source, key, value)) =
            queue.pop_front().filter(|_| self.replied.len() < MOST_GIVEN)
        {
            match value {
                Value::Object(members) => {
                    queue.extend(members.iter().map(|(key, member)| {
                        (format!("{source}/{}", escape_key(key)), key.as_str(), member)
                    }));
                }
                Value::Array(words) if source == "/words" => {
                    queue.extend(words.iter().enumerate().map(|(index, word)| {
                        let before = index.checked_sub(1).and_then(|before| words[before].as_str());
                        let is_id = word.as_str().is_some_and(looks_like_id);
                        (
                            format!("/words/{index}"),
                            if is_id { "id" } else { before.unwrap_or_default() },
                            word,
                        )
                    }))
                }
                Value::Array(items) => {
                    queue.extend(
                        items
                            .iter()
                            .take(MOST_PER_KEY)
                            .enumerate()
                            .map(|(index, item)| (format!("{source}/{index}"), key, item)),
                    );
                }
                Value::String(text) if !is_usable(text) => {}
                Value::String(_) | Value::Number(_) => {
                    self.keep(ReplyValue { key: key_of(key), source, value: value.clone() })
                }
                _ => {}
            }
        }
    }

    fn keep(&mut self, replied: ReplyValue) {
        let same_key: Vec<&ReplyValue> =
            self.replied.iter().filter(|known| known.key == replied.key).collect();
        if same_key.len() < MOST_PER_KEY
            && same_key.iter().all(|known| known.value != replied.value)
        {
            self.replied.push(replied);
        }
    }
}

/// A regular expression stands for a string that it matches. A string such as `git ` or `.md` is a prefix or a suffix, which wants something beside it.
fn completed(word: String) -> String {
    let is_pattern = word.starts_with('^')
        || ["\\", ".*", "|", "]+", "]*"].iter().any(|sign| word.contains(sign));
    let word = is_pattern.then(|| matching(&word)).flatten().unwrap_or(word);
    let has_letters = word.contains(char::is_alphabetic);
    let before = if has_letters && word.starts_with(['.', ' ']) { "sample" } else { "" };
    let after =
        if has_letters && word.ends_with([' ', '/', ':', '=', '-', '_']) { "sample" } else { "" };
    format!("{before}{word}{after}")
}

pub fn looks_like_id(word: &str) -> bool {
    word.len() >= 6 && word.contains(char::is_numeric)
}

/// What a name has in common with the reply keys that could fill it: `noteIds` and `id` give `id`.
pub fn key_of(name: &str) -> String {
    name_words(name).pop().unwrap_or_default().trim_end_matches('s').to_owned()
}

/// What a link's `source` points into: the structured result, the text as JSON, or its words.
pub fn reply_as_data(outcome: &Outcome) -> Value {
    let mut data = json!({});
    if let Some(structured) = outcome.result().and_then(|result| result.get("structuredContent")) {
        data["structured"] = structured.clone();
    }
    match serde_json::from_str::<Value>(&outcome.reply) {
        Ok(parsed @ (Value::Object(_) | Value::Array(_))) => data["json"] = parsed,
        _ => {
            let words =
                outcome.reply.split(|c: char| c.is_whitespace() || "\"'`,;()[]{}=#".contains(c));
            let words =
                words.map(|word| word.trim_end_matches(['.', ':'])).filter(|word| !word.is_empty());
            data["words"] = words.take(MOST_REPLY_WORDS).collect();
        }
    }
    data
}
