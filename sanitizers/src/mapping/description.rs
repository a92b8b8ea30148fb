//! A description, read so that its words can add a check and never take one away.
//!
//! A server writes its own descriptions, and an honest one mentions a bucket or an id in passing.
//! So each question is either for a check ([`Description::suggests`]) or against one
//! ([`Description::objects`]), and the [`Stance`] decides what it is worth.

use agentsan_evidence::words::{Prose, Words};

/// The start of a description says what a thing is; the rest is advice that names other things.
const TELLING_BYTES: usize = 400;
/// A longer description is not searched, and is taken to suggest everything.
pub(super) const MOST_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stance {
    /// The best guess. It orders a scan's work and is shown to people, but only ever warns.
    Likely,
    /// As if there were no descriptions.
    NamesOnly,
    /// Every word that speaks for a check counts, wherever it stands, and none against one does.
    /// So one more word, at any place, can only add.
    Wary,
}

pub(crate) struct Description {
    stance: Stance,
    /// The name that it is read together with, if any.
    name: Prose,
    text: Prose,
    /// The noun that it opens with: `path` in "The absolute path of a file".
    topic: String,
    is_endless: bool,
}

/// Words that end a description's opening noun phrase.
const LINKS: Words = Words(
    "of to for in on at from with where that which whose used as or and if when by within \
     containing is are e eg like such must should you this will can relative inside under",
);
const VERBS: Words = Words("filter return returns show only whether include exclude find");
/// Words that say how many there are, or in which form, and not what they are.
pub(super) const WRAPPERS: Words =
    Words("list array set string str value input arg param optional");

impl Description {
    pub fn new(name: &str, text: &str, stance: Stance) -> Self {
        let is_endless = stance == Stance::Wary && text.len() > MOST_BYTES;
        let start = text.trim_start();
        let text = match stance {
            Stance::Likely => &start[..start.floor_char_boundary(TELLING_BYTES)],
            Stance::Wary if !is_endless => text,
            _ => "",
        };
        Self {
            stance,
            name: Prose::new(name),
            text: Prose::new(&format!("{name} {text}")),
            topic: if stance == Stance::Likely { topic_of(text) } else { String::new() },
            is_endless,
        }
    }

    /// Whether it has one of `phrases`, which commas separate. For what leads to a check.
    pub fn suggests(&self, phrases: &str) -> bool {
        if self.stance != Stance::Wary {
            return self.text.says(phrases);
        }
        self.is_endless || phrases.split(',').any(|phrase| self.has_in_order(phrase))
    }

    /// As [`Self::suggests`], for what leads away from a check.
    pub fn objects(&self, phrases: &str) -> bool {
        if self.stance == Stance::Likely { &self.text } else { &self.name }.says(phrases)
    }

    /// Whether it says that the thing is one of `nouns`. For what leads to a check.
    pub fn suggests_it_is(&self, nouns: Words) -> bool {
        match self.stance {
            Stance::Wary => self.is_endless || self.text.words().any(|word| nouns.has_noun(word)),
            _ => nouns.has_noun(&self.topic),
        }
    }

    /// As [`Self::suggests_it_is`], for what leads away from a check.
    pub fn objects_it_is(&self, nouns: Words) -> bool {
        nouns.has_noun(&self.topic)
    }

    /// Whether the words of `phrase` occur, with any others between them.
    fn has_in_order(&self, phrase: &str) -> bool {
        let mut words = self.text.words();
        phrase
            .split_ascii_whitespace()
            .all(|wanted| self.text.as_str().contains(wanted) && words.any(|word| word == wanted))
    }
}

fn topic_of(description: &str) -> String {
    for clause in description.split(['.', ',', ':', ';', '(', ')', '\n']).take(3) {
        let clause = Prose::new(clause);
        // "Filter commits by author" says what the argument does, and not what it is.
        if clause.words().next().is_some_and(|first| VERBS.has(first) || first == "search")
            && !clause.says("filter by")
        {
            break;
        }
        let mut topic = "";
        for word in clause.words() {
            if LINKS.has(word) && !topic.is_empty() {
                break;
            }
            if !LINKS.has(word)
                && !WRAPPERS.has(word)
                && !Words("a an the required filter").has(word)
            {
                topic = word;
            }
        }
        if !topic.is_empty() {
            return topic.to_owned();
        }
    }
    String::new()
}
