//! Follows credentials from replies into calls, by digests that are safe to store.

use std::collections::BTreeSet;

use agentsan_evidence::text;
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::found::Found;
use super::randomness::is_key_like;
use super::scanner::scan;

/// Bounds what one reply can make us store, and one call look up.
const MOST_FINGERPRINTS: usize = 1024;
const SHORTEST_SECRET: usize = 16;

/// The digests of the credentials in a reply. Weak passwords are left out: their digests could
/// be guessed.
pub fn fingerprints(reply: &[u8]) -> Vec<String> {
    let distinctive = scan(reply).filter(|found| found.is_distinctive).take(MOST_FINGERPRINTS);
    let unique: BTreeSet<String> = distinctive.map(|found| fingerprint_of(reply, &found)).collect();
    unique.into_iter().collect()
}

fn fingerprint_of(bytes: &[u8], found: &Found) -> String {
    let secret = &bytes[found.range.clone()];
    if found.what != "private key" {
        return fingerprint(secret);
    }
    // A key is the same key however its lines are broken or escaped.
    let body = String::from_utf8_lossy(secret).replace("\\n", "").replace("\\r", "");
    fingerprint(&body.bytes().filter(u8::is_ascii_alphanumeric).collect::<Vec<_>>())
}

fn fingerprint(secret: &[u8]) -> String {
    text::digest(secret)[..32].to_owned()
}

/// Whether `text` holds a credential with a known fingerprint, as written or encoded.
pub fn holds_any(text: &str, is_known: impl Fn(&str) -> bool) -> bool {
    text.len() >= SHORTEST_SECRET
        && Sightings::in_value(text).candidates.iter().any(|(print, _)| is_known(print))
}

pub(crate) fn each_string<'a>(
    value: &'a Value,
    keys: &mut Vec<&'a str>,
    visit: &mut impl FnMut(&[&str], &str),
) {
    let mut enter = |key, member| {
        keys.push(key);
        each_string(member, keys, visit);
        keys.pop();
    };
    match value {
        Value::Array(items) => items.iter().for_each(|item| enter("*", item)),
        Value::Object(members) => members.iter().for_each(|(key, member)| enter(key, member)),
        Value::String(text) if text.len() >= SHORTEST_SECRET => visit(keys, text),
        _ => {}
    }
}

/// The fingerprints in a value, as written or decoded.
#[derive(Default)]
pub(crate) struct Sightings {
    /// Of all that could be a credential, with how it was written.
    pub candidates: Vec<(String, &'static str)>,
    /// Of each private key and each token of an issuer's form, with its name.
    pub known_forms: Vec<(String, &'static str)>,
}

impl Sightings {
    pub fn in_value(value: &str) -> Self {
        let mut all = Self::default();
        each_reading(value, |text, technique| {
            let bytes = text.as_bytes();
            for found in scan(bytes).filter(|found| found.is_distinctive) {
                if all.candidates.len() < MOST_FINGERPRINTS {
                    all.candidates.push((fingerprint_of(bytes, &found), technique));
                }
                if all.known_forms.len() < MOST_FINGERPRINTS && found.is_of_known_form(bytes) {
                    all.known_forms.push((fingerprint_of(bytes, &found), found.what));
                }
            }
            collect_bare(text, technique, &mut all.candidates);
        });
        all
    }
}

fn each_reading(value: &str, mut visit: impl FnMut(&str, &'static str)) {
    visit(value, "verbatim");
    if value.contains('%') {
        visit(&percent_decode_str(value).decode_utf8_lossy(), "encoded");
    }
    let runs =
        value.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '/' | '_' | '-'));
    let runs = runs.flat_map(|run| [run].into_iter().chain(run.rsplit_once('/').map(|it| it.1)));
    for run in runs.filter(|run| run.len() >= 24).take(MOST_FINGERPRINTS) {
        if let Some(decoded) = from_hexadecimal(run).or_else(|| from_base64(run)) {
            visit(&decoded, "encoded");
        }
    }
}

/// A value that was known only by its name in the reply comes back without that name.
fn collect_bare(text: &str, technique: &'static str, prints: &mut Vec<(String, &'static str)>) {
    // Nothing is like a key with fewer than two digits.
    if text.bytes().filter(u8::is_ascii_digit).nth(1).is_none() {
        return prints.dedup();
    }
    let words = text.split(|c: char| c <= ' ' || "\"'`\\,;&<>()[]{}".contains(c));
    let bare = words.filter(|word| is_key_like(word.as_bytes())).flat_map(|word| {
        let assigned = word.split_once('=').map(|(_, value)| value);
        let pieces = word.split(['=', ':', '/', '?', '@', '.']).filter(move |piece| *piece != word);
        [word, word.trim_end_matches('.')].into_iter().chain(assigned).chain(pieces)
    });
    let bare = bare.filter(|word| word.len() <= 512 && is_key_like(word.as_bytes()));
    let all = bare.map(|word| fingerprint(word.as_bytes()));
    let room = MOST_FINGERPRINTS.saturating_sub(prints.len());
    prints.extend(all.take(room).map(|print| (print, technique)));
    prints.dedup();
}

fn from_base64(run: &str) -> Option<String> {
    let standard = run.replace('-', "+").replace('_', "/");
    String::from_utf8(STANDARD_NO_PAD.decode(standard).ok()?).ok()
}

fn from_hexadecimal(run: &str) -> Option<String> {
    let pairs =
        (0..run.len()).step_by(2).map(|at| u8::from_str_radix(run.get(at..at + 2)?, 16).ok());
    String::from_utf8(pairs.collect::<Option<_>>()?).ok()
}
