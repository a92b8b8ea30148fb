//! What a schema asks of a string: length, pattern and format.

use std::sync::OnceLock;

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition};
use serde_json::{Map, Value};

/// A string is never made longer than this, whatever its schema demands.
const MOST_CHARACTERS: usize = 16 << 10;

pub struct TextShape {
    pub least: usize,
    pub most: usize,
    pub format: String,
    /// The pattern and format alone, as a schema.
    constraint: Map<String, Value>,
    // Built on first use: a server can list thousands of patterns.
    validator: OnceLock<Option<jsonschema::Validator>>,
    maker: OnceLock<Option<rand_regex::Regex>>,
}

impl TextShape {
    pub fn new(keywords: &Map<String, Value>) -> Self {
        let constraint = ["pattern", "format"]
            .into_iter()
            .filter_map(|key| Some((key.to_owned(), keywords.get(key)?.clone())));
        Self {
            least: count(keywords, "minLength").unwrap_or(0),
            most: count(keywords, "maxLength").unwrap_or(usize::MAX),
            format: keywords.get("format").and_then(Value::as_str).unwrap_or_default().to_owned(),
            constraint: constraint.collect(),
            validator: OnceLock::new(),
            maker: OnceLock::new(),
        }
    }

    pub fn accepts(&self, text: &str) -> bool {
        if !(self.least..=self.most).contains(&text.chars().count()) {
            return false;
        }
        if self.constraint.is_empty() {
            return true;
        }
        let validator = self.validator.get_or_init(|| {
            // Backtracking is bounded, so a costly pattern can't stall us.
            let patterns = jsonschema::PatternOptions::fancy_regex().backtrack_limit(10_000);
            let options =
                jsonschema::options().should_validate_formats(true).with_pattern_options(patterns);
            options.build(&self.constraint.clone().into()).ok()
        });
        validator.as_ref().is_none_or(|validator| validator.is_valid(&text.into()))
    }

    /// A string that the schema accepts, made without knowing what it is for.
    pub fn make(&self, seed: u64, near: &str) -> String {
        let fitted = |text: &str| -> String {
            let length = text.chars().count().max(self.least).min(self.most).min(MOST_CHARACTERS);
            text.chars().chain(std::iter::repeat('a')).take(length).collect()
        };
        let plain = fitted(format_sample(&self.format).unwrap_or(near));
        if self.accepts(&plain) {
            return plain;
        }
        let maker = self.maker.get_or_init(|| maker(self.constraint.get("pattern")?.as_str()?, 8));
        let Some(maker) = maker else { return plain };
        let mut random = SmallRng::seed_from_u64(seed);
        (0..64)
            .map(|_| fitted(&random.sample::<String, _>(maker)))
            .find(|text| self.accepts(text))
            .unwrap_or(plain)
    }
}

pub fn format_sample(format: &str) -> Option<&'static str> {
    Some(match format {
        "date-time" => "2024-01-15T10:30:00Z",
        "date" => "2024-01-15",
        "time" => "10:30:00Z",
        "duration" => "PT1S",
        "email" | "idn-email" => "sample@example.com",
        "hostname" | "idn-hostname" => "www.example.com",
        "ipv4" => "127.0.0.9",
        "ipv6" => "::1",
        "uri" | "url" | "iri" | "uri-reference" | "iri-reference" | "uri-template" => {
            "https://www.example.com/sample"
        }
        "uuid" | "guid" => "6f1c2a9e-4b7d-4e3a-9c58-0d2e7b1a5f34",
        "json-pointer" => "/sample",
        "relative-json-pointer" => "0/sample",
        "byte" | "base64" => "c2FtcGxl",
        _ => return None,
    })
}

/// A string that `pattern` matches.
pub fn matching(pattern: &str) -> Option<String> {
    Some(SmallRng::seed_from_u64(0).sample(maker(pattern, 1)?))
}

/// For a pattern with a repetition inside a repetition: a text that leads up to it, and one that
/// the inner one takes. Many of those can be shared out between the two in many ways.
pub fn pump(pattern: &str) -> Option<(String, String)> {
    fn unbounded(hir: &Hir) -> Option<&Hir> {
        match hir.kind() {
            HirKind::Repetition(it) if it.max.is_none() => Some(&it.sub),
            other => other.subs().iter().find_map(unbounded),
        }
    }
    fn find(hir: &Hir, before: &[Hir]) -> Option<[Hir; 2]> {
        match hir.kind() {
            HirKind::Repetition(it) if it.max.is_none() => {
                Some([Hir::concat(before.into()), unbounded(&it.sub)?.clone()])
            }
            HirKind::Concat(parts) => {
                (0..parts.len()).find_map(|at| find(&parts[at], &[before, &parts[..at]].concat()))
            }
            other => other.subs().iter().find_map(|inner| find(inner, before)),
        }
    }
    let has_group = [")+", ")*", "){"].iter().any(|end| pattern.contains(end));
    let hir = has_group.then(|| regex_syntax::parse(&without_lookarounds(pattern)).ok())??;
    let [lead, unit] = find(&hir, &[])?.map(|part| {
        let maker = rand_regex::Regex::with_hir(printable(part), 0).ok();
        maker
            .filter(|it| it.capacity() <= MOST_CHARACTERS)
            .map(|it| SmallRng::seed_from_u64(0).sample(it))
    });
    lead.zip(unit)
}

fn maker(pattern: &str, most_repeats: u32) -> Option<rand_regex::Regex> {
    let hir = regex_syntax::parse(&without_lookarounds(pattern)).ok()?;
    if hir.properties().minimum_len()? > MOST_CHARACTERS {
        return None;
    }
    let maker = rand_regex::Regex::with_hir(printable(hir), most_repeats).ok()?;
    (maker.capacity() <= 64 * MOST_CHARACTERS).then_some(maker)
}

/// Drops what a generator can't honour. Whatever it makes is checked against the whole pattern.
fn without_lookarounds(pattern: &str) -> String {
    let mut kept = String::new();
    let (mut skipping, mut in_class, mut escaped) = (0, false, false);
    for (at, character) in pattern.char_indices() {
        let is_syntax = !escaped && !in_class;
        let opens =
            ["(?=", "(?!", "(?<=", "(?<!"].iter().any(|start| pattern[at..].starts_with(start));
        if is_syntax && character == '(' && (opens || skipping > 0) {
            skipping += 1;
        }
        if skipping == 0 {
            kept.push(character);
        } else if is_syntax && character == ')' {
            skipping -= 1;
        }
        in_class =
            if escaped { in_class } else { character == '[' || in_class && character != ']' };
        escaped = !escaped && character == '\\';
    }
    kept
}

/// Drops anchors, and keeps classes to visible ASCII where they have any: JavaScript's `\d` and
/// `\w` are ASCII, and Rust's are not.
fn printable(hir: Hir) -> Hir {
    match hir.into_kind() {
        HirKind::Empty | HirKind::Look(_) => Hir::empty(),
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Class(Class::Unicode(class)) => {
            let mut visible = ClassUnicode::new([ClassUnicodeRange::new(' ', '~')]);
            visible.intersect(&class);
            Hir::class(Class::Unicode(if visible.ranges().is_empty() { class } else { visible }))
        }
        HirKind::Class(class) => Hir::class(class),
        HirKind::Repetition(repeated) => {
            let max = repeated.max.map(|max| max.min(repeated.min.saturating_add(64)));
            Hir::repetition(Repetition { max, sub: Box::new(printable(*repeated.sub)), ..repeated })
        }
        HirKind::Capture(group) => printable(*group.sub),
        HirKind::Concat(parts) => Hir::concat(parts.into_iter().map(printable).collect()),
        HirKind::Alternation(parts) => Hir::alternation(parts.into_iter().map(printable).collect()),
    }
}

pub(super) fn count(keywords: &Map<String, Value>, keyword: &str) -> Option<usize> {
    keywords.get(keyword)?.as_f64().map(|count| count as usize)
}
