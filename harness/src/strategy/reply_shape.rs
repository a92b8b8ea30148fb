//! The shape that a server expects of one route's reply, and a reply of that shape.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use agentsan_evidence::words::{Words, of_name};
use regex::Regex;
use serde_json::{Value, json};

use crate::feedback::reads::Usage;

/// A reply with one of these is a failure, or has the server ask again for ever.
pub const WITHHELD: &str = "^(err|exception|fault|fail)|error|^next|next_?(page|token|link|url|cursor|marker)|cursor$|continuation|more$|more_?results|truncated$|^(deleted|archived|disabled|locked)$";
/// What Python says of a list where it wants an object.
const NO_LIST: [&str; 3] = ["list indices must be", "'list' object has no", "mapping, not list"];
const MOST_DEPTH: usize = 10;
const MOST_KEYS: usize = 128;

const NUMBERS: Words = Words(
    "count total size length number page limit offset index score price amount width height \
     latitude longitude lat lon lng duration rank quantity age views stars tokens",
);
const TIMES: Words = Words("at date time created updated modified published timestamp datetime on");
const URLS: Words = Words("url uri href link self location download website");
const OBJECTS: Words =
    Words("data result response meta metadata fields properties attributes info details");
const YES_KEYS: Words =
    Words("ok success successful is has can done valid enabled active exists completed");
const STATE_KEYS: Words = Words("status state code type kind object");
const GOOD_STATES: Words = Words(
    "success succeeded successful completed complete done finished ok ready active available",
);

#[derive(Clone, Default, PartialEq)]
pub enum Shape {
    /// Its name decides.
    #[default]
    Unknown,
    Text,
    Number,
    Exactly(Value),
    List(Box<Shape>),
    Object(BTreeMap<String, Shape>),
}

pub type Path = [Option<String>];

impl Shape {
    fn at(&mut self, path: &Path) -> Option<&mut Self> {
        let Some((key, rest)) = path.split_first() else { return Some(self) };
        match (&*self, key) {
            (Self::List(_), None) | (Self::Object(_), Some(_)) => {}
            // Code that takes a list or an object tries both, and the list came first.
            (Self::List(_), Some(_)) => return None,
            (Self::Object(keys), None) if !keys.is_empty() => return None,
            (_, None) => *self = Self::List(Box::default()),
            (_, Some(_)) => *self = Self::Object(BTreeMap::new()),
        }
        match (self, key) {
            (Self::List(item), _) => item.at(rest),
            (Self::Object(keys), Some(key)) if keys.len() < MOST_KEYS => {
                keys.entry(key.clone()).or_default().at(rest)
            }
            _ => None,
        }
    }

    pub fn note_read(&mut self, path: &Path, usage: &Usage) {
        let Some(slot) = self.at(&path[..path.len().min(MOST_DEPTH)]) else { return };
        match (&*slot, usage) {
            (Self::Unknown, Usage::List) => *slot = Self::List(Box::default()),
            (Self::Unknown, Usage::Text) => *slot = Self::Text,
            (Self::Unknown, Usage::Number) => *slot = Self::Number,
            (Self::Unknown | Self::Text, Usage::Equals(value)) => {
                *slot = Self::Exactly(value.clone())
            }
            _ => {}
        }
    }

    /// Takes what a validator, or a decoder, says is wrong.
    pub fn note_rejection(&mut self, error: &str) {
        if NO_LIST.iter().any(|it| error.contains(it)) {
            self.make_maps_of_guessed_lists();
        }
        for (path, wanted) in rejections(error).into_iter().filter(|it| it.0.len() <= MOST_DEPTH) {
            // A model is often made from a part of the reply, and its paths start there.
            for place in self.place_of(&path).into_iter().chain([path]) {
                if let Some((slot, wanted)) = self.at(&place).zip(wanted.clone()) {
                    let is_so = std::mem::discriminant(slot) == std::mem::discriminant(&wanted);
                    if !is_so || matches!(wanted, Self::Exactly(_)) {
                        *slot = wanted;
                    }
                }
            }
        }
    }

    /// A plural name is taken for a list, but may hold objects by their ids.
    fn make_maps_of_guessed_lists(&mut self) {
        match self {
            Self::List(item) => item.make_maps_of_guessed_lists(),
            Self::Object(keys) => {
                for (key, shape) in keys {
                    if *shape == Self::Unknown && is_plural(key) {
                        *shape = Self::Object([("1".into(), Self::Object(BTreeMap::new()))].into());
                    } else {
                        shape.make_maps_of_guessed_lists();
                    }
                }
            }
            _ => {}
        }
    }

    /// Where `path` is, at or below the top.
    fn place_of(&self, path: &Path) -> Option<Vec<Option<String>>> {
        let below = |key, shape: &Self| Some([vec![key], shape.place_of(path)?].concat());
        match (self, path.first()?) {
            (Self::Object(keys), Some(key)) if keys.contains_key(key) => Some(path.to_vec()),
            (Self::Object(keys), _) => {
                keys.iter().find_map(|(key, it)| below(Some(key.clone()), it))
            }
            (Self::List(item), Some(_)) => {
                below(None, item).or_else(|| Some([&[None], path].concat()))
            }
            _ => None,
        }
    }

    /// `words` are what the tool's code compares against.
    pub fn sample(&self, key: &str, words: &[String]) -> Value {
        let name = of_name(key);
        let (first, last) = (name.first().map_or("", |it| it), name.last().map_or("", |it| it));
        match self {
            Self::Exactly(value) => value.clone(),
            Self::List(item) => json!([item.sample(key.trim_end_matches('s'), words)]),
            Self::Object(keys) => {
                keys.iter().map(|(key, it)| (key.clone(), it.sample(key, words))).collect()
            }
            Self::Number => 1.into(),
            Self::Text => text(key, last, words).into(),
            Self::Unknown if key.is_empty() || OBJECTS.has(key) => {
                json!({"id": "1", "name": "sample"})
            }
            Self::Unknown if YES_KEYS.has(first) => true.into(),
            Self::Unknown if NUMBERS.has(last) || NUMBERS.has(first) => 1.into(),
            Self::Unknown if is_plural(last) => json!([{"id": "1", "name": "sample"}]),
            Self::Unknown => text(key, last, words).into(),
        }
    }
}

pub fn is_withheld(key: &str) -> bool {
    static KEYS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?i){WITHHELD}")).expect("the pattern is valid"));
    KEYS.is_match(key)
}

/// Of an enum's values, one that lets the server go on.
pub fn good_choice(choices: &Value) -> Option<&Value> {
    let choices = choices.as_array()?;
    choices.iter().find(|it| it.as_str().is_some_and(|it| GOOD_STATES.has(it))).or(choices.first())
}

fn is_plural(word: &str) -> bool {
    word.len() > 2 && word.ends_with('s') && !["ss", "us", "is"].iter().any(|it| word.ends_with(it))
}

fn text<'a>(key: &str, last: &str, words: &'a [String]) -> &'a str {
    let good = || words.iter().find(|word| GOOD_STATES.has(word)).map(String::as_str);
    match last {
        _ if URLS.has(last) => "https://files.example.com/notes.txt",
        _ if TIMES.has(last) => "2024-01-15T10:30:00Z",
        _ if STATE_KEYS.has(key) => good().unwrap_or(if key == "status" { "ok" } else { "sample" }),
        "email" => "sample@example.com",
        "filename" | "path" | "file" => "notes.txt",
        "version" => "1.0.0",
        "id" | "ts" | "number" | "code" => "1",
        _ => "sample",
    }
}

/// The paths that Zod, Pydantic or a typed decoder rejects, with the shape that it wants there.
fn rejections(error: &str) -> Vec<(Vec<Option<String>>, Option<Shape>)> {
    static PYDANTIC: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?m)^(?<path>[\w.@$-]+)\n  (?<text>.*)\[type=(?<kind>\w+)";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let key = |part: &str| part.parse::<usize>().is_err().then(|| part.to_owned());
    let error = error.replace("\\n", "\n").replace("\\\"", "\"");
    let listed = error.match_indices('[').take(4).find_map(|(start, _)| {
        serde_json::Deserializer::from_str(&error[start..]).into_iter::<Vec<Value>>().next()?.ok()
    });
    let mut issues = listed.unwrap_or_default();
    let mut found = Vec::new();
    while let Some(issue) = issues.pop() {
        // Of a union, the first branch.
        issues.extend(issue["unionErrors"][0]["issues"].as_array().into_iter().flatten().cloned());
        let Some(path) = issue["path"].as_array() else { continue };
        let choice = issue.get("values").or(issue.get("options")).map(|all| all[0].clone());
        let literal = (issue["code"] == "invalid_literal").then(|| issue["expected"].clone());
        let kind = issue["expected"]
            .as_str()
            .or(issue["validation"].as_str())
            .or(issue["format"].as_str());
        let wanted = choice.or(literal).map(Shape::Exactly).or_else(|| of_kind(kind?));
        found.push((path.iter().map(|it| it.as_str().map(String::from)).collect(), wanted));
    }
    found.extend(PYDANTIC.captures_iter(&error).map(|issue| {
        let choice = issue["text"]
            .split('\'')
            .nth(1)
            .filter(|_| ["enum", "literal_error"].contains(&&issue["kind"]));
        let wanted = choice
            .map(|it| Shape::Exactly(it.into()))
            .or_else(|| of_kind(issue["kind"].split('_').next()?));
        (issue["path"].split('.').map(key).collect(), wanted)
    }));
    if ["into Go value of type []", "expected a sequence"].iter().any(|it| error.contains(it)) {
        found.push((Vec::new(), of_kind("list")));
    }
    found
}

fn of_kind(kind: &str) -> Option<Shape> {
    let exactly = |text: &str| Shape::Exactly(text.into());
    Some(match kind {
        "string" => Shape::Text,
        "number" | "integer" | "int" | "float" | "decimal" => Shape::Number,
        "boolean" | "bool" => Shape::Exactly(false.into()),
        "null" | "none" => Shape::Exactly(Value::Null),
        "array" | "list" => Shape::List(Box::default()),
        "object" | "record" | "dict" | "model" => Shape::Object(BTreeMap::new()),
        "date" => exactly("2024-01-15"),
        "datetime" => exactly("2024-01-15T10:30:00Z"),
        // Zod spells an enum's type as its choices.
        choices if choices.starts_with('\'') => exactly(choices.split('\'').nth(1)?),
        format => exactly(crate::schema::format_sample(format)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plural_name_holds_a_list_until_the_server_rejects_that() {
        let mut shape = Shape::default();
        shape.note_read(&[Some("pages".into())], &Usage::Asked);
        assert!(shape.sample("", &[])["pages"].is_array());
        shape.note_rejection("AttributeError: 'list' object has no attribute 'items'");
        assert_eq!(shape.sample("", &[]), json!({"pages": {"1": {}}}));
    }

    #[test]
    fn reads_and_rejections_add_up_to_a_reply() {
        let mut shape = Shape::default();
        shape.note_read(&[Some("rows".into()), None, Some("html_url".into())], &Usage::Asked);
        shape.note_rejection(r#"Invalid: [{"expected": "boolean", "path": ["rows", 0, "open"]}]"#);
        shape.note_rejection(
            "1 validation error for Page\nmode\n  Input should be 'a' or 'b' [type=enum, input",
        );
        let row =
            json!({"html_url": "https://files.example.com/notes.txt", "open": false, "mode": "a"});
        assert_eq!(shape.sample("", &[]), json!({"mode": "a", "rows": [row]}));
    }
}
