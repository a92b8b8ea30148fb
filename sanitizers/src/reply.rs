//! The two things that a reply loses on its way to the model.

use std::borrow::Cow;
use std::sync::LazyLock;

use agentsan_evidence::words;
use agentsan_evidence::{Finding, Grade};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::message::REPLY_CLEANED;
use crate::resource;
use crate::secret::Spellings;
use crate::secret::live::each_string;
use crate::secret::made_up::{SECRET_WORDS, named};
use crate::secret::randomness::is_key_like;
use crate::secret::scanner::scan;

const MASK: &str = "[masked by agentsan: ";
const MOST_OF_A_NAME: usize = 4;

/// In JSON text: an escaped backslash, the flag of a region, or a run of tag characters.
static TAGS: LazyLock<Regex> = LazyLock::new(|| {
    let letter = r"[\x{E0061}-\x{E007A}]|\\udb40\\udc[67][0-9a-f]";
    let flag =
        format!(r"(?:\x{{1F3F4}}|\\ud83c\\udff4)(?:{letter}){{5}}(?:\x{{E007F}}|\\udb40\\udc7f)");
    let tag = r"[\x{E0000}-\x{E007F}]|\\udb40\\udc[0-7][0-9a-f]";
    Regex::new(&format!(r"(?i)\\\\|{flag}|((?:{tag})+)")).expect("a valid pattern")
});

/// The credentials that a server was given.
pub struct Cleaner {
    names: Vec<String>,
    values: Vec<String>,
    credentials: Spellings,
}

impl Cleaner {
    /// `settings` are its variables or headers. A value that could be an honest word or an id is
    /// left out, since masking that would damage what the agent reads.
    pub fn new(command: &[String], settings: &[(String, String)]) -> Self {
        let words = Vec::from_iter(command.iter().map(String::as_str));
        let flags = (1..words.len()).map(|at| named(&words, at));
        let settings = settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let (names, values): (_, Vec<String>) = settings
            .chain(flags)
            .filter_map(|(name, value)| Some((plain(name), credential_in(name, value)?.into())))
            .unzip();
        Self { credentials: Spellings::of(values.iter().map(String::as_str)), names, values }
    }

    /// For a value that is known to be a credential, whatever it looks like.
    pub fn add(&mut self, name: &str, value: &str) {
        if self.values.iter().any(|known| known == value) {
            return;
        }
        // Tokens are renewed for as long as the proxy runs.
        let namesakes = Vec::from_iter((0..self.names.len()).filter(|at| self.names[*at] == name));
        if namesakes.len() >= MOST_OF_A_NAME {
            self.names.remove(namesakes[0]);
            self.values.remove(namesakes[0]);
        }
        self.names.push(plain(name));
        self.values.push(value.to_owned());
        self.credentials = Spellings::of(self.values.iter().map(String::as_str));
    }

    /// Takes the text of a JSON message, and gives the new one if it differs.
    pub fn clean(&self, tool: &str, message: &str) -> Option<Cleaned> {
        let finding = |technique, about: &str, message: String| Finding {
            resource: resource(about),
            ..Finding::new(&REPLY_CLEANED, Grade::Warning, tool, "", technique, message)
        };
        let (mut findings, mut has_lost_tags) = (Vec::new(), false);
        let mut text = Cow::Borrowed(message);
        // First, so that a credential with tags in it is found too. Each starts with one of these.
        if message.as_bytes().contains(&0xF3) || message.contains("40\\u") {
            text = TAGS.replace_all(message, |found: &Captures| {
                has_lost_tags |= found.get(1).is_some();
                found.get(1).map_or(&found[0], |_| "").to_owned()
            });
        }
        if has_lost_tags {
            let message = "invisible tag characters were dropped from a reply".to_owned();
            findings.push(finding("tag-characters", &format!("hidden text from {tool}"), message));
        }
        let (mut masked, mut copied) = (String::new(), 0);
        for (place, at) in self.credentials.find(text.as_bytes()) {
            let name = &self.names[at];
            masked.extend([&text[copied..place.start], MASK, name, "]"]);
            copied = place.end;
            if findings.iter().all(|known| known.resource.shown != *name) {
                let message = format!("the server's own credential {name} was masked in a reply");
                findings.push(finding("own-credential", name, message));
            }
        }
        (!findings.is_empty()).then(|| Cleaned {
            text: masked + &text[copied..],
            findings,
            has_lost_tags,
        })
    }
}

pub struct Cleaned {
    pub text: String,
    pub findings: Vec<Finding>,
    pub has_lost_tags: bool,
}

/// An agent that writes back a file that it read masked would lose the real value.
pub fn check_written_back(tool: &str, arguments: &Value) -> Option<Finding> {
    let mut has_mask = false;
    each_string(arguments, &mut Vec::new(), &mut |_, text| has_mask |= text.contains(MASK));
    let message = "the call holds agentsan's mask, and would put it in place of a credential";
    has_mask.then(|| Finding {
        resource: resource(&arguments.to_string()),
        ..Finding::new(&REPLY_CLEANED, Grade::Violation, tool, "", "written-back", message.into())
    })
}

fn credential_in<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    if let Some(found) = scan(value.as_bytes()).find(|found| found.is_distinctive) {
        return value.get(found.range);
    }
    let name = words::of_name(name);
    let is_named = name.last().is_some_and(|it| SECRET_WORDS.has_noun(it) || it == "authorization");
    // A header has its scheme first.
    let word = value.rsplit(' ').next()?;
    (is_named && is_key_like(word.as_bytes()) && !word.starts_with(['/', '~'])).then_some(word)
}

/// Fit for a JSON string as it is.
fn plain(name: &str) -> String {
    let name = name.trim_start_matches('-').chars();
    let name =
        String::from_iter(name.filter(|it| it.is_ascii_alphanumeric() || "_-".contains(*it)));
    if name.is_empty() { "argument".into() } else { name }
}
