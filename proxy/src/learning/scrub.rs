//! Makes seeds of live calls, with none of the user's secrets or paths.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use agentsan_evidence::input::{Link, Step, WORKSPACE};
use agentsan_evidence::pointer::escape_key;
use agentsan_evidence::{Call, Input};
use agentsan_sanitizers::redact_value;
use agentsan_sanitizers::secret::{MadeUp, holds_any};
use agentsan_seedbank::Seed;
use serde_json::{Value, json};

use super::shape;
use super::success::Success;

const MOST_EARLIER_STEPS: usize = 2;
/// Longer text is a document, and the fuzzer needs none of the user's.
const MOST_CHARACTERS: usize = 512;
const MOST_ITEMS: usize = 4;
/// A shorter value is in an earlier reply by chance.
const SHORTEST_LINKED: usize = 4;

pub struct Scrubber {
    made_up: MadeUp,
    /// Longest first, so that a root inside the home folder goes as a whole.
    folders: Vec<String>,
    secrets: HashSet<String>,
}

impl Scrubber {
    pub fn new(made_up: MadeUp, mut folders: Vec<String>) -> Self {
        let own = [std::env::current_dir().ok(), std::env::home_dir()].into_iter().flatten();
        folders.extend(own.map(|folder| folder.to_string_lossy().into_owned()));
        folders.retain(|folder| Path::new(folder).parent().is_some());
        folders.sort_by_key(|folder| std::cmp::Reverse(folder.len()));
        Self { made_up, folders, secrets: HashSet::new() }
    }

    /// The last call alone, and after those that gave it a value, or else after the one before it.
    pub fn seeds(&mut self, calls: &[Arc<Success>], secrets: HashSet<String>) -> Vec<Seed> {
        let Some((last, earlier)) = calls.split_last() else { return Vec::new() };
        self.secrets = secrets;
        let replies: Vec<Value> = calls.iter().map(|it| as_data(&it.result)).collect();
        let arguments = calls.iter().map(|it| &it.call.params["arguments"]);
        arguments.chain(&replies).for_each(|data| self.made_up.learn(data));

        let mut links = Vec::new();
        let mut sources: Vec<usize> = Vec::new();
        for (argument, value) in strings(&last.call.params["arguments"]) {
            let source = (0..earlier.len()).rev().find_map(|at| {
                let is_echo =
                    strings(&earlier[at].call.params["arguments"]).iter().any(|it| it.1 == value);
                let found =
                    strings(&replies[at]).into_iter().find(|it| it.1 == value && !is_echo)?;
                Some((at, found.0))
            });
            // A key in a pointer could be a secret too.
            if let Some((step, source)) = source
                && value.len() >= SHORTEST_LINKED
                && [&argument, &source].iter().all(|it| self.made_up.text(it) == **it)
                && (sources.contains(&step) || sources.len() < MOST_EARLIER_STEPS)
            {
                sources.extend((!sources.contains(&step)).then_some(step));
                links.push(Link { argument, step, source });
            }
        }
        if sources.is_empty() {
            sources.extend(earlier.len().checked_sub(1));
        }
        sources.sort();
        for link in &mut links {
            link.step = sources.partition_point(|source| *source < link.step);
        }
        let mut seeds = vec![self.seed(&[last], Vec::new())];
        if !sources.is_empty() {
            let sequence: Vec<_> = sources.iter().map(|at| &earlier[*at]).chain([last]).collect();
            seeds.push(self.seed(&sequence, links));
        }
        seeds
    }

    fn seed(&self, calls: &[&Arc<Success>], links: Vec<Link>) -> Seed {
        let mut steps: Vec<Step> = calls.iter().map(|it| self.step(&it.call)).collect();
        if let Some(last) = steps.last_mut() {
            last.links = links;
        }
        let shape = calls.iter().fold(0, |hash, it| shape::mix(hash, it.shape));
        Seed { shape: format!("{shape:016x}"), input: Input::new(steps) }
    }

    fn step(&self, call: &Call) -> Step {
        let mut arguments = Some(call.params["arguments"].clone()).filter(Value::is_object);
        let arguments = arguments.get_or_insert(json!({}));
        let mut redacted = arguments.clone();
        redact_value(&mut redacted);
        self.scrub(arguments, &redacted, "");
        let params = json!({"name": call.params["name"], "arguments": arguments});
        Step::new(Call { method: call.method.clone(), params })
    }

    /// `redacted` is the same value, as a log would have it.
    fn scrub(&self, value: &mut Value, redacted: &Value, key: &str) {
        match value {
            Value::String(text) => *text = self.string(text, redacted == "[redacted]", key),
            Value::Array(items) => {
                items.truncate(MOST_ITEMS);
                for (at, item) in items.iter_mut().enumerate() {
                    self.scrub(item, &redacted[at], key);
                }
            }
            Value::Object(members) => {
                members.retain(|key, _| self.string(key, false, "") == *key);
                members
                    .iter_mut()
                    .for_each(|(key, member)| self.scrub(member, &redacted[key], key));
            }
            Value::Number(_) if self.made_up.argument(key, "0") != "0" => *value = 1234.into(),
            _ => {}
        }
    }

    fn string(&self, text: &str, is_credential: bool, key: &str) -> String {
        let clean = self.made_up.argument(if is_credential { "secret" } else { key }, text);
        if holds_any(&clean, |digest| self.secrets.contains(digest)) {
            return self.made_up.argument("secret", text);
        }
        self.in_workspace(&clean).chars().take(MOST_CHARACTERS).collect()
    }

    fn in_workspace(&self, text: &str) -> String {
        let mut mapped =
            text.strip_prefix("~/").map_or(text.into(), |it| format!("{WORKSPACE}/{it}"));
        for folder in &self.folders {
            let ends =
                |rest: &str| !rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
            let mut pieces = mapped.split(folder.as_str());
            let first = pieces.next().unwrap_or_default().to_owned();
            mapped = pieces.fold(first, |done, rest| {
                let is_whole = ends(rest) && !done.ends_with(char::is_alphanumeric);
                done + if is_whole { WORKSPACE } else { folder } + rest
            });
        }
        // Any other place on this machine. `/v1/users` is not one.
        let path = Path::new(mapped.strip_prefix("file://").unwrap_or(&mapped));
        let is_real = |folder: &Path| folder.parent().is_some() && folder.exists();
        let name = path.file_name().filter(|_| !path.is_dir()).map(|name| name.to_string_lossy());
        if !path.is_absolute() || !path.ancestors().any(is_real) {
            return mapped;
        }
        let scheme = if mapped.starts_with("file://") { "file://" } else { "" };
        format!("{scheme}{WORKSPACE}{}", name.map_or(String::new(), |name| format!("/{name}")))
    }
}

/// A result as a link's `source` points into it: see the manual's input format.
fn as_data(result: &str) -> Value {
    let mut result: Value = serde_json::from_str(result).unwrap_or_default();
    let texts = result["content"].as_array().into_iter().flatten();
    let text = texts.filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n");
    let mut data = json!({"structured": result.get_mut("structuredContent").map(Value::take)});
    match serde_json::from_str::<Value>(&text) {
        Ok(parsed) if parsed.is_object() || parsed.is_array() => data["json"] = parsed,
        _ => {
            let words = text.split(|c: char| c.is_whitespace() || "\"'`,;()[]{}=#".contains(c));
            let words = words.map(|word| word.trim_end_matches(['.', ':']));
            data["words"] = words.filter(|word| !word.is_empty()).take(64).collect();
        }
    }
    data
}

/// Every string, with its JSON pointer.
fn strings(value: &Value) -> Vec<(String, &str)> {
    let (mut found, mut waiting) = (Vec::new(), vec![(String::new(), value)]);
    while let Some((pointer, value)) = waiting.pop() {
        match value {
            Value::String(text) => found.push((pointer, text.as_str())),
            Value::Array(items) => {
                waiting.extend(
                    items.iter().enumerate().map(|(at, it)| (format!("{pointer}/{at}"), it)),
                );
            }
            Value::Object(members) => waiting.extend(
                members
                    .iter()
                    .map(|(key, member)| (format!("{pointer}/{}", escape_key(key)), member)),
            ),
            _ => {}
        }
    }
    found
}
